"""Input that cannot be judged is reported, whichever way it comes."""

from contextlib import suppress

import pytest

from rigs.desk import INTRUDER, OWNER
from stillyou import BadMessage
from stillyou.verifiers.keys import KeysSignal


def weightless(flag):
    """A hop as the desktop sends it when it cannot be embedded."""
    return {"embeddings": {}, "keys": 24, "weight": 0, "flags": [flag]}


@pytest.mark.parametrize(
    ("why", "edit"),
    [
        ("no_holds", lambda m: m | {"up": m["down"]}),
        ("coarse_clock", lambda m: m | {name: [round(time, -2) for time in m[name]] for name in ("down", "up")}),
        ("not_prose", lambda m: m | {"code": [f"Digit{time % 10}" for time in m["down"]]}),
    ],
)
def test_a_device_that_stays_unscorable_is_reported_once(desk, why, edit):
    assert desk.type(INTRUDER, 1000, edit=edit) == ["silent"]
    assert desk.state().unscorable == desk.events[-1].reason == why
    desk.type(OWNER, 100)
    assert desk.state().unscorable is None


@pytest.mark.parametrize(("flag", "event"), [("no_holds", "silent"), ("machine", "reauth")])
def test_identical_weightless_hops_are_no_redelivery(desk, flag, event):
    for _ in range(13):
        desk.feed("rhythm", {"hops": [weightless(flag)]})
    assert desk.types()[:2] == ["enrolled", event]


def test_a_little_good_typing_hides_no_more_than_its_own_length(desk):
    for _ in range(5):
        desk.feed("rhythm", {"hops": [weightless("no_holds")] * 8})
        desk.type(OWNER, 50)
    assert desk.types() == ["enrolled", "silent"]


def test_good_typing_hides_no_refused_sensor(desk):
    for _ in range(60):
        with suppress(BadMessage):
            desk.feed("motion", {"accel": {"t": [0], "x": [], "y": [], "z": []}})
        desk.type(OWNER, 10)
    assert [(event.type, event.reason) for event in desk.events[1:]] == [("silent", "refused")]


def test_input_whose_scoring_fails_is_reported(desk, monkeypatch):
    monkeypatch.setattr(KeysSignal, "embed", lambda *_: 1 / 0)
    for _ in range(20):
        with suppress(RuntimeError):
            desk.type(INTRUDER, 100)
    desk.wait(0)
    assert [(event.type, event.reason) for event in desk.events[1:]] == [("silent", "scoring_failed")]

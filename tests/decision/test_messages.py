"""What the engine makes of repeated, embedded, unscorable and bad messages."""

import base64
import json
import traceback

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillyou
from rigs.desk import INTRUDER, OWNER, Desk
from stillyou.decision.core import KINDS
from stillyou.decision.models import Models
from stillyou.decision.records import unpack
from stillyou.demo.typist import Typist
from stillyou.messages.keys import Keys
from stillyou.messages.wire import decode


def rhythm(typist, keys):
    """As a device would embed its own typing."""
    signal = Models().current("keys")
    hops = signal.cutter().cut(decode(typist.message(keys), Keys))
    signal.assess(hops)
    packed = (base64.b64encode(embedding.astype("<f2").tobytes()).decode() for embedding in signal.embed(hops))
    sent = zip(hops, packed, strict=True)
    return {"hops": [{"embeddings": {signal.model.id: e}, "keys": hop.size, "weight": hop.weight} for hop, e in sent]}


def test_rhythm_feeds_the_same_profile_as_keys(desk):
    assert desk.feed("rhythm", rhythm(Typist(OWNER, 90), 500)) == []
    assert desk.feed("rhythm", rhythm(Typist(INTRUDER), 400)) == ["reauth", "lock"]


def test_replayed_hops_are_no_evidence(desk):
    hops = rhythm(Typist(OWNER, 90), 200)["hops"]
    desk.feed("rhythm", {"hops": hops})
    evidence = desk.state().last_evidence
    desk.now += 100
    desk.feed("rhythm", {"hops": hops[::-1]})
    assert (desk.state().last_evidence, desk.state().unscorable) == (evidence, "replayed")


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_a_bad_embedding_refuses_the_whole_message(desk, value):
    message, before = rhythm(Typist(INTRUDER), 400), desk.state()
    width = Models().current("keys").width
    message["hops"][-1]["embeddings"] = {before.models[0]: np.full(width, value, "<f2").tobytes()}
    with pytest.raises(stillyou.BadMessage, match="finite"):
        desk.feed("rhythm", message)
    assert (desk.wait(0), desk.state()) == ([], before)


def test_an_unknown_model_is_refused(desk):
    with pytest.raises(stillyou.BadMessage, match="out/state names"):
        desk.feed("rhythm", {"hops": [{"embeddings": {"abc": "AAAA"}, "keys": 25}]})


def test_messages_delivered_twice_or_in_a_rush_count_once():
    typist = Typist(OWNER)
    messages = [typist.message(5) for _ in range(300)]
    plain, doubled, rushed = Desk(), Desk(), Desk()
    for index, message in enumerate(messages):
        plain.feed("keys", message)
        doubled.feed("keys", message)
        doubled.feed("keys", messages[max(0, index - 3)])
    device = rushed.engine._core.add_device("laptop")
    for message in messages:
        rushed.engine._core.receive(device, "keys", message, rushed.now)
    rushed.engine._core.decide()
    assert plain.state() == doubled.state()
    assert plain.templates()[0].values == doubled.templates()[0].values
    assert rushed.state().trust == pytest.approx(plain.state().trust, abs=0.002)


SECRET = "hunter2"
BAD = [
    ("keys", {"code": ["KeyA"], "down": [float("nan")], "up": [1]}),
    ("keys", b'{"code": ["KeyA"], "down": [NaN], "up": [1]}'),
    ("keys", b'{"code": ["KeyA"], "down": [1e999], "up": [1]}'),
    ("keys", {"code": [SECRET, "KeyB"], "down": [0], "up": [80]}),
    ("keys", {"code": ["KeyA"], "down": [SECRET], "up": [80]}),
    ("keys", {"code": [], "down": [], "up": [], "input": SECRET}),
    ("keys", {"code": [SECRET] * 40_000, "down": [0] * 40_000, "up": [80] * 40_000}),
    ("keys", {"code": [object()], "down": [0], "up": [80]}),
    ("keys", SECRET.encode()),
    ("keys", b'{"code": ["\xff' + SECRET.encode() + b'"]}'),
    ("keys", b'{"x":' + b"[" * 100_000),
    ("answer", {"method": SECRET}),
    ("answer", {"method": "pin", "sample": {"code": [SECRET] * 40_000}}),
    ("status", {"online": SECRET}),
    (SECRET, {}),
]


@pytest.mark.parametrize(("kind", "payload"), BAD, ids=range(len(BAD)))
def test_a_bad_message_changes_nothing_and_is_not_quoted(kind, payload):
    desk = Desk()
    desk.type(OWNER, 200)
    before = desk.state()
    with pytest.raises(stillyou.BadMessage) as refusal:
        desk.feed(kind, payload)
    assert SECRET not in "".join(traceback.format_exception(refusal.value))
    assert desk.state() == before


numbers = st.integers(-(10**4), 10**6) | st.floats() | st.none()
columns = st.integers(0, 60).flatmap(
    lambda rows: st.fixed_dictionaries(
        {name: st.lists(numbers, min_size=rows, max_size=rows) for name in ("code", "down", "up", "t", "x", "y", "z")}
    )
)
fields = st.sampled_from(["code", "hops", "keys", "embeddings", "accel", "gyro", "payload", "method", "seconds"])
anything = st.recursive(numbers | st.text(max_size=5) | columns, lambda s: st.lists(s) | st.dictionaries(fields, s))


@given(st.sampled_from(KINDS), anything)
def test_any_payload_is_taken_or_refused(kind, payload):
    engine = stillyou.Engine()
    try:
        assert engine.feed("laptop", kind, json.dumps(payload).encode(), now=1e9) == []
    except stillyou.BadMessage as refusal:
        assert refusal.reason and refusal.detail
    assert 0 <= engine.state("laptop").trust <= 1


@pytest.mark.parametrize("monitor", [False, True])
def test_hops_that_are_judged_together_end_as_if_judged_one_by_one(monitor):
    """Enrolment, growth, drift, alarms and a lock all come in the middle of a batch."""
    hops = [hop for style, keys in ((OWNER, 3000), (INTRUDER, 300)) for hop in rhythm(Typist(style), keys)["hops"]]
    singly, together = Desk(monitor=monitor), Desk(monitor=monitor)
    for hop in hops:
        singly.feed("rhythm", {"hops": [hop]})
    together.feed("rhythm", {"hops": hops})
    assert singly.types() == together.types()
    assert singly.types()[:3] == ["enrolled", "reauth", "lock"]
    assert [event.trust for event in singly.events] == pytest.approx([e.trust for e in together.events], abs=0.002)
    np.testing.assert_allclose(*(unpack(desk.templates()[0].values) for desk in (singly, together)), rtol=1e-4)

"""Typing by a program."""

import pytest

from rigs.desk import OWNER
from stillyou.demo.typist import Typist


def machine(desk, keys=100, every=40, after=8):
    """Evenly timed text, as dictation or a password manager types it."""
    desk.now += after
    down = [round(1000 * desk.now) + every * index for index in range(keys)]
    desk.now = down[-1] / 1000
    return desk.feed("keys", Typist(OWNER, down[0]).message(keys) | {"down": down, "up": [t + every / 2 for t in down]})


def dictate(desk, sentences=5, **options):
    return [event for _ in range(sentences) for event in machine(desk, **options)]


@pytest.mark.parametrize("every", [8, 40, 120, 300])
def test_a_password_manager_is_no_evidence_at_any_speed(desk, every):
    assert dictate(desk, 10, keys=60, every=every, after=120) == []
    assert desk.state().trust > 0.9


def test_an_injection_device_is_challenged_and_then_locked(desk):
    assert machine(desk, 250, every=8) == ["reauth"]
    assert machine(desk, 250, every=8) == ["lock"]
    assert [event.reason for event in desk.events[-2:]] == ["machine_typing"] * 2


@pytest.fixture
def answered(desk):
    assert machine(desk, 250) == ["reauth"]
    desk.verify()
    return desk


def test_an_owner_who_has_answered_dictates_in_peace(answered):
    assert dictate(answered, 40, after=600) == []
    assert answered.state().unscorable == "machine"


@pytest.mark.parametrize("wish", [lambda desk: desk.claim(), lambda desk: desk.teach()], ids=["a yes", "teaching"])
def test_a_further_proof_does_not_end_the_sitting(answered, wish):
    answered.wait(40)
    answered.verify()
    wish(answered)
    assert dictate(answered) == []


def test_a_stranger_is_still_caught_in_that_sitting(answered):
    dictate(answered)
    answered.alarm()


@pytest.mark.parametrize(
    "end",
    [
        lambda desk: desk.wait(1801),
        lambda desk: desk.feed("status", {"online": True, "locked": True}),
        lambda desk: desk.claim(mine=False),
    ],
    ids=["a break", "a locked screen", "a no"],
)
def test_the_excuse_ends_with_the_sitting(answered, end):
    end(answered)
    assert dictate(answered, 3)[0] == "reauth"


def test_an_owner_who_was_away_excuses_nothing(desk):
    machine(desk, 250)
    desk.wait(600)
    desk.verify()
    assert dictate(desk, 3)[0] == "reauth"

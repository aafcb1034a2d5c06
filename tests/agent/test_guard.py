import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillyou.agent.guard import LATE_SECONDS, RETRY_SECONDS, Guard
from stillyou.messages.events import Challenge, DeviceState, moment


def state(challenge=None, verified=0, enforce=True, expires=None):
    return DeviceState(
        state="challenged" if expires else "locked" if challenge else "trusted",
        challenge=challenge and Challenge(challenge, ("system",), expires),
        verified_at=moment(verified),
        enforce=enforce,
        trust=0,
        progress=1,
        last_evidence=None,
        models=(),
        seq=1,
    )


def test_an_unlock_is_repeated_until_accepted_and_typing_waits_for_it():
    guard = Guard()
    guard.hear(state("a"))
    assert guard.report(0) is None
    guard.unlocked(10)
    assert guard.report(10) == ("a", False)
    assert guard.report(11) is None
    assert guard.report(10 + RETRY_SECONDS) == ("a", False)
    assert guard.report(11 + LATE_SECONDS) == ("a", True)
    assert not guard.may_send
    guard.hear(state(verified=50))
    assert (guard.may_send, guard.report(100), guard.just_verified(10)) == (True, None, True)


def test_an_unlock_also_meets_the_lock_that_its_challenge_became_meanwhile():
    guard = Guard()
    guard.hear(state("challenge"))
    guard.unlocked(0)
    guard.hear(state("lock"))
    assert guard.due() is None
    assert guard.report(1) == ("lock", False)


@pytest.mark.parametrize("heard_between", [True, False])  # a state gives way to a newer one
def test_an_accepted_unlock_does_not_meet_the_next_lock(heard_between):
    guard = Guard()
    guard.hear(state())
    guard.unlocked(0)
    assert guard.report(0) == (None, False)
    if heard_between:
        guard.hear(state(verified=1))
    guard.hear(state("a", verified=1))
    assert (guard.due(), guard.report(5)) == ("lock", None)


def test_a_challenge_that_runs_out_while_the_broker_is_away_locks_once():
    guard = Guard()
    guard.hear(state("a", expires=moment(60)))
    steps = [guard.due(cut_off_at) for cut_off_at in (None, None, moment(59), moment(60), moment(61))]
    assert steps == ["ask", None, None, "lock", None]
    guard.unlocked(70)
    guard.hear(state("b"))
    assert guard.due() is None


def test_a_restart_meets_only_the_lock_that_was_unlocked():
    for unlocked, due, report in [("a", False, ("a", True)), ("older", True, None), ("", True, None)]:
        guard = Guard(unlocked)
        guard.hear(state("a"))
        assert (bool(guard.due()), guard.report(0)) == (due, report)


@given(
    st.lists(st.just("unlock") | st.builds(state, st.sampled_from([None, *"abc"]), st.integers(0, 2), st.booleans()))
)
def test_no_challenge_is_acted_on_twice_or_unenforced_or_answered_without_an_unlock(steps):
    guard, acted = Guard(), []
    for now, step in enumerate(steps):
        guard.unlocked(now) if step == "unlock" else guard.hear(step)
        if guard.due():
            assert guard.state.enforce and guard.challenge.id not in acted
            acted.append(guard.challenge.id)
        assert not guard.report(now) or "unlock" in steps[: now + 1]

"""No sequence of a device's own messages leaves a lock, or opens enrolment again."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from rigs.desk import DAY, Desk
from stillyou import BadMessage
from stillyou.decision.states import TRANSITIONS

steps = st.one_of(
    st.tuples(st.just("type"), st.tuples(st.integers(0, 2), st.sampled_from(["keyboard", "touch"]))),
    st.tuples(st.just("wait"), st.sampled_from([1, 61, 400, 8 * DAY])),
    st.tuples(st.just("answer"), st.tuples(st.sampled_from(["pin", "signature", "grip", "system"]), st.integers(0, 3))),
    st.tuples(st.just("status"), st.builds(dict, online=st.booleans(), reason=st.sampled_from(["", "suspend"]))),
    st.tuples(st.just("pause"), st.builds(dict, seconds=st.sampled_from([0, 60]))),
    st.tuples(st.just("sensor-logger"), st.just({"payload": []})),
)


@settings(max_examples=40)
@given(st.sampled_from(["generic", "browser", "agent"]), st.booleans(), st.lists(steps, min_size=5, max_size=15))
def test_a_lock_ends_only_by_an_agents_answer_to_it(kind, start_locked, script):
    desk = Desk()
    desk.engine.add_device("laptop", kind=kind)
    desk.enrol()
    if start_locked:
        desk.type(1, 400)
    for step, argument in script:
        before, authorised = desk.state(), False
        with suppress(BadMessage):
            if step == "type":
                desk.type(argument[0], 150, edit=lambda message, argument=argument: message | {"input": argument[1]})
            elif step == "wait":
                desk.wait(argument)
            elif step == "answer":
                ids = [*(event.challenge.id for event in desk.events[::-1] if event.challenge), None, None, "x", ""]
                method, named = argument[0], ids[argument[1]]
                authorised = (kind, method) == ("agent", "system") and before.challenge and named == before.challenge.id
                desk.feed("answer", {"method": method, "challenge": named, "sample": {}})
            else:
                desk.feed(step, argument)
        assert desk.state().state != "enrolling"
        assert desk.state().enforce
        if before.state == "locked":
            assert desk.state().state == ("trusted" if authorised else "locked")
        if before.state == "challenged" and not authorised:
            assert desk.state().state in ("challenged", "locked")


def test_only_a_reset_leads_into_enrolment():
    ways = {trigger for (state, trigger), (to, _) in TRANSITIONS.items() if to == "enrolling" != state}
    assert ways == {"reset"}

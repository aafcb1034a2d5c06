"""The challenge page says only what is so."""

import re
import time

import pytest

from rigs.hands import Person
from rigs.pages import authenticator, click, enter_pin, expect, set_up_passkey, shows, sign, tap_pin
from rigs.web import Seat

PIN, WRONG = "482913", "111111"
# Playwright's own clock would also change the times of the keys.
SKIP_WAIT = """const wait = setTimeout;
window.setTimeout = (act, ms, ...rest) => {
  const then = Date.now() + ms;
  if (ms > 10_000) window.skip = () => act((Date.now = () => then));
  return wait(act, ms, ...rest);
};"""


@pytest.fixture
def me(seat):
    """The seat's owner, who has a PIN and is being challenged."""
    me = Person(3)
    seat.set_up("pin", [me.pin(PIN) for _ in range(5)]).enrol().alarm()
    return me


def test_wrong_pins_are_counted_and_end_in_a_lock(seat, me, window):
    page = window(seat.link())
    shows(page, "3 tries left")
    tap_pin(page, me.pin(WRONG, touch=True))
    shows(page, "If you set your PIN up on the keyboard")
    shows(page, "2 tries left")
    enter_pin(page, me.pin(WRONG))
    shows(page, "1 try left")
    enter_pin(page, me.pin(WRONG))
    shows(page, "Too many answers failed")

    seat.admin.ok(f"POST {seat.path}/verified")  # a password alone earns no more tries
    shows(page, "A sign-in or an operator has vouched")
    seat.alarm()
    shows(page, "The tries are used up")


def test_the_pad_stays_while_the_last_try_is_checked(seat, me, window):
    for _ in range(2):
        seat.answer("pin", me.pin(WRONG))
    page, offered = window(seat.link()), []
    shows(page, "1 try left")
    page.on("response", lambda reply: "/updates" in reply.url and offered.append(reply.json()["state"]["challenge"]))
    enter_pin(page, me.pin(PIN))
    shows(page, "Was that you")
    assert all(challenge["methods"] == ["pin"] for challenge in offered if challenge)


def test_a_straight_line_costs_no_try(seat, window):
    me = Person(2)
    page = window(seat.set_up("signature", [me.signature() for _ in range(5)]).enrol().alarm().link())
    sign(page, {"t": range(0, 400, 20), "x": range(0, 200, 10), "y": [0] * 20})
    shows(page, "straight line is no signature")
    assert seat.state["challenge"]["tries_left"] == 3


@pytest.mark.parametrize("error", [-285, 3600])
def test_the_countdown_does_not_go_by_the_browsers_clock(seat, me, window, error):
    page = window("about:blank")
    page.add_init_script(f"const real = Date.now; Date.now = () => real() + {1000 * error}")
    page.goto(seat.link())
    expect(page.get_by_role("timer")).to_have_text(re.compile(r"^(2[6-9]\d|30[0-2]) s$"), timeout=15_000)


def test_it_outlasts_failed_requests_and_says_that_time_ran_out(daemon, seat, me, window):
    page = window("about:blank")
    for path in ("session", "devices/*/updates*"):
        page.route(f"**/v1/{path}", lambda route: route.abort(), times=1)
    page.goto(seat.link())
    shows(page, "Enter your PIN")
    daemon.operator.change_device(seat.name, lambda it: it.run_out(time.time()))
    shows(page, "The time to answer ran out")


def test_only_a_passed_answer_ends_in_it_is_you(daemon, seat, me, window):
    daemon.operator.set_monitor(seat.name, True)
    page = window(seat.link() if seat.state["challenge"] else seat.alarm().link())
    shows(page, "Enter your PIN")
    for _ in range(3):
        seat.answer("pin", me.pin(WRONG))
    shows(page, "Not confirmed")
    seat.alarm()
    shows(page, "Is it still you?")
    seat.admin.ok(f"POST /v1/users/{seat.user}/reset")
    shows(page, "The profile was reset")


@pytest.mark.parametrize("reply", ["Yes, that was me", "No, or not sure", None])
def test_nothing_is_learned_unless_the_owner_claims_it(seat, me, window, reply):
    page = window("about:blank")
    page.add_init_script(SKIP_WAIT)
    page.goto(seat.link())
    enter_pin(page, me.pin(PIN))
    expect(page.get_by_role("heading")).to_have_text(re.compile(r"Was that you, at \d+:\d\d"))
    expect(page.get_by_role("button", name="No, or not sure")).to_be_focused()
    if reply:
        click(page, reply)
    else:
        page.evaluate("skip()")
    claimed = reply == "Yes, that was me"
    shows(page, "will learn from it" if claimed else "Nothing was learned")
    stages = [template["stage"] for template in seat.admin.ok(f"GET {seat.path}")["templates"]]
    assert ("candidate" in stages) == claimed


def test_a_passkey_is_offered_first_and_ends_a_lock(seat, me, window):
    page = window("about:blank")
    misbehave = authenticator(page)
    set_up_passkey(page, seat.link("setup"))
    assert seat.state["challenge"]["methods"] == ["pin"]  # for a client that does not ask
    page.goto(seat.link())
    expect(page.locator(".tabs button")).to_have_text(["Passkey", "PIN"])
    shows(page, "Use my passkey")

    seat.lock()
    expect(page.get_by_role("heading")).to_have_text("Locked")
    assert seat.state["challenge"]["methods"] == []
    for fault in ("isBogusSignature", "isBadUV"):
        misbehave(**{fault: True})
        with page.expect_response("**/in/answer") as answer:
            click(page, "Use my passkey")
        assert answer.value.json()["reason"] == "wrong_answer"
    misbehave()
    with page.expect_request("**/in/answer") as answer:
        click(page, "Use my passkey")
    shows(page, "Was that you")
    assert seat.admin.ok(f"GET {seat.path}/check")["reason"] == "verified"

    earlier = answer.value.post_data_json  # it answered another challenge, whatever the sample may say
    for sample in (earlier["sample"] | {"challenge": earlier["challenge"]}, {"credential": {"id": 1}}):
        assert seat.alarm().answer("passkey", sample).body["reason"] == "wrong_answer"
    assert seat.state["challenge"]["tries_left"] == 3


def test_a_passkey_is_its_users_alone_and_needs_them_verified(admin, seat, window):
    page, other = window("about:blank"), Seat(admin)
    misbehave = authenticator(page)
    with page.expect_request("**/setup/passkey") as saving:
        set_up_passkey(page, seat.link("setup"))
    setting = other.follow(other.link("setup"))
    assert setting("PUT /v1/setup/passkey", saving.value.post_data_json).body["reason"] == "bad_passkey"
    assert other.enrol().alarm().answer("passkey", {}).body["reason"] == "method_not_offered"

    misbehave(isBadUV=True)
    page.goto(other.link("setup"))
    click(page, "Set up Passkey")
    click(page, "Make a passkey")
    shows(page, "Nothing was saved")
    assert admin.ok(f"GET /v1/users/{other.user}")["methods"] == []

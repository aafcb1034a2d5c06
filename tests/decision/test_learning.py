"""What a profile learns, and what it must not."""

import pytest

from rigs.desk import DAY, INTRUDER, OWNER, THIRD, Desk
from stillyou.demo.phone import Walker


def touch(message):
    return message | {"input": "touch"}


def test_a_new_device_is_judged_from_its_first_key(desk):
    desk.engine.add_device("desktop", user="laptop")
    desk.engine.add_device("stolen", user="laptop")
    assert desk.type(OWNER, 500, "desktop") == []
    desk.alarm("stolen")


def test_enrolment_is_open_only_on_the_first_device():
    desk = Desk()
    desk.engine.add_device("laptop")
    desk.engine.add_device("second", user="laptop")
    assert desk.type(INTRUDER, 1500, "second") == ["silent"]
    assert desk.state("second").unscorable == "not_first_device"
    desk.enrol()
    assert desk.type(INTRUDER, 300, "second", until="reauth") == ["enrolled", "reauth"]


def test_a_new_kind_of_input_is_learned_only_after_a_verification(desk):
    assert desk.type(INTRUDER, 1500, edit=touch) == ["silent"]
    assert (desk.state().unscorable, len(desk.templates())) == ("no_template", 1)
    desk.verify()
    assert desk.type(OWNER, 1000, edit=touch) == []
    desk.wait(600)
    assert "reauth" in desk.type(INTRUDER, 300, edit=touch)


def test_a_falsely_rejected_owner_is_left_in_peace_after_passing(desk):
    desk.alarm(style=THIRD)
    desk.verify()
    assert desk.type(THIRD, 800) == []
    desk.wait(DAY)
    assert desk.type(THIRD, 500) == desk.type(OWNER, 500) == []


def test_an_owner_who_returns_does_not_teach_it_the_intruder(desk):
    desk.type(INTRUDER, 400)
    desk.verify()
    assert desk.type(OWNER, 400) == []
    assert len(desk.templates()) == 1
    desk.alarm()


def test_once_the_owner_is_recognised_a_verification_vouches_for_nobody_else(desk):
    desk.verify()
    desk.type(OWNER, 130)
    desk.alarm()


def test_a_verification_vouches_only_for_what_starts_soon(desk):
    desk.verify()
    desk.wait(65)
    desk.alarm()


@pytest.mark.parametrize("keys", [10, 30, 50])
def test_an_owner_who_types_a_line_and_leaves_vouches_for_nobody(desk, keys):
    desk.verify()
    desk.type(OWNER, keys)
    desk.wait(30)
    desk.alarm()


def test_a_new_keyboard_is_learned_across_short_breaks_until_a_pause(desk):
    desk.verify()
    for _ in range(4):
        assert desk.type(THIRD, 100) == desk.wait(60) == []
    desk.verify()
    desk.type(THIRD, 50)
    desk.wait(200)
    desk.alarm()


def test_a_lesson_ends_when_the_device_goes_away(desk):
    desk.verify()
    desk.feed("status", {"online": False})
    desk.alarm()


def test_a_verification_can_teach_nothing(desk):
    desk.alarm()
    desk.verify(learn=False)
    desk.alarm()


def test_an_added_template_lapses_in_a_week(desk):
    desk.verify()
    desk.type(THIRD, 600)
    desk.wait(6 * DAY)
    assert desk.type(THIRD, 300) == []
    desk.wait(2 * DAY)
    desk.alarm(style=THIRD)


def test_a_later_verification_confirms_it(desk):
    for _ in range(2):
        desk.verify()
        desk.type(THIRD, 600)
        desk.wait(5 * DAY)
    assert desk.type(THIRD, 300) == []
    assert [template.lapses for template in desk.templates()] == [None, None]


def test_the_owners_logins_confirm_nobody_else(desk):
    for style in (INTRUDER, OWNER):
        desk.verify()
        desk.type(style, 600)
        desk.wait(5 * DAY)
    desk.alarm()


def test_an_intruder_who_types_between_the_owners_sittings_changes_no_template(desk):
    before = [template.values for template in desk.templates()]
    for _ in range(5):
        desk.type(INTRUDER, 400)
        desk.verify(learn=False)
    assert [template.values for template in desk.templates()] == before


def test_a_phone_whose_template_has_lapsed_is_reported(desk):
    desk.engine.add_device("phone", user="laptop", kind="phone")
    walker = Walker(0)

    def walk(minutes):
        return [
            type
            for _ in range(6 * minutes)
            for type in desk.wait(10) + desk.feed("motion", walker.message(10), "phone")
        ]

    desk.verify("phone")
    assert walk(3) == desk.wait(DAY) == walk(1) == []
    assert desk.state("phone").last_evidence
    desk.wait(7 * DAY)
    assert walk(15) == ["silent"]

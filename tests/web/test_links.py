"""The set-up page and the phone's page."""

import base64

import pytest

from rigs import until
from rigs.hands import Person
from rigs.pages import PHONE, click, enter_pin, expect, fits, shows, sign, tap_pin
from rigs.web import Seat, unique

DEAD = "This link does not work"


@pytest.mark.parametrize("means", ["finger", "pen"])
def test_a_method_is_set_up_and_answered_on_a_narrow_screen(seat, window, means):
    me, method = Person(2), "PIN" if means == "finger" else "Signature"
    page = window(seat.link("setup"), **PHONE)

    def give():
        return tap_pin(page, me.pin("482913", touch=True)) if means == "finger" else sign(page, me.signature(25), means)

    click(page, f"Set up {method}")
    for number in range(5):
        expect(page.get_by_text(f"{number + 1} of 5")).to_be_visible()
        give()
    expect(page.get_by_text("Replace")).to_be_visible()
    click(page, "Done")
    expect(page.get_by_text("You are set up")).to_be_visible()

    page.goto(seat.enrol().alarm().link())
    with page.expect_request("**/in/answer") as answer:
        give()
    columns = {"finger": {"x", "up_y", "size"}, "pen": {"pressure", "stroke"}}[means]
    assert columns <= answer.value.post_data_json["sample"].keys()
    until(lambda: seat.state["state"] == "trusted")
    assert fits(page)


def test_a_slip_does_not_become_the_pin(seat, window):
    me, page = Person(3), window(seat.link("setup"))
    click(page, "Set up PIN")
    for slip in ("482931", "482913"):
        enter_pin(page, me.pin(slip))
    expect(page.get_by_role("alert")).to_contain_text("Start again")
    page.keyboard.type("48\n")  # too short
    with page.expect_request("**/setup/pin") as saved:
        for pin in ["482913"] * 2 + ["482931"] + ["482913"] * 3:
            enter_pin(page, me.pin(pin))
    assert ["".join(sample["code"]) for sample in saved.value.post_data_json["samples"]] == ["482913"] * 5


def test_a_grip_comes_from_the_camera_or_a_file(seat, window):
    pytest.importorskip("cv2")
    me, page = Person(4), window(seat.link("setup"))

    def choose():
        photo = {"name": "grip.jpg", "mimeType": "image/jpeg", "buffer": base64.b64decode(me.grip()["image"])}
        page.set_input_files("[type=file]", photo)

    click(page, "Set up Pen grip")
    click(page, "Start the camera")
    video = page.locator("video").element_handle()
    until(lambda: video.evaluate("video => video.readyState") > 1)
    click(page, "Take the photo")
    for number in range(2, 6):
        expect(page.get_by_text(f"{number} of 5")).to_be_visible()
        choose()
    expect(page.get_by_role("alert")).to_contain_text("hand")  # the camera's test picture shows none
    choose()
    expect(page.get_by_text("Replace")).to_be_visible()
    until(lambda: not video.evaluate("video => video.srcObject.active"))


def test_a_used_link_does_not_fall_back_on_another_users(admin, seat, window):
    seat.follow(used := seat.link("setup"))
    other = Seat(admin)
    page = window(other.link("setup"))
    shows(page, f"Ways to answer for {other.user}")
    page.goto(used)
    shows(page, DEAD)
    page.reload()
    shows(page, DEAD)


def test_a_new_link_ends_all_the_users_earlier_ones(admin, seat, window):
    me, second = Person(3), Seat(admin, user=seat.user)
    seat.set_up("pin", [me.pin("111222") for _ in range(5)])
    strangers = seat.follow(Seat(admin).link("setup"))
    page = window(seat.link("setup"))
    click(page, "Set up PIN")
    unopened = second.link("setup")
    seat.link("setup")
    for _ in range(5):
        enter_pin(page, me.pin("482913"))
    shows(page, "Nothing was saved, as this link has ended")
    click(page, "Back")
    click(page, "Not now")
    shows(page, "Nothing was changed")
    shows(window(unopened), DEAD)
    strangers.ok("GET /v1/setup")


def test_a_failed_request_costs_neither_the_link_nor_the_samples(seat, window):
    me, page = Person(3), window("about:blank")
    seat.set_up("pin", [me.pin("111222") for _ in range(5)])
    for path in ("session", "setup?*", "setup/pin"):
        page.route(f"**/v1/{path}", lambda route: route.abort(), times=1)
    page.goto(seat.link("setup"))
    click(page, "Set up PIN")
    for _ in range(5):
        enter_pin(page, me.pin("482913"))
    click(page, "Try saving again")
    shows(page, "PIN replaced")
    assert seat.enrol().alarm().answer("pin", me.pin("482913")).status == 200


def test_an_odd_signature_costs_only_itself(seat, window):
    me, page = Person(2), window(seat.link("setup"))
    click(page, "Set up Signature")
    for signer in (me, me, Person(7), me, me):
        sign(page, signer.signature(25))
    shows(page, "Number 3 is too unlike the others")
    sign(page, me.signature(25))
    shows(page, "Signature saved")


def test_the_phone_page_says_sending_only_while_it_is(admin, window):
    name = admin.ok("POST /v1/devices", {"name": unique("phone"), "kind": "phone"})["device"]

    def link():
        return admin.ok(f"POST /v1/devices/{name}/links", {"page": "phone"})["url"]

    page = window(link(), **PHONE)
    click(page, "Send this phone's motion")
    shows(page, "no motion sensor gives data")

    devtools = page.context.new_cdp_session(page)
    for sensor in ("accelerometer", "linear-acceleration", "gyroscope"):
        devtools.send("Emulation.setSensorOverrideEnabled", {"type": sensor, "enabled": True})
        reading = {"xyz": {"x": 1, "y": 2, "z": 9.5}}
        devtools.send("Emulation.setSensorOverrideReadings", {"type": sensor, "reading": reading})
    page.reload()
    click(page, "Send this phone's motion")
    shows(page, "Sending while")
    admin.follow(link())
    shows(page, "This link has ended")

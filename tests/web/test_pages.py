"""The console, and the pages that links open."""

import base64
import json

import pytest

from rigs import until
from rigs.hands import Person
from rigs.web import Seat, enter_pin, operator, sign, unique
from stillyou.service.http import links

expect = pytest.importorskip("playwright.sync_api").expect

PHONE = {"viewport": {"width": 340, "height": 700}, "has_touch": True, "is_mobile": True}


def click(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


@pytest.fixture
def console(daemon, window):
    return window(links.for_operator(daemon.operator.database, daemon.url, "").url)


def test_an_operator_works_through_an_alarm(daemon, admin, console):
    expect(console.get_by_text("No devices yet")).to_be_visible()
    assert "sy_" not in console.url
    seat = Seat(admin).enrol()
    row = console.get_by_role("row").filter(has_text=seat.name)
    expect(row).to_contain_text("trusted")
    row.get_by_role("link").focus()
    seat.lock()
    expect(row).to_contain_text("locked")
    console.keyboard.press("Enter")  # the focus has outlasted the update
    expect(console.get_by_text("Why:").locator("..")).to_contain_text("shorter holds")
    expect(console.locator(".chart .marker.challenged")).to_have_count(1)
    click(console, "an intruder")
    until(lambda: [entry["mark"] for entry in admin.ok(f"GET {seat.path}")["events"]] == [None, "intruder", None])

    click(console, "Clear")
    click(console, "Cancel")
    assert seat.state["state"] == "locked"
    steps = [
        ("Clear", "Yes, it is the owner", "trusted"),
        ("Pause", "Pause", "paused"),
        ("Reset", "Reset", "enrolling"),
    ]
    for action, confirmation, state in steps:
        click(console, action)
        click(console, confirmation)
        expect(console.locator("h1 .badge")).to_have_text(state)
    click(console, "Export")
    with console.expect_download() as download:
        click(console, "Export")
    assert json.loads(download.value.path().read_text())["user"] == seat.user
    click(console, "Erase")
    click(console, "Erase")
    expect(console.get_by_text("No devices yet")).to_be_visible()

    token = console.evaluate("sessionStorage.operator")
    click(console, "Sign out")
    expect(console.get_by_role("heading", name="Sign in")).to_be_visible()
    assert admin("GET /v1/devices", Authorization=f"Bearer {token}").status == 401


def test_a_phone_is_added_by_its_qr_code(console, window):
    cv2 = pytest.importorskip("cv2")
    import numpy as np

    click(console, "Add a device")
    console.fill("[name=name]", name := unique("phone"))
    console.select_option("[name=kind]", "phone")
    click(console, "Add")
    picture = cv2.imdecode(np.frombuffer(console.locator(".qr").screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE)
    larger = cv2.resize(picture, None, fx=3, fy=3)
    link = cv2.QRCodeDetector().detectAndDecode(larger)[0] or cv2.QRCodeDetectorAruco().detectAndDecode(larger)[0]
    phone = window(link, **PHONE)
    assert phone.get_by_label("Push URL").input_value().endswith(f"/v1/devices/{name}/in/sensor-logger")
    assert fits(phone)
    expect(window(link).get_by_text("This link does not work")).to_be_visible()


def test_a_reader_pages_through_a_fleet_and_sees_text_as_text(daemon, seat, window):
    stem = unique("a-fleet-with-names-that-are-as-long-as-a-name-can-be")
    daemon.operator.add([f"{stem}{number:03}" for number in range(120)])
    markup = "<img src=x onerror=alert(1)>"
    daemon.operator.pause(seat.name, 60, by=markup)
    page = window(daemon.url, **PHONE)
    for token in (seat.token, operator(daemon, "read").token):
        page.get_by_label("paste an operator's token").fill(token)
        click(page, "Sign in")
        expect(page.get_by_text("not an operator's token" if token == seat.token else "read-only")).to_be_visible()
    page.get_by_label("Search").fill(stem)
    expect(page.get_by_text("1–50 of 120")).to_be_visible()
    click(page, "Next")
    expect(page.get_by_role("link", name=f"{stem}050")).to_be_visible()
    assert fits(page)
    page.goto(f"{daemon.url}/#/devices/{seat.name}")
    expect(page.get_by_text(markup)).to_be_visible()
    assert page.locator("main img, main button").count() == 0
    assert fits(page)


def tap_pin(page, sample):
    devtools, now = page.context.new_cdp_session(page), page.evaluate("Date.now()")
    boxes = "keys => Object.fromEntries(keys.map((key) => [key.textContent, key.getBoundingClientRect().toJSON()]))"
    page.locator(".pin").wait_for()
    keys = page.locator(".pin button").evaluate_all(boxes)
    for digit, down, up, x, y in zip(*sample.values(), strict=True):
        box = keys[digit]
        place = {"x": box["x"] + box["width"] / 2 + x / 2, "y": box["y"] + box["height"] / 2 + y / 2}
        for kind, moment in {"touchStart": down, "touchEnd": up}.items():
            touch = {"type": kind, "touchPoints": [place], "timestamp": (now + moment) / 1000}
            devtools.send("Input.dispatchTouchEvent", touch)
    click(page, "OK")


@pytest.mark.parametrize("means", ["finger", "pen", "mouse"])
def test_a_method_is_set_up_and_answered_on_a_narrow_screen(admin, seat, window, means):
    me, method = Person(2), "PIN" if means == "finger" else "Signature"
    page = window(admin.ok(f"POST {seat.path}/links", {"page": "setup"})["url"], **PHONE)

    def give():
        return tap_pin(page, me.pin("482913", touch=True)) if means == "finger" else sign(page, me.signature(25), means)

    click(page, f"Set up {method}")
    for number in range(5):
        expect(page.get_by_text(f"{number + 1} of 5")).to_be_visible()
        give()
    expect(page.get_by_text("Replace")).to_be_visible()
    click(page, "Done")
    expect(page.get_by_text("You are set up")).to_be_visible()

    page.goto(seat.enrol().alarm().ok(f"POST {seat.path}/links")["url"])
    with page.expect_request("**/in/answer") as answer:
        give()
    columns = {"finger": {"x", "up_y", "size"}, "pen": {"pressure", "stroke"}, "mouse": {"stroke"}}[means]
    assert columns <= answer.value.post_data_json["sample"].keys()
    expect(page.get_by_text("It is you", exact=True)).to_be_visible()
    assert fits(page)


def test_a_slip_does_not_become_the_pin(admin, seat, window):
    me, page = Person(3), window(admin.ok(f"POST {seat.path}/links", {"page": "setup"})["url"])
    click(page, "Set up PIN")
    for slip in ("482931", "482913"):
        enter_pin(page, me.pin(slip))
    expect(page.get_by_role("alert")).to_contain_text("Start again")
    page.keyboard.type("48\n")  # too short
    with page.expect_request("**/setup/pin") as saved:
        for pin in ["482913"] * 2 + ["482931"] + ["482913"] * 3:
            enter_pin(page, me.pin(pin))
    assert ["".join(sample["code"]) for sample in saved.value.post_data_json["samples"]] == ["482913"] * 5


def test_wrong_pins_end_in_a_lock(seat, window):
    me = Person(3)
    seat.set_up("pin", [me.pin("482913") for _ in range(5)]).enrol().alarm()
    page = window(seat.ok(f"POST {seat.path}/links")["url"])
    for _ in range(2):
        with page.expect_response("**/in/answer"):
            enter_pin(page, me.pin("111111"))
        expect(page.get_by_text("not accepted")).to_be_visible()
    enter_pin(page, me.pin("111111"))
    expect(page.get_by_role("heading", name="Locked")).to_be_visible()


def test_a_grip_comes_from_the_camera_or_a_file(admin, seat, window):
    pytest.importorskip("cv2")
    me, page = Person(4), window(admin.ok(f"POST {seat.path}/links", {"page": "setup"})["url"])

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

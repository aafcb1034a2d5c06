"""The console, and signing in to it."""

import json
import re
import time

import pytest

from rigs import until
from rigs.pages import PHONE, click, expect, fits, shows
from rigs.web import INTRUDER, Seat, hung, operator, unique
from stillyou.service.http import links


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
        sign_in(page, token)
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


def open_device(console, seat):
    console.evaluate(f"location.hash = '#/devices/{seat.name}'")
    expect(console.locator("h1")).to_contain_text(seat.name)


def sign_in(page, token):
    page.get_by_label("paste an operator's token").fill(token)
    click(page, "Sign in")


def test_back_does_not_undo_a_sign_out(daemon, admin, window):
    page = window(daemon.url)
    sign_in(page, admin.token)
    page.get_by_role("link", name="Try it", exact=True).click()
    shows(page, "Type until the bar is full")
    click(page, "Sign out")
    shows(page, "paste an operator's token")
    with page.expect_event("load", lambda _: not page.url.endswith("/try")):
        page.evaluate("history.back()")
    shows(page, "paste an operator's token")


def test_a_sign_out_that_fails_says_so(console):
    shows(console, "Latest alarms")
    console.route("**/v1/session", lambda route: route.abort(), times=1)
    click(console, "Sign out")
    shows(console, "You are still signed in")
    click(console, "Sign out")
    shows(console, "paste an operator's token")


def test_reset_and_erase_say_what_else_they_do(admin, seat, console):
    other = Seat(admin, user=seat.enrol().user).lock()
    open_device(console, seat)
    click(console, "Reset")
    shows(console, f"also lets in whoever is at {other.name} (locked)")
    click(console, "Cancel")
    click(console, "Erase")
    shows(console, f"pass to {other.name}")
    click(console, "Erase")
    until(lambda: console.evaluate("0") or admin(f"GET {seat.path}").status == 404)
    assert admin.ok(f"GET {other.path}")["templates"]


def test_erase_does_not_guess_the_heir_among_several(admin, seat, console):
    for _ in range(2):
        Seat(admin, user=seat.user)
    open_device(console, seat)
    click(console, "Erase")
    shows(console, "pass to the oldest of their other devices")


def test_the_focus_stays_with_its_alarm(admin, seat, console):
    open_device(console, seat.enrol().alarm())
    first = seat.state["seq"]
    console.get_by_role("button", name="an intruder").focus()
    admin.ok(f"POST {seat.path}/clear", {"learn": False})
    seat.alarm()
    expect(console.get_by_role("button", name="an intruder")).to_have_count(2)
    with console.expect_request("**/mark") as marking:
        console.keyboard.press("Enter")
    assert marking.value.url.endswith(f"/events/{first}/mark")
    shows(console.locator(".figures").first, "hold: usually")
    expect(console.locator(".events time").first).to_contain_text(re.compile(r"\d:\d\d:\d\d"))

    console.route("**/mark", lambda route: route.abort())
    click(console, "the owner")
    for _ in range(2):
        console.wait_for_event("response", lambda response: "/users/" in response.url)
    shows(console, "The mark was not saved")


def test_an_operator_claims_teaches_and_undoes(admin, seat, console):
    def stages():
        return [template["stage"] for template in admin.ok(f"GET {seat.path}")["templates"]]

    open_device(console, seat.enrol().lock())
    click(console, "Clear")
    shows(console, f"Was that {seat.user}, at")
    click(console, "Yes, it is the owner")
    click(console, "Learn it…")
    assert stages() == ["template"]
    click(console, "Yes, learn it")
    shows(console, "claimed but not yet borne out")
    seat.type(INTRUDER, 400)
    assert stages() == ["template"] * 2
    click(console, "Undo")
    shows(console, "No longer in the profile")
    assert stages() == ["template"]

    seat.alarm()
    click(console, "Clear")
    console.get_by_label("Yes. Learn").check()
    click(console, "Yes, it is the owner")
    shows(console, "claimed but not yet borne out")
    click(console, "Undo the claim")
    expect(console.get_by_text("not yet borne out")).to_have_count(0)
    assert stages() == ["template"]
    for _ in range(2):
        click(console, "Teach")
    shows(console, "Teaching:")


def test_a_hung_daemon_does_not_look_live(daemon, seat, console):
    open_device(console, seat)
    click(console, "Pause")
    with hung(daemon):
        click(console, "Pause")
        expect(console.get_by_role("button", name="Cancel")).to_be_disabled()
        shows(console, "The daemon does not answer")
    expect(console.locator("h1 .badge")).to_have_text("paused")
    expect(console.locator(".banner:visible")).to_have_count(0)


def test_an_absent_device_is_not_shown_as_trusted(daemon, admin, console):
    stem = unique("absent")
    offline, stale = (Seat(admin, name=f"{stem}-{number}").enrol() for number in range(2))
    offline.ok(f"POST {offline.path}/in/status", {"online": False})
    daemon.operator.change_device(stale.name, lambda it: setattr(it.record, "last_seen", time.time() - 5 * 86_400))
    console.get_by_label("Search").fill(stem)
    expect(console.locator("tbody .badge")).to_have_text(["offline", "not heard from"])
    expect(console.locator("tbody")).not_to_contain_text("%")
    open_device(console, stale)
    expect(console.locator(".figure")).to_contain_text("5 d ago")


def test_an_open_lock_stays_among_the_alarms(daemon, admin, seat, console):
    seat.enrol().lock()
    lost = Seat(admin)

    def lose_connections(device):
        for _ in range(60):
            device.emit("silent", time.time(), "connection_lost", "the connection was lost")

    daemon.operator.change_device(lost.name, lose_connections)
    expect(console.locator(".events > li").filter(has_text=seat.name)).to_contain_text("open")
    expect(console.locator(".events > li").last).to_contain_text(lost.name)
    open_device(console, lost)
    for button, count in [("Older", 10), ("Newer", 50)]:
        click(console, button)
        expect(console.locator(".events > li")).to_have_count(count)


def test_the_search_outlasts_a_reload_and_a_dialog_does_not_outlast_back(seat, console):
    console.get_by_label("Search").fill(seat.name)
    console.reload()
    expect(console.get_by_label("Search")).to_have_value(seat.name)
    console.locator("tbody").get_by_role("link", name=seat.name).click()
    click(console, "Erase")
    console.go_back()
    expect(console.locator("dialog")).to_have_count(0)
    expect(console.locator("tbody tr")).to_have_count(1)

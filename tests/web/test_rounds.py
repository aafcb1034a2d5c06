"""Whole rounds: the Try-it page on real typing with its real times, the example site, and the demo's offer."""

import os
import pty
import re
import subprocess
import sys
import time
from itertools import islice

import pytest

from rigs import ROOT, until
from rigs.hands import Person
from rigs.web import OWNER, Caller, Seat, enter_pin, press, recorded
from stillyou.service.http import links

expect = pytest.importorskip("playwright.sync_api").expect

LIGHT_AND_SLOW, HEAVY_AND_QUICK = 78, 2  # two people whom any model should tell apart


def test_try_it_on_real_typing(daemon, admin, window):
    owner, friend, hands = iter(recorded(LIGHT_AND_SLOW)), iter(recorded(HEAVY_AND_QUICK)), Person(1)
    laptop = daemon.device("try-test", kind="browser")
    while laptop.state["progress"] < 0.9:
        before = laptop.state["progress"]
        rows = list(islice(owner, 20 if before > 0.7 else 96))
        laptop.send("keys", dict(zip(("code", "down", "up"), zip(*rows, strict=True), strict=True)))
        daemon.settle()
    page = window(f"{daemon.url}/healthz")
    page.evaluate("sessionStorage.try = 'try-test'")
    page.goto(links.for_operator(daemon.operator.database, daemon.url, "try").url)
    badge, typed_until = page.locator(".figure + * .badge"), time.time()

    def type_until(state, person, most):
        """The events carry the recording's times, so there is no need to wait them out."""
        nonlocal typed_until
        page.get_by_label("Type here").focus()
        start = None
        for _ in range(most // 24):
            if admin.ok("GET /v1/devices/try-test")["state"] == state:
                break
            rows = list(islice(person, 24))
            start = start or typed_until + 1 - rows[0][1] / 1000
            with page.expect_response("**/in/keys"):
                press(page, rows, wait=False, start=start)
            typed_until = start + rows[-1][2] / 1000
        expect(badge).to_have_text(state)

    expect(badge).to_have_text("enrolling")
    expect(page.locator(".figure")).to_have_text(re.compile(r"9\d% learned"))
    type_until("trusted", owner, 150)
    page.get_by_label("Set up PIN").click()
    for _ in range(5):
        enter_pin(page, hands.pin("482913"))
    page.get_by_role("button", name="Done").click()
    expect(page.locator(".steps .done")).to_have_text(["Enrol", "Set a PIN"])

    type_until("challenged", friend, 200)
    expect(page.get_by_text("Why:").locator("..")).to_contain_text("longer holds")
    type_until("locked", friend, 250)
    expect(page.get_by_label("Type here")).to_be_disabled()
    page.get_by_role("button", name="Unlock as the operator").click()
    expect(badge).to_have_text("trusted")

    type_until("challenged", friend, 200)
    page.wait_for_timeout(1100)  # until the last of the typing is sent
    page.get_by_label("Type here").clear()
    sent = []
    page.on("request", lambda request: request.url.endswith("/in/keys") and sent.append(request.post_data))
    enter_pin(page, hands.pin("482913"), into="textarea")  # without a click on the pad first
    expect(page.get_by_role("heading", name="It is you")).to_be_visible()
    expect(page.get_by_label("Type here")).to_be_empty()
    with page.expect_request("**/in/keys"):
        page.get_by_label("Type here").press("a")
    assert "Digit" not in "".join(sent)
    until(lambda: laptop.types() == ["enrolled", "reauth", "lock", "cleared", "reauth", "cleared"])
    assert laptop.events[-1]["method"] == "pin"


@pytest.fixture
def example(daemon, admin, site):
    """Gives the last word of the next line that the site prints."""
    env = os.environ | {"STILLYOU_URL": daemon.url, "STILLYOU_TOKEN": admin.token, "PORT": site.rpartition(":")[2]}
    command = [sys.executable, ROOT / "examples/site/server.py"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        yield lambda: server.stdout.readline().split()[-1]
        server.kill()


def test_the_example_site(admin, example, site, window):
    password, hands = example(), Person(1)

    def signed_in():
        page = window(site)
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_contain_text("%")
        return page

    def give_code(page):
        expect(page.get_by_label("One-time code")).to_be_visible()
        page.get_by_label("One-time code").fill(example())
        page.keyboard.press("Enter")

    page = signed_in()
    (name,) = admin.ok("GET /v1/users/owner")["devices"]
    seat = Seat(admin, "owner", name).enrol().type(OWNER, 200)
    until(lambda: admin.ok(f"GET {seat.path}/check")["decision"] == "allow")
    page.get_by_role("button", name="Pay").click()
    expect(page.get_by_role("status")).to_have_text("Paid (evidence).")

    elsewhere = signed_in()
    elsewhere.get_by_role("button", name="Set up a PIN").click()
    give_code(elsewhere)
    elsewhere.get_by_label("Set up PIN").click()
    for _ in range(5):
        enter_pin(elsewhere, hands.pin("482913"))
    expect(elsewhere.get_by_text("Replace")).to_be_visible()

    seat.alarm()
    expect(page.frame_locator("iframe").get_by_text("Enter your PIN")).to_be_visible()
    seat.lock()
    give_code(page)
    expect(page.locator("#state")).to_contain_text("trusted")
    expect(page.locator("dialog[open]")).to_have_count(0)
    page.get_by_role("button", name="Pay").click()
    expect(page.get_by_role("status")).to_have_text("Paid (verified).")


OFFER = """
import asyncio, sys, types
from pathlib import Path
from stillyou.demo.offer import offer
from stillyou.service import config, operator
asyncio.run(offer(types.SimpleNamespace(operator=operator.Operator(config.load(Path(sys.argv[1]))))))
"""


def test_the_demo_offers_try_it_on_a_terminal_only(daemon, tmp_path):
    command = [sys.executable, "-c", OFFER, daemon.config_file]
    assert subprocess.check_output(command, stdin=subprocess.DEVNULL) == b""

    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\ncp -p "${{1#file://}}" {tmp_path}/opened\n')
    browser.chmod(0o700)
    env = {"HOME": str(tmp_path), "DISPLAY": "none", "BROWSER": str(browser)}
    ours, its = pty.openpty()
    with subprocess.Popen(command, stdin=its, stdout=its, env=env) as demo, os.fdopen(ours, "r+b", 0) as terminal:
        os.close(its)
        terminal.write(b"y\n")
        link = next(line for line in terminal if b"/try#" in line).decode().strip()
        until(lambda: (tmp_path / "opened").exists() and link in (tmp_path / "opened").read_text())
        assert Caller(daemon.url).follow(link).ok("POST /v1/session")["scope"] == "full"
        terminal.write(b"\n")
        assert demo.wait(30) == 0
    assert (tmp_path / "opened").stat().st_mode & 0o077 == 0
    assert not list(tmp_path.glob("*.html"))

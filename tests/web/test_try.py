"""The Try-it page, on real typing with its real times, and the demo's offer of it."""

import os
import pty
import re
import subprocess
import sys
import time
from itertools import islice

from rigs import until
from rigs.hands import Person
from rigs.pages import enter_pin, expect, press, recorded, shows
from rigs.web import Caller, Seat
from stillyou.service.http import links

LIGHT_AND_SLOW, HEAVY_AND_QUICK = 78, 2  # two people whom any model should tell apart


def test_try_it_on_real_typing(daemon, admin, window):
    owner, friend, hands = iter(recorded(LIGHT_AND_SLOW)), iter(recorded(HEAVY_AND_QUICK)), Person(1)
    laptop = daemon.device("try-test", kind="browser")
    while laptop.state["progress"] < 0.9:
        before = laptop.state["progress"]
        rows = list(islice(owner, 20 if before > 0.7 else 96))
        laptop.send("keys", dict(zip(("code", "down", "up"), zip(*rows, strict=True), strict=True)))
        daemon.settle()
    link = links.for_operator(daemon.operator.database, daemon.url, "try").url
    page = window(link.replace("/try", "/healthz"))
    page.evaluate("sessionStorage.try = 'try-test'")
    page.goto(link)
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
    page.get_by_label("Type here").fill("room ")
    page.keyboard.type("12")
    expect(page.get_by_label("Type here")).to_have_value("room 12")
    expect(page.locator(".dots")).to_be_empty()
    enter_pin(page, hands.pin("482913"))
    shows(page, "Was that you")
    page.keyboard.press("Enter")
    shows(page, "Nothing was learned")
    expect(page.get_by_label("Type here")).to_be_focused()
    until(lambda: laptop.types() == ["enrolled", "reauth", "lock", "cleared", "reauth", "cleared"])
    assert laptop.events[-1]["method"] == "pin"


def test_try_it_makes_its_device_at_the_first_key_and_forgets_an_erased_one(daemon, admin, window):
    page = window(links.for_operator(daemon.operator.database, daemon.url, "try").url)
    shows(page, "Type until the bar is full")
    name = page.evaluate("sessionStorage.try")
    page.wait_for_load_state("networkidle")
    assert admin(f"GET /v1/devices/{name}").status == 404
    page.keyboard.press("a")
    shows(page, "Start over")
    hands = Person(1)
    Seat(admin, name=name).set_up("pin", [hands.pin("482913") for _ in range(5)]).enrol()
    expect(page.locator(".steps .done")).to_have_text(["Enrol", "Set a PIN"])
    admin.ok(f"DELETE /v1/devices/{name}")
    shows(page, "Type until the bar is full")
    expect(page.locator(".steps .done")).to_have_count(0)
    assert admin(f"GET /v1/devices/{name}").status == 404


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

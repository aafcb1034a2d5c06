"""The pages of a company's rollout: single sign-on at a real provider, the audit trail and a person's own page."""

import json

import pytest

from rigs.company import import_people
from rigs.daemon import Daemon
from rigs.pages import PHONE, click, expect, fits, shows
from rigs.provider import Provider
from rigs.web import Caller, Seat
from stillyou.service.http import links

ACCOUNTS = {
    "jo": {"email": "jo@example.org", "email_verified": True, "amr": ["pwd", "otp", "mfa"]},
    "al": {"email": "al@example.org", "email_verified": True, "amr": ["pwd"]},
    "it": {"email": "it@example.org", "email_verified": True, "groups": ["security"]},
}
SSO = "Use single sign-on"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider"), ACCOUNTS) as provider:
        oidc, http = provider.config | {"operators": ["security"]}, {"port": provider.daemon_port}
        with Daemon(tmp_path_factory.mktemp("daemon"), http=http, oidc=oidc, policy={"answer_within": "5m"}) as daemon:
            import_people(daemon.operator, "email\njo@example.org\nal@example.org\n")
            yield daemon


def log_in(page, button, name):
    page.context.clear_cookies()  # the provider's session
    click(page, button)
    page.get_by_label("Name").fill(name)
    click(page, "Log in")


def test_an_operator_signs_on_and_reads_the_trail(daemon, admin, seat, window):
    for _ in range(55):
        admin.ok(f"POST {seat.path}/clear")
    page = window(f"{daemon.url}/#/devices/{seat.name}", **PHONE)
    log_in(page, SSO, "jo")
    shows(page, "in none of the groups")
    log_in(page, SSO, "it")
    expect(page.locator("h1")).to_contain_text(seat.name)
    for _ in range(2):
        click(page, "Pause")
    expect(page.locator("h1 .badge")).to_have_text("paused")

    page.get_by_role("link", name="Audit trail").click()
    entries = page.locator(".events > li")
    expect(entries.filter(has_text="pause")).to_contain_text(f"By sso:it@example.org, on {seat.name}")
    expect(entries).to_have_count(50)
    assert fits(page)
    click(page, "Older")
    expect(entries).not_to_have_count(50)
    expect(entries.first).to_contain_text("clear")

    token = page.evaluate("sessionStorage.operator")
    click(page, "Sign out")
    shows(page, SSO)
    assert Caller(daemon.url, token)("GET /v1/devices").status == 401


def test_a_login_that_this_tab_did_not_begin_is_not_used(daemon, window):
    page = window(daemon.url)
    click(page, SSO)
    page.get_by_label("Name").wait_for()
    page.goto(f"{daemon.url}/sso?code=theirs&state=theirs")
    shows(page, "This login did not begin here")
    assert "theirs" not in page.url + page.evaluate("JSON.stringify(sessionStorage)")


@pytest.mark.parametrize(("user", "other", "then"), [("jo", "al", "Was that you"), ("al", "jo", "Nothing was learned")])
def test_the_owners_login_ends_a_lock_and_only_a_second_factor_may_claim(admin, window, user, other, then):
    seat = Seat(admin, user).enrol().lock()
    page = window(seat.link())
    log_in(page, SSO, other)
    shows(page, "is not the user of this device")
    assert seat.state["state"] == "locked"
    log_in(page, SSO, user)
    shows(page, then)
    assert seat.state["state"] == "trusted"
    if user == "jo":
        click(page, "Yes, that was me")
        shows(page, "will learn from it")


def test_a_person_sees_what_is_held_and_who_looked(daemon, admin, window):
    seat = Seat(admin).enrol().alarm()
    admin.ok(f"GET {seat.path}")
    link = links.for_person(daemon.operator.database, daemon.url, seat.user).url
    page = window(link, **PHONE)
    shows(page, "typing (keyboard)")
    shows(page, "the input that raised an alarm")
    for summary in page.locator("summary").all():
        summary.click()
    expect(page.locator(".events").first).to_contain_text("Challenged")
    expect(page.locator(".events").last).to_contain_text("By token:ops")
    assert fits(page)
    with page.expect_download() as download:
        click(page, "Download it all")
    assert json.loads(download.value.path().read_text())["user"] == seat.user

    page.goto(link)
    shows(page, "That link has been used")
    log_in(page, "Sign in", "al")
    expect(page.locator("dl")).to_contain_text("al@example.org")
    click(page, "Join a laptop")
    assert "join" in page.get_by_label("Run this on it").input_value()
    click(page, "Sign out")
    shows(page, "can give you a link")

"""Single sign-on, against a real provider."""

import time
from urllib.parse import urlsplit

import pytest
import requests

from rigs.company import Laptop, import_people
from rigs.daemon import Daemon
from rigs.provider import Provider
from rigs.web import INTRUDER, Caller
from stillyou.service.http import sso_routes
from stillyou.service.store import trail

ACCOUNTS = {
    "00u1": {"email": "jo@example.org", "email_verified": True, "groups": ["staff"], "amr": ["pwd", "otp", "mfa"]},
    "00u2": {"email": "Al@example.org", "email_verified": True, "groups": ["helpdesk"], "amr": ["pwd"]},
    "00u3": {"email": "it@example.org", "email_verified": True, "groups": ["helpdesk", "security"]},
    "00u4": {"email": "al@example.org", "email_verified": False},
    "00u5": {"email": "jo@example.org", "email_verified": True},
}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider"), ACCOUNTS) as provider:
        yield provider


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, provider):
    oidc = provider.config | {"operators": ["security"], "viewers": ["helpdesk"]}
    with Daemon(tmp_path_factory.mktemp("sso"), http={"port": provider.daemon_port}, oidc=oidc) as daemon:
        daemon.codes = import_people(daemon.operator, "subject,email\n00u1,jo@example.org\n,al@example.org\n")
        yield daemon


@pytest.fixture
def log_in(daemon, provider):
    def log_in(name, fresh=True, browser=None):
        started = Caller(daemon.url).ok("POST /v1/sso/start", {"fresh": fresh})
        back = provider.log_in(started["url"], name, browser)
        assert back["state"] == started["state"]
        return {"code": back["code"], "verifier": started["verifier"]}

    return log_in


def test_operators_get_the_role_of_their_groups(daemon, log_in):
    anyone = Caller(daemon.url)
    assert anyone.ok("GET /v1/sso") == {"enabled": True}
    full, read = (anyone.ok("POST /v1/sso/console", log_in(name, fresh=False)) for name in ("00u3", "00u2"))
    assert (full["scope"], read["scope"]) == ("full", "read")
    assert Caller(daemon.url, read["token"])("GET /v1/users/jo/export").status == 403
    assert Caller(daemon.url, full["token"]).ok("GET /v1/users/jo/export")
    assert trail.read(daemon.operator.database, "jo")[0].actor == "sso:it@example.org"
    refused = anyone("POST /v1/sso/console", log_in("00u1"))
    assert (refused.status, "in none of the groups" in refused.body["detail"]) == (403, True)


def test_a_code_works_once_and_only_in_the_tab_that_asked(daemon, log_in):
    anyone, mine, other = Caller(daemon.url), log_in("00u3"), log_in("00u3")
    assert anyone("POST /v1/sso/console", other | {"verifier": mine["verifier"]}).body["reason"] == "sso_refused"
    assert anyone("POST /v1/sso/console", mine).status == 200
    assert anyone("POST /v1/sso/console", mine).body["reason"] == "sso_refused"


@pytest.mark.parametrize(("account", "user"), [("00u1", "jo"), ("00u2", "al")])
def test_a_person_joins_their_own_laptop(daemon, log_in, account, user):
    me = Caller(daemon.url, Caller(daemon.url).ok("POST /v1/sso/person", log_in(account))["token"])
    laptop = Laptop(daemon, me.ok("POST /v1/me/code")["code"], f"{user}-own")
    assert (laptop.user, me.ok("GET /v1/me")["devices"][0]["label"]) == (user, f"{user}-own")
    assert me("GET /v1/devices").status == me(f"GET /v1/users/{user}").status == 403


@pytest.mark.parametrize("account", ["00u3", "00u4", "00u5"], ids=["not imported", "unverified", "another subject"])
def test_nobody_else_passes_for_a_person(daemon, log_in, account):
    assert Caller(daemon.url)("POST /v1/sso/person", log_in(account)).body["reason"] == "forbidden"


def test_only_the_owners_new_login_ends_an_alarm(daemon, log_in):
    me = Caller(daemon.url, Caller(daemon.url).ok("POST /v1/sso/person", log_in("00u1"))["token"])
    laptop, browser = Laptop(daemon, me.ok("POST /v1/me/code")["code"], "guarded").enrol(), requests.Session()
    earlier = log_in("00u1", browser=browser)
    time.sleep(sso_routes.CLOCKS_DIFFER + 1)
    laptop.type(INTRUDER, 800, until="locked")
    page = Caller(daemon.url, urlsplit(laptop.ok(f"POST {laptop.path}/links", {})["url"]).fragment)
    attempts = lambda: earlier, lambda: log_in(None, fresh=False, browser=browser), lambda: log_in("00u2")
    reasons = [page(f"POST {laptop.path}/sso", attempt()).body["reason"] for attempt in attempts]
    assert (reasons, laptop.state["state"]) == (["stale_login", "stale_login", "wrong_subject"], "locked")
    with pytest.raises(AssertionError, match="asks for a login"):
        log_in(None, browser=browser)
    assert page.ok(f"POST {laptop.path}/sso", log_in("00u1", browser=browser)) == {"may_claim": True}
    assert laptop.state["state"] == "trusted"
    page.ok(f"POST {laptop.path}/in/claim", {"mine": False})


def test_a_password_alone_ends_an_alarm_but_teaches_nothing(daemon, log_in):
    me = Caller(daemon.url, Caller(daemon.url).ok("POST /v1/sso/person", log_in("00u2"))["token"])
    laptop = Laptop(daemon, me.ok("POST /v1/me/code")["code"], "simple").enrol().type(INTRUDER, 800, until="challenged")
    assert laptop.ok(f"POST {laptop.path}/sso", log_in("00u2")) == {"may_claim": False}
    assert laptop(f"POST {laptop.path}/in/claim", {"mine": True}).body["reason"] == "not_verified"


def test_a_provider_that_is_down_is_named_and_used_once_it_is_back(tmp_path):
    provider = Provider(tmp_path, ACCOUNTS)
    with Daemon(tmp_path, http={"port": provider.daemon_port}, oidc=provider.config) as daemon:
        anyone = Caller(daemon.url)
        down = anyone("POST /v1/sso/start", {})
        assert (down.status, down.body["detail"]) == (
            503,
            f"the identity provider at {provider.url} is down or out of reach",
        )
        with provider:
            started = anyone.ok("POST /v1/sso/start", {})
            back = provider.log_in(started["url"], "00u1")
        assert anyone("POST /v1/sso/console", {"code": back["code"], "verifier": started["verifier"]}).status == 503

"""Single sign-on. A page starts a login, keeps its `verifier`, and brings back the provider's `code`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from stillyou.messages.wire import BadMessage
from stillyou.service import clock, views
from stillyou.service.errors import NotFound
from stillyou.service.http.routing import ANYONE, PASSWORD, Call, Request, Routes
from stillyou.service.scoring.vouching import Vouching
from stillyou.service.store import history, people, tokens, trail

if TYPE_CHECKING:
    from stillyou.service.people.provider import Identity, Provider

route = Routes()

CONSOLE_LASTS, PERSON_LASTS = 8 * 3600.0, 900.0
FRESH_FOR = 120.0  # seconds after a login at the provider
CLOCKS_DIFFER = 5.0  # the provider's from ours

Secret = Annotated[str, Meta(pattern=r"^[ -~]{1,4096}\Z")]


class Availability(Struct):
    enabled: bool


class Starting(Request):
    fresh: bool = False


class Started(Struct):
    """Go to `url`. The provider comes back to /sso with a `code`, and with a `state` that must equal this one."""

    url: str
    state: str
    verifier: str


class Returned(Request):
    code: Secret
    verifier: Secret


class Answered(Struct):
    """Only after a second factor may the owner go on to claim the alarm."""

    may_claim: bool


def _provider(call: Call) -> "Provider":
    if not call.daemon.provider:
        raise NotFound("single sign-on is not set up; the config's oidc section does that")
    return call.daemon.provider


async def _identity(call: Call, body: Returned) -> "Identity":
    return await _provider(call).finish(f"{call.address}/sso", body.code, body.verifier)


def _require_fresh(who: "Identity", after: float = 0.0) -> None:
    """Whoever sits at an unlocked screen has its owner's session at the provider, so only a new login counts."""
    if who.logged_in is None:
        raise BadMessage("stale_login", "the identity provider did not say when you logged in (auth_time)")
    if who.logged_in < max(after - CLOCKS_DIFFER, clock.now() - FRESH_FOR):
        raise BadMessage("stale_login", "the identity provider let an earlier login count; log in there anew")


@route("GET /v1/sso", ANYONE)
async def sso_available(call: Call) -> Availability:
    """Whether people can sign in at an identity provider."""
    return Availability(call.daemon.provider is not None)


@route("POST /v1/sso/start", ANYONE, cost=10)
async def start_login(call: Call, body: Starting) -> Started:
    """Begin a login. A person's page and a challenge need a `fresh` one."""
    return Started(*await _provider(call).start(f"{call.address}/sso", body.fresh))


@route("POST /v1/sso/console", ANYONE, cost=10, action="console sign-in")
async def sign_in_operator(call: Call, body: Returned) -> tokens.Issued:
    """A console session, with the role that the operator's groups give."""
    who, settings = await _identity(call, body), _provider(call).settings
    call.audit(name := trail.sso_actor(who.name))
    if not who.groups & {*settings.operators, *settings.viewers}:
        raise BadMessage("forbidden", f"{who.name} is in none of the groups in oidc.operators and oidc.viewers")
    scope: tokens.Scope = "full" if who.groups & {*settings.operators} else "read"
    call.operation.details["scope"] = scope
    return await asyncio.to_thread(tokens.issue, call.database, scope, name, CONSOLE_LASTS)


@route("POST /v1/sso/person", ANYONE, cost=10, action="user sign-in")
async def sign_in_person(call: Call, body: Returned) -> tokens.Issued:
    """A session for a person's own page, on which they can also get a joining code."""
    _require_fresh(who := await _identity(call, body))
    found = [user.name for user in await asyncio.to_thread(people.records, call.database) if who.is_(user.subject)]
    if len(found) != 1:
        how_many = "several users have" if found else "no user has"
        raise BadMessage("forbidden", f"{how_many} the subject of {who.name}; ask the operator to import you")
    call.audit("owner")
    call.operation.users.update(found)
    return await asyncio.to_thread(tokens.issue, call.database, "person", found[0], PERSON_LASTS)


@route("POST /v1/devices/{name}/sso", (PASSWORD, "device", "answer"), cost=10, action="device answer")
async def answer_by_login(call: Call, name: str, body: Returned) -> Answered:
    """End a challenge or a lock with a login that the device's own user made after the alarm."""
    who = await _identity(call, body)
    call.audit("owner")
    subject, raised = await asyncio.to_thread(_alarm, call, name)
    if not who.is_(subject):
        call.audit(trail.sso_actor(who.name))
        raise BadMessage("wrong_subject", f"{who.name} is not the user of this device")
    _require_fresh(who, raised)
    await call.daemon.vouch(name, Vouching("sso", "owner", "fresh" if who.second_factor else "password"))
    return Answered(who.second_factor)


def _alarm(call: Call, name: str) -> tuple[str | None, float]:
    """The subject of the device's user, and when its last alarm was raised."""
    user = views.show_device(call.database, name, events=0).user
    alarms = (event for event, _ in history.recent(call.database, name, 50) if event.type == "reauth")
    return views.list_users(call.database, user)[0].subject, next((it.time.timestamp() for it in alarms), 0.0)

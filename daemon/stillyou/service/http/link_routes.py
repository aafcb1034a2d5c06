"""Making a link, opening one, and what a set-up link allows."""

import hashlib
from contextlib import suppress
from typing import Any, get_args

from msgspec import Struct

from stillyou.messages.events import moment_if_any
from stillyou.messages.wire import MAX_PHOTO_BYTES, BadMessage
from stillyou.service import views
from stillyou.service.http import links
from stillyou.service.http.routing import DEVICE, FULL, Call, Done, Request, Routes
from stillyou.service.store import tokens
from stillyou.verifiers.method import MethodName
from stillyou.verifiers.method import method as answer_method

route = Routes()


TOKENS = get_args(tokens.Scope)
LINKS = tuple(tokens.LINK + scope for scope in ("full", *tokens.TRADED_LASTS))
SPENT = BadMessage("unauthorized", "the link has been used already")


class LinkWanted(Request):
    page: links.DevicePage = "challenge"


class Offer(Struct, omit_defaults=True):
    """A passkey's `options` are for `navigator.credentials.create`."""

    method: MethodName
    samples_needed: int
    set: bool
    options: dict[str, Any] | None = None


class SetUp(Struct):
    user: str
    methods: list[Offer]


class Samples(Request):
    samples: list[dict[str, Any]]


@route("POST /v1/devices/{name}/links", (*DEVICE, *FULL), cost=50)
def make_link(call: Call, name: str, body: LinkWanted) -> links.Link:
    """A link to the device's challenge page. An operator may also ask for a single-use `setup` or `phone` link."""
    if body.page == "challenge":
        return links.for_device(call.database, call.address, body.page, name)
    if call.bearer.scope not in FULL:
        raise BadMessage("forbidden", f"only an operator can make a '{body.page}' link")
    import segno

    link = links.for_device(call.database, call.address, body.page, name)
    link.qr = segno.make_qr(link.url).svg_data_uri(light="#fff", omitsize=True)
    return link


@route("POST /v1/session", (*TOKENS, *LINKS))
def open_session(call: Call) -> tokens.Issued:
    """Trade a single-use link's token for one that works. Any other token comes back as it is, described."""
    bearer = call.bearer
    if bearer.scope not in LINKS:
        return tokens.Issued(call.secret, bearer.scope, bearer.name, moment_if_any(bearer.expires))
    if issued := tokens.trade(call.database, call.secret, bearer, call.daemon.config.http.console_lasts):
        return issued
    raise SPENT


@route("DELETE /v1/session", TOKENS)
def close_session(call: Call) -> Done:
    """Revoke the token that this is called with."""
    tokens.surrender(call.database, call.secret)
    return Done()


@route("GET /v1/setup", ("setup",))
def show_setup(call: Call, passkeys: bool = False) -> SetUp:
    """The ways to answer a challenge that this user can set up. With `passkeys`, a passkey comes first."""
    user = views.show_user(call.database, _user(call))
    offers = []
    if passkeys:
        from stillyou.verifiers import passkey

        options = passkey.creation_options(user=user.user, **_passkey_terms(call))
        offers.append(Offer("passkey", 1, "passkey" in user.methods, options))
    for kind in _offered(call):
        with suppress(BadMessage):  # the grip extra is not installed
            offers.append(Offer(kind, answer_method(kind).samples_needed, kind in user.methods))
    return SetUp(user.user, offers)


@route("PUT /v1/setup/{method}", ("setup",), cost=200, limit=2 * MAX_PHOTO_BYTES)
def set_up(call: Call, method: MethodName, body: Samples) -> Done:
    """Set or replace the user's passkey, PIN, signature or grip."""
    if method == "passkey":
        body.samples = [sample | _passkey_terms(call) for sample in body.samples]
    elif method not in _offered(call):
        raise BadMessage("method_not_offered", "the grip is off; policy.grip turns it on")
    call.operator.set_method(_user(call), method, answer_method(method).set_up(body.samples))
    return Done()


def _passkey_terms(call: Call) -> dict[str, str]:
    """What a new passkey must have been made for: this daemon's pages, and this set-up session."""
    return {"origin": call.address, "challenge": hashlib.sha256(f"passkey {call.secret}".encode()).hexdigest()}


def _user(call: Call) -> str:
    return views.show_device(call.database, call.bearer.name, events=0).user


def _offered(call: Call) -> tuple[MethodName, ...]:
    return ("pin", "signature", "grip") if call.operator.config.policy.grip else ("pin", "signature")

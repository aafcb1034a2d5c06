"""A request's way to its handler: who is asking, whether they may, how often, and what they sent."""

import asyncio
import base64
import inspect
import logging
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from stillyou.messages.names import NAME, check_names
from stillyou.messages.wire import MAX_BYTES, BadMessage, decode
from stillyou.service import clock
from stillyou.service.audit import Recorder, describe
from stillyou.service.http import console, gateway, link_routes, people_routes, site_routes, sso_routes
from stillyou.service.http.daemon_parts import DaemonParts
from stillyou.service.http.routing import ANYONE, PASSWORD, Call, Request, Route
from stillyou.service.http.uploads import Uploads
from stillyou.service.http.watch import Watch
from stillyou.service.listener import Listener
from stillyou.service.operator import Operator
from stillyou.service.scoring.inbox import Allowance
from stillyou.service.store import registry, tokens
from stillyou.service.store.tokens import OPERATORS, Bearer
from stillyou.service.store.trail import Operation, Outcome

audit = logging.getLogger("stillyou.audit")
audit.setLevel(logging.INFO)  # whatever the log level

ROUTES = [
    *console.route,
    *site_routes.route,
    *gateway.route,
    *link_routes.route,
    *people_routes.route,
    *sso_routes.route,
]

# Bursts, and rates a second
OPERATOR_RATE, DEVICE_RATE, FAILURE_RATE = (10_000, 2000.0), (2000, 100.0), (30, 1.0)
SAME_READ_LOGGED = (1, 1 / 600)

UNAUTHORIZED = BadMessage("unauthorized", "this needs a valid token, or a device's name and password")
TOO_OFTEN = BadMessage("unauthorized_too_often", f"{UNAUTHORIZED}; too many bad ones have come from this address")
TOO_MANY = BadMessage("flood", "too many requests; wait a moment")


class Api:
    def __init__(self, daemon: DaemonParts, operator: Operator, listener: Listener) -> None:
        self.daemon, self.operator, self.watch = daemon, operator, Watch(operator.database)
        self._listener, self._uploads = listener, Uploads()
        self._allowances: dict[tuple[Any, ...], Allowance] = {}
        self._swept, self._recorder = clock.now(), Recorder(operator.database)

    async def handle(self, route: Route, request: web.Request) -> web.Response:
        try:
            async with AsyncExitStack() as held:
                return await self._handle(route, request, held)
        except BadMessage as refusal:  # many are constants, whose tracebacks would keep every request that they refused
            raise refusal.with_traceback(None) from None

    async def _handle(self, route: Route, request: web.Request, held: AsyncExitStack) -> web.Response:
        anyone = Bearer(*ANYONE, str(request.remote)), ""
        bearer, secret = anyone if route.scopes == ANYONE else await self._identify(request)
        held.enter_context(self._listener.held_by(caller := (bearer.scope, bearer.name), request.transport))
        is_operator, body, operation = bearer.scope in OPERATORS, None, _operation(route, request, bearer)
        outcome: Outcome = "failed"
        if not self._spend(caller, OPERATOR_RATE if is_operator else DEVICE_RATE, route.cost):
            raise TOO_MANY
        try:
            if bearer.scope not in route.scopes or not (
                is_operator or request.match_info.get("name") in (None, bearer.name)
            ):
                raise BadMessage("forbidden", "these credentials do not allow that")
            arguments = _parameters(route, request)
            if route.body:
                limit = route.limit if request.match_info.get("kind") in (None, "answer") else MAX_BYTES
                data = await held.enter_async_context(self._uploads.body(caller, request, limit))
                body = arguments["body"] = await _read_body(route, data, limit)
            config = self.operator.config = self.daemon.config
            address = config.http.address if config.http.url else f"{request.scheme}://{request.host}"
            describe(operation, arguments | (msgspec.structs.asdict(body) if isinstance(body, Request) else {}))
            if operation.wanted and route.method != "GET":
                await self._recorder.record(operation, "unfinished")
            call = Call(self.daemon, self.operator, self.watch, bearer, secret, address, operation)
            result = await self._run(route, call, arguments)
            outcome = "done"
        except BadMessage as refusal:
            operation.details["reason"] = refusal.reason
            raise
        finally:
            if (operation.wanted or is_operator) and not self._repeats(route, request, operation, outcome):
                _log(bearer, request, body if is_operator else None, outcome)
                if operation.wanted:
                    await self._recorder.record(operation, outcome)
        kind = "octet-stream" if route.signature.return_annotation is bytes else "json"
        return web.Response(body=result, content_type=f"application/{kind}")

    async def _run(self, route: Route, call: Call, arguments: dict[str, Any]) -> bytes:
        if inspect.iscoroutinefunction(route.handler):
            return _encode(await route.handler(call, **arguments))
        result = await asyncio.to_thread(lambda: _encode(route.handler(call, **arguments)))
        if route.method != "GET":
            await self.daemon.store.catch_up()
        return result

    async def _identify(self, request: web.Request) -> tuple[Bearer, str]:
        header = request.headers.get("Authorization", "")
        scheme, _, secret = header.partition(" ")
        bearer = None
        if scheme.lower() == "bearer" and secret.isascii():
            bearer = await asyncio.to_thread(tokens.find, self.operator.database, secret := secret.strip())
        elif scheme.lower() == "basic":
            bearer = await asyncio.to_thread(self._device, secret)
        if bearer:
            return bearer, secret
        raise UNAUTHORIZED if self._spend((request.remote,), FAILURE_RATE) else TOO_OFTEN

    def _device(self, encoded: str) -> Bearer | None:
        with suppress(ValueError):
            name, _, password = base64.b64decode(encoded).decode().partition(":")
            if NAME.fullmatch(name) and registry.admits(self.operator.database, name, password):
                return Bearer(PASSWORD, name)
        return None

    def _spend(self, key: tuple[Any, ...], rate: tuple[int, float], cost: int = 1) -> bool:
        if (now := clock.now()) - self._swept > 60:
            self._allowances = {k: its for k, its in self._allowances.items() if now - its.stamp < its.burst / its.rate}
            self._swept = now
        return self._allowances.setdefault(key, Allowance(*rate)).spend(cost, now)

    def _repeats(self, route: Route, request: web.Request, operation: Operation, outcome: Outcome) -> bool:
        """An open console reads the same things every second, and anyone can try a spent code again and again."""
        reads = route.method == "GET" and route.action != "user export"
        if not (reads or (route.scopes == ANYONE and outcome == "failed")):
            return False
        return not self._spend((operation.actor, request.path[:200], *operation.users, outcome), SAME_READ_LOGGED)


def _operation(route: Route, request: web.Request, bearer: Bearer) -> Operation:
    """What operators do is audited, and what people do on their own pages. What devices send has its events."""
    if bearer.scope in OPERATORS:
        actor = bearer.name if bearer.name.startswith("sso:") else f"token:{bearer.name}"
        operation = Operation(actor, route.action, wanted=not route.routine)
    else:
        operation = Operation("owner", route.action, wanted=bearer.scope in ("person", "setup"))
        (operation.users if bearer.scope == "person" else operation.devices).update([bearer.name] * operation.wanted)
    return describe(operation, request.match_info)


def _log(bearer: Bearer, request: web.Request, body: Any, outcome: Outcome) -> None:
    path, sent = request.rel_url.raw_path[:200], f" {_encode(body).decode()[:300]!a}" if body else ""
    audit.info("%s token %s: %s %s%s: %s", bearer.scope, bearer.name, request.method, path, sent, outcome)


def _encode(result: Any) -> bytes:
    return result if isinstance(result, bytes) else msgspec.json.encode(result)


def _parameters(route: Route, request: web.Request) -> dict[str, Any]:
    check_names(*request.match_info.values())
    return msgspec.structs.asdict(_convert({**request.query, **request.match_info}, route.parameters, strict=False))


def _convert(given: dict[str, Any], shape: Any, strict: bool = True) -> Any:
    """Unlike `decode`, it names a misspelt field. A device's input, which may not be quoted, does not come here."""
    try:
        return msgspec.convert(given, shape, strict=strict)
    except ValueError as error:
        raise BadMessage("malformed", str(error)) from None


async def _read_body(route: Route, data: bytes, limit: int) -> Any:
    if route.body is bytes:
        return data
    read = partial(decode, data or b"{}", dict[str, Any], limit)
    return _convert(read() if len(data) < MAX_BYTES else await asyncio.to_thread(read), route.body)

"""A site with one user, guarded by stillyou. docs/site.md says how to run it."""

import hashlib
import os
import secrets
import sys
import time
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from stillyou.site import Site, SiteError

STILLYOU = os.environ.get("STILLYOU_URL", "http://localhost:8321")
TOKEN = os.environ.get("STILLYOU_TOKEN") or sys.exit("Set STILLYOU_TOKEN to what `stillyou token add NAME` prints.")
USER, PASSWORD = "owner", secrets.token_urlsafe(6)


@dataclass
class Code:
    """A stand-in for a real second factor."""

    digits: str = field(default_factory=lambda: f"{secrets.randbelow(10**6):06}")
    expires: float = field(default_factory=lambda: time.time() + 300)
    tries: int = 5


stillyou = Site(STILLYOU, TOKEN)
routes = web.RouteTableDef()
sessions: dict[str, str] = {}  # the device that each session was opened on
codes: dict[str, Code] = {}  # by device, so that its tabs share one
confirmed: dict[str, float] = {}  # when each device last gave a right code
payments: set[str] = set()  # the orders that have been paid


def action(handler: Callable[[str, dict[str, Any]], Awaitable[Any]]) -> None:
    """A route for one who is signed in. The device comes from their session, never from the page."""

    @routes.post(f"/{handler.__name__}")
    async def _(asked: web.Request) -> web.Response:
        if not (device := sessions.get(asked.cookies.get("session", ""))):
            raise web.HTTPUnauthorized(text="You are not signed in.")
        try:
            return web.json_response(await handler(device, await asked.json()))
        except SiteError as error:
            print("stillyou:", error, file=sys.stderr)
            raise web.HTTPServiceUnavailable(text="We cannot check who you are just now. Try again soon.") from None


@action
async def session(_: str, __: dict[str, Any]) -> Any:
    return {"stillyou": STILLYOU}


@action
async def token(device: str, _: dict[str, Any]) -> Any:
    return await to_thread(stillyou.token, device, USER)


@action
async def pay(device: str, form: dict[str, Any]) -> Any:
    check = await to_thread(stillyou.check, device)
    if check.error:
        raise check.error
    if not check:
        return {"step_up": True}
    payments.add(form["order"])  # so a request that is sent twice pays once
    return {"said": f"Paid ({check.reason}). Payments so far: {len(payments)}."}


@action
async def setup(device: str, _: dict[str, Any]) -> Any:
    """A passkey ends a lock, so setting one takes the second factor. A passed PIN would satisfy the check alone."""
    check = await to_thread(stillyou.check, device)
    if check.error:
        raise check.error
    if not check or confirmed.get(device, 0) < time.time() - 60:
        return {"step_up": True}
    return {"link": await to_thread(stillyou.set_up_link, device)}


@action
async def send_code(device: str, _: dict[str, Any]) -> Any:
    if device not in codes or codes[device].expires < time.time():
        codes[device] = Code()
        print("one-time code:", codes[device].digits, flush=True)
    return {}


@action
async def step_up(device: str, form: dict[str, Any]) -> Any:
    code = codes.get(device)
    if not code or code.expires < time.time():
        raise web.HTTPForbidden(text="That code has been used, or has run out. Cancel, and start again.")
    if not code.tries:
        raise web.HTTPForbidden(text="Too many wrong codes. Start again in five minutes.")
    if not secrets.compare_digest(code.digits.encode(), form["code"].strip().encode()):
        code.tries -= 1
        raise web.HTTPForbidden(text=f"That is not the code. Tries left: {code.tries}.")
    await to_thread(stillyou.verified, device, second_factor=True, learn=form.get("was_me") == "yes")
    codes.pop(device, None)
    confirmed[device] = time.time()
    return {}


@routes.post("/login")
async def login(asked: web.Request) -> web.Response:
    """The password alone does not count as a verification here, since a thief may have it."""
    if not secrets.compare_digest(PASSWORD.encode(), (await asked.json())["password"].encode()):
        raise web.HTTPForbidden(text="That is not the password.")
    session, browser = secrets.token_hex(16), asked.cookies.get("browser") or secrets.token_hex(16)
    sessions[session] = f"{USER}-{hashlib.sha256(browser.encode()).hexdigest()[:16]}"  # a device's name is no secret
    response = web.json_response({})
    response.set_cookie("session", session, httponly=True, samesite="Strict")
    response.set_cookie("browser", browser, httponly=True, samesite="Strict", max_age=365 * 86_400)
    return response


@routes.get("/")
async def page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(Path(__file__).with_name("index.html"))


if __name__ == "__main__":
    app, port = web.Application(), int(os.environ.get("PORT", "8000"))
    app.add_routes(routes)
    banner = f"Open http://localhost:{port} and sign in. password: {PASSWORD}"
    web.run_app(app, host="127.0.0.1", port=port, print=lambda _: print(banner, flush=True))

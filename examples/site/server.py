"""A site with one user, guarded by stillyou. docs/web.md says how to run it."""

import hashlib
import os
import secrets
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from aiohttp import request, web

STILLYOU = os.environ.get("STILLYOU_URL", "http://127.0.0.1:8321")
TOKEN = os.environ.get("STILLYOU_TOKEN") or sys.exit("Set STILLYOU_TOKEN to what `stillyou token add NAME` prints.")
USER, PASSWORD = "owner", secrets.token_urlsafe(6)

routes = web.RouteTableDef()
sessions: dict[str, str] = {}  # the device that each session was opened on
codes: dict[str, str] = {}  # by device


async def stillyou(method: str, path: str, **body: Any) -> Any:
    """Any failure raises, so the action that asked does not happen."""
    url, headers = f"{STILLYOU}/v1/devices/{path}", {"Authorization": f"Bearer {TOKEN}"}
    async with request(method, url, json=body or None, headers=headers, raise_for_status=True) as response:
        return await response.json()


def action(handler: Callable[[str, dict[str, str]], Awaitable[Any]]) -> None:
    """A route for one who is signed in. The device comes from their session, never from the page."""

    @routes.post(f"/{handler.__name__}")
    async def _(asked: web.Request) -> web.Response:
        if not (device := sessions.get(asked.cookies.get("session", ""))):
            raise web.HTTPUnauthorized
        return web.json_response(await handler(device, await asked.json()))


@action
async def token(device: str, _: dict[str, str]) -> Any:
    return await stillyou("POST", f"{device}/tokens", user=USER) | {"url": STILLYOU}


@action
async def pay(device: str, _: dict[str, str]) -> Any:
    check = await stillyou("GET", f"{device}/check")
    return {"said": f"Paid ({check['reason']})."} if check["decision"] == "allow" else {"step_up": True}


@action
async def setup(device: str, _: dict[str, str]) -> Any:
    """Good typing is not enough to set a PIN."""
    if (await stillyou("GET", f"{device}/check?within=60"))["reason"] != "verified":
        return {"step_up": True}
    return {"link": (await stillyou("POST", f"{device}/links", page="setup"))["url"]}


@action
async def send_code(device: str, _: dict[str, str]) -> Any:
    codes[device] = f"{secrets.randbelow(10**6):06}"
    print("one-time code:", codes[device], flush=True)  # a real site has a real second factor
    return {}


@action
async def step_up(device: str, form: dict[str, str]) -> Any:
    if device not in codes or not secrets.compare_digest(codes.pop(device).encode(), form["code"].encode()):
        raise web.HTTPForbidden
    return await stillyou("POST", f"{device}/verified", second_factor=True)


@routes.post("/login")
async def login(asked: web.Request) -> web.Response:
    """The password alone does not count as a verification here, since a thief may have it."""
    if not secrets.compare_digest(PASSWORD.encode(), (await asked.json())["password"].encode()):
        raise web.HTTPForbidden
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

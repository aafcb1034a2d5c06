"""What a site's own server asks for: tokens for its browsers, and whether to let a sensitive action through."""

import asyncio
from typing import Annotated, Literal

from msgspec import Meta, Struct

from stillyou.decision import authority, evidence
from stillyou.messages.wire import BadMessage
from stillyou.service import clock, views
from stillyou.service.errors import StoreError
from stillyou.service.http.console import Changed
from stillyou.service.http.routing import FULL, READ, Call, Request, Routes
from stillyou.service.scoring.vouching import Vouching
from stillyou.service.store import lookup, tokens
from stillyou.service.store.database import Database

route = Routes()

CALM_TRUST = evidence.trust(evidence.CALM, 1.0)
CALM_HOPS = 4  # in a row, since a stranger often gets through one
ALARM_COUNTS_FOR = 86_400.0  # seconds after another of the user's devices was last heard, while its alarm is open

Reason = Literal[
    "verified", "evidence", "challenged", "locked", "doubt", "alarm_elsewhere", "no_recent_evidence", "unknown_device"
]


class TokenWanted(Request):
    user: str | None = None
    seconds: Annotated[float, Meta(ge=1, le=86_400)] = 900


class Verification(Request):
    second_factor: bool = False
    learn: bool = False


class Decision(Struct):
    decision: Literal["allow", "step_up"]
    reason: Reason


@route("POST /v1/devices/{name}/tokens", FULL, routine=True)
def issue_token(call: Call, name: str, body: TokenWanted) -> tokens.Issued:
    """A short-lived token for a browser. With `user`, a new device is registered, and another user's is refused."""
    if body.user is not None:
        if not _user_of(call.database, name):
            try:
                call.operator.add([name], body.user, "browser")
                call.audit(action="device add")
            except (BadMessage, StoreError):
                if not _user_of(call.database, name):  # or else another tab was quicker
                    raise
        if _user_of(call.database, name) != body.user:
            raise BadMessage("exists", f"the device {name} belongs to another user")
    return tokens.issue(call.database, "device", name, body.seconds)


def _user_of(database: Database, name: str) -> str | None:
    return lookup.owners(database, [name]).get(name)


@route("POST /v1/devices/{name}/verified", FULL)
async def verified(call: Call, name: str, body: Verification) -> Changed:
    """Your own login has verified the user just now. After a second factor, `learn` says that they claim the alarm."""
    proof: authority.Proof = "fresh" if body.second_factor else "password"
    method = "second_factor" if body.second_factor else "login"
    return Changed(await call.daemon.vouch(name, Vouching(method, call.by, proof, body.learn)))


@route("GET /v1/devices/{name}/check", READ, routine=True)
async def check(call: Call, name: str, within: Annotated[float, Meta(gt=0, le=86_400)] = 300) -> Decision:
    """Ask before a sensitive action: `step_up`, unless a verification or good evidence is `within` so many seconds."""
    found = await asyncio.to_thread(lookup.device_and_alarmed_siblings, call.database, name)
    others = {record.name: views.device_view(record, state) for record, state in found}
    reason: Reason = "unknown_device"
    if device := others.pop(name, None):
        reason = weigh(device, list(others.values()), await call.daemon.timeline(name), clock.now(), within)
    return Decision("allow" if reason in ("verified", "evidence") else "step_up", reason)


def weigh(
    device: views.DeviceView,
    alarmed: list[views.DeviceView],
    timeline: list[tuple[float, float]],
    now: float,
    within: float,
) -> Reason:
    """Trust alone would not do: it is high on a device that has sent nothing."""
    if device.state == "challenged" or device.state == "locked":
        return device.state
    verified_at = device.verified_at.timestamp() if device.verified_at else 0.0
    latest = [(time, trust) for time, trust in timeline[-CALM_HOPS:] if time > verified_at]
    if (latest[-1][1] if latest else device.trust) < CALM_TRUST:  # the stored trust can lag
        return "doubt"
    if now - verified_at <= within:
        return "verified"
    heard = max((other.last_seen.timestamp() for other in alarmed if other.last_seen), default=0.0)
    if heard > max(verified_at, now - ALARM_COUNTS_FOR):  # a thief could try new browsers until one is lucky
        return "alarm_elsewhere"
    judged = device.state == "trusted" and device.last_evidence and now - device.last_evidence.timestamp() <= within
    calm = [trust for time, trust in latest if now - time <= within and trust >= CALM_TRUST]
    return "evidence" if judged and len(calm) == CALM_HOPS else "no_recent_evidence"

"""What an operator sees and does."""

import asyncio
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from stillyou.decision import unjudged
from stillyou.decision.records import DeviceKind
from stillyou.messages.events import Event, State
from stillyou.messages.wording import describe
from stillyou.service import clock, views
from stillyou.service.errors import NotFound
from stillyou.service.http.routing import FULL, READ, Call, Done, Request, Routes
from stillyou.service.scoring.vouching import Vouching
from stillyou.service.store import history, lookup

route = Routes()

Limit = Annotated[int, Meta(ge=1, le=500)]
Seq = Annotated[int, Meta(ge=1, le=10**15)]
THRESHOLD = 0.5  # of trust, at every sensitivity


class DeviceList(Struct):
    """`counts` are of the devices that match the search, and `total` of those that are also in the state."""

    devices: list[views.DeviceView]
    counts: dict[State, int]
    total: int


class Explained(Struct):
    """`why` puts an alarm's differences into words."""

    event: Event
    mark: str | None
    why: str | None


class DevicePage(views.DeviceView, frozen=True, kw_only=True):
    """`timeline` is the latest pairs of Unix time and trust. `claimable` has the `seq` of each alarm that still is."""

    templates: list[views.TemplateView]
    events: list[Explained]
    timeline: list[tuple[float, float]]
    threshold: float
    why_unscorable: str | None
    claimable: list[int]


class NewDevice(Request):
    name: str
    user: str | None = None
    kind: DeviceKind = "generic"
    monitor: bool = False


class Added(Struct):
    device: str
    user: str
    password: str


class Clearing(Request):
    learn: bool = False


class Claiming(Request):
    mine: bool
    alarm: int | None = None


class Pausing(Request):
    seconds: Annotated[float, Meta(ge=0)] = 3600


class Marking(Request):
    mark: Literal["owner", "intruder"] | None


class Resetting(Request):
    device: str | None = None


class Changed(Struct):
    events: list[Event]


def _explained(call: Call, event: Event, mark: str | None) -> Explained:
    """How someone's typing differed can hint at their health, so a read-only token is not told."""
    event = event if call.bearer.scope in FULL else event.public()
    return Explained(event, mark, describe(event.differences) or None)


@route("GET /v1/devices", READ, cost=10)
def list_devices(
    call: Call,
    state: State | None = None,
    search: Annotated[str, Meta(max_length=200, pattern=r"^[^\x00]*$")] = "",
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0,
    limit: Limit = 50,
) -> DeviceList:
    """List devices: locked and challenged ones first, then by name. `search` looks in device and user names."""
    text = search.strip().lower().replace(".", "-")  # as in the name that is made from a machine's
    names, counts = lookup.search_devices(call.database, text, state, offset, limit)
    found = {view.device: view for view in views.list_devices(call.database, names)}
    total = counts[state] if state else sum(counts.values())
    return DeviceList([found[name] for name in names if name in found], counts, total)


@route("POST /v1/devices", FULL, cost=5)
def add_device(call: Call, body: NewDevice) -> Added:
    """Register a device. Its password is shown this once."""
    (login,) = call.operator.add([body.name], body.user, body.kind, body.monitor)
    call.operation.devices.add(login.device)
    return Added(*login)


@route("GET /v1/devices/{name}", READ)
async def show_device(call: Call, name: str, limit: Limit = 50) -> DevicePage:
    """A device with its timeline, its templates and its last `limit` events."""
    detail = await asyncio.to_thread(views.show_device, call.database, name, limit)
    fields = structs.asdict(detail)
    fields["events"] = [_explained(call, marked.event, marked.mark) for marked in detail.events]
    found = await asyncio.to_thread(lookup.devices_named, call.database, [name])
    fields["claimable"] = [it.alarm for record, _ in found for it in record.rejections if it.lapses > clock.now()]
    return DevicePage(
        **fields,
        timeline=await call.daemon.timeline(name),
        threshold=THRESHOLD,
        why_unscorable=unjudged.WHY.get(detail.unscorable or ""),
    )


@route("GET /v1/devices/{name}/events", READ)
def list_events(call: Call, name: str, before: Seq | None = None, limit: Limit = 50) -> list[Explained]:
    """A device's events, newest first. For the next page, give the last one's `seq` as `before`."""
    if not lookup.owners(call.database, [name]):
        raise NotFound(f"there is no device {name!r}")
    return [_explained(call, *marked) for marked in history.recent(call.database, name, limit, before)]


@route("DELETE /v1/devices/{name}", FULL, cost=20)
def erase_device(call: Call, name: str) -> Done:
    """Erase a device with its events and tokens. Its user stays, unless they were only named after it."""
    call.operator.erase([name])
    return Done()


@route("POST /v1/devices/{name}/clear", FULL)
async def clear(call: Call, name: str, body: Clearing) -> Changed:
    """Vouch that the owner is at the device, which ends an alarm or a pause. `learn` claims the rejected input."""
    return Changed(await call.daemon.vouch(name, Vouching("operator", call.by, learn=body.learn)))


@route("POST /v1/devices/{name}/claim", FULL)
def claim(call: Call, name: str, body: Claiming) -> Done:
    """Say whether the input that raised an alarm was the owner's: the latest, or the one whose `seq` is `alarm`."""
    call.operator.claim(name, body.mine, body.alarm, call.by)
    return Done()


@route("POST /v1/devices/{name}/teach", FULL)
def teach(call: Call, name: str) -> Done:
    """Learn the input that starts within a minute, up to its first pause. You vouch that it is the owner's."""
    call.operator.teach(name, call.by)
    return Done()


@route("DELETE /v1/devices/{name}/templates/{id}", FULL)
def forget_template(call: Call, name: str, id: str) -> Done:
    """Remove a template or a candidate. This undoes a `learned` event."""
    call.operator.forget_template(name, id)
    return Done()


@route("POST /v1/devices/{name}/pause", FULL)
def pause(call: Call, name: str, body: Pausing) -> Changed:
    """Neither score nor learn for a time. Zero seconds ends a pause."""
    return Changed(call.operator.pause(name, body.seconds, call.by))


@route("PUT /v1/devices/{name}/events/{seq}/mark", FULL)
def mark(call: Call, name: str, seq: Seq, body: Marking) -> Done:
    """Record whether an alarm (a `reauth` event) was the owner's or an intruder's. It changes no state or profile."""
    if not history.mark(call.database, name, seq, body.mark):
        raise NotFound(f"the device {name} has no alarm {seq}")
    return Done()


@route("GET /v1/alarms", READ, cost=5)
def list_alarms(call: Call, limit: Limit = 20, open: bool = False) -> list[Explained]:
    """The latest `reauth` and `silent` events of all devices, newest first. `open` keeps only unended alarms."""
    database = call.database
    found = history.open_alarms(database, limit) if open else history.latest(database, ("reauth", "silent"), limit)
    return [_explained(call, *marked) for marked in found]


@route("GET /v1/users/{name}", READ)
def show_user(call: Call, name: str) -> views.UserDetail:
    """A user's devices, answer methods and templates."""
    return views.show_user(call.database, name)


@route("POST /v1/users/{name}/reset", FULL)
def reset_user(call: Call, name: str, body: Resetting) -> Changed:
    """Forget a user's profile. It is enrolled anew on `device`, or else on their oldest."""
    return Changed(call.operator.reset(name, body.device, call.by))


@route("GET /v1/users/{name}/export", FULL, cost=20)
def export_user(call: Call, name: str) -> dict[str, Any]:
    """All that is held about a user, but for the secrets that guard them."""
    return views.export_user(call.database, name)


@route("DELETE /v1/users/{name}", FULL, cost=20)
def erase_user(call: Call, name: str) -> Done:
    """Erase a user and all their devices."""
    call.operator.erase_user(name)
    return Done()

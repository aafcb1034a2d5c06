"""What the store holds, as an operator is shown it."""

from datetime import date, datetime
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import select

from stillyou.decision.records import DeviceKind, DeviceRecord, Template, UserRecord, unpack
from stillyou.messages.events import DeviceState, Event, moment, moment_if_any
from stillyou.service.errors import NotFound
from stillyou.service.store import history, registry
from stillyou.service.store.database import Database
from stillyou.service.store.schema import counts, devices, users

_read_state = msgspec.json.Decoder(DeviceState).decode


class DeviceView(DeviceState, frozen=True, kw_only=True):
    device: str
    user: str
    kind: DeviceKind
    monitor: bool
    online: bool
    last_seen: datetime | None


class TemplateView(Struct):
    id: str
    device: str
    signal: str
    context: str
    model: str
    verified_by: str
    created: datetime
    lapses: datetime | None
    complete: bool


class MarkedEvent(Struct):
    event: Event
    mark: str | None


class DeviceDetail(DeviceView, frozen=True, kw_only=True):
    templates: list[TemplateView]
    events: list[MarkedEvent]


class UserView(Struct):
    user: str
    subject: str | None
    first_device: str | None
    devices: list[str]
    methods: list[str]
    failures: int


class UserDetail(UserView):
    templates: list[TemplateView]


def list_devices(database: Database, *conditions: Any) -> list[DeviceView]:
    query = select(devices.c.name, devices.c.record, devices.c.status).where(*conditions).order_by(devices.c.name)
    with database.transaction() as connection:
        rows = connection.execute(query).all()
    return [_device_view(registry.unpack(row.record, DeviceRecord, row.name), row.status) for row in rows]


def _device_view(record: DeviceRecord, status: bytes) -> DeviceView:
    return DeviceView(
        **msgspec.structs.asdict(_read_state(status)),
        device=record.name,
        user=record.user,
        kind=record.kind,
        monitor=record.monitor,
        online=record.online,
        last_seen=moment_if_any(record.last_seen),
    )


def show_device(database: Database, name: str, events: int | None = 20) -> DeviceDetail:
    if not (found := list_devices(database, devices.c.name == name)):
        raise NotFound(f"there is no device {name!r}")
    templates = [_template_view(template) for template in _templates(database, devices.c.name == name)]
    with database.transaction() as connection:
        marked = [MarkedEvent(*pair) for pair in history.recent(connection, name, events)]
    return DeviceDetail(**msgspec.structs.asdict(found[0]), templates=templates, events=marked)


def list_users(database: Database, *conditions: Any) -> list[UserView]:
    query = select(users.c.name, users.c.record, devices.c.name).join_from(
        users, devices, devices.c.user == users.c.name
    )
    views: dict[str, UserView] = {}
    with database.transaction() as connection:
        for name, packed, device in connection.execute(
            query.where(*conditions).order_by(users.c.name, devices.c.added)
        ):
            if name not in views:
                user = registry.unpack(packed, UserRecord, name)
                views[name] = UserView(name, user.subject, user.founder, [], sorted(user.methods), user.failures)
            views[name].devices.append(device)
    return list(views.values())


def show_user(database: Database, name: str) -> UserDetail:
    if not (found := list_users(database, users.c.name == name)):
        raise NotFound(f"there is no user {name!r}")
    templates = [_template_view(template) for template in _templates(database, devices.c.user == name)]
    return UserDetail(**msgspec.structs.asdict(found[0]), templates=templates)


def export_user(database: Database, name: str) -> dict[str, Any]:
    """All that is held about a person, but for the secrets that guard them."""
    user = show_user(database, name)
    its_counts = select(counts).where(counts.c.device.in_(user.devices)).order_by(counts.c.day)
    with database.transaction() as connection:
        days = [row._asdict() | {"day": _date(row.day)} for row in connection.execute(its_counts)]
    templates = [
        msgspec.structs.asdict(_template_view(t)) | {"values": unpack(t.values).tolist(), "traits": t.traits}
        for t in _templates(database, devices.c.user == name)
    ]
    details = [show_device(database, device, events=None) for device in user.devices]
    return {"v": 1} | msgspec.structs.asdict(user) | {"devices": details, "templates": templates, "counts": days}


def _date(day: int) -> date:
    return moment(day * history.DAY).date()


def _templates(database: Database, condition: Any) -> list[Template]:
    with database.transaction() as connection:
        rows = connection.execute(select(devices.c.name, devices.c.templates).where(condition)).all()
    return [t for name, packed in rows for t in registry.unpack(packed, list[Template], name) if t.values]


def _template_view(t: Template) -> TemplateView:
    created, lapses = moment(t.created), moment_if_any(t.lapses)
    return TemplateView(t.id, t.device, t.signal, t.context, t.model, t.verified_by, created, lapses, t.complete)

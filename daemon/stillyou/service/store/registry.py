"""Users and devices in the store. Each row has a version, and a write from an outdated copy fails."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from stillyou.decision.device import Device
from stillyou.decision.records import DeviceRecord, Template, UserRecord
from stillyou.service.errors import StoreError
from stillyou.service.store.database import Database
from stillyou.service.store.schema import changes, counts, devices, events, outbox, tokens, users

T = TypeVar("T")

_pack = msgspec.msgpack.Encoder().encode
_UPDATE_DEVICE = update(devices).where(
    devices.c.name == bindparam("its_name"),
    devices.c.uid == bindparam("its_uid"),
    devices.c.version == bindparam("its_version"),
)


class StoredUser(NamedTuple):
    version: int
    record: UserRecord
    templates: dict[str, list[Template]]  # by device, oldest device first


class StoredDevice(NamedTuple):
    version: int
    record: DeviceRecord


def digest(secret: str) -> bytes:
    """Passwords and tokens are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).digest()


def admits(database: Database, name: str, password: str) -> bool:
    return bool(admitted(database, {(name, password)}))


def admitted(database: Database, logins: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those of these names and passwords that are valid."""
    query = select(devices.c.name, devices.c.secret).where(devices.c.name.in_({name for name, _ in logins}))
    with database.transaction() as connection:
        known = {row.name: row.secret for row in connection.execute(query)}
    return {(name, word) for name, word in logins if secrets.compare_digest(known.get(name, b""), digest(word))}


def set_passwords(database: Database, passwords: dict[str, str]) -> None:
    with database.transaction() as connection:
        for name, password in passwords.items():
            connection.execute(update(devices).where(devices.c.name == name), {"secret": digest(password)})
            _end_tokens(connection, name)


def _end_tokens(connection: Connection, device: str) -> None:
    connection.execute(delete(tokens).where(tokens.c.name == device, tokens.c.for_device))


def unpack(packed: bytes, shape: type[T], what: str) -> T:
    try:
        return msgspec.msgpack.decode(packed, type=shape)
    except msgspec.DecodeError:
        raise StoreError(f"the stored record of {what} is damaged; restore the database, or erase it") from None


def read_device(connection: Connection, name: str) -> StoredDevice | None:
    row = connection.execute(select(devices.c.version, devices.c.record).where(devices.c.name == name)).first()
    return StoredDevice(row.version, unpack(row.record, DeviceRecord, name)) if row else None


def read_user(connection: Connection, name: str) -> StoredUser | None:
    row = connection.execute(select(users.c.version, users.c.record).where(users.c.name == name)).first()
    if not row:
        return None
    written = select(devices.c.name, devices.c.templates).where(devices.c.user == name).order_by(devices.c.added)
    templates = {device: unpack(packed, list[Template], device) for device, packed in connection.execute(written)}
    return StoredUser(row.version, unpack(row.record, UserRecord, name), templates)


def next_revision(connection: Connection, erasures: int = 0) -> int:
    """It locks the one row until the commit, so revisions become visible in order."""
    step = update(changes).values(revision=changes.c.revision + 1, erasures=changes.c.erasures + erasures)
    revision: int = connection.execute(step.returning(changes.c.revision)).scalar_one()
    return revision


def add_user(connection: Connection, record: UserRecord, revision: int) -> None:
    connection.execute(
        insert(users), {"name": record.name, "version": 0, "revision": revision, "record": _pack(record)}
    )


def write_user(connection: Connection, record: UserRecord, version: int, revision: int) -> bool:
    its_row = update(users).where(users.c.name == record.name, users.c.version == version)
    return bool(
        connection.execute(its_row, {"version": version + 1, "revision": revision, "record": _pack(record)}).rowcount
    )


def stamp_user(connection: Connection, name: str, revision: int) -> None:
    connection.execute(update(users).where(users.c.name == name), {"revision": revision})


def _columns(device: Device, templates: bool) -> dict[str, Any]:
    columns: dict[str, Any] = {
        "state": device.record.state,
        "status": msgspec.json.encode(device.state()),
        "record": _pack(device.record),
    }
    return columns | _template_columns(device.templates) if templates else columns


def _template_columns(templates: Sequence[Template]) -> dict[str, Any]:
    return {"models": " ".join(sorted({template.model for template in templates})), "templates": _pack(templates)}


def add_device(connection: Connection, device: Device, password: str, added: float, revision: int) -> None:
    record = device.record
    identity = {"name": record.name, "user": record.user, "uid": record.uid, "secret": digest(password), "added": added}
    connection.execute(insert(devices), identity | {"version": 0, "revision": revision} | _columns(device, True))


def write_device(
    connection: Connection, device: Device, version: int, revision: int | None, templates: bool
) -> bytes | None:
    """Returns the state that was written, or None if the row has moved on since it was read."""
    columns: dict[str, Any] = _columns(device, templates) | {"version": version + 1}
    if revision is not None:
        columns["revision"] = revision
    its_row = {"its_name": device.name, "its_uid": device.record.uid, "its_version": version}
    return columns["status"] if connection.execute(_UPDATE_DEVICE, columns | its_row).rowcount else None


def write_templates(connection: Connection, device: str, templates: list[Template], revision: int) -> None:
    columns = _template_columns(templates) | {"version": devices.c.version + 1, "revision": revision}
    connection.execute(update(devices).where(devices.c.name == device).values(columns))


def erase_devices(database: Database, names: Sequence[str]) -> None:
    """A user goes with their last device."""
    with database.transaction() as connection:
        revision = next_revision(connection, erasures=1)
        for name in names:
            if owner := connection.scalar(select(devices.c.user).where(devices.c.name == name)):
                _leave_user(connection, owner, name, revision)
            connection.execute(delete(devices).where(devices.c.name == name))
            _end_tokens(connection, name)
            for table in (events, outbox, counts):
                connection.execute(delete(table).where(table.c.device == name))
    database.scrub()


def _leave_user(connection: Connection, name: str, device: str, revision: int) -> None:
    """The profile is the user's: templates that nothing else can stand in for pass to their oldest other device."""
    others = select(devices.c.name).where(devices.c.user == name, devices.c.name != device).order_by(devices.c.added)
    if not (heir := connection.scalar(others.limit(1))) or not (user := read_user(connection, name)):
        connection.execute(delete(users).where(users.c.name == name))
        return
    left = user.templates.pop(device)
    covered = {template.context for its in user.templates.values() for template in its if template.complete}
    if passed := [replace(t, device=heir) for t in left if t.complete and t.context not in covered]:
        write_templates(connection, heir, [*passed, *user.templates[heir]], revision)
    if user.record.founder == device:
        user.record.founder = None
    write_user(connection, user.record, user.version, revision)

"""Erasing devices and users: from the store, and again from any backup that is about to be restored."""

from collections.abc import Collection, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, delete, select

from stillyou.decision.records import Template, UserRecord
from stillyou.service.store import registry, tombstones, traces, trail
from stillyou.service.store.database import Database
from stillyou.service.store.encoding import Damaged, pack, unpack
from stillyou.service.store.schema import counts, devices, events, outbox, users
from stillyou.service.store.tombstones import mark


class Erased(NamedTuple):
    devices: list[str]
    users: dict[str, str]  # with the pseudonym by which the audit trail knows each
    staying: list[str]  # users who are left without a device


def erase(
    database: Database,
    state_dir: Path,
    device_names: Collection[str],
    user_names: Collection[str],
    *,
    undoing: bool = False,
) -> Erased:
    """A user's devices go with them. A user outlives their last device, unless nothing else is known of them.

    `undoing` the addition of devices takes no profile with it.
    """
    with database.transaction() as connection:
        revision = registry.next_revision(connection, erasures=1)
        doomed = {name: row for name in device_names if (row := _device(connection, name))}
        doomed |= {name: row for user in user_names for name, row in _devices_of(connection, user).items()}
        for name, its in doomed.items():
            _erase_device(connection, name, its.user, revision, bequeath=its.user not in user_names)
        alone = [user for user in {its.user for its in doomed.values()} if not _devices_of(connection, user)]
        leavers = {*user_names, *(user for user in alone if _is_bare(connection, user, user in doomed and not undoing))}
        origins = {user: origin for user in leavers if (origin := _erase_user(connection, user)) is not None}
        marks = {mark("user", origin) for origin in origins.values()}
        marks |= {mark("with-user" if its.user in leavers else "device", its.origin) for its in doomed.values()}
        tombstones.save(connection, state_dir, marks | tombstones.in_store(connection) | tombstones.in_file(state_dir))
        traces.note(connection, revision)
    traces.remove(database)
    return Erased([*doomed], {user: _pseudonym(it) for user, it in origins.items()}, sorted({*alone} - leavers))


def repeat(backup: Connection, marks: Set[str], user: str | None, device_names: Collection[str]) -> Erased:
    """Erase from a backup's copy whoever is marked, but for the user and the devices that are asked for by name."""
    rows = backup.execute(select(devices.c.name, devices.c.user, devices.c.origin)).all()
    marked = marked_users(backup, marks) - {user}
    leavers = marked - {row.user for row in rows if row.name in device_names}
    doomed = {
        row.name: row.user
        for row in rows
        if row.name not in device_names and (row.user in marked or mark("device", row.origin) in marks)
    }
    for name, owner in doomed.items():
        _erase_device(backup, name, owner, 0, bequeath=owner not in leavers)
    return Erased([*doomed], {name: _pseudonym(_erase_user(backup, name) or "") for name in leavers}, [])


def marked_users(backup: Connection, marks: Set[str]) -> set[str]:
    """A user of the first release may have another origin in a backup, but then their devices give them away."""
    themselves = backup.execute(select(users.c.name, users.c.origin))
    found = {name for name, origin in themselves if mark("user", origin) in marks}
    theirs = backup.execute(select(devices.c.user, devices.c.origin))
    return found | {name for name, origin in theirs if mark("with-user", origin) in marks}


class _Device(NamedTuple):
    user: str
    origin: str


def _device(connection: Connection, name: str) -> _Device | None:
    row = connection.execute(select(devices.c.user, devices.c.origin).where(devices.c.name == name)).first()
    return _Device(*row) if row else None


def _devices_of(connection: Connection, user: str) -> dict[str, _Device]:
    """The oldest first."""
    theirs = select(devices.c.name, devices.c.origin).where(devices.c.user == user).order_by(devices.c.added)
    return {name: _Device(user, origin) for name, origin in connection.execute(theirs)}


def _pseudonym(origin: str) -> str:
    return f"erased:{origin[:12]}"


def _erase_device(connection: Connection, name: str, user: str, revision: int, *, bequeath: bool) -> None:
    if bequeath:
        trail.forget_device(connection, user, name)
        with suppress(Damaged):  # erasing is one of the cures for that
            _bequeath(connection, name, user, revision)
    connection.execute(delete(devices).where(devices.c.name == name))
    registry.end_tokens(connection, name)
    for table in (events, outbox, counts):
        connection.execute(delete(table).where(table.c.device == name))


def _bequeath(connection: Connection, device: str, name: str, revision: int) -> None:
    """The profile is the user's: what no other template can stand in for passes to their oldest device, or next one."""
    theirs = select(devices.c.name, devices.c.templates).where(devices.c.user == name).order_by(devices.c.added)
    held = {each: unpack(packed, list[Template], each) for each, packed in connection.execute(theirs).all()}
    left, heir = held.pop(device), next(iter(held), "")
    covered = {(t.signal, t.context) for its in held.values() for t in its if t.complete}
    passed = [replace(t, device=heir) for t in left if t.complete and (t.signal, t.context) not in covered]
    version, packed = connection.execute(select(users.c.version, users.c.record).where(users.c.name == name)).one()
    user = unpack(packed, UserRecord, name)
    if not heir:
        user.bequest = passed
    elif passed:
        registry.write_templates(connection, heir, [*passed, *held[heir]], revision)
    if user.founder == device:
        user.founder = None
    registry.write_user(connection, name, pack(user), version, revision)


def _record(connection: Connection, name: str) -> UserRecord:
    with suppress(Damaged):
        return unpack(connection.scalar(select(users.c.record).where(users.c.name == name)) or b"", UserRecord, name)
    return UserRecord(name=name)


def _is_bare(connection: Connection, name: str, namesake: bool) -> bool:
    """Nothing is known of them. The profile of a device's `namesake` counts as that device's."""
    user = _record(connection, name)
    bequest = user.bequest if namesake else []
    return user == UserRecord(name=name, founder=user.founder, failures=user.failures, bequest=bequest)


def _erase_user(connection: Connection, name: str) -> str | None:
    """Returns their origin, if they existed."""
    record = _record(connection, name)
    origin: str | None = connection.scalar(delete(users).where(users.c.name == name).returning(users.c.origin))
    if origin is not None:
        trail.forget_person(connection, record, _pseudonym(origin))
    return origin

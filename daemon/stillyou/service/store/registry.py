"""Users and devices in the store. Each row has a version, and a write from an outdated copy fails."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, delete, insert, select, update

from stillyou.decision.device import Device
from stillyou.decision.profiles import User
from stillyou.decision.records import Template
from stillyou.service import clock
from stillyou.service.store.database import Database
from stillyou.service.store.encoding import pack
from stillyou.service.store.schema import changes, devices, tokens, users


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
            end_tokens(connection, name)


def end_tokens(connection: Connection, device: str) -> None:
    connection.execute(delete(tokens).where(tokens.c.name == device, tokens.c.for_device))


def next_revision(connection: Connection, erasures: int = 0) -> int:
    """It locks the one row until the commit, so revisions become visible in order."""
    step = update(changes).values(revision=changes.c.revision + 1, erasures=changes.c.erasures + erasures)
    revision: int = connection.execute(step.returning(changes.c.revision)).scalar_one()
    return revision


def add(database: Database, passwords: Mapping[Device, str], versions: Mapping[User, int | None]) -> bool:
    """New devices with their users, each new or at the version given. False, and none, if a user has moved on."""
    with database.transaction() as connection:
        revision = next_revision(connection)
        fresh = {"version": 0, "revision": revision}
        for user, version in versions.items():
            if version is not None and not write_user(
                connection, user.record.name, pack(user.record), version, revision
            ):
                connection.rollback()
                return False
        if new := [user.record for user, version in versions.items() if version is None]:
            connection.execute(insert(users), [fresh | {"name": each.name, "record": pack(each)} for each in new])
        if passwords:
            connection.execute(insert(devices), [fresh | _new_row(*pair) for pair in passwords.items()])
    return True


def _new_row(device: Device, password: str) -> dict[str, Any]:
    record, status = device.record, msgspec.json.encode(device.state())
    identity = {"name": record.name, "user": record.user, "uid": record.uid, "secret": digest(password)}
    content = {"added": clock.now(), "state": record.state, "status": status, "record": pack(record)}
    return identity | content | template_columns(device.templates)


def write_user(connection: Connection, name: str, record: bytes, version: int, revision: int) -> bool:
    its_row = update(users).where(users.c.name == name, users.c.version == version)
    return bool(connection.execute(its_row, {"version": version + 1, "revision": revision, "record": record}).rowcount)


def stamp_user(connection: Connection, name: str, revision: int) -> None:
    connection.execute(update(users).where(users.c.name == name), {"revision": revision})


def template_columns(templates: Sequence[Template]) -> dict[str, Any]:
    return {"models": " ".join(sorted({template.model for template in templates})), "templates": pack(templates)}


def write_templates(connection: Connection, device: str, templates: list[Template], revision: int) -> None:
    columns = template_columns(templates) | {"version": devices.c.version + 1, "revision": revision}
    connection.execute(update(devices).where(devices.c.name == device).values(columns))

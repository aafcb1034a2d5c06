"""Tokens for HTTP, stored as digests. A link is a token that can be traded once for one of its scope."""

import secrets
import time
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, insert, select

from stillyou.messages.events import moment_if_any
from stillyou.messages.names import check_names
from stillyou.service.errors import NotFound, Problem
from stillyou.service.store.database import Database
from stillyou.service.store.registry import digest
from stillyou.service.store.schema import devices, tokens

Scope = Literal["read", "full", "device", "answer", "setup", "phone", "person"]

OPERATORS = ("read", "full")
LINK = "link:"
LINK_LASTS = 3600.0
TRADED_LASTS = {"setup": 900.0, "phone": None, "person": 900.0}


class Bearer(NamedTuple):
    scope: str
    name: str  # of an operator's token, or else of the person or the device
    expires: float | None = None


class Issued(Struct, frozen=True):
    token: str
    scope: str
    name: str
    expires: datetime | None


def issue(database: Database, scope: Scope, name: str, seconds: float) -> Issued:
    with database.transaction() as connection:
        return _add(connection, scope, name, seconds)


def issue_link(database: Database, scope: Scope, name: str) -> Issued:
    """A new link cancels the device's unopened one. A set-up link ends all its user's earlier ones, opened or not."""
    with database.transaction() as connection:
        _drop_devices(connection, LINK + scope, name)
        if scope == "setup":
            named = devices.alias()
            user = select(named.c.user).where(named.c.name == name).scalar_subquery()
            theirs = tokens.c.name.in_(select(devices.c.name).where(devices.c.user == user))
            connection.execute(delete(tokens).where(theirs, tokens.c.scope.in_((scope, LINK + scope))))
        return _add(connection, LINK + scope, name, LINK_LASTS)


def issue_named(database: Database, scope: Scope, name: str, seconds: float | None) -> Issued:
    """An operator's token. The log and `revoke` know it by its name."""
    check_names(name)
    if any(bearer.name == name for bearer in operators(database)):
        raise Problem(f"the token {name} exists already")
    with database.transaction() as connection:
        return _add(connection, scope, name, seconds)


def find(database: Database, token: str) -> Bearer | None:
    found = _current(database, tokens.c.digest == digest(token))
    return found[0] if found else None


def operators(database: Database) -> list[Bearer]:
    return _current(database, tokens.c.scope.in_([*OPERATORS, *(LINK + scope for scope in OPERATORS)]))


def trade(database: Database, token: str, link: Bearer, console_lasts: float) -> Issued | None:
    """None if someone else was quicker."""
    scope = link.scope.removeprefix(LINK)
    with database.transaction() as connection:
        if not connection.execute(delete(tokens).where(tokens.c.digest == digest(token))).rowcount:
            return None
        _drop_devices(connection, scope, link.name)
        return _add(connection, scope, link.name, console_lasts if scope == "full" else TRADED_LASTS[scope])


def surrender(database: Database, token: str) -> None:
    with database.transaction() as connection:
        connection.execute(delete(tokens).where(tokens.c.digest == digest(token)))


def revoke(database: Database, name: str) -> None:
    with database.transaction() as connection:
        if not connection.execute(delete(tokens).where(tokens.c.name == name, ~tokens.c.for_device)).rowcount:
            raise NotFound(f"there is no token {name!r}")


def _current(database: Database, condition: ColumnElement[bool]) -> list[Bearer]:
    query = select(tokens.c.scope, tokens.c.name, tokens.c.expires).where(condition)
    with database.transaction() as connection:
        found = [Bearer(*row) for row in connection.execute(query)]
    return [bearer for bearer in found if bearer.expires is None or bearer.expires > time.time()]


def _drop_devices(connection: Connection, scope: str, name: str) -> None:
    connection.execute(delete(tokens).where(tokens.c.name == name, tokens.c.scope == scope, tokens.c.for_device))


def _add(connection: Connection, scope: str, name: str, seconds: float | None) -> Issued:
    now, for_device = time.time(), scope.removeprefix(LINK) not in (*OPERATORS, "person")
    # Writing first, and locking the device's row, keep an erasure from slipping in before the insert.
    connection.execute(delete(tokens).where(tokens.c.name == name, tokens.c.expires < now))
    if for_device and not connection.scalar(select(devices.c.name).where(devices.c.name == name).with_for_update()):
        raise NotFound(f"there is no device {name!r}")
    token, expires = f"sy_{secrets.token_urlsafe(24)}", None if seconds is None else now + seconds
    row = {"digest": digest(token), "scope": scope, "name": name, "for_device": for_device, "expires": expires}
    connection.execute(insert(tokens), row)
    return Issued(token, scope, name, moment_if_any(expires))

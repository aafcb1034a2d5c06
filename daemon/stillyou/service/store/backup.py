"""Backups, while the daemon runs. A backup is itself a SQLite store, whichever database it came from."""

import os
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, insert, select, true

from stillyou.decision.records import DeviceRecord, Template, new_id
from stillyou.service.errors import Problem
from stillyou.service.store import registry
from stillyou.service.store.database import Database, check
from stillyou.service.store.encoding import pack, unpack
from stillyou.service.store.keyring import Secret, open_slots, read_slots, write_slots
from stillyou.service.store.keys import Keys, keys_of
from stillyou.service.store.schema import audit, counts, devices, events, models, outbox, tokens, users
from stillyou.service.store.sealing import Cipher

KEPT = (users, devices, events, outbox, counts, models, tokens, audit)
AT_ONCE = 500  # rows


class Locked(Problem):
    """No secret at hand opens the backup."""


def write(database: Database, path: Path) -> None:
    """One consistent moment. The file appears only when it is whole, and never replaces another."""
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", suffix=".partial") as file:
            with (
                closing(Database.scratch(sqlite3.connect(file.name), f"the backup {path}")) as copy,
                copy.transaction() as to,
                database.snapshot() as source,
            ):
                if not source.scalar(select(devices.c.name).limit(1)):
                    raise Problem(f"{database.title} holds no devices; is it the daemon's?")
                copy.cipher = Cipher((keyring := keys_of(database).keyring).data_keys)
                write_slots(to, keyring)
                for table in KEPT:
                    _copy(copy, source, to, table)
            os.link(file.name, path)
    except OSError as error:
        raise Problem(f"cannot write the backup {path}: {error.strerror}") from None


def restore(database: Database, path: Path, user: str | None = None, offered: Sequence[Secret] = ()) -> tuple[int, int]:
    """Bring back the devices that the store lacks. With `user`, only theirs, and their profile as it was.

    Nothing else changes: not a password, a PIN or a lock. Returns how many devices were added, and how many rewound.
    """
    with _opened(path, keys_of(database), offered) as copy, copy.transaction() as source, database.transaction() as to:
        revision = registry.next_revision(to)
        present = dict(to.execute(select(devices.c.name, devices.c.user)).all())
        owners, added, rewound = set(present.values()), set[str](), 0
        for rows in _chunks(source, select(devices).where(devices.c.user == user if user else true())):
            missing = [row for row in rows if row["name"] not in present]
            _add(source, to, missing, {row["user"] for row in missing} - owners, revision)
            owners.update(row["user"] for row in missing)
            added.update(row["name"] for row in missing)
            for row in (row for row in rows if user and present.get(row["name"]) == user):
                templates = unpack(row["templates"], list[Template], row["name"])
                registry.write_templates(to, row["name"], templates, revision)
                rewound += 1
        if user and not (added or rewound):
            raise Problem(f"the backup {path} holds no device of the user {user!r}")
        _copy(database, source, to, models)
        for table in (events, counts, *(() if present else (outbox,))):  # a store in use has delivered its outbox
            _copy(database, source, to, table, added)
        if not present and not user:  # else some may have been revoked since
            _copy(database, source, to, tokens)
            _copy(database, source, to, audit)
    return len(added), rewound


def _add(source: Connection, to: Connection, rows: list[dict[str, Any]], new_users: set[str], revision: int) -> None:
    for owners in _chunks(source, select(users).where(users.c.name.in_(new_users))):
        to.execute(insert(users), [owner | {"revision": revision} for owner in owners])
    for row in rows:
        record = unpack(row["record"], DeviceRecord, row["name"])
        record.uid = new_id()  # a daemon may still hold the device as it was erased, and must not take this for it
        row |= {"uid": record.uid, "record": pack(record), "revision": revision}
    if rows:
        to.execute(insert(devices), rows)


@contextmanager
def _opened(path: Path, keys: Keys, offered: Sequence[Secret]) -> Iterator[Database]:
    with _nameless_copy(path) as copy:
        with copy.transaction() as connection:
            slots = read_slots(connection)
        if not slots:  # from the first release
            yield copy
            return
        if not (keyring := open_slots(slots, [*keys.secrets(), *offered])):
            given = "the passphrase" if offered and isinstance(offered[0], str) else "that key"
            cause = f"{given} does not open it" if offered else "this machine's key does not open it"
            raise Locked(f"the backup {path} is encrypted, and {cause}; give --key FILE, or --passphrase-file FILE")
        copy.cipher = Cipher(keyring.data_keys)
        yield copy
    if not keys.recoverable:
        unrotated = keyring.data_keys[-1] == keys.keyring.data_keys[-1]  # so none of its holders has been revoked
        keys.inherit([it for it in keyring.holders if unrotated or any(map(it.is_of, offered))])


@contextmanager
def _nameless_copy(path: Path) -> Iterator[Database]:
    """An older format is migrated, which must not touch the backup. No way of ending leaves this copy behind."""
    with closing(sqlite3.connect("")) as scratch:
        try:
            if not path.stat().st_size:
                raise Problem("it is empty")
            check(path, "immutable=1")
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as original:
                original.backup(scratch)
            copy = Database.scratch(scratch, f"the temporary copy of {path}")
        except (OSError, Problem) as error:
            raise Problem(f"cannot restore from {path}: {error}") from None
        except sqlite3.Error as error:
            raise Problem(f"cannot restore from {path}: it could not be copied to a temporary file: {error}") from None
        with closing(copy):
            yield copy


def _chunks(source: Connection, query: Any) -> Iterator[list[dict[str, Any]]]:
    for rows in source.execute(query.execution_options(yield_per=AT_ONCE)).mappings().partitions():
        yield [dict(row) for row in rows]


def _copy(
    database: Database, source: Connection, to: Connection, table: Table, of_devices: Collection[str] | None = None
) -> None:
    for rows in _chunks(source, select(table)):
        if wanted := [row for row in rows if of_devices is None or row["device"] in of_devices]:
            to.execute(database.upsert(table).on_conflict_do_nothing(), wanted)

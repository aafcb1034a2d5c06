"""Backups, while the daemon runs. A backup is itself a SQLite store, whichever database it came from."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from shutil import copyfile
from typing import Any

import msgspec
from sqlalchemy import URL, Connection, Table, insert, select, true

from stillyou.decision.records import DeviceRecord, Template, new_id
from stillyou.service.errors import Problem
from stillyou.service.store import registry
from stillyou.service.store.database import Database, check
from stillyou.service.store.schema import counts, devices, events, models, outbox, tokens, users

KEPT = (users, devices, events, outbox, counts, models, tokens)


def write(database: Database, path: Path) -> None:
    """One consistent moment. The file appears only when it is whole, and never replaces another."""
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".backup-") as file:
            with closing(_open(Path(file.name))) as copy, copy.transaction() as to, _snapshot(database) as source:
                if not source.scalar(select(devices.c.name).limit(1)):
                    raise Problem(f"the database {database.name} holds no devices; is it the daemon's?")
                for table in KEPT:
                    _copy(copy, source, to, table)
            os.link(file.name, path)
    except OSError as error:
        raise Problem(f"cannot write the backup {path}: {error.strerror}") from None


def restore(database: Database, path: Path, user: str | None = None) -> tuple[int, int]:
    """Bring back the devices that the store lacks. With `user`, only theirs, and their profile as it was.

    Nothing else changes: not a password, a PIN or a lock. Returns how many devices were added, and how many rewound.
    """
    with _scratch_copy(path) as copy, copy.transaction() as source, database.transaction() as to:
        revision = registry.next_revision(to)
        present = dict(to.execute(select(devices.c.name, devices.c.user)).all())
        owners, added, rewound = set(present.values()), set(), 0
        for row in source.execute(select(devices).where(devices.c.user == user if user else true())).mappings():
            name = row["name"]
            if name not in present:
                _add(source, to, dict(row), revision, with_user=row["user"] not in owners)
                owners.add(row["user"])
                added.add(name)
            elif present[name] == user:
                registry.write_templates(to, name, registry.unpack(row["templates"], list[Template], name), revision)
                rewound += 1
        if user and not (added or rewound):
            raise Problem(f"the backup {path} holds no device of the user {user!r}")
        _copy(database, source, to, models)
        for table in (events, counts, *(() if present else (outbox,))):  # a store in use has delivered its outbox
            _copy(database, source, to, table, added)
        if not present and not user:  # else some may have been revoked since
            _copy(database, source, to, tokens)
    return len(added), rewound


def _add(source: Connection, to: Connection, row: dict[str, Any], revision: int, with_user: bool) -> None:
    if with_user and (owner := registry.read_user(source, row["user"])):
        registry.add_user(to, owner.record, revision)
    record = registry.unpack(row["record"], DeviceRecord, row["name"])
    record.uid = new_id()  # events since the backup have used the old one's ids
    to.execute(
        insert(devices), row | {"uid": record.uid, "record": msgspec.msgpack.encode(record), "revision": revision}
    )


def _open(path: Path) -> Database:
    return Database(URL.create("sqlite", database=str(path)))


@contextmanager
def _snapshot(database: Database) -> Iterator[Connection]:
    with database.transaction() as connection:
        connection.exec_driver_sql("BEGIN" if database.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield connection


@contextmanager
def _scratch_copy(path: Path) -> Iterator[Database]:
    """Opening an older format migrates it, which must not touch the backup itself."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            if not copyfile(path, scratch := Path(folder, path.name)).stat().st_size:
                raise Problem("it is empty")
            check(scratch)
            copy = _open(scratch)
        except (OSError, Problem) as error:
            raise Problem(f"cannot restore from {path}: {str(error).replace(f'{folder}/', '')}") from None
        with closing(copy):
            yield copy


def _copy(
    database: Database, source: Connection, to: Connection, table: Table, of_devices: set[str] | None = None
) -> None:
    for rows in source.execute(select(table).execution_options(yield_per=500)).mappings().partitions():
        if wanted := [dict(row) for row in rows if of_devices is None or row["device"] in of_devices]:
            to.execute(database.upsert(table).on_conflict_do_nothing(), wanted)

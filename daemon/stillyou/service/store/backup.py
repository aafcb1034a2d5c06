"""Backups, while the daemon runs. A backup is itself a SQLite store, whichever database it came from."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from shutil import copyfile

import msgspec
from sqlalchemy import URL, Connection, Table, insert, select, update

from stillyou.decision.records import DeviceRecord, UserRecord, new_id
from stillyou.service.errors import Problem
from stillyou.service.store import registry
from stillyou.service.store.database import Database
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


def restore(database: Database, path: Path) -> tuple[int, int]:
    """Bring back what the backup holds, and return how many devices were added and how many got their templates back.

    Nothing newer is lost: a device that is still registered keeps its password and its state, a lock included.
    """
    with _scratch_copy(path) as copy, copy.transaction() as source, database.transaction() as to:
        revision = registry.next_revision(to)
        present = dict(to.execute(select(devices.c.name, devices.c.user)).all())
        _restore_users(source, to, revision)
        added = rewound = 0
        for row in source.execute(select(devices)).mappings():
            if row["name"] not in present:
                record = registry.unpack(row["record"], DeviceRecord, row["name"])
                record.uid = new_id()  # events since the backup have used the old one's ids
                to.execute(insert(devices), {**row, "uid": record.uid, "record": _pack(record), "revision": revision})
                added += 1
            elif present[row["name"]] == row["user"]:
                profile = {"templates": row["templates"], "models": row["models"], "revision": revision}
                to.execute(
                    update(devices)
                    .where(devices.c.name == row["name"])
                    .values(version=devices.c.version + 1, **profile)
                )
                rewound += 1
        _copy(database, source, to, models)
        for table in (events, counts):
            _copy(database, source, to, table, but_for=set(present))
        for table in () if present else (outbox, tokens):  # in a store that is in use they are delivered, or revoked
            _copy(database, source, to, table)
    return added, rewound


def _restore_users(source: Connection, to: Connection, revision: int) -> None:
    """A PIN or signature that has been set since the backup stays."""
    for name, packed in source.execute(select(users.c.name, users.c.record)):
        record = registry.unpack(packed, UserRecord, name)
        if not (current := registry.read_user(to, name)):
            registry.add_user(to, record, revision)
        else:
            current.record.methods = record.methods | current.record.methods
            registry.write_user(to, current.record, current.version, revision)


_pack = msgspec.msgpack.encode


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
            copy = _open(scratch)
            copy.check()
        except (OSError, Problem) as error:
            raise Problem(f"cannot restore from {path}: {str(error).replace(f'{folder}/', '')}") from None
        with closing(copy):
            yield copy


def _copy(
    database: Database, source: Connection, to: Connection, table: Table, but_for: set[str] | None = None
) -> None:
    for rows in source.execute(select(table).execution_options(yield_per=500)).mappings().partitions():
        if wanted := [dict(row) for row in rows if not but_for or row["device"] not in but_for]:
            to.execute(database.upsert(table).on_conflict_do_nothing(), wanted)

"""Removing what must not stay in the files: erased rows, and records that the data key in use has not sealed.

The transaction that leaves such traces also notes that it did. So if its process is killed, another finishes the work.
"""

import time

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    LargeBinary,
    bindparam,
    func,
    select,
    true,
    tuple_,
    type_coerce,
    update,
)

from stillyou.service.store.database import Database
from stillyou.service.store.schema import changes, metadata
from stillyou.service.store.sealing import MARK, PREFIX_BYTES, Sealed

AT_ONCE = 200  # rows
REST = 0.01  # seconds between them, which let other writers in


def note(connection: Connection, revision: int) -> None:
    connection.execute(update(changes).values(traces=revision))


def left(database: Database) -> int:
    """The revision that last left traces, or 0 once they are removed."""
    with database.transaction() as connection:
        revision: int = connection.execute(select(changes.c.traces)).scalar_one()
    return revision


def remove(database: Database) -> bool:
    """False if there were none."""
    if not (revision := left(database)):
        return False
    database.cipher.refresh(now=True)
    columns = [column for table in metadata.sorted_tables for column in table.c if isinstance(column.type, Sealed)]
    database.scrub({column.table.name for column in columns if _reseal(database, column)})
    with database.transaction() as connection:
        connection.execute(update(changes).where(changes.c.traces == revision).values(traces=0))
    return True


def _reseal(database: Database, column: Column[bytes]) -> bool:
    """A value that is written meanwhile is left alone. Returns whether any had been in the clear."""
    key, stored, cipher = list(column.table.primary_key), type_coerce(column, LargeBinary), database.cipher
    its_row = [part == bindparam(f"its_{part.name}") for part in key]
    rewrite = update(column.table).where(*its_row, stored == bindparam("before", type_=LargeBinary))
    later: ColumnElement[bool] = true()
    in_clear = False
    while True:
        outdated = func.substr(stored, 1, PREFIX_BYTES, type_=LargeBinary) != cipher.prefix
        with database.transaction() as connection:
            rows = connection.execute(select(*key, stored).where(later, outdated).order_by(*key).limit(AT_ONCE)).all()
        changed = [
            {f"its_{part.name}": value for part, value in zip(key, row, strict=False)}
            | {"before": row[-1], column.name: plain}
            for row in rows
            if not (plain := cipher.unseal(row[-1])).startswith(MARK)  # else it is damaged
        ]
        if changed:
            with database.transaction(durable=False) as connection:
                connection.execute(rewrite, changed)
        in_clear = in_clear or any(not row[-1].startswith(MARK) for row in rows)
        if len(rows) < AT_ONCE:
            return in_clear
        later = tuple_(*key) > tuple(rows[-1][:-1])
        time.sleep(REST)

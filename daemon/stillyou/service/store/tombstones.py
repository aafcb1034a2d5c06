"""Marks of who has been erased, so that no restore brings them back unasked.

A mark holds the random origin of a user or device: no name, and no time. The marks are in the store, and so in every
later backup. They are also in a file, which outlasts a database that is lost.
"""

from collections.abc import Set
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, insert, select

from stillyou.service.errors import StoreError
from stillyou.service.store import private_files
from stillyou.service.store.database import private_folder
from stillyou.service.store.schema import devices, tombstones, users

FILE = "stillyou.erased"

Kind = Literal["user", "device", "with-user"]  # the last is a device that went because its user did


def mark(kind: Kind, origin: str) -> str:
    return f"{kind}:{origin}"


def in_store(connection: Connection) -> set[str]:
    return set(connection.scalars(select(tombstones.c.mark)))


def in_file(state_dir: Path) -> set[str]:
    try:
        return {line for line in (state_dir / FILE).read_text("ascii", "ignore").split() if len(line) <= 48}
    except FileNotFoundError:
        return set()
    except OSError as error:
        raise StoreError(f"cannot read {state_dir / FILE}: {error.strerror}") from None


def of_the_living(connection: Connection) -> set[str]:
    """The marks that would stand for someone who is in the store."""
    marks = {mark("user", origin) for origin in connection.scalars(select(users.c.origin))}
    for origin in connection.scalars(select(devices.c.origin)):
        marks.update((mark("device", origin), mark("with-user", origin)))
    return marks


def save(connection: Connection, state_dir: Path, marks: Set[str]) -> None:
    """Make these all the marks there are."""
    stored = in_store(connection)
    if new := [{"mark": each} for each in marks - stored]:
        connection.execute(insert(tombstones), new)
    if lifted := [{"its": each} for each in stored - marks]:
        connection.execute(delete(tombstones).where(tombstones.c.mark == bindparam("its")), lifted)
    try:
        if marks != in_file(state_dir):
            private_files.write(private_folder(state_dir) / FILE, "".join(f"{each}\n" for each in sorted(marks)))
    except OSError as error:
        raise StoreError(f"cannot write {state_dir / FILE}: {error.strerror}") from None

"""Who serves which partition. Leases are rows of the store, so that a write can be fenced by them."""

import math
import secrets
import time
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, Double, cast, delete, func, select, update

from stillyou.service.errors import StoreError
from stillyou.service.store.database import Database
from stillyou.service.store.partitions import PARTITIONS, Assignment, partition_of
from stillyou.service.store.schema import leases, workers

TERM = 4.0  # seconds, by the database's clock
_NOW = cast(func.extract("epoch", func.clock_timestamp()), Double)


class Leases(Assignment):
    def __init__(self, database: Database) -> None:
        self._database, self._worker = database, secrets.token_hex(8)
        self._held: set[int] = set()
        self._until = 0.0

    def partitions(self) -> Collection[int]:
        return self._held if time.monotonic() < self._until else ()

    def holds(self, device: str) -> bool:
        return partition_of(device) in self.partitions()

    def fence(self, connection: Connection, devices: Iterable[str]) -> None:
        """The rows stay locked until the commit, so no other worker can take over in between."""
        needed = {partition_of(device) for device in devices}
        ours = select(leases.c.partition).where(leases.c.worker == self._worker, leases.c.partition.in_(needed))
        if set(connection.scalars(ours.with_for_update(read=True))) != needed:
            self._until = 0.0
            raise StoreError("this worker stood still for longer than its lease, and another has taken over")

    def renew(self) -> tuple[dict[int, float], list[int]]:
        """Keep our leases, and take free ones up to a fair share.

        Returns those that are new, each with the time when it was last served, and those that we should give up.
        """
        started = time.monotonic()
        ours = {"worker": self._worker, "renewed": _NOW}
        with self._database.transaction() as connection:
            alive = self._database.upsert(workers).values(id=self._worker, renewed=_NOW)
            connection.execute(alive.on_conflict_do_update(index_elements=["id"], set_={"renewed": _NOW}))
            dead = select(workers.c.id).where(workers.c.renewed < _NOW - TERM).with_for_update(skip_locked=True)
            connection.execute(delete(workers).where(workers.c.id.in_(dead)))
            living = select(func.count()).where(workers.c.renewed >= _NOW - TERM)
            fair = math.ceil(PARTITIONS / max(1, connection.execute(living).scalar_one()))
            renewal = update(leases).where(leases.c.worker == self._worker).values(ours)
            kept = set(connection.scalars(renewal.returning(leases.c.partition)))
            lapsed = leases.c.worker.is_(None) | (leases.c.renewed < _NOW - TERM)
            free = select(leases.c.partition, leases.c.renewed).where(lapsed).limit(max(0, fair - len(kept)))
            taken = dict(connection.execute(free.with_for_update(skip_locked=True)).all())
            connection.execute(update(leases).where(leases.c.partition.in_(taken)).values(ours))
        self._held, self._until = kept | set(taken), started + TERM
        return taken, sorted(kept)[fair:]

    def give_up(self, partitions: Collection[int], *, leaving: bool = False) -> None:
        self._held -= set(partitions)
        these = (leases.c.worker == self._worker) & leases.c.partition.in_(partitions)
        with self._database.transaction() as connection:
            connection.execute(update(leases).where(these).values(worker=None))
            if leaving:
                connection.execute(delete(workers).where(workers.c.id == self._worker))

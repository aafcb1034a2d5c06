"""Events, the outbox that delivers them at least once, and daily counts of what was scored."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from stillyou.messages.events import Event
from stillyou.service.store.database import Database
from stillyou.service.store.partitions import partition_of
from stillyou.service.store.schema import counts, events, outbox

DAY = 86_400
MQTT = "mqtt"
INTEGRATIONS = "*"  # until the daemon has sorted the event to the integrations that want it
COUNTED = ("keys", "motion", "alarms")

read_event = msgspec.json.Decoder(Event).decode


class Marked(NamedTuple):
    event: Event
    mark: str | None  # the operator's finding


def record(connection: Connection, new: Sequence[Event]) -> None:
    if not new:
        return
    keys = [{"device": event.device, "seq": event.seq} for event in new]
    rows = [{"time": event.time.timestamp(), "type": event.type, "body": msgspec.json.encode(event)} for event in new]
    connection.execute(insert(events), [key | row for key, row in zip(keys, rows, strict=True)])
    for target in (MQTT, INTEGRATIONS):
        enqueue(connection, target, new)


def enqueue(connection: Connection, target: str, new: Sequence[Event]) -> None:
    rows = [{"device": event.device, "seq": event.seq, "partition": partition_of(event.device)} for event in new]
    connection.execute(insert(outbox).values(target=target, attempts=0, due=0.0), rows)


def pending(
    connection: Connection, target: str, limit: int = 500, partitions: Collection[int] | None = None
) -> list[Event]:
    """Each device's events in their order."""
    its_event = (events.c.device == outbox.c.device) & (events.c.seq == outbox.c.seq)
    query = select(events.c.body).join_from(outbox, events, its_event)
    if partitions is not None:
        query = query.where(outbox.c.partition.in_(list(partitions)))
    rows = connection.execute(
        query.where(outbox.c.target == target).order_by(outbox.c.device, outbox.c.seq).limit(limit)
    )
    return [read_event(body) for body in rows.scalars()]


def delivered(connection: Connection, target: str, done: Sequence[Event]) -> None:
    its_row = (
        (outbox.c.target == target) & (outbox.c.device == bindparam("device")) & (outbox.c.seq == bindparam("seq"))
    )
    connection.execute(delete(outbox).where(its_row), [{"device": event.device, "seq": event.seq} for event in done])


def _marked(
    database: Database, which: ColumnElement[bool], order: ColumnElement[Any], limit: int | None
) -> list[Marked]:
    query = select(events.c.body, events.c.mark).where(which).order_by(order.desc()).limit(limit)
    with database.transaction() as connection:
        return [Marked(read_event(body), mark) for body, mark in connection.execute(query)]


def recent(database: Database, device: str, limit: int | None = None) -> list[Marked]:
    """A device's events, newest first."""
    return _marked(database, events.c.device == device, events.c.seq, limit)


def between(database: Database, device: str, first: int, last: int) -> list[Event]:
    """A device's events by their numbers, oldest first."""
    which = (events.c.device == device) & events.c.seq.between(first, last)
    return [event for event, _ in reversed(_marked(database, which, events.c.seq, None))]


def latest(database: Database, types: Collection[str], limit: int | None = None, since: float = 0.0) -> list[Marked]:
    """All devices' events of these types, newest first."""
    return _marked(database, events.c.type.in_(types) & (events.c.time >= since), events.c.time, limit)


def mark(database: Database, device: str, seq: int, finding: str | None) -> bool:
    """False if the device has no such alarm."""
    alarm = update(events).where(events.c.device == device, events.c.seq == seq, events.c.type == "reauth")
    with database.transaction() as connection:
        return bool(connection.execute(alarm, {"mark": finding}).rowcount)


def undelivered(database: Database) -> int:
    with database.transaction() as connection:
        return connection.execute(select(func.count()).select_from(outbox)).scalar_one()


def forget_before(connection: Connection, time: float) -> None:
    """An event that is still to be delivered stays."""
    waiting = select(outbox).where(outbox.c.device == events.c.device, outbox.c.seq == events.c.seq).exists()
    connection.execute(delete(events).where(events.c.time < time, ~waiting))


def count(database: Database, connection: Connection, tallies: dict[str, Counter[str]], now: float) -> None:
    if tallies:
        add = database.upsert(counts)
        sums = {name: counts.c[name] + add.excluded[name] for name in COUNTED}
        rows = [
            {"device": device, "day": int(now // DAY)} | {name: tally[name] for name in COUNTED}
            for device, tally in tallies.items()
        ]
        connection.execute(add.on_conflict_do_update(index_elements=["device", "day"], set_=sums), rows)


def daily_counts(database: Database, names: Collection[str]) -> list[dict[str, Any]]:
    with database.transaction() as connection:
        rows = connection.execute(select(counts).where(counts.c.device.in_(names)).order_by(counts.c.day))
        return [row._asdict() for row in rows]


def total_counts(database: Database, since_day: int) -> Sequence[Sequence[Any]]:
    """For each device: its name, its first and last day, and the sums."""
    sums = [func.sum(counts.c[name]) for name in COUNTED]
    totals = select(counts.c.device, func.min(counts.c.day), func.max(counts.c.day), *sums)
    with database.transaction() as connection:
        return connection.execute(totals.where(counts.c.day >= since_day).group_by(counts.c.device)).all()

"""Events, the outbox that delivers them at least once, and daily counts of what was scored."""

from collections import Counter
from collections.abc import Collection, Sequence

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert, select

from stillyou.messages.events import Event
from stillyou.service.share import partition_of
from stillyou.service.store.database import Database
from stillyou.service.store.schema import counts, events, outbox

DAY = 86_400
MQTT = "mqtt"
INTEGRATIONS = "*"  # until the daemon has sorted the event to the integrations that want it
COUNTED = ("keys", "motion", "alarms")

read_event = msgspec.json.Decoder(Event).decode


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


def recent(connection: Connection, device: str, limit: int | None = None) -> list[tuple[Event, str | None]]:
    """A device's events with the operator's marks, newest first."""
    query = select(events.c.body, events.c.mark).where(events.c.device == device).order_by(events.c.seq.desc())
    return [(read_event(body), mark) for body, mark in connection.execute(query.limit(limit))]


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

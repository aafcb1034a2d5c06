"""Events, the outbox that delivers them at least once, and daily counts of what was scored."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    cast,
    delete,
    func,
    select,
    true,
    tuple_,
    update,
)

from stillyou.messages.events import Event
from stillyou.service.store.database import Database
from stillyou.service.store.encoding import read_event
from stillyou.service.store.partitions import partition_of
from stillyou.service.store.schema import counts, devices, events, outbox

DAY = 86_400
MQTT = "mqtt"
INTEGRATIONS = "*"  # until the daemon has sorted the event to the integrations that want it
FORGOTTEN_AT_ONCE = 500

_WAITING = select(events.c.body).join_from(
    outbox, events, (events.c.device == outbox.c.device) & (events.c.seq == outbox.c.seq)
)
_IN_ORDER = outbox.c.device, outbox.c.seq
_UNTOLD = _WAITING.where(outbox.c.target == MQTT, outbox.c.device.in_(bindparam("names", expanding=True)))
_ITS_ROW = (
    (outbox.c.target == bindparam("its_target"))
    & (outbox.c.device == bindparam("its_device"))
    & (outbox.c.seq == bindparam("its_seq"))
)


class Marked(NamedTuple):
    event: Event
    mark: str | None  # the operator's finding


def record(database: Database, connection: Connection, new: Sequence[Event]) -> None:
    """An event replaces one of the same number, as after a merge."""
    if not new:
        return
    rows = [
        {"device": e.device, "seq": e.seq, "time": e.time.timestamp(), "type": e.type, "body": msgspec.json.encode(e)}
        for e in new
    ]
    add = database.upsert(events)
    content = {name: add.excluded[name] for name in ("time", "type", "body")}
    connection.execute(add.on_conflict_do_update(index_elements=["device", "seq"], set_=content), rows)
    enqueue(database, connection, (MQTT, INTEGRATIONS), new)


def enqueue(database: Database, connection: Connection, targets: Sequence[str], new: Sequence[Event]) -> None:
    keys = [{"device": event.device, "seq": event.seq, "partition": partition_of(event.device)} for event in new]
    rows = [key | {"target": target, "attempts": 0, "due": 0.0} for target in targets for key in keys]
    connection.execute(database.upsert(outbox).on_conflict_do_nothing(), rows)


def pending(connection: Connection, target: str, limit: int, *which: ColumnElement[bool]) -> list[Event]:
    """Each device's events in their order."""
    query = _WAITING.where(outbox.c.target == target, *which).order_by(*_IN_ORDER).limit(limit)
    return [read_event(body) for body in connection.scalars(query)]


def unpublished(database: Database, partitions: Collection[int], start: tuple[str, int], limit: int) -> list[Event]:
    """Those that still wait for MQTT, from after this device and `seq`."""
    with database.transaction() as connection:
        return pending(connection, MQTT, limit, outbox.c.partition.in_(partitions), tuple_(*_IN_ORDER) > start)


def untold_of(connection: Connection, names: Sequence[str]) -> defaultdict[str, list[Event]]:
    """The same, by device."""
    found = defaultdict(list)
    for body in connection.scalars(_UNTOLD.order_by(*_IN_ORDER), {"names": names}) if names else ():
        event = read_event(body)
        found[event.device].append(event)
    return found


def after(connection: Connection, device: str, seq: int) -> list[Event]:
    query = select(events.c.body).where(events.c.device == device, events.c.seq > seq).order_by(events.c.seq)
    return [read_event(body) for body in connection.scalars(query)]


def delivered(connection: Connection, target: str, done: Sequence[Event]) -> None:
    rows = [{"its_target": target, "its_device": event.device, "its_seq": event.seq} for event in done]
    connection.execute(delete(outbox).where(_ITS_ROW), rows)


def published(database: Database, done: Sequence[Event]) -> None:
    with database.transaction(durable=False) as connection:
        delivered(connection, MQTT, done)


def _marked(
    database: Database, which: ColumnElement[bool], order: ColumnElement[Any], limit: int | None
) -> list[Marked]:
    query = select(events.c.body, events.c.mark).where(which).order_by(order.desc()).limit(limit)
    with database.transaction() as connection:
        return [Marked(read_event(body), mark) for body, mark in connection.execute(query)]


def _unsaved(database: Database, device: str) -> tuple[Event, ...]:
    return change.events if (change := database.unsaved.changes.get(device)) else ()


def recent(database: Database, device: str, limit: int | None = None, before: int | None = None) -> list[Marked]:
    """A device's events, newest first, with a `seq` below `before`."""
    unsaved = [Marked(e, None) for e in reversed(_unsaved(database, device)) if before is None or e.seq < before]
    before = unsaved[-1].event.seq if unsaved else before
    older = true() if before is None else events.c.seq < before
    return [*unsaved, *_marked(database, (events.c.device == device) & older, events.c.seq, limit)][:limit]


def between(database: Database, device: str, first: int, last: int) -> list[Event]:
    """A device's events by their numbers, oldest first."""
    if unsaved := [event for event in _unsaved(database, device) if first <= event.seq <= last]:
        last = unsaved[0].seq - 1
    which = (events.c.device == device) & events.c.seq.between(first, last)
    stored = _marked(database, which, events.c.seq, None) if first <= last else []
    return [*(event for event, _ in reversed(stored)), *unsaved]


def latest(database: Database, types: Collection[str], limit: int | None = None, since: float = 0.0) -> list[Marked]:
    """All devices' events of these types, newest first."""
    return _marked(database, events.c.type.in_(types) & (events.c.time >= since), events.c.time, limit)


def open_alarms(database: Database, limit: int) -> list[Marked]:
    """The last alarm of each device that is challenged or locked, newest first."""
    its = events.alias()
    last = select(func.max(its.c.seq)).where(its.c.device == devices.c.name, its.c.type == "reauth").scalar_subquery()
    alarms = select(devices.c.name, last).where(devices.c.state.in_(("challenged", "locked")))
    return _marked(database, tuple_(events.c.device, events.c.seq).in_(alarms), events.c.time, limit)


def mark(database: Database, device: str, seq: int, finding: str | None) -> bool:
    """False if the device has no such alarm."""
    alarm = update(events).where(events.c.device == device, events.c.seq == seq, events.c.type == "reauth")
    with database.transaction() as connection:
        return bool(connection.execute(alarm, {"mark": finding}).rowcount)


def undelivered(database: Database) -> int:
    with database.transaction() as connection:
        return connection.execute(select(func.count()).select_from(outbox)).scalar_one()


def forget_before(database: Database, time: float) -> bool:
    """Delete some old events, few enough to hold up no other write. True if there may be more.

    An event that is still to be delivered stays.
    """
    its_key = events.c.device, events.c.seq
    waiting = select(outbox.c.device).where(outbox.c.device == events.c.device, outbox.c.seq == events.c.seq).exists()
    old = select(*its_key).where(events.c.time < time, ~waiting).limit(FORGOTTEN_AT_ONCE)
    its_row = (events.c.device == bindparam("device")) & (events.c.seq == bindparam("seq"))
    with database.transaction(durable=False) as connection:
        if keys := [row._asdict() for row in connection.execute(old)]:
            connection.execute(delete(events).where(its_row), keys)
    return len(keys) == FORGOTTEN_AT_ONCE


def count(database: Database, connection: Connection, tallies: Mapping[str, Mapping[str, int]], now: float) -> None:
    rows = [
        {"device": device, "day": int(now // DAY), "name": name, "count": amount}
        for device, tally in tallies.items()
        for name, amount in tally.items()
    ]
    if rows:
        add = database.upsert(counts)
        total = {"count": counts.c["count"] + add.excluded["count"]}
        connection.execute(add.on_conflict_do_update(index_elements=["device", "day", "name"], set_=total), rows)


def forget_counts(database: Database, names: Collection[str], before: float) -> None:
    """Those of the days that had ended by then."""
    old = counts.c.device.in_(names), counts.c.day < int(before // DAY)
    with database.transaction(durable=False) as connection:
        if connection.scalar(select(counts.c.day).where(*old).limit(1)) is not None:
            connection.execute(delete(counts).where(*old))


def daily_counts(database: Database, names: Collection[str]) -> dict[tuple[str, int], dict[str, int]]:
    """By device and day, the earliest first."""
    found: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(dict)
    query = select(counts).where(counts.c.device.in_(names)).order_by(counts.c.day, counts.c.device)
    with database.transaction() as connection:
        for device, day, name, amount in connection.execute(query):
            found[device, day][name] = amount
    return found


def total_counts(database: Database, names: Sequence[str], since_day: int) -> dict[str, Sequence[int]]:
    """For each device: its first day and its last, and then the sum of each of these counts."""
    sums = [cast(func.coalesce(func.sum(counts.c["count"]).filter(counts.c.name == it), 0), BigInteger) for it in names]
    totals = select(counts.c.device, func.min(counts.c.day), func.max(counts.c.day), *sums)
    with database.transaction() as connection:
        rows = connection.execute(totals.where(counts.c.day >= since_day).group_by(counts.c.device))
        return {row[0]: row[1:] for row in rows}

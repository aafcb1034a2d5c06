"""Each integration's queue in the outbox. A device's events leave it in their order."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select, update

from stillyou.actions.base import Integration
from stillyou.messages.events import Event
from stillyou.service.store import history, trail
from stillyou.service.store.database import Database
from stillyou.service.store.encoding import read_event, read_state
from stillyou.service.store.schema import audit, devices, events, outbox

PREFIX = "to:"  # of an integration's target
SORTED_AT_ONCE = 200

_earlier = outbox.alias()
_HEADS = (
    select(outbox.c.device, outbox.c.seq, outbox.c.attempts, events.c.body, devices.c.status)
    .join_from(outbox, events, (events.c.device == outbox.c.device) & (events.c.seq == outbox.c.seq), isouter=True)
    .join_from(outbox, devices, devices.c.name == outbox.c.device, isouter=True)
    .where(
        outbox.c.target == bindparam("target"),
        outbox.c.due <= bindparam("now"),
        ~select(_earlier)
        .where(
            _earlier.c.target == outbox.c.target, _earlier.c.device == outbox.c.device, _earlier.c.seq < outbox.c.seq
        )
        .exists(),
    )
    .order_by(outbox.c.due)
    .limit(bindparam("limit"))
)
_OF_DEVICE = (outbox.c.target == bindparam("its_target")) & (outbox.c.device == bindparam("its_device"))
_ITS_ROW = outbox.c.seq == bindparam("its_seq")


class Head(NamedTuple):
    """The first of a device's events in a queue. It has no event if the device was erased as it was sorted."""

    device: str
    seq: int
    attempts: int
    event: Event | None
    enforce: bool  # on the device, now


class Turn(NamedTuple):
    sorted: list[Event]
    more: bool  # is waiting to be sorted
    heads: dict[str, list[Head]]


Outcomes = Mapping[str, Sequence[tuple[Head, float | None]]]  # by queue; each with the time of its next try, if any


def turn(database: Database, outcomes: Outcomes, integrations: Sequence[Integration], now: float, limit: int) -> Turn:
    """Note how the last sends went, sort some new events to the queues that want them, and find what is due."""
    with database.transaction(durable=False) as connection:
        for name, its in outcomes.items():
            _settle(connection, name, its)
        new = _sort(database, connection, integrations)
        auditors = [PREFIX + each.label for each in integrations if "audit" in each.events]
        more = SORTED_AT_ONCE in (len(new), trail.sort(connection, auditors, now, SORTED_AT_ONCE))
        return Turn(new, more, {each.label: _heads(connection, each.label, now, limit) for each in integrations})


def settle(database: Database, outcomes: Outcomes) -> None:
    with database.transaction() as connection:
        for name, its in outcomes.items():
            _settle(connection, name, its)


def _sort(database: Database, connection: Connection, integrations: Sequence[Integration]) -> list[Event]:
    new = history.pending(connection, history.INTEGRATIONS, SORTED_AT_ONCE)
    if new:
        history.delivered(connection, history.INTEGRATIONS, new)
    for integration in integrations:
        if its := list(filter(integration.wants, new)):
            history.delivered(
                connection, target := PREFIX + integration.label, its
            )  # any row that an erased namesake left
            history.enqueue(database, connection, [target], its)
    return new


def _heads(connection: Connection, name: str, now: float, limit: int) -> list[Head]:
    """Those that are due: the untried first, then the longest overdue."""
    rows = connection.execute(_HEADS, {"target": PREFIX + name, "now": now, "limit": limit}).all()
    entries = trail.events(connection, [row.seq for row in rows if row.device.startswith(trail.LANE)])
    return [
        Head(
            device,
            seq,
            attempts,
            read_event(body) if body else entries.get(seq),
            bool(status and read_state(status).enforce),
        )
        for device, seq, attempts, body, status in rows
    ]


def _settle(connection: Connection, name: str, outcomes: Sequence[tuple[Head, float | None]]) -> None:
    """Remove each head, or put it off to the time given, with the events behind it."""
    rows = [
        {"its_target": PREFIX + name, "its_device": head.device, "its_seq": head.seq, "again": again}
        for head, again in outcomes
    ]
    if done := [row for row in rows if row["again"] is None]:
        connection.execute(delete(outbox).where(_OF_DEVICE, _ITS_ROW), done)
    if failed := [row for row in rows if row["again"] is not None]:
        connection.execute(update(outbox).where(_OF_DEVICE, _ITS_ROW).values(attempts=outbox.c.attempts + 1), failed)
        connection.execute(update(outbox).where(_OF_DEVICE).values(due=bindparam("again")), failed)


def make_due(database: Database) -> None:
    if lengths(database):
        with database.transaction(durable=False) as connection:
            put_off = outbox.c.target.startswith(PREFIX), outbox.c.due > 0
            connection.execute(update(outbox).where(*put_off).values(due=0.0))


def drop_before(database: Database, name: str, time: float) -> int:
    """Remove a queue's old events, and return how many."""
    recent = select(events).where(
        events.c.device == outbox.c.device, events.c.seq == outbox.c.seq, events.c.time >= time
    )
    entry = select(audit).where(audit.c.id == outbox.c.seq, audit.c.time >= time)
    old = delete(outbox).where(outbox.c.target == PREFIX + name, ~recent.exists(), ~entry.exists())
    with database.transaction(durable=False) as connection:
        return connection.execute(old).rowcount


def lengths(database: Database) -> dict[str, int]:
    query = select(outbox.c.target, func.count()).where(outbox.c.target.startswith(PREFIX)).group_by(outbox.c.target)
    with database.transaction() as connection:
        return {target.removeprefix(PREFIX): length for target, length in connection.execute(query)}

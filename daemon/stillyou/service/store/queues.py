"""Each integration's queue in the outbox. A device's events leave it in their order."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, select, update

from stillyou.messages.events import Event
from stillyou.service.store import history
from stillyou.service.store.schema import devices, events, outbox

PREFIX = "to:"  # of an integration's target
SORTED_AT_ONCE = 200

_earlier = outbox.alias()
_HEADS = (
    select(outbox.c.device, outbox.c.seq, outbox.c.attempts, events.c.time, events.c.body, devices.c.status)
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
    """The first of a device's events in a queue. It has no time if the device was erased as it was sorted."""

    device: str
    seq: int
    attempts: int
    time: float | None
    body: bytes
    status: bytes  # the device's, now


def sort(connection: Connection, wants: Mapping[str, Callable[[Event], bool]]) -> list[Event]:
    """Move some new events to the queues that want them, and return those events."""
    new = history.pending(connection, history.INTEGRATIONS, SORTED_AT_ONCE)
    if new:
        history.delivered(connection, history.INTEGRATIONS, new)
    for name, wanted in wants.items():
        if its := list(filter(wanted, new)):
            history.delivered(connection, PREFIX + name, its)  # any row that an erased namesake left
            history.enqueue(connection, PREFIX + name, its)
    return new


def heads(connection: Connection, name: str, now: float, limit: int) -> list[Head]:
    """Those that are due: the untried first, then the longest overdue."""
    return [Head(*row) for row in connection.execute(_HEADS, {"target": PREFIX + name, "now": now, "limit": limit})]


def settle(connection: Connection, name: str, outcomes: Sequence[tuple[Head, float | None]]) -> None:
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


def make_all_due(connection: Connection) -> None:
    connection.execute(update(outbox).where(outbox.c.target.startswith(PREFIX), outbox.c.due > 0).values(due=0.0))


def drop_before(connection: Connection, name: str, time: float) -> int:
    """Take the older events out of a queue, and return how many they were."""
    newer = select(events).where(
        events.c.device == outbox.c.device, events.c.seq == outbox.c.seq, events.c.time >= time
    )
    return connection.execute(delete(outbox).where(outbox.c.target == PREFIX + name, ~newer.exists())).rowcount


def lengths(connection: Connection) -> dict[str, int]:
    query = select(outbox.c.target, func.count()).where(outbox.c.target.startswith(PREFIX)).group_by(outbox.c.target)
    return {target.removeprefix(PREFIX): length for target, length in connection.execute(query)}

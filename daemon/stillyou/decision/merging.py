"""When two processes have changed one device at once: `mine` is this one's copy, and `theirs` was stored first."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from stillyou.decision.device import Device
from stillyou.decision.records import DeviceRecord, Template
from stillyou.messages.events import Event, moment

S = TypeVar("S", bound=Struct)

ALARMS = {"reauth": "challenged", "lock": "locked"}  # an event, and the state that it announces
MOVES = (*ALARMS, "enrolled", "cleared", "paused")
STANDING = ("state", "challenge", "paused_until", "before_pause")  # these make sense only together
PRESENCE = ("last_seen", "last_number", "online", "went_silent", "app_only")  # known where it is heard


def fields(base: S, mine: S, theirs: S) -> S:
    """Each side's changes since `base`. Where both changed a field, theirs wins."""
    untouched = (name for name in base.__struct_fields__ if getattr(theirs, name) == getattr(base, name))
    return _with(theirs, mine, *untouched)


def templates(base: Sequence[Template], mine: Sequence[Template], theirs: Sequence[Template]) -> tuple[Template, ...]:
    """Template by template, in the same way."""
    was, own, stored = ({template.id: template for template in side} for side in (base, mine, theirs))
    chosen = (own.get(key) if stored.get(key) == was.get(key) else stored.get(key) for key in stored | own)
    return tuple(template for template in chosen if template)


def device(
    held: Device,
    base: DeviceRecord,
    theirs: DeviceRecord,
    unsaved: Sequence[Event],
    stored: Sequence[Event],
    now: float,
) -> list[Event]:
    """Merge their record into a held device. `unsaved` and `stored` are each side's events since `base`.

    Mine may have been told already, so they keep their numbers. Returns theirs, numbered to follow.
    """
    mine, known = held.record, {event.id for event in unsaved}
    foreign = [event for event in stored if event.id not in known]  # a write may succeed and still report a failure
    stands, wiped = _stands(mine, theirs, unsaved, foreign), theirs.slate != base.slate
    merged = _with(theirs, mine, *PRESENCE) if wiped and not stands else fields(base, mine, theirs)
    merged = _with(merged, mine if stands else theirs, *STANDING)
    merged.slate = max(theirs.slate, mine.slate + wiped)
    if merged.challenge:
        merged.teaching = None
    if unsaved:
        foreign = [replace(event, seq=seq) for seq, event in enumerate(foreign, mine.seq + 1)]
        merged.seq = max(theirs.seq, mine.seq + len(foreign))
    held.adopt(merged)
    if unsaved:
        _have_the_last_word(held, [*unsaved, *foreign], now)
    return foreign


def _stands(mine: DeviceRecord, theirs: DeviceRecord, unsaved: Sequence[Event], foreign: Sequence[Event]) -> bool:
    """Whether the device keeps my state. An alarm does, unless an authority ended it after it was raised."""
    endings = [event.time for event in foreign if event.reason in ("reset", "not_enforced")]
    if theirs.verified_at and theirs.verified_at > (mine.verified_at or 0.0):
        endings.append(moment(theirs.verified_at))
    if not endings and not any(event.type in MOVES for event in foreign):
        return True  # they changed only settings
    if not (mine.challenge and any(event.type in ALARMS for event in unsaved)):
        return False
    raised = max((event.time for event in unsaved if event.type == "reauth"), default=moment(0))
    return theirs.state != "locked" and not any(ending >= raised for ending in endings)


def _have_the_last_word(held: Device, events: Sequence[Event], now: float) -> None:
    """Someone who follows only the events must end up knowing whether there is an alarm."""
    moves = [event for event in events if event.type in MOVES and not event.reported]
    if not moves or ALARMS.get(moves[-1].type) == (held.record.state if held.record.challenge else None):
        return
    if not held.record.challenge:
        held.emit("cleared", now, "verified", "the owner was verified (operator)", method="operator", by="operator")
    elif alarms := [event for event in moves if ALARMS.get(event.type) == held.record.state]:
        held.emit(alarms[-1].type, alarms[-1].time.timestamp(), alarms[-1].reason, alarms[-1].detail)


def _with(record: S, source: S, *names: str) -> S:
    return replace(record, **{name: getattr(source, name) for name in names})

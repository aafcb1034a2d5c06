"""A device may number its messages with `seq`, so that those which never arrive are noticed."""

import re
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from stillyou.decision.records import DeviceRecord

LATE = 100  # a number up to this much below the last is a repeat, or was overtaken; a lower one is a new start
LONGEST = 1_000_000  # no gap counts for more

_FIRST = re.compile(rb'\{"seq": ?(\d{1,15}), ?')


class _Numbered(Struct):
    seq: Annotated[int, Meta(ge=0, lt=10**15)]


_read = msgspec.json.Decoder(_Numbered).decode


def take_number(payload: bytes) -> tuple[int | None, bytes]:
    """A number that comes first is cut off, so that a repeat under a new number is still known as one."""
    if first := _FIRST.match(payload):
        return int(first[1]), b"{" + payload[first.end() :]
    if b'"seq"' in payload:
        with suppress(ValueError, RecursionError):
            return _read(payload).seq, payload
    return None, payload


def missed_before(record: DeviceRecord, number: int) -> int:
    """Note a message's number, and return how many were skipped."""
    last = record.last_number
    if last is None or number <= 1 or not last - LATE <= number <= last:
        record.last_number = number
    return 0 if last is None else min(max(0, number - last - 1), LONGEST)

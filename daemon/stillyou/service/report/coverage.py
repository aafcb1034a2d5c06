"""Whether a person is guarded, and if not, why."""

from typing import Literal, get_args

from stillyou.service.store.people import Member, Owned
from stillyou.service.views import STALE_AFTER

Standing = Literal["enrolled", "enrolling", "silent", "stale", "not_joined"]

STANDINGS: tuple[Standing, ...] = get_args(Standing)


def standing(member: Member, now: float) -> Standing:
    """That of their best device: a spare laptop in a drawer leaves nobody unguarded."""
    return min((_of(device, now) for device in member.devices), key=STANDINGS.index, default="not_joined")


def _of(device: Owned, now: float) -> Standing:
    if device.record.went_silent:
        return "silent"
    if now - device.last_heard > STALE_AFTER:
        return "stale"
    return "enrolled" if device.state.progress >= 1 else "enrolling"

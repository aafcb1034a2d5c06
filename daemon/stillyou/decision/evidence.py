"""From each signal's doubt to one trust value."""

import math
from collections.abc import Mapping

CALM = 0.7  # doubt under which input may be learned
_CURRENT = 120.0  # seconds for which one signal's doubt adds to another's
_SUPPORT = 0.5  # how much of the second signal's doubt above one half is added

REASONS = {
    "keys": ("typing_mismatch", "the typing does not look like the owner's"),
    "motion": ("motion_mismatch", "the motion does not look like the owner's"),
    "both": ("typing_and_motion_mismatch", "typing and motion together do not look like the owner's"),
    "machine": ("machine_typing", "a program or device is typing at machine speed"),
}


def fuse(doubts: Mapping[str, tuple[float, float]]) -> float:
    """The greatest current doubt, raised by a second signal that doubts too. Good evidence cancels nothing."""
    if len(doubts) < 2:
        return next(iter(doubts.values()), (0.0, 0.0))[0]
    newest = max(when for _, when in doubts.values())
    first, *others = sorted((doubt for doubt, when in doubts.values() if newest - when <= _CURRENT), reverse=True)
    return first + _SUPPORT * sum(max(0.0, doubt - 0.5) for doubt in others)


def trust(doubt: float, threshold: float) -> float:
    """From 0.99 with no doubt, through 0.5 at the threshold, towards 0."""
    return round(0.5 - 0.5 * math.tanh(2.3 * (doubt / threshold - 1)), 3)

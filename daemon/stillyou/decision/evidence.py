"""From each signal's doubt to one trust value."""

import math
from collections.abc import Collection, Mapping

from stillyou.verifiers.signals import SIGNALS

CALM = 0.7  # doubt under which input is taken to fit the owner
_CURRENT = 120.0  # seconds for which one signal's doubt adds to another's
SUSPICIOUS, _SUPPORT = 0.5, 0.5  # of a second signal's doubt above the first number, this share is added

Doubts = Mapping[str, tuple[float, float]]  # signal -> (doubt, when)


def fuse(doubts: Doubts) -> float:
    """The greatest current doubt, raised by a second signal that doubts too. Good evidence cancels nothing."""
    if len(doubts) < 2:
        return next(iter(doubts.values()), (0.0, 0.0))[0]
    first, *others = sorted(_current(doubts).values(), reverse=True)
    fused = first + _SUPPORT * sum(max(0.0, doubt - SUSPICIOUS) for doubt in others)
    strong = {signal: each for signal, each in doubts.items() if not SIGNALS[signal].weak}
    return max(fused, fuse(strong)) if 0 < len(strong) < len(doubts) else fused  # no weak signal outdates a strong one


def doubters(doubts: Doubts) -> list[str]:
    """The signals that add to the fused doubt."""
    return [signal for signal, doubt in _current(doubts).items() if doubt > SUSPICIOUS]


def _current(doubts: Doubts) -> dict[str, float]:
    newest = max(when for _, when in doubts.values())
    return {signal: doubt for signal, (doubt, when) in doubts.items() if newest - when <= _CURRENT}


def mismatch(signals: Collection[str]) -> tuple[str, str]:
    """The reason and the detail of an alarm that these signals raised."""
    nouns = [spec.noun for name, spec in SIGNALS.items() if name in signals]
    subject = f"the {nouns[0]} does" if len(nouns) == 1 else f"{' and '.join(nouns)} together do"
    return f"{'_and_'.join(nouns)}_mismatch", f"{subject} not look like the owner's"


def trust(doubt: float, threshold: float) -> float:
    """From 0.99 with no doubt, through 0.5 at the threshold, towards 0."""
    return round(0.5 - 0.5 * math.tanh(2.3 * (doubt / threshold - 1)), 3)

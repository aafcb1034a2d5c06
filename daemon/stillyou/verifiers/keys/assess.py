"""What a hop is worth as evidence, and what may be said about it."""

from collections.abc import Sequence

import numpy as np

from stillyou.verifiers.keys.cutter import HOP, NO_HOLDS, NOT_PROSE, stack
from stillyou.verifiers.keys.editing import editor_odds
from stillyou.verifiers.keys.keymap import EMPTY, KEY_COUNT, KEYS, UNKNOWN
from stillyou.verifiers.keys.replay import fingerprints
from stillyou.verifiers.signal import MACHINE, REPLAYED, Floats, Hop

TRAITS = ("hold_ms", "interval_ms", "overlap_share", "correction_share")
_TRAIT_STEPS = np.array([5, 10, 0.125, 0.125])

UNKNOWN_CODES = "unknown_codes"
_FAULTS = (MACHINE, NO_HOLDS, "coarse_clock", NOT_PROSE)  # the first that applies names the hop

# Games and shortcuts stay under the left hand, and prose does not, in any language.
_AWAY_FROM_WASD = np.ones(KEY_COUNT, np.float32)
_AWAY_FROM_WASD[[EMPTY, *(KEYS[code] for code in b"QWERASDFZXCV \b\r")]] = 0


def assess(hops: Sequence[Hop]) -> None:
    """Give freshly cut hops their weight, flags and summary."""
    hops = [hop for hop in hops if hop.samples is not None]
    if not hops:
        return
    strokes = stack(hops)
    weights, faults, unknown, summaries = _measure(strokes)
    prints = fingerprints(strokes[:, 1:])[..., None]
    for hop, weight, fault, blind, summary, phrases in zip(
        hops, weights, faults, unknown, summaries, prints, strict=True
    ):
        if fault >= 0:
            hop.weight, hop.flags = 0.0, (_FAULTS[fault],)
        elif hop.size == HOP and hop.samples.memory.recalls(phrases):
            hop.weight, hop.flags = 0.0, (REPLAYED,)
        else:
            hop.weight, hop.flags, hop.summary = weight, (UNKNOWN_CODES,) if blind else (), summary


def _measure(strokes: Floats) -> tuple[list[float], list[int], list[bool], list[list[float]]]:
    key = strokes[:, 1:, 0].astype(np.intp)
    hold, interval = strokes[:, 1:, 1], strokes[:, 1:, 2]
    present, timed = key != EMPTY, interval >= 0
    size, timed_count, unknown = present.sum(1), timed.sum(1), (key == UNKNOWN).sum(1)

    # Sorted with what is missing first, so that a quantile counts back from the end.
    each = np.arange(len(key))
    holds, intervals = np.sort(hold), np.sort(interval)
    usual_hold, usual_interval = holds[each, -1 - size // 2], intervals[each, -1 - timed_count // 2]
    long_hold = holds[each, -1 - size // 8]  # dual-role keys have no hold, and may be most of a hop
    fixed_holds = holds[:, -1] - holds[each, -size] <= 2
    interval_spread = intervals[each, -1 - timed_count // 8] - intervals[each, timed_count // 8 - timed_count]
    steps = np.diff(np.sort(np.concatenate([holds, intervals], 1)))

    # A short hop, which only ends a recording, is given the benefit of the keys that it lacks.
    benefit = unknown + (HOP - size)
    variety = np.bitwise_count(np.bitwise_or.reduce(1 << key, 1) >> 2) + benefit
    away = _AWAY_FROM_WASD[key].sum(1) + (HOP - size)
    unlike_commands = (-1 - editor_odds(strokes[..., 0].astype(np.intp))) / 5
    prose = np.clip(np.minimum(np.minimum((variety - 5) / 4, (away - 1) / 3), unlike_commands), 0, 1)
    weight = prose * (size + 2 * timed_count) / (3 * HOP) * (1 - 0.25 * unknown / size)

    enough = timed_count >= HOP // 3
    coarse = enough & ~((steps > 2) & (steps < 40)).any(1)
    faults = np.stack(
        [
            enough & (prose > 0) & ((usual_interval < 45) | ((interval_spread <= 3) & (fixed_holds | ~coarse))),
            (prose > 0) & ((usual_hold > 1000) | ((long_hold < 8) | (fixed_holds & enough)) & ~coarse),
            (prose > 0) & coarse,
            prose == 0,
        ]
    )
    overlaps = (timed & (interval < strokes[:, :-1, 1])).sum(1) / np.maximum(timed_count, 1)
    corrections = (key == KEYS["Backspace"]).sum(1) / size
    summary = np.stack([usual_hold, np.maximum(usual_interval, 0), overlaps, corrections], 1)
    return (
        weight.tolist(),
        np.where(faults.any(0), faults.argmax(0), -1).tolist(),
        (2 * unknown > size).tolist(),
        (np.rint(summary / _TRAIT_STEPS) * _TRAIT_STEPS).tolist(),
    )

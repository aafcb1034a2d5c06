"""How a PIN is entered: a likelihood ratio of "the owner" to "someone else who knows the PIN"."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from stillyou.messages.samples import Column, PinEntry
from stillyou.messages.wire import Payload, decode
from stillyou.verifiers.answers import Array, at_least, each_usable

CHANNELS = ("hold", "interval", "x", "y", "pressure", "size")
TIMING = 2  # the first channels, which a keyboard has too
# Each term of a channel, and the sign that its weight must have: being unlike the owner never helps.
TERMS = {
    "present": 0,
    "level": -1,
    "drift": 0,
    "far": -1,
    "pattern": -1,
    "taps": -1,
    "uneven": 1,
    "owner_uneven": 0,
    "comparable": 0,
    "rare": 1,
    "owner_rare": 0,
}
SOFTENING_MS = 30  # added before a logarithm, so that a clock's tick does not dominate short times
OWN_SHARE = 0.4  # of a channel's variance, that comes from the owner's few entries rather than from everyone's
COMPARABLE = 4  # spreads; an owner farther than this from everyone has a device with other units
USUAL_DRIFT = (-3, 2)  # spreads; owners speed up by more than they slow down
FARTHEST = 8  # spreads; every term that could favour an entry stops growing here


class Scale(Struct, frozen=True):
    """The constants for one kind of input: one value, or one row of `TERMS`, for each channel that it has."""

    centre: list[float]  # everyone's median
    spread: list[float]  # within one person; 0 where the unit is the device's own
    weights: list[list[float]]
    threshold: float


class Constants(Struct, frozen=True):
    keyboard: Scale
    touch: Scale


def channels(entry: PinEntry) -> Array:
    """`CHANNELS` by tap. A channel that the device does not report is NaN."""

    def column(values: Column) -> Array:
        return np.array(values or [None] * len(entry.down), float)[entry.order]

    def log(values: Array) -> Array:
        return np.log(np.where(values > 0, values, np.nan))

    def place(landed: Column, lifted: Column) -> Array:
        start, end = column(landed), column(lifted)
        return np.where(np.isnan(end), start, (start + end) / 2)

    down = np.sort(entry.down)
    holds = column(entry.up) - down
    rows = np.array(
        [
            log(np.where(holds >= 0, holds + SOFTENING_MS, np.nan)),
            log(np.diff(down, prepend=np.nan) + SOFTENING_MS),
            place(entry.x, entry.up_x),
            place(entry.y, entry.up_y),
            log(column(entry.pressure)),
            log(column(entry.size)),
        ]
    )
    for row in rows:
        if (known := ~np.isnan(row)).any():
            row[~known] = row[known].mean()
    return rows


def _tail(spreads: Array, width: float = 4) -> Array:
    """Student's t: a square near 0, a logarithm far out, so that one slip cannot decide."""
    return np.log1p(spreads**2 / width)


def _centred(values: Array) -> Array:
    centred: Array = values - values.mean(-1, keepdims=True)
    return centred


def terms(references: Array, entries: Array, centre: Sequence[float], spread: Sequence[float]) -> Array:
    """`TERMS` by entry and channel, for as many channels as `centre` has. They are 0 where either side lacks one."""
    references, entries = references[:, : len(centre)], entries[:, : len(centre)]
    own, typical = references.var(0).mean(-1), np.square(spread)
    unit = np.sqrt(np.where(typical > 0, OWN_SHARE * own + (1 - OWN_SHARE) * typical, own))
    constant = np.ptp(references, axis=(0, 2)) < 1e-6  # such as the pressure of 0.5 that browsers make up
    unit[constant | (unit < 1e-6)] = np.nan
    references, entries = ((values - np.c_[centre]) / np.c_[unit] for values in (references, entries))

    usual = references.mean(0)
    level, usual_level = entries.mean(-1), usual.mean(-1)
    drift = np.clip(level - usual_level, -FARTHEST, FARTHEST)
    comparable = np.abs(usual_level) < COMPARABLE
    closeness = (1 + (entries[:, None] - references) ** 2 / 2) ** -2  # a kernel on each tap of each reference
    found = {
        "present": np.ones(1),
        "level": _tail(drift, 8),
        "drift": np.arcsinh(drift),
        "far": np.abs(drift - np.clip(drift, *USUAL_DRIFT)),
        "pattern": _tail(_centred(entries) - 0.8 * _centred(usual)).mean(-1),
        "taps": -np.log(closeness.mean(1)).mean(-1),
        "uneven": _tail(np.clip(_centred(entries), -FARTHEST, FARTHEST)).mean(-1),
        "owner_uneven": _tail(np.clip(_centred(usual), -FARTHEST, FARTHEST)).mean(-1),
        "comparable": comparable,
        "rare": comparable * _tail(np.clip(level, -FARTHEST, FARTHEST), 8),
        "owner_rare": comparable * _tail(usual_level, 8),
    }
    table = np.stack(np.broadcast_arrays(*(found[name] for name in TERMS)), -1)
    return np.where(np.isnan(table).any(-1, keepdims=True), 0, table)


def touched(entry: Array) -> bool:
    return not np.isnan(entry[TIMING:]).all()


class PinVerifier:
    """Scores the manner of entry alone. An entry passes at 0 or more."""

    def __init__(self, constants: Constants) -> None:
        self.constants = constants

    def encode(self, samples: Sequence[Payload]) -> list[Array | None]:
        return each_usable(lambda sample: channels(decode(sample, PinEntry)), samples)

    def enroll(self, features: Sequence[Array | None]) -> Array:
        """The entries themselves, less any of an unusual length."""
        entries = at_least(1, features)
        [(shape, _)] = Counter(entry.shape for entry in entries).most_common(1)
        return np.array([entry for entry in entries if entry.shape == shape])

    def score(self, profile: Array, features: Sequence[Array | None]) -> Array:
        scores = np.full(len(features), np.nan)
        usable = {i: item for i, item in enumerate(features) if item is not None and item.shape == profile[0].shape}
        if usable:
            entries, keyboard, touch = np.array([*usable.values()]), self.constants.keyboard, self.constants.touch
            by_touch = terms(profile, entries, touch.centre, touch.spread)
            by_keyboard = terms(profile, entries, keyboard.centre, keyboard.spread)
            found = np.where(
                by_touch[:, TIMING:].any((1, 2)), _weighed(by_touch, touch), _weighed(by_keyboard, keyboard)
            )
            timed = terms(profile, profile[:1], keyboard.centre, keyboard.spread).any(-1)
            whole = (by_keyboard.any(-1) == timed).all(-1) & timed.any()  # leaving the holds out is no way in
            scores[[*usable]] = np.where(whole, found, np.nan)
        return scores


def _weighed(table: Array, scale: Scale) -> Array:
    scores: Array = (table * scale.weights).sum((1, 2)) - scale.threshold
    return scores

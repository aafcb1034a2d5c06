"""How a PIN is entered: a likelihood ratio of "the owner" to "someone else who knows the PIN".

One threshold must serve every owner, on devices and PINs that the constants have never seen. So an entry is measured
against the owner's own entries, in units of their own spread, and the terms that compare it with everyone are bounded.
"""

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
    # The level of the whole entry, against the owner's
    "level": -1,
    "drift": 0,
    "far": -1,
    # Its taps, against the owner's
    "pattern": -1,
    "steady_taps": -1,
    "nearest": -1,
    "all_taps": -1,
    "same_shape": 1,
    # How much a match proves: more if it is of something uncommon
    "uneven": 1,
    "owner_uneven": 0,
    "same_side": 1,
    "rare": 1,
    "owner_rare": 0,
    "owner_side": 0,
}
SOFTENING_MS = 30  # added before a logarithm, so that a clock's tick does not dominate short times
OWN_SHARE = 0.3  # of a variance, that comes from the owner's few entries rather than from everyone's
USUAL_DRIFT = (-3, 2)  # spreads; owners speed up by more than they slow down
FARTHEST = 8  # spreads; every term that could favour an entry stops growing here
KEYS_APART = 7  # spreads; offsets from a key differ less from tap to tap, and places on a keypad more


class Scale(Struct, frozen=True):
    """The constants for one kind of input: one value, or one row of `TERMS`, for each channel that it has."""

    centre: list[float]  # everyone's median
    between: list[float]  # the spread from person to person; 0 where it depends on the device's unit
    within: list[float]  # the spread from entry to entry; likewise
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


def _comparable(spreads: Array) -> Array:
    """From 1 at everyone's centre to 0 far from it, where a device must have other units."""
    return np.exp(-((np.minimum(np.abs(spreads), 20) / 4) ** 2))


def _side(spreads: Array) -> Array:
    return np.asarray(np.tanh(spreads) * _comparable(spreads))


def _among_people(usual: Array, entries: Array, timing: Array) -> dict[str, Array]:
    """The terms that compare with everyone. Both sides are in spreads between people, about their centre."""
    level, usual_level = entries.mean(-1), usual.mean(-1)
    comparable = np.where(timing, 1, _comparable(usual_level))
    return {
        "same_side": (_side(entries) * _side(usual)).mean(-1),
        "rare": comparable * level**2 / (4 + level**2),
        "owner_rare": comparable * usual_level**2 / (4 + usual_level**2),
        "owner_side": _side(usual_level / 2),
    }


def _against_owner(references: Array, entries: Array) -> dict[str, Array]:
    """The terms that compare with the owner alone. Both sides are in the owner's spreads."""
    usual, apart = references.mean(0), entries[:, None] - references
    drift = np.clip((entries - usual).mean(-1), -FARTHEST, FARTHEST)
    shape, usual_shape = (np.clip(_centred(values), -FARTHEST, FARTHEST) for values in (entries, usual))
    sizes = ((shape**2).mean(-1) + 0.5) * ((usual_shape**2).mean(-1) + 0.5)
    by_tap = np.sqrt(OWN_SHARE * _variance(references) + 1 - OWN_SHARE)
    taps = -np.log(((1 + apart**2 / 2) ** -2).mean(1)).mean(-1)  # a kernel on each tap of each reference
    return {
        "level": -np.log(((1 + apart.mean(-1) ** 2) ** -1.5).mean(1)),  # a kernel on each reference
        "drift": np.arcsinh(drift),
        "far": np.abs(drift - np.clip(drift, *USUAL_DRIFT)),
        "pattern": _tail(_centred(entries) - 0.8 * _centred(usual)).mean(-1),
        "steady_taps": _tail(_centred(entries - np.median(references, 0)) / by_tap, 2).mean(-1),
        "nearest": _tail(apart, 2).mean(-1).min(1),
        "all_taps": np.log1p(np.nansum(taps, -1) / np.isfinite(taps).sum(-1).clip(1))[:, None],  # of all channels
        "same_shape": (shape * usual_shape).mean(-1) / np.sqrt(sizes),
        "uneven": _tail(shape).mean(-1),
        "owner_uneven": _tail(usual_shape).mean(-1),
    }


def _variance(references: Array) -> Array:
    return np.asarray(references.var(0, ddof=int(len(references) > 1)))


def terms(references: Array, entries: Array, scale: Scale) -> Array:
    """`TERMS` by entry and channel, for as many channels as the scale has. They are 0 where either side lacks one."""
    centre, between, within = np.array([scale.centre, scale.between, scale.within])[..., None]
    references, entries = references[:, : len(centre)] - centre, entries[:, : len(centre)] - centre
    own = _variance(references).mean(-1, keepdims=True)
    unit = np.sqrt(np.where(within > 0, OWN_SHARE * own + (1 - OWN_SHARE) * within**2, own))
    constant = np.ptp(references, axis=(0, 2)) < 1e-6  # such as the pressure of 0.5 that browsers make up
    unit[constant | (unit[:, 0] < 1e-6)] = np.nan
    wide = np.where(between > 0, between, 2 * unit)
    found = {
        "present": np.ones(1),
        **_against_owner(references / unit, entries / unit),
        **_among_people(references.mean(0) / wide, entries / wide, within[:, 0] > 0),
    }
    table = np.stack(np.broadcast_arrays(*(found[name] for name in TERMS)), -1)
    return np.where(np.isnan(table).any(-1, keepdims=True), 0, table)


def touched(entry: Array) -> bool:
    return not np.isnan(entry[TIMING:]).all()


def traces_keypad(entries: Array) -> bool:
    """Whether x and y are places on the screen. Those are alike for all who know the PIN, and would let them pass."""
    places = entries[:, TIMING : TIMING + 2]
    places = places[~np.isnan(places).any((1, 2))]
    if len(places) < 3:
        return False
    between_taps, between_entries = places.mean(0).var(-1).sum(), _variance(places).mean(-1).sum()
    return bool(1e-12 < between_entries < between_taps / KEYS_APART**2)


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
            by_touch = terms(profile, entries, touch)
            by_keyboard = terms(profile, entries, keyboard)
            found = np.where(
                by_touch[:, TIMING:].any((1, 2)), _weighed(by_touch, touch), _weighed(by_keyboard, keyboard)
            )
            timed = terms(profile, profile[:1], keyboard).any(-1)
            whole = (by_keyboard.any(-1) == timed).all(-1) & timed.any()  # leaving the holds out is no way in
            scores[[*usable]] = np.where(whole, found, np.nan)
        return scores


def _weighed(table: Array, scale: Scale) -> Array:
    scores: Array = (table * scale.weights).sum((1, 2)) - scale.threshold
    return scores

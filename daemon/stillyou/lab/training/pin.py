"""Fitting the PIN verifier's constants, and measuring them on people whom the fit has not seen."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stillyou.lab.answers import attempts, enrolled, pin_entries
from stillyou.lab.metrics import Figures, Trial
from stillyou.lab.training.fusion import DECIMALS, Examples, figures, save, threshold, weigh
from stillyou.messages.samples import MIN_TAPS, PinEntry
from stillyou.messages.wire import BadMessage, decode
from stillyou.verifiers.answers import SAMPLES_NEEDED, Array
from stillyou.verifiers.pin.manner import CHANNELS, TERMS, TIMING, Constants, PinVerifier, Scale, channels, terms
from stillyou.verifiers.pin.secret import KEPT, following

People = dict[Any, Array]  # each person's entries of one PIN
Comparison = tuple[Array, Array, Array]  # references, genuine entries, impostors' entries

FOLDS = 5
REJECTED_PCT = 10  # of honest first tries
RIVALS = 8  # for each profile, while fitting
DAY = 50  # entries that a keyboard table has of each day
POSITIONS = [CHANNELS.index("x"), CHANNELS.index("y")]
FORCES = [CHANNELS.index("pressure"), CHANNELS.index("size")]


def _read(table: pd.DataFrame) -> list[People]:
    return [
        {name: np.array([channels(decode(entry, PinEntry)) for entry in entries]) for name, entries in people.items()}
        for people in pin_entries(table)
    ]


def _owners(pins: list[People], rivals: int | None) -> Iterator[tuple[Array, list[Array]]]:
    random = np.random.default_rng(0)
    for people in pins:
        for owner, entries in people.items():
            others = [other for name, other in people.items() if name != owner]
            yield entries, [others[i] for i in random.permutation(len(others))[:rivals]]


def _first_entries(pins: list[People], rivals: int | None = RIVALS) -> list[Comparison]:
    """The usual protocol: the first entries enrol, and impostors are as new to the PIN as the owner was."""
    return [
        (own[: enrolled(own)], own[enrolled(own) :], np.concatenate([attempts(other) for other in others]))
        for own, others in _owners(pins, rivals)
    ]


def _next_day(pins: list[People]) -> list[Comparison]:
    """A profile that has kept up, the next day's first entries, and impostors with just as much practice."""
    return [
        (own[start - DAY :][:count], own[start:][:3], np.array([other[start] for other in others]))
        for own, others in _owners(pins, RIVALS)
        for start in range(DAY, len(own), DAY)
        for count in (SAMPLES_NEEDED, KEPT)
    ]


def _changed(comparisons: list[Comparison], rows: list[int], by: float) -> list[Comparison]:
    """With some channels shifted, as other units shift a logarithm, or (by NaN) missing."""
    shift = np.zeros((len(CHANNELS), 1))
    shift[rows] = by
    return [(references + shift, own + shift, other + shift) for references, own, other in comparisons]


def _shortened(comparisons: list[Comparison]) -> list[Comparison]:
    return [(a[..., :MIN_TAPS], b[..., :MIN_TAPS], c[..., :MIN_TAPS]) for a, b, c in comparisons]


def _wrong_tempo(comparisons: list[Comparison]) -> list[Comparison]:
    """The impostor has the owner's own touch, at a third or three times the speed."""
    shift = np.log(3) * np.c_[[name == "interval" for name in CHANNELS]]
    return [(references, own, np.concatenate([own - shift, own + shift])) for references, own, _ in comparisons]


def _scale(pins: list[People], count: int, conditions: list[tuple[float, list[Comparison]]]) -> Scale:
    """Constants for the first `count` channels."""
    entries = [own[:, :count] for people in pins for own in people.values()]
    centre = np.median(np.concatenate([own.mean(-1) for own in entries]), 0)
    spread = np.median([np.sqrt(own[: enrolled(own)].var(0).mean(-1)) for own in entries], 0)
    if count > TIMING:
        centre[POSITIONS] = spread[POSITIONS] = 0
    typical = centre.round(DECIMALS).tolist(), spread.round(DECIMALS).tolist()
    examples = [
        (share, Examples.of([(terms(known, own, *typical), terms(known, other, *typical)) for known, own, other in c]))
        for share, c in conditions
    ]
    weights = weigh(examples, [*TERMS.values()] * count, shrink=1e-5)
    return Scale(*typical, weights.reshape(count, -1).tolist(), threshold(examples, weights, REJECTED_PCT))


def fit(keyboard: list[People], touch: list[People]) -> Constants:
    """Each scale also sees short PINs, poorer devices and wrong tempos, so that it leans on no one channel."""
    typed, next_day, tapped = _first_entries(keyboard), _next_day(keyboard), _first_entries(touch)
    on_keys = [
        (4, typed),
        (1, next_day),
        (0.3, _wrong_tempo(next_day[::3])),
        (0.2, _shortened(next_day)),
        (0.2, tapped[::4]),
    ]
    on_glass = [
        (1, tapped),
        (0.4, _wrong_tempo(tapped[::4])),
        (0.1, _shortened(tapped[::4])),
        (0.1, _changed(tapped[1::4], FORCES, np.nan)),
        (0.1, _changed(tapped[2::4], FORCES, -3)),
        (0.1, _changed(tapped[3::4], POSITIONS, np.nan)),
    ]
    return Constants(_scale(keyboard, TIMING, on_keys), _scale(touch, len(CHANNELS), on_glass))


def _week(verifier: PinVerifier, pins: list[People]) -> Iterator[Trial]:
    """As the daemon does it: five entries set up, each later day brings two answers, and those that pass are kept."""
    for own, others in _owners(pins, None):
        profile, honest, rivals = own[:SAMPLES_NEEDED], [], []
        for start in range(DAY, len(own), DAY):
            rivals.append(verifier.score(profile, [other[start] for other in others]))
            for entry in own[start : start + 2]:
                honest.append(verifier.score(profile, [entry])[0])
                profile = following(entry, profile) if honest[-1] >= 0 else profile
        yield honest, np.concatenate(rivals)


def _among(pins: list[People], fold: int, held_out: bool) -> list[People]:
    names = sorted({name for people in pins for name in people})[fold::FOLDS]
    return [{name: own for name, own in people.items() if (name in names) == held_out} for people in pins]


def train(keyboard_table: pd.DataFrame, touch_table: pd.DataFrame, folder: Path) -> Figures:
    """Save constants fitted on everyone. The figures are cross-validated: neither owners nor impostors were fitted."""
    keyboard, touch = _read(keyboard_table), _read(touch_table)
    if not keyboard or any(len(people) < 2 * FOLDS or min(map(len, people.values())) <= DAY for people in keyboard):
        raise BadMessage("too_little", f"the keyboard table needs {2 * FOLDS} people with over {DAY} entries each")
    if not touch or any(len(people) < 2 * FOLDS or np.isnan(next(iter(people.values()))).any() for people in touch):
        raise BadMessage("too_little", f"the touch table needs {2 * FOLDS} people a PIN, and x, y, pressure and size")
    trials: dict[str, list[Trial]] = defaultdict(list)
    for fold in range(FOLDS):
        verifier = PinVerifier(fit(_among(keyboard, fold, False), _among(touch, fold, False)))
        typists = _among(keyboard, fold, True)
        tapped = _first_entries(_among(touch, fold, True), None)
        for name, comparisons in {
            "keyboard_": _first_entries(typists, None),
            "touch_": tapped,
            "touch_4_digits_": _shortened(tapped),
            "touch_no_force_": _changed(tapped, FORCES, np.nan),
            "touch_other_units_": _changed(tapped, FORCES, -3),
            "touch_timing_": _changed(tapped, POSITIONS + FORCES, np.nan),
        }.items():
            trials[name] += [(verifier.score(a, [*b]), verifier.score(a, [*c])) for a, b, c in comparisons]
        trials["keyboard_week_"] += _week(verifier, typists)
    save(fit(keyboard, touch), folder)
    return figures(trials)

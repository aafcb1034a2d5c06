"""Comparing signatures by dynamic time warping, against how much the owner's own differ."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stillyou.messages.wire import Payload
from stillyou.verifiers.answers import Array, at_least, each_usable
from stillyou.verifiers.signature.trace import Trace
from stillyou.verifiers.signature.warping import warping_path

# Each term, and the sign that its weight must have. A `usual` term is the same distance among the references.
TERMS = {
    "bias": 0,
    "movement": -1,
    "usual_movement": 1,
    "nearest_movement": -1,
    "stalls": 0,
    "usual_stalls": 0,
    "warp": 0,
    "usual_warp": 0,
    "place": -1,
    "usual_place": 1,
    "slower": -1,
    "much_faster": -1,
}
PRESSURE_TERMS = {"pressure": -1, "usual_pressure": 1, "pressure_change": -1, "usual_pressure_change": 1}
PRESSURE_TERMS |= {"lighter": -1, "heavier": -1}
DISTANCES = ("movement", "stalls", "warp", "place", "pressure", "pressure_change")
FASTER = 0.2  # owners speed up, and forgers are slow; beyond this (a logarithm), speed earns nothing
WIDEST = 0.5  # likewise for mean pressure, which another device reports in another unit


class Weights(Struct, frozen=True):
    weights: list[float]
    threshold: float


class Constants(Struct, frozen=True):
    plain: Weights  # for `TERMS`
    pen: Weights  # for `TERMS` and `PRESSURE_TERMS`


class Profile(NamedTuple):
    references: list[Trace]
    usual: Array  # `DISTANCES` among them


def distances(a: Trace, b: Trace) -> Array:
    """The logarithms of `DISTANCES`; NaN for pressure unless both have it."""
    i, j = np.array(warping_path(a.movement, b.movement)).T
    n, m = len(a.points), len(b.points)
    x, y, pressure, change = np.abs(a.details[i] - b.details[j]).mean(0)
    movement = np.linalg.norm(a.movement[i] - b.movement[j], axis=1).sum() / (n + m)
    stalls = 1 - (n + m - 1 - len(i)) / min(n, m)
    return np.array([np.log(d + 0.01) for d in (movement, stalls, np.std(i / n - j / m), x + y, pressure, change)])


Measure = Callable[[Trace, Trace], Array]


def profile_of(references: list[Trace], measure: Measure = distances) -> Profile:
    return Profile(references, np.mean([measure(a, b) for a, b in combinations(references, 2)], 0))


def terms(profile: Profile, trace: Trace, measure: Measure = distances) -> Array:
    """`TERMS` and then `PRESSURE_TERMS`."""
    each = np.array([measure(reference, trace) for reference in profile.references])
    slower, heavier = np.log(
        [[trace.duration_ms / r.duration_ms, trace.pressure / r.pressure] for r in profile.references]
    ).mean(0)
    found = {
        "bias": 1,
        **dict(zip(DISTANCES, each.mean(0), strict=True)),
        **{f"usual_{name}": value for name, value in zip(DISTANCES, profile.usual, strict=True)},
        "nearest_movement": each[:, 0].min(),
        "slower": max(slower, -FASTER),
        "much_faster": max(-slower - FASTER, 0),
        "lighter": np.clip(-heavier, 0, WIDEST),
        "heavier": np.clip(heavier, 0, WIDEST),
    }
    return np.array([found[name] for name in TERMS | PRESSURE_TERMS])


class SignatureVerifier:
    """A signature passes at 0 or more."""

    def __init__(self, constants: Constants) -> None:
        self.constants = constants

    def encode(self, samples: Sequence[Payload]) -> list[Trace | None]:
        return each_usable(Trace.read, samples)

    def enroll(self, features: Sequence[Trace | None]) -> Profile:
        return profile_of(at_least(2, features))

    def score(self, profile: Profile, features: Sequence[Trace | None]) -> Array:
        return np.array([self.weigh(terms(profile, trace)) if trace else np.nan for trace in features], float)

    def weigh(self, found: Array) -> float:
        fitted = self.constants.plain if np.isnan(found).any() else self.constants.pen
        return float(found[: len(fitted.weights)] @ fitted.weights) - fitted.threshold

"""How often alarms come, and how surely that is known."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000
Z = 1.96
MANY = 1000  # people, beyond whom resampling is slow, and gives what the normal approximation does


class Estimate(Struct, frozen=True):
    """A figure with its 95 % interval, if there is one."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, *figures: float) -> "Estimate":
        return cls(*(float(f"{figure:.4g}") for figure in figures))

    def __str__(self) -> str:
        value, low, high = (f"{float(f'{x or 0:.3g}'):,g}" for x in (self.value, self.low, self.high))
        return value if self.low is None else f"{value} ({low} to {high})"


def resamples(people: int) -> Iterator[NDArray[np.intp]]:
    """How often each person is drawn, in one study after another that could have been this one."""
    random = np.random.default_rng(0)
    return (np.bincount(random.integers(people, size=people), minlength=people) for _ in range(RESAMPLES))


@lru_cache(1)
def _resampled(people: int) -> NDArray[np.float64]:
    return np.array([*resamples(people)], float)


def rate(counts: ArrayLike, exposures: ArrayLike) -> Estimate | None:
    """The sum of people's counts over the sum of their exposures.

    Alarms cluster in a few people, which resampling them shows; and a small count is unsure even if all people are
    alike, which Poisson's interval shows. Each end is the wider of the two.
    """
    exposure = np.asarray(exposures, float)
    count, exposure = np.asarray(counts, float)[exposure > 0], exposure[exposure > 0]
    if not len(count):
        return None
    total, whole = count.sum(), exposure.sum()
    if len(count) > MANY:
        spread = Z * np.linalg.norm(count - total / whole * exposure)
        low, high = max(0.0, total - spread) / whole, (total + spread) / whole
    else:
        draws = _resampled(len(count))
        low, high = np.quantile(draws @ count / (draws @ exposure), [0.025, 0.975])
    return Estimate.of(total / whole, min(low, _byar(total, -Z) / whole), max(high, _byar(total + 1, Z) / whole))


def _byar(count: float, z: float) -> float:
    """Byar's approximation of an exact Poisson limit."""
    return count * (1 - 1 / (9 * count) + z / (3 * math.sqrt(count))) ** 3 if count else 0.0

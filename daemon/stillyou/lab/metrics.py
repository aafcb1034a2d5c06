"""Error rates, in percent. A higher score is more like the owner, and NaN is a rejection."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Figures = dict[str, float]
Trial = tuple[ArrayLike, ArrayLike]  # one person's genuine scores and impostor scores


class Curve(NamedTuple):
    """The share of owners rejected and of impostors accepted when a score must reach each threshold."""

    thresholds: NDArray[np.float64]
    rejected: NDArray[np.float64]
    accepted: NDArray[np.float64]


def _ranked(scores: ArrayLike) -> NDArray[np.float64]:
    scores = np.asarray(scores, float).ravel()
    if not scores.size:
        raise ValueError("an error rate needs both genuine and impostor scores")
    return np.sort(np.where(np.isnan(scores), -np.inf, scores))


def curve(genuine: ArrayLike, impostor: ArrayLike, thresholds: ArrayLike | None = None) -> Curve:
    """Both error rates at the given thresholds, or else at every one that matters."""
    own, other = _ranked(genuine), _ranked(impostor)
    at = np.unique(np.concatenate([own, other, [np.inf]])) if thresholds is None else np.array(thresholds, float)
    return Curve(at, 100 * np.searchsorted(own, at) / len(own), 100 - 100 * np.searchsorted(other, at) / len(other))


def equal_error_rate(genuine: ArrayLike, impostor: ArrayLike) -> float:
    """The mean of both error rates where they are closest."""
    _, rejected, accepted = curve(genuine, impostor)
    best = np.argmin(np.abs(rejected - accepted))
    return float(rejected[best] + accepted[best]) / 2


def pooled(trials: Iterable[Trial]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Everyone's genuine scores, and everyone's impostor scores."""
    genuine, impostor = zip(*trials, strict=True)
    return np.concatenate(genuine), np.concatenate(impostor)


def error_rates(trials: Iterable[Trial], prefix: str = "") -> Figures:
    """`eer` has one threshold for everyone. `eer_each` picks each person's afterwards, which flatters."""
    trials = list(trials)
    each = np.mean([equal_error_rate(*trial) for trial in trials])
    return {f"{prefix}eer": equal_error_rate(*pooled(trials)), f"{prefix}eer_each": float(each)}


def rates_at(threshold: float, trials: Iterable[Trial], prefix: str = "") -> Figures:
    """Both error rates at a threshold that was fixed beforehand."""
    _, rejected, accepted = curve(*pooled(trials), [threshold])
    return {f"{prefix}rejected_pct": float(rejected[0]), f"{prefix}accepted_pct": float(accepted[0])}

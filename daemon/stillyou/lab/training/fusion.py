"""Weighing a verifier's terms into one score, and choosing where it passes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear
from scipy.special import expit

from stillyou.lab.metrics import Figures, Trial, error_rates, rates_at
from stillyou.verifiers.answers import CONSTANTS, Array
from stillyou.verifiers.model import Model

DECIMALS = 3
NEWTON_STEPS = 12


class Examples(NamedTuple):
    terms: Array  # one row a comparison
    genuine: NDArray[np.bool_]

    @classmethod
    def of(cls, trials: Sequence[tuple[Array, Array]]) -> Self:
        """From each profile's genuine terms and impostor terms."""
        own, other = (np.concatenate(side) for side in zip(*trials, strict=True))
        rows = np.concatenate([own, other])
        return cls(rows.reshape(len(rows), -1), np.arange(len(rows)) < len(own))


def weigh(conditions: Sequence[tuple[float, Examples]], signs: Sequence[int], shrink: float) -> Array:
    """Logistic regression whose weights keep the given signs (0 is free).

    Each condition counts for its share, half of it for owners and half for impostors, however many rows it has.
    """
    rows = np.concatenate([np.where(e.genuine[:, None], e.terms, -e.terms) for _, e in conditions])
    shares = np.concatenate([share / np.bincount(e.genuine)[e.genuine.astype(int)] for share, e in conditions])
    shares /= shares.sum()

    bounds = np.where(np.greater(signs, 0), 0, -np.inf), np.where(np.less(signs, 0), 0, np.inf)
    weights = np.zeros(len(signs))
    for _ in range(NEWTON_STEPS):  # each is a least-squares problem within the bounds
        wrong = expit(-(rows @ weights))
        scaled = rows * np.sqrt(shares * wrong * (1 - wrong))[:, None]
        root = np.linalg.cholesky(scaled.T @ scaled + 2 * shrink * np.eye(len(signs)))
        slope = 2 * shrink * weights - (shares * wrong) @ rows
        weights = lsq_linear(root.T, root.T @ weights - np.linalg.solve(root, slope), bounds, "bvls").x
    return np.round(weights, DECIMALS)


def threshold(conditions: Sequence[tuple[float, Examples]], weights: Array, rejected_pct: float) -> float:
    """The score that rejects so many owners, averaged over the conditions by their shares."""
    each = [np.percentile(rows[genuine] @ weights, rejected_pct) for _, (rows, genuine) in conditions]
    return round(float(np.average(each, weights=[share for share, _ in conditions])), DECIMALS)


def figures(trials: Mapping[str, Sequence[Trial]]) -> Figures:
    """Under each name, the equal error rates and both error rates at the threshold, which scores have at 0."""
    found: Figures = {}
    for name, named in trials.items():
        found |= error_rates(named, name) | rates_at(0, named, name)
    return found


def save(constants: msgspec.Struct, folder: Path) -> None:
    Model({CONSTANTS: msgspec.json.encode(constants) + b"\n"}, str(folder)).save(folder)

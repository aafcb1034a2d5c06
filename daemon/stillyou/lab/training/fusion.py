"""Weighing a verifier's terms into one score, and choosing where it passes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from stillyou.lab.metrics import Figures, Trial, error_rates, rates_at
from stillyou.verifiers.answers import CONSTANTS, Array
from stillyou.verifiers.model import Model

DECIMALS = 3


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

    def loss(weights: Array) -> tuple[float, Array]:
        margins = rows @ weights
        value = shares @ np.logaddexp(0, -margins) + shrink * weights @ weights
        return value, 2 * shrink * weights - (shares * expit(-margins)) @ rows

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    fitted = minimize(loss, np.zeros(len(signs)), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxcor": 40})
    return np.round(np.array(fitted.x, float), DECIMALS)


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

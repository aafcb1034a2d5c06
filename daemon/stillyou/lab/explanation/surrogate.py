"""TypeNet II's explanation: a polynomial of degree 2 in |e1 − e2|, fitted to the head by ridge regression."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.linalg import solve

from stillyou.lab.evaluation import comparisons
from stillyou.lab.progress import Track
from stillyou.lab.recordings import Recordings, by_person
from stillyou.lab.signals.keys import KeysStudy
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.keys import KeysVerifier
from stillyou.verifiers.keys.scoring import Scorer
from stillyou.verifiers.signal import Span

Array = NDArray[np.float64]

RIDGE = 2.0
PAIRS = 4000  # to fit, and as many to test
FEWEST_PEOPLE, MOST_PEOPLE = 4, 600
TERMS = 12


class Polynomial(NamedTuple):
    constant: float
    linear: Array
    quadratic: Array  # upper triangular

    @classmethod
    def fit(cls, points: Array, targets: Array) -> Self:
        """Inputs are scaled to a mean square of 1. There are more terms than pairs, so the dual is solved."""
        scale = np.sqrt(np.mean(points**2))
        x = points / scale
        products = x @ x.T
        kernel = products + (products**2 + x**2 @ (x**2).T) / 2  # of each term once: x_i, and x_i x_j for i <= j
        dual, shift = solve(
            kernel + RIDGE * np.eye(len(x)), np.stack([targets, np.ones(len(x))], axis=1), assume_a="pos"
        ).T
        constant = dual.sum() / shift.sum()  # which is not shrunk
        dual = dual - constant * shift
        return cls(float(constant), dual @ x / scale, np.triu((x.T * dual) @ x) / scale**2)

    def __call__(self, points: Array) -> Array:
        values: Array = self.constant + points @ self.linear + (points @ self.quadratic * points).sum(1)
        return values


class Term(Struct):
    term: str  # d7 is the 7th value of |e1 - e2|, from 0
    coefficient: float
    effect: float  # the coefficient times the term's deviation over the pairs


class Surrogate(Struct):
    """Each R² is on people whom the fit has not seen. Within one kind of pair, it is harder to reach."""

    model: str
    people_fitted: int
    people_tested: int
    r2: float
    r2_same_person: float
    r2_different_people: float
    terms: list[Term]


def surrogate(recordings: Recordings, verifier: KeysVerifier, track: Track) -> Surrogate:
    table, signal, random = recordings.table, verifier.signal, np.random.default_rng(0)
    study, everyone = KeysStudy(), by_person(table)
    drawn = [everyone[at] for at in random.permutation(len(everyone))[:MOST_PEOPLE]]
    encoded = [
        comparisons.encoded(verifier, study.person(name, table.take(rows))) for name, rows in track(drawn, "Embedding")
    ]
    [(_, usable)] = study.conditions(encoded)
    directions = partial(_directions, signal.scorer)
    people = [(directions(p.earlier), directions(p.later)) for p in usable if p.earlier and p.later]
    if len(people) < FEWEST_PEOPLE:
        raise BadMessage("too_little", f"a surrogate takes at least {FEWEST_PEOPLE} people with 100 keys of prose each")
    fitted, tested = (_differences(people[half::2], random) for half in (0, 1))
    taught, truth = (signal.scorer.head(points.astype(np.float32)).astype(float) for points in (fitted, tested))
    polynomial = Polynomial.fit(fitted, taught)
    guess, same = polynomial(tested), np.arange(PAIRS) < PAIRS // 2
    return Surrogate(
        signal.model.id,
        people_fitted=len(people[::2]),
        people_tested=len(people[1::2]),
        r2=_r2(truth, guess),
        r2_same_person=_r2(truth[same], guess[same]),
        r2_different_people=_r2(truth[~same], guess[~same]),
        terms=_largest(polynomial, tested),
    )


def _directions(scorer: Scorer, spans: Sequence[Span]) -> Array:
    return scorer.direction(np.array([span.weights @ span.embeddings for span in spans])).astype(float)


def _differences(people: Sequence[tuple[Array, Array]], random: np.random.Generator) -> Array:
    """Between an earlier and a later sample: first of one person, then as many of two."""
    first = random.integers(len(people), size=PAIRS)
    second = (first + random.integers(1, len(people), PAIRS) * (np.arange(PAIRS) >= PAIRS // 2)) % len(people)
    pairs = [random.choice(people[a][0]) - random.choice(people[b][1]) for a, b in zip(first, second, strict=True)]
    return np.array(np.abs(pairs), float)


def _r2(truth: Array, guess: Array) -> float:
    return round(float(1 - np.mean((truth - guess) ** 2) / np.var(truth)), 4)


def _largest(polynomial: Polynomial, points: Array) -> list[Term]:
    rows, columns = np.triu_indices(points.shape[1])
    means, squares = (each.T @ each / len(points) for each in (points, points**2))
    names = [f"d{i}" for i in range(points.shape[1])]
    names += [f"d{i}^2" if i == j else f"d{i}*d{j}" for i, j in zip(rows, columns, strict=True)]
    coefficients = np.append(polynomial.linear, polynomial.quadratic[rows, columns])
    effects = coefficients * np.append(points.std(0), np.sqrt((squares - means**2).clip(0))[rows, columns])
    return [
        Term(names[at], float(f"{coefficients[at]:.3g}"), float(f"{effects[at]:.3g}"))
        for at in np.argsort(-np.abs(effects))[:TERMS]
    ]

"""Fitting the signature verifier's weights, and measuring them on people whom the fit has not seen."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from stillyou.lab.answers import SIGNATURE_PROTOCOLS, Sample, Signer, signers
from stillyou.lab.metrics import Figures, Trial
from stillyou.lab.training.fusion import Examples, figures, save, threshold, weigh
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.answers import Array
from stillyou.verifiers.signature.answer import following
from stillyou.verifiers.signature.match import (
    PRESSURE_TERMS,
    TERMS,
    Constants,
    SignatureVerifier,
    Weights,
    distances,
    profile_of,
    terms,
)
from stillyou.verifiers.signature.trace import Trace

Terms = dict[str, tuple[Array, Array]]  # one person's genuine and forged comparisons, under each condition

FOLDS = 10
REJECTED_PCT = 3  # of honest first tries
SHARES = {"spread_": 1, "later_": 1, "retimed_": 0.2, "strangers_": 0.1}
PLAIN_SHARES = SHARES | {"coarse_": 0.5, "other_device_": 0.5}


def coarse(sample: Sample) -> Sample:
    """As a slow device would report it: every other point, in whole pixels of a 300-pixel pad, without pressure."""
    scale = 300 / max(np.ptp(sample["x"]), np.ptp(sample["y"]))
    return {"t": sample["t"][::2]} | {axis: np.round(np.multiply(sample[axis][::2], scale)) for axis in "xy"}


class Person:
    def __init__(self, signer: Signer) -> None:
        self.signer, self.measure = signer, cache(distances)
        self.genuine, self.forged = self.read(lambda sample: sample)

    def read(self, change: Callable[[Sample], Sample]) -> tuple[list[Trace], list[Trace]]:
        genuine, forged = ([Trace.read(change(sample)) for sample in side] for side in self.signer)
        return genuine, forged

    def compare(self, references: Sequence[Trace], *sides: Sequence[Trace]) -> tuple[Array, Array]:
        profile = profile_of([*references], self.measure)
        own, other = (np.array([terms(profile, trace, self.measure) for trace in side]) for side in sides)
        return own, other

    def conditions(self, strangers: Sequence[Trace]) -> Terms:
        """Both protocols; the others are the later one with one thing changed."""
        found = {
            name: self.compare([self.genuine[i] for i in known], [self.genuine[i] for i in tested], self.forged)
            for name, (known, tested) in SIGNATURE_PROTOCOLS.items()
        }
        first, later = self.genuine[:5], self.genuine[10:]
        pace = np.mean([trace.duration_ms for trace in first])
        _, retimed = self.read(lambda sample: sample | {"t": np.multiply(sample["t"], pace / np.ptp(sample["t"]))})
        rough, rough_forged = self.read(coarse)
        return found | {
            "retimed_": self.compare(first, later, retimed),
            "strangers_": self.compare(first, later, strangers),
            "coarse_": self.compare(rough[:5], rough[10:], rough_forged),
            "other_device_": self.compare(first, rough[10:], rough_forged),
        }

    def week(self, verifier: SignatureVerifier) -> Trial:
        """As the daemon does it: each later signature that passes is kept, and two forgeries follow each."""
        references, honest, forged = self.genuine[:5], [], list[float]()
        for day, trace in enumerate(self.genuine[10:]):
            own, other = self.compare(references, [trace], self.forged[2 * day % len(self.forged) :][:2])
            honest.append(verifier.weigh(own[0]))
            forged += map(verifier.weigh, other)
            references = following(trace, references) if honest[-1] >= 0 else references
        return honest, forged


def _weights(people: Sequence[Terms], shares: dict[str, float], signs: dict[str, int]) -> Weights:
    def examples(name: str) -> Examples:
        rows, genuine = Examples.of([person[name] for person in people])
        return Examples(rows[:, : len(signs)], genuine)

    conditions = [(share, examples(name)) for name, share in shares.items()]
    weights = weigh(conditions, [*signs.values()], shrink=3e-5)
    return Weights(weights.tolist(), threshold(conditions, weights, REJECTED_PCT))


def fit(people: Sequence[Terms]) -> Constants:
    return Constants(_weights(people, PLAIN_SHARES, TERMS), _weights(people, SHARES, TERMS | PRESSURE_TERMS))


def train(table: pd.DataFrame, folder: Path) -> Figures:
    """Save weights fitted on everyone. The figures are cross-validated over people."""
    people = [Person(signer) for signer in signers(table)]
    if len(people) < 2 * FOLDS or not all(
        len(p.genuine) >= 20 and p.forged and p.genuine[0].pressure > 0 for p in people
    ):
        raise BadMessage(
            "too_little", f"it takes {2 * FOLDS} people, each with 20 signatures with pressure, and forgeries"
        )
    found = [
        person.conditions(
            [other.genuine[i] for other in people[n % FOLDS :: FOLDS] if other is not person for i in (0, 10)]
        )
        for n, person in enumerate(people)
    ]
    plain = np.r_[np.zeros(len(TERMS)), np.full(len(PRESSURE_TERMS), np.nan)]
    trials: dict[str, list[Trial]] = defaultdict(list)
    for fold in range(FOLDS):
        verifier = SignatureVerifier(fit([person for n, person in enumerate(found) if n % FOLDS != fold]))
        for person, conditions in zip(people[fold::FOLDS], found[fold::FOLDS], strict=True):
            bare = {f"no_pressure_{name}": [side + plain for side in conditions[name]] for name in SIGNATURE_PROTOCOLS}
            for name, (own, other) in (conditions | bare).items():
                trials[name].append(([*map(verifier.weigh, own)], [*map(verifier.weigh, other)]))
            trials["week_"].append(person.week(verifier))
    save(fit(found), folder)
    return figures(trials)

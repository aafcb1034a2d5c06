"""Per-user normalisation, a sigmoid, Real AdaBoost and Z-norm; the last two are fitted on a site's own users."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from stillyou.messages.wire import Payload
from stillyou.verifiers.answers import Array, at_least, each_usable
from stillyou.verifiers.grip.features import Grip, differences, grip

LEAST_NORM = 0.03  # photos taken in a row are more alike than a later one will be
EVEN_AT = 2  # a difference of this many norms speaks neither for nor against
ROUNDS, LEARNING_RATE = 100, 0.3
DEVIATIONS = 2  # the threshold lies this far above other users' mean score
RIVALS = 8  # for each user, while boosting


class Profile(NamedTuple):
    references: Sequence[Grip]
    norm: Array  # how much each feature differs among them
    weights: Array
    threshold: float
    deviation: float


def _norm(references: Sequence[Grip]) -> Array:
    norm: Array = np.mean([differences(a, b) for a, b in permutations(references, 2)], 0) + LEAST_NORM
    return norm


def _votes(references: Sequence[Grip], norm: Array, grips: Sequence[Grip]) -> Array:
    """Each feature's vote on each grip, from -1 to 1."""
    apart = np.array([[differences(reference, other) for reference in references] for other in grips]).mean(1)
    votes: Array = np.tanh(EVEN_AT - apart / norm)
    return votes


def boost(genuine: Array, impostor: Array) -> Array:
    """Real AdaBoost (Schapire and Singer, 1999), with each feature's vote as a weak hypothesis."""
    margins = np.concatenate([genuine, -impostor])
    shares = np.concatenate([np.full(len(side), 0.5 / len(side)) for side in (genuine, impostor)])
    weights = np.full(margins.shape[1], 1e-9)
    for _ in range(ROUNDS):
        edges = shares @ margins
        best = edges.argmax()
        step = LEARNING_RATE * np.arctanh(np.clip(edges[best], 0, 0.99))
        weights[best] += step
        shares = shares * np.exp(-step * margins[:, best])
        shares /= shares.sum()
    return np.asarray(weights / weights.sum())


def _site_weights(users: Sequence[Sequence[Grip]]) -> Array:
    genuine, impostor = [], []
    for number, own in enumerate(users):
        norm, rivals = _norm(own), [*users[number + 1 :], *users[:number]][:RIVALS]
        genuine += [_votes([*own[:i], *own[i + 1 :]], norm, [own[i]]) for i in range(len(own))]
        impostor.append(_votes(own, norm, [rival[i] for rival in rivals for i in (0, -1)]))
    return boost(np.concatenate(genuine), np.concatenate(impostor))


class GripVerifier:
    def encode(self, samples: Sequence[Payload]) -> list[Grip | None]:
        return each_usable(grip, samples)

    def enroll(self, features: Sequence[Grip | None], site: Sequence[Sequence[Grip]] = ()) -> Profile:
        """With other users' grips, a grip passes at 0 or more. Without, features weigh the same and nothing is calibrated."""
        references = at_least(2, features)
        norm = _norm(references)
        if not site:
            return Profile(references, norm, np.full(len(norm), 1 / len(norm)), 0, 1)
        weights = _site_weights([references, *site])
        others = _votes(references, norm, [other for user in site for other in user]) @ weights
        deviation = float(others.std()) + 0.05  # a few users can agree by chance
        return Profile(references, norm, weights, float(others.mean()) + DEVIATIONS * deviation, deviation)

    def score(self, profile: Profile, features: Sequence[Grip | None]) -> Array:
        references, norm, weights, threshold, deviation = profile
        fused = [_votes(references, norm, [item])[0] @ weights if item else np.nan for item in features]
        return (np.array(fused, float) - threshold) / deviation

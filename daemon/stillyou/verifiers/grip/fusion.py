"""Per-user normalisation, a sigmoid, Real AdaBoost and Z-norm; the last two are fitted on a site's own users."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stillyou.messages.wire import Payload
from stillyou.verifiers.answers import Array, at_least, each_usable
from stillyou.verifiers.grip.features import Grip, differences, grip

LEAST_NORM = 0.2  # photos taken in a row are more alike than a later one will be
ROUNDS, LEARNING_RATE = 100, 0.3
DEVIATIONS = 2  # the threshold lies this far above other users' mean score
RIVALS = 4  # for each user, while boosting


class Profile(NamedTuple):
    references: Sequence[Grip]
    norm: Array  # how much each feature differs among them
    weights: Array
    threshold: float
    deviation: float


def _apart(references: Sequence[Grip], grips: Sequence[Grip]) -> Array:
    return np.array([np.mean([differences(reference, other) for reference in references], 0) for other in grips])


def _among(references: Sequence[Grip]) -> tuple[Array, Array]:
    """How far each reference lies from the others, and the user's norm."""
    apart = np.concatenate([_apart([*references[:i], *references[i + 1 :]], [own]) for i, own in enumerate(references)])
    return apart, apart.mean(0) + LEAST_NORM


def _votes(apart: Array, norm: Array) -> Array:
    """Each feature's vote, from -1 to 1; a difference of one norm speaks neither way."""
    return np.asarray(np.tanh(1 - apart / norm))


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
        (apart, norm), rivals = _among(own), [*users[number + 1 :], *users[:number]][:RIVALS]
        genuine.append(_votes(apart, norm))
        impostor.append(_votes(_apart(own, [rival[i] for rival in rivals for i in (0, -1)]), norm))
    return boost(np.concatenate(genuine), np.concatenate(impostor))


class GripVerifier:
    def encode(self, samples: Sequence[Payload]) -> list[Grip | None]:
        return each_usable(grip, samples)

    def enroll(self, features: Sequence[Grip | None], site: Sequence[Sequence[Grip]] = ()) -> Profile:
        """With other users' grips, a grip passes at 0 or more. Without, all features weigh the same."""
        references = at_least(2, features)
        _, norm = _among(references)
        if not site:
            return Profile(references, norm, np.full(len(norm), 1 / len(norm)), 0, 1)
        weights = _site_weights([references, *site])
        others = _votes(_apart(references, [other for user in site for other in user]), norm) @ weights
        deviation = float(others.std()) + 0.05  # a few users can agree by chance
        return Profile(references, norm, weights, float(others.mean()) + DEVIATIONS * deviation, deviation)

    def score(self, profile: Profile, features: Sequence[Grip | None]) -> Array:
        references, norm, weights, threshold, deviation = profile
        fused = [_votes(_apart(references, [item]), norm)[0] @ weights if item else np.nan for item in features]
        return np.asarray((np.array(fused, float) - threshold) / deviation)

"""Five classifiers of PIN entries, and the known answer on Killourhy and Maxion's table."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from stillyou import verifier
from stillyou.lab.answers import Sample, attempts, enrolled, pin_entries
from stillyou.lab.metrics import Figures, Trial, error_rates
from stillyou.verifiers.answers import Array

# From the owner's entries and other people's of the same PIN, scores for the tested ones. All are standardised.
Classifier = Callable[[Array, Array, Array], Array]

MOST_PROFILES = 200  # spread evenly over a table; the SVM's grid makes each one slow
TOUCH = ("x", "y", "up_x", "up_y", "pressure", "size")


def features(entry: Sample) -> Array:
    """Holds, three kinds of interval, and six readings a tap where there is touch: 10n − 3 for n taps."""
    down, up = np.array(entry["down"]), np.array(entry["up"])
    timing = [up - down, np.diff(down), down[1:] - up[:-1], np.diff(up)]
    return np.concatenate(timing + [entry[name] for name in TOUCH if name in entry])


def _labelled(own: Array, others: Array) -> tuple[Array, Array]:
    return np.concatenate([own, others]), np.repeat([1.0, 0.0], [len(own), len(others)])


def euclidean(own: Array, others: Array, tested: Array) -> Array:
    return np.asarray(-np.linalg.norm(tested, axis=1))


def manhattan(own: Array, others: Array, tested: Array) -> Array:
    return np.asarray(-np.abs(tested).sum(1))


def svm(own: Array, others: Array, tested: Array) -> Array:
    grid = {"C": [1, 100], "gamma": np.array([0.01, 0.1, 1]) / own.shape[1]}
    search = GridSearchCV(SVC(class_weight="balanced"), grid, scoring="balanced_accuracy", cv=3)
    return np.asarray(search.fit(*_labelled(own, others)).decision_function(tested))


def network(own: Array, others: Array, tested: Array) -> Array:
    """Back-propagation with 5 hidden units."""
    net = MLPClassifier((5,), "logistic", solver="lbfgs", alpha=1, max_iter=2000, tol=1e-3, random_state=0)
    repeated = np.repeat(own, max(len(others) // len(own), 1), 0)
    return np.asarray(net.fit(*_labelled(repeated, others)).predict_proba(tested)[:, 1])


def lvq3(own: Array, others: Array, tested: Array, window: float = 0.3, epsilon: float = 0.2) -> Array:
    """Kohonen's LVQ3, with two prototypes for the owner and six for the others."""
    starts = (
        KMeans(count, n_init=1, random_state=0).fit(side).cluster_centers_ for count, side in [(2, own), (6, others)]
    )
    prototypes, classes = _labelled(*starts)
    random = np.random.default_rng(0)
    for step, rate in enumerate(np.linspace(0.05, 0, 400)):
        label, entry = step % 2, random.choice(own if step % 2 else others)
        apart = np.linalg.norm(prototypes - entry, axis=1)
        nearest = np.argsort(apart)[:2]
        right, pull = classes[nearest] == label, rate * (entry - prototypes[nearest])
        if right.all():
            prototypes[nearest] += epsilon * pull
        elif right.any() and apart[nearest[0]] > apart[nearest[1]] * (1 - window) / (1 + window):
            prototypes[nearest] += np.where(right[:, None], pull, -pull)
    apart = pairwise_distances(tested, prototypes)
    to_owner, to_others = apart[:, classes == 1].min(1), apart[:, classes == 0].min(1)
    return np.asarray((to_others - to_owner) / (to_others + to_owner))


CLASSIFIERS: Sequence[Classifier] = (euclidean, manhattan, svm, network, lvq3)


def _scores(known: list[Sample], others: list[Sample], tested: list[Sample]) -> dict[str, Array]:
    own, rivals, entries = (np.array([features(entry) for entry in side]) for side in (known, others, tested))
    deviation = np.where(own.std(0) > 1e-6, own.std(0), np.inf)  # a feature that never varied says nothing
    own, rivals, entries = ((side - own.mean(0)) / deviation for side in (own, rivals, entries))
    shipped = verifier("pin")
    scores = {classifier.__name__: classifier(own, rivals, entries) for classifier in CLASSIFIERS}
    return scores | {
        "shipped": shipped.score(shipped.enroll(shipped.encode(known)), shipped.encode(tested)).astype(float)
    }


def classifiers(table: pd.DataFrame) -> Figures:
    """Each classifier, and the shipped verifier. Half of the other people teach, and the other half attack."""
    profiles = [([*people.values()], owner) for people in pin_entries(table) for owner in range(len(people))]
    trials: dict[str, list[Trial]] = {}
    for people, owner in profiles[:: -(-len(profiles) // MOST_PROFILES)]:
        own, others = people[owner], people[:owner] + people[owner + 1 :]
        known, later = own[: enrolled(own)], own[enrolled(own) :]
        teaching, attacking = ([entry for other in others[half::2] for entry in attempts(other)] for half in (0, 1))
        for name, scores in _scores(known, teaching, later + attacking).items():
            trials.setdefault(f"{name}_", []).append((scores[: len(later)], scores[len(later) :]))
    return {key: value for name, found in trials.items() for key, value in error_rates(found, name).items()}


def known_answer(table: pd.DataFrame) -> Figures:
    """Scaled Manhattan: the first 200 entries enrol, the last 200 are genuine, and everyone else's first 5 attack."""
    [people] = pin_entries(table)
    # Holds, press-to-press and release-to-press: all but the last kind of interval.
    typed = [np.array([features(entry)[: 3 * len(entry["down"]) - 2] for entry in own]) for own in people.values()]
    trials = []
    for own in typed:
        mean = own[:200].mean(0)
        deviation = np.abs(own[:200] - mean).mean(0)
        sides = own[-200:], np.concatenate([other[:5] for other in typed if other is not own])
        genuine, impostor = (-np.abs((side - mean) / deviation).sum(1) for side in sides)
        trials.append((genuine, impostor))
    return error_rates(trials)

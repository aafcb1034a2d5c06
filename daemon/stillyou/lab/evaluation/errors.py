"""Error rates of single samples: each owner's later samples, and other people's, against a profile of earlier ones."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stillyou.decision.rates import Estimate, resamples
from stillyou.lab import metrics
from stillyou.lab.people import FORGERIES, WITH_SITE, Person, spread
from stillyou.verifiers import Verifier
from stillyou.verifiers.method import SITE_NEEDED

FEWEST_FOR_INTERVALS = 5  # people
LISTED = 10
BINS, POINTS = 60, 200


class Trial(NamedTuple):
    """One profile's scores. People are numbered; a forger, who is not known, takes the owner's number."""

    owner: int
    genuine: NDArray[Any]
    impostor: NDArray[Any]
    rivals: NDArray[np.intp]


class Share(Struct):
    """How many of a person's samples went wrong."""

    subject: str
    wrong: int
    of: int


class Curves(Struct):
    """The DET curve in percent, and the histograms of scores as counts between `edges`."""

    rejected: list[float]
    accepted: list[float]
    edges: list[float]
    genuine: list[int]
    impostor: list[int]


class Errors(Struct):
    """In percent. The lists of people count errors at `threshold`, where the two rates are equal."""

    eer: Estimate
    eer_each: Estimate
    threshold: float
    genuine_scores: int
    impostor_scores: int
    worst_served: list[Share]
    most_accepted: list[Share]
    curves: Curves


def trials(verifier: Verifier, people: Sequence[Person], size: int, against: str, most: int) -> Iterator[Trial]:
    """Each person's first `size` samples enrol. The same impostors attack at every size, `most` times in all."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(person.name for person in people))}
    random = np.random.default_rng(0)
    for person in people:
        others = [other for other in people if other.group == person.group and other is not person]
        rivals = [others[at] for at in random.permutation(len(others))[:most]]
        site = []
        if against == WITH_SITE:  # half of the others set this person's threshold, and the rest attack
            half = max(SITE_NEEDED, len(rivals) // 2)
            site, rivals = [[user.earlier[:size] for user in rivals[:half]]], rivals[half:]
        if against == FORGERIES:
            attacks = [(person, sample) for sample in person.forged]
        else:
            attacks = [(rival, sample) for rival in rivals for sample in _tries(rival, most // len(rivals), random)]
        if attacks:
            profile = verifier.enroll(person.earlier[:size], *site)
            scores = verifier.score(profile, [*person.later, *(sample for _, sample in attacks)])
            own, other = np.split(np.nan_to_num(scores, nan=-np.inf, neginf=-np.inf), [len(person.later)])
            yield Trial(numbers[person.name], own, other, np.array([numbers[rival.name] for rival, _ in attacks]))


def _tries(rival: Person, count: int, random: np.random.Generator) -> list[Any]:
    step = max(1, len(rival.later) // count)
    return rival.later[int(random.random() * step) :: step][:count]


def pooled_eer(trials: Sequence[Trial]) -> float:
    return metrics.equal_error_rate(*metrics.pooled((trial.genuine, trial.impostor) for trial in trials))


def errors(trials: Sequence[Trial], names: Sequence[str]) -> Errors:
    genuine, impostor = metrics.pooled((trial.genuine, trial.impostor) for trial in trials)
    owners = np.array([trial.owner for trial in trials])
    own = np.repeat(owners, [len(trial.genuine) for trial in trials])
    victims = np.repeat(owners, [len(trial.impostor) for trial in trials])
    rivals = np.concatenate([trial.rivals for trial in trials])
    each = np.array([metrics.equal_error_rate(trial.genuine, trial.impostor) for trial in trials])

    curve = metrics.curve(genuine, impostor)
    threshold = float(curve.thresholds[np.argmin(np.abs(curve.rejected - curve.accepted))])
    figures = np.array([[pooled_eer(trials)], [each.mean()]])
    if len(set(owners)) >= FEWEST_FOR_INTERVALS:
        drawn = _resampled(len(names), (genuine, own), (impostor, victims, rivals), (each, owners))
        figures = np.hstack([figures, np.nanquantile(list(drawn), [0.025, 0.975], axis=0).T])
    # Resampling can find no error where there was none, which is no proof of an interval from 0 to 0.
    eer, eer_each = (Estimate.of(*row) if row.any() else Estimate(0.0) for row in figures)
    return Errors(
        eer,
        eer_each,
        threshold,
        len(genuine),
        len(impostor),
        worst(names, own, genuine < threshold),
        worst(names, rivals[rivals != victims], (impostor >= threshold)[rivals != victims]),
        _curves(curve, genuine, impostor),
    )


def _resampled(people: int, *columns: tuple[NDArray[Any], ...]) -> Iterator[tuple[float, float]]:
    """Both EERs when people are drawn anew. Someone drawn twice counts twice as an owner, and as an impostor."""
    (genuine, own), (impostor, victims, rivals), (each, owners) = columns
    steps = np.unique(np.quantile(np.append(genuine, spread(sorted(impostor), len(genuine))), _GRID, method="lower"))
    own_step, other_step = (np.searchsorted(steps, scores, side="right") for scores in (genuine, impostor))
    rivals = np.where(rivals == victims, people, rivals)
    for drawn in resamples(people):
        below = np.bincount(own_step, drawn[own], len(steps) + 1).cumsum()
        stopped = np.bincount(other_step, drawn[victims] * np.append(drawn, 1)[rivals], len(steps) + 1).cumsum()
        if below[-1] and stopped[-1]:
            rejected, accepted = below / below[-1], 1 - stopped / stopped[-1]
            best = np.argmin(np.abs(rejected - accepted))
            yield 50 * (rejected[best] + accepted[best]), drawn[owners] @ each / drawn[owners].sum()


_GRID = np.linspace(0, 1, 4001)


def worst(names: Sequence[str], people: NDArray[np.intp], wrong: NDArray[np.bool_]) -> list[Share]:
    counts = zip(names, np.bincount(people, wrong, len(names)), np.bincount(people, minlength=len(names)), strict=True)
    shares = [Share(name, int(errors), int(tries)) for name, errors, tries in counts if errors]
    return sorted(shares, key=lambda share: (-share.wrong / share.of, -share.of))[:LISTED]


def _curves(curve: metrics.Curve, genuine: NDArray[Any], impostor: NDArray[Any]) -> Curves:
    rare = np.geomspace(0.01, 100, POINTS // 2)  # a DET curve's axes stretch the small rates
    marks = [curve.rejected.searchsorted(rare), (-curve.accepted).searchsorted(-rare)]
    kept = np.unique(np.append(marks, 0).clip(max=len(curve.rejected) - 1))
    scored = [scores[np.isfinite(scores)] for scores in (genuine, impostor)]
    ends = [end for scores in scored if len(scores) for end in np.quantile(scores, [0.005, 0.995])]
    edges = np.histogram_bin_edges(ends, BINS)
    own, other = (np.histogram(scores.clip(edges[0], edges[-1]), edges)[0].tolist() for scores in scored)
    rejected, accepted = (rates[kept].round(4).tolist() for rates in (curve.rejected, curve.accepted))
    return Curves(rejected, accepted, edges.tolist(), own, other)

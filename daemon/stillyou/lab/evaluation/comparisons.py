"""One comparison of people, at each size of enrolment that they have the samples for."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from stillyou.lab.evaluation.errors import Errors, errors, pooled_eer, trials
from stillyou.lab.evaluation.methods import METHODS
from stillyou.lab.evaluation.scores import Scores
from stillyou.lab.people import Person
from stillyou.lab.progress import Track
from stillyou.messages.wire import BadMessage
from stillyou.verifiers import Verifier

LEFT_OUT = 0.2  # of people, at most, so that a larger enrolment can be tried


class Comparison(Struct):
    """`errors` are those of profiles of `enrolled` samples; `by_enrolment` has the EER of each size."""

    name: str
    people: int
    sample: str
    enrolled: int
    errors: Errors
    by_enrolment: dict[int, float]


def encoded(verifier: Verifier, person: Person) -> Person:
    try:
        return person.each(verifier.encode)
    except BadMessage as refusal:
        raise BadMessage(refusal.reason, f"{person.name}: {refusal}") from None


def compare(
    kind: str, name: str, people: Sequence[Person], verifier: Verifier, track: Track, scores: list[Scores]
) -> Comparison | None:
    """None if too few people have enough samples. Every trial is added to `scores`."""
    sizes = METHODS[kind].sizes
    people = [person for person in people if person.later and len(person.earlier) >= sizes.tried[0]]
    if not people:
        return None
    most = np.quantile([len(person.earlier) for person in people], LEFT_OUT, method="lower")
    tried = [size for size in sizes.tried if size <= most]
    usual = max(size for size in tried if size <= sizes.usual)
    people = [person for person in people if len(person.earlier) >= tried[-1]]
    results = {}
    for size in track(tried, f"Comparing {kind}: {name}"):
        results[size] = list(trials(verifier, people, size, name, sizes.attacks))
        if not results[size]:
            return None
    names = list(dict.fromkeys(person.name for person in people))
    scores += [Scores(kind, name, size, names, its) for size, its in results.items()]
    by_enrolment = {size: round(pooled_eer(its), 3) for size, its in results.items()}
    count = len({trial.owner for trial in results[usual]})
    return Comparison(name, count, sizes.sample, usual, errors(results[usual], names), by_enrolment)

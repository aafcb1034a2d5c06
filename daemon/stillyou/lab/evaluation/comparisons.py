"""What is compared with what, for each method, and at which sizes of enrolment."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stillyou.lab.evaluation import samples
from stillyou.lab.evaluation.errors import FORGERIES, OTHERS, WITH_SITE, Errors, errors, pooled_eer, trials
from stillyou.lab.evaluation.samples import Person
from stillyou.lab.progress import Track
from stillyou.messages.wire import BadMessage
from stillyou.verifiers import Verifier
from stillyou.verifiers.motion.context import CONTEXTS
from stillyou.verifiers.motion.verifier import Features

LEFT_OUT = 0.2  # of people, at most, so that a larger enrolment can be tried


class Sizes(NamedTuple):
    """Of enrolment, in samples. `usual` is nearest to what the daemon learns from."""

    sample: str
    tried: tuple[int, ...]
    usual: int
    attacks: int = 200  # by other people, on one profile at most


SIZES = {
    "keys": Sizes(f"samples of {samples.KEYS} keys", (1, 2, 5, 10, 15, 25), 15),
    "motion": Sizes(f"samples of {samples.SECONDS:.0f} s", (2, 5, 10, 20, 40), 20),
    "pin": Sizes("entries", (1, 2, 3, 5, 10), 5),
    "signature": Sizes(
        "signatures", (2, 3, 5, 10), 5, attacks=20
    ),  # slow to score, and far easier to reject than forgeries
    "grip": Sizes("photos", (2, 3, 5, 10), 5),
}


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


def conditions(kind: str, people: Sequence[Person]) -> Iterator[tuple[str, list[Person]]]:
    """Typing or motion that is no evidence is left out, as in the engine. An unusable answer is a rejection."""
    if kind == "keys":
        yield OTHERS, [person.each(lambda spans: [span for span in spans if len(span.weights)]) for person in people]
    elif kind == "motion":
        for context in reversed(CONTEXTS):
            yield context.replace("_", " "), [person.each(partial(_within, context)) for person in people]
    else:
        usable = [p._replace(earlier=[item for item in p.earlier if item is not None]) for p in people]
        yield FORGERIES, [person for person in usable if person.forged]
        yield OTHERS, usable
        if kind == "grip":
            yield WITH_SITE, usable


def _within(context: str, features: list[Features]) -> list[Features]:
    return [{context: sample[context]} for sample in features if context in sample]


def compare(kind: str, name: str, people: Sequence[Person], verifier: Verifier, track: Track) -> Comparison | None:
    """None if too few people have enough samples."""
    sizes = SIZES[kind]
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
    by_enrolment = {size: round(pooled_eer(its), 3) for size, its in results.items()}
    count = len({trial.owner for trial in results[usual]})
    return Comparison(name, count, sizes.sample, usual, errors(results[usual], names), by_enrolment)

"""What gives a model's scores their meaning: the weights that make them a ratio, and the thresholds for that."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from stillyou.lab.training.keys.corpus import usable_hops
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.keys import KeysSignal, template
from stillyou.verifiers.keys.scoring import Gallery, Scorer
from stillyou.verifiers.keys.settings import Settings
from stillyou.verifiers.signal import Floats, Hop, Span

# The shipped model's card says how these were chosen.
CHOSEN = Settings(
    code_lenience=0.0,
    codeless_lenience=1.0,
    alarm_at=((0, -12), (1, -3.4), (2, -3.3), (4, -2.7), (8, -1.4), (16, 0.6)),
    fragment_lenience=((0.05, 0), (0.15, 4.5)),
    per_doubt=4.5,
    familiar=3.5,
)

ENROLLED, MOST_HOPS, FEWEST_HOPS = 60, 260, 20  # of one person
TEMPLATES = (4, 12, ENROLLED)  # hops: a claim, a young template and a grown one
TRIALS = 3000  # spans of each length, for each group, size of template and kind of trial
OWNERS_WEIGHT = 6  # an owner who looks like a stranger is the rarer error, and so the harder to fit
RESTRAINT = 2e-5  # on the squares of the weights


class Typist(NamedTuple):
    enrolled: Span
    later: Span


def every_second_person(table: pd.DataFrame) -> list[list[Hop]]:
    """Their hops. The other people are left for measuring."""
    people = [usable_hops(rows)[:MOST_HOPS] for _, rows in list(table.groupby("subject"))[::2]]
    if len(people := [hops for hops in people if len(hops) >= FEWEST_HOPS]) < 2:
        raise BadMessage("too_few", "a table to calibrate on needs at least three people with 500 keys each")
    return people


def typists(signal: KeysSignal, people: Sequence[Sequence[Hop]]) -> list[Typist]:
    """Each person's first hops enrol, and at least half are left for later."""

    def span(hops: Sequence[Hop]) -> Span:
        return Span(signal.embed(hops), np.array([hop.weight for hop in hops], np.float32))

    cuts = (min(ENROLLED, len(hops) // 2) for hops in people)
    return [Typist(span(hops[:cut]), span(hops[cut:])) for hops, cut in zip(people, cuts, strict=True)]


def gallery_of(scorer: Scorer, enrolments: Sequence[Span]) -> Gallery:
    return scorer.gallery(np.stack([template.absorb(None, span, scorer.size) for span in enrolments]))


def calibrate(scorer: Scorer, groups: Sequence[Sequence[Typist]]) -> Floats:
    """The weights that make `Scorer.evidence` a log-likelihood ratio. Each group counts the same.

    A stranger comes from the owner's own group, and so shares their language, their task and often their keyboard.
    """
    rows, own = [], []
    for group in groups:
        for terms, conditions, is_own in _trials(scorer, group):
            rows.append((terms[:, None] * conditions).reshape(len(terms) * len(conditions), -1).T)
            own.append(np.full(len(rows[-1]), is_own))
    labels = np.concatenate(own)
    regression = LogisticRegression(C=1 / RESTRAINT / len(labels), fit_intercept=False, solver="newton-cholesky")
    regression.fit(np.concatenate(rows, dtype=float), labels, np.where(labels, OWNERS_WEIGHT, 1))
    calibration: Floats = regression.coef_.reshape(len(terms), len(conditions)).astype(np.float32)
    calibration[0, 0] -= math.log(OWNERS_WEIGHT)  # a ratio has no prior odds
    return calibration


def _trials(scorer: Scorer, group: Sequence[Typist]) -> Iterator[tuple[Floats, Floats, bool]]:
    random, lengths = np.random.default_rng(0), np.array(scorer.settings.spans)
    embeddings, weights = map(np.concatenate, zip(*(typist.later for typist in group), strict=True))
    totals = np.pad(np.column_stack([embeddings * weights[:, None], weights]).cumsum(0, float), ((1, 0), (0, 0)))
    counts = np.array([len(typist.later.weights) for typist in group])[:, None]
    for hops in TEMPLATES:
        gallery = gallery_of(scorer, [Span(*(column[:hops] for column in typist.enrolled)) for typist in group])
        for is_own in (True, False):
            owners = np.arange(TRIALS) % len(group)
            typing = owners if is_own else (owners + random.integers(1, len(group), TRIALS)) % len(group)
            taken = np.minimum(lengths, counts[typing])
            first = counts.cumsum(0)[typing] - counts[typing] + random.integers(counts[typing] - taken + 1)
            sums = (totals[first + taken] - totals[first]).astype(np.float32)
            yield *scorer.evidence(gallery[owners], sums[..., :-1], sums[..., -1]), is_own

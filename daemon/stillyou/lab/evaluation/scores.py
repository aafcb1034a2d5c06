"""The score of every trial, as a table for a statistics package."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stillyou.lab.evaluation.errors import Trial
from stillyou.lab.people import FORGERIES
from stillyou.lab.recordings import SCORES_HEADER


class Scores(NamedTuple):
    """One comparison's trials against profiles of one size."""

    method: str
    comparison: str
    enrolled: int
    names: Sequence[str]
    trials: Sequence[Trial]

    def rows(self) -> Iterator[tuple[object, ...]]:
        names = [_inert(name) for name in self.names]
        for profile, (owner, genuine, impostor, rivals) in enumerate(self.trials):
            tries = [(names[owner], True, score) for score in genuine]
            for rival, score in zip(rivals, impostor, strict=True):
                tries.append(("" if self.comparison == FORGERIES else names[rival], False, score))
            for by, is_owner, score in tries:
                shown = repr(float(score)) if np.isfinite(score) else ""
                yield self.method, self.comparison, self.enrolled, profile, names[owner], by, int(is_owner), shown


def _inert(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" * name.startswith(("=", "+", "-", "@", "\t", "\r")) + name


def as_csv(scores: Iterable[Scores]) -> bytes:
    text = io.StringIO()
    text.write(SCORES_HEADER)
    csv.writer(text, lineterminator="\n").writerows(row for each in scores for row in each.rows())
    return text.getvalue().encode()

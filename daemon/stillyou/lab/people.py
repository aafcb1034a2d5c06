"""Each person's samples in an evaluation: the earlier ones may enrol, and the later ones are tested."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

OTHERS, FORGERIES, WITH_SITE = "other people", "skilled forgeries", "other people, with Z-norm"  # who attacks


class Sizes(NamedTuple):
    """Of enrolment, in samples. `usual` is nearest to what the daemon learns from."""

    sample: str
    tried: tuple[int, ...]
    usual: int
    attacks: int = 200  # by other people, on one profile at most


class Person(NamedTuple):
    """Samples, or their features. Only people of one `group` are compared: those with one PIN, or one hand."""

    name: str
    earlier: list[Any]
    later: list[Any]
    forged: list[Any] = []  # noqa: RUF012
    group: int = 0

    def each(self, change: Callable[[list[Any]], list[Any]]) -> "Person":
        return self._replace(earlier=change(self.earlier), later=change(self.later), forged=change(self.forged))


def halves(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One person's rows, parted between days if they have several, or else between sessions, or else midway."""
    for unit in ("day", "session"):
        order, distinct = pd.factorize(rows[unit])
        if len(distinct) > 1:
            return rows[order < len(distinct) // 2], rows[order >= len(distinct) // 2]
    return rows.iloc[: len(rows) // 2], rows.iloc[len(rows) // 2 :]


def spread(items: list[Any], most: int) -> list[Any]:
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]

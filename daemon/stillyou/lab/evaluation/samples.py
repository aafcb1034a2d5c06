"""From a table to each person's samples: the earlier ones may enrol, and the later ones are tested."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stillyou.lab import answers
from stillyou.lab.recordings import Recordings, payloads

KEYS, FEWEST_KEYS = 50, 10
SECONDS = 5.12
MOST_TYPING, MOST_MOTION = 40, 400  # samples of one person that are tested, spread evenly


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


def _recordings(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (recording for _, recording in rows.groupby(["day", "session"], sort=False))


def _typing(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Pieces of 50 keys. A shorter recording, such as a sentence, is one piece."""
    pieces = (enumerate(payloads.keys(recording, KEYS)) for recording in _recordings(rows))
    return [piece.payload for its in pieces for at, piece in its if piece.size >= (KEYS if at else FEWEST_KEYS)]


def _motion(rows: pd.DataFrame) -> list[dict[str, Any]]:
    return [piece.payload for recording in _recordings(rows) for piece in payloads.motion(recording, SECONDS)]


def continuous(kind: str, name: str, rows: pd.DataFrame) -> Person:
    earlier, later = halves(rows)
    if kind == "keys":
        return Person(name, _typing(earlier)[:MOST_TYPING], spread(_typing(later), MOST_TYPING))
    pieces = _motion(earlier)  # shuffled, or a small profile would hold only the gait that the recording began with
    drawn = [pieces[at] for at in np.random.default_rng(0).permutation(len(pieces))]
    return Person(name, drawn, spread(_motion(later), MOST_MOTION))


def answering(recordings: Recordings) -> Iterator[Person]:
    kind, table = recordings
    if kind == "pin":
        for group, people in enumerate(answers.pin_entries(table)):
            for name, entries in people.items():
                count = answers.enrolled(entries)
                yield Person(str(name), entries[:count], entries[count:], group=group)
    elif kind == "signature":
        for name, rows in table.groupby("subject", sort=False):
            genuine, forged = answers.signers(rows)[0]
            count = max(len(genuine) // 2, min(len(genuine) - 1, 5))
            yield Person(str(name), genuine[:count], genuine[count:], forged)
    else:
        for group, (_, side) in enumerate(table.groupby("side")):
            for name, rows in side.groupby("subject", sort=False):
                photos = [{"image": Path(path).read_bytes()} for path in rows["path"]]
                count = max(len(photos) // 2, min(len(photos) - 1, 3))
                yield Person(str(name), photos[:count], photos[count:], group=group)

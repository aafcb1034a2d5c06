"""What an evaluation says and tries for each method: the continuous signals, and the answers to a challenge."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stillyou.lab import answers
from stillyou.lab.people import FORGERIES, OTHERS, WITH_SITE, Person, Sizes
from stillyou.lab.recordings import Recordings
from stillyou.lab.signals import STUDIES
from stillyou.verifiers.signals import SIGNALS


class Method(NamedTuple):
    title: str
    sizes: Sizes
    needs: str  # what an evaluation takes at least


METHODS = {
    **{
        kind: Method(
            SIGNALS[kind].noun.capitalize(),
            study.sizes,
            f"{study.needs}; `stillyou replay` shows why input is not scored",
        )
        for kind, study in STUDIES.items()
    },
    "pin": Method(
        "PIN entry", Sizes("entries", (1, 2, 3, 5, 10), 5), "two people who have each entered the same PIN 8 times"
    ),
    "signature": Method(
        "Signature",
        Sizes("signatures", (2, 3, 5, 10), 5, attacks=20),  # slow to score, and far easier to reject than forgeries
        "two people with 3 signatures each, or one with forgeries",
    ),
    "grip": Method(
        "Pen grip",
        Sizes("photos", (2, 3, 5, 10), 5),
        "two people, each with a folder of 3 photos in which a hand can be found",
    ),
}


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


def answer_conditions(kind: str, people: Sequence[Person]) -> Iterator[tuple[str, list[Person]]]:
    """An answer that cannot be used enrols nobody, and is a rejection when it is tested."""
    usable = [p._replace(earlier=[item for item in p.earlier if item is not None]) for p in people]
    yield FORGERIES, [person for person in usable if person.forged]
    yield OTHERS, usable
    if kind == "grip":
        yield WITH_SITE, usable

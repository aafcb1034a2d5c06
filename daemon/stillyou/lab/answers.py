"""Tables of PIN entries and signatures as the samples that devices send, and the protocols that compare them."""

from collections.abc import Iterator, Sequence, Sized
from typing import Any, NamedTuple

import pandas as pd

from stillyou.messages.samples import PinEntry, Signature
from stillyou.verifiers.answers import Array

Sample = dict[str, Any]

IMPOSTOR_TRIES = 3
# Of 20 genuine signatures from two sittings: the five references, and the others that are tested.
SIGNATURE_PROTOCOLS = {
    "spread_": ([0, 4, 8, 12, 16], [number for number in range(20) if number % 4]),
    "later_": ([0, 1, 2, 3, 4], list(range(10, 20))),
}


class Signer(NamedTuple):
    genuine: list[Sample]
    forged: list[Sample]


def _samples(rows: pd.DataFrame, by: str, fields: Sequence[str]) -> list[Sample]:
    columns = {name: rows[name].to_numpy() for name in fields if name in rows}
    groups = sorted(rows.groupby(by).indices.items())
    return [{name: values[at].tolist() for name, values in columns.items()} for _, at in groups]


def pin_entries(table: pd.DataFrame) -> Iterator[dict[Any, list[Sample]]]:
    """For each PIN, the entries of each person who has at least 8. Touch positions become offsets from their key."""
    positions = [name for name in ("x", "y", "up_x", "up_y") if name in table]
    keys = table.groupby("code")
    table = table.assign(**{name: table[name] - keys[name[-1]].transform("median") for name in positions})
    for _, text in table.groupby("text"):
        people = {name: _samples(rows, "entry", PinEntry.__struct_fields__) for name, rows in text.groupby("subject")}
        yield {name: entries for name, entries in people.items() if len(entries) >= 8}


def enrolled(entries: Sized) -> int:
    """How many of a person's first PIN entries make the profile."""
    return 10 if len(entries) >= 20 else 5


def attempts(entries: Sequence[Any] | Array) -> Any:
    """The entries with which this person attacks the others."""
    return entries[enrolled(entries) :][:IMPOSTOR_TRIES]


def signers(table: pd.DataFrame) -> list[Signer]:
    fields = Signature.__struct_fields__
    return [
        Signer(_samples(rows[rows.genuine], "sample", fields), _samples(rows[~rows.genuine], "sample", fields))
        for _, rows in table.groupby("subject")
    ]

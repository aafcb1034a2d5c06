"""Typing in the lab."""

from collections.abc import Iterator
from typing import Any, ClassVar

import pandas as pd

from stillyou.lab.people import Sizes
from stillyou.lab.recordings import payloads
from stillyou.lab.signals.study import Study

SHORTEST_SAMPLE = 10  # keys
LONG = 20_000  # keys; so many are replayed in larger messages, which is faster
ENROLMENT_KEYS, FEWEST_KEYS = 1500, 1200


class KeysStudy(Study):
    unit, message_size, hop_size = "keys", 5, 1
    why_unscored: ClassVar = {
        "not_prose": "the keys are not prose, or their codes are not what the lab took them for",
        "machine": "the keys come too fast or too evenly for fingers",
        "": "digits, shortcuts and modifiers are not scored, and letters only once there are some dozens",
    }

    sample_size, most_tested = 50, 40
    sizes = Sizes("samples of 50 keys", (1, 2, 5, 10, 15, 25), 15)
    needs = "two people, each with 100 keys of prose"

    per, per_amount = "10,000 keys", 10_000
    delay_unit, patience = "keys", 500
    alarms_need = "people with 1,200 keys to enrol and 500 later ones"

    def messages(self, rows: pd.DataFrame, size: float) -> Iterator[payloads.Message]:
        return payloads.keys(rows, int(size))

    def replay_size(self, rows: int) -> float:
        return self.message_size if rows < LONG else 5 * self.message_size

    def pieces(self, rows: pd.DataFrame) -> list[dict[str, Any]]:
        """A recording that is shorter than a sample, such as a sentence, is one."""
        pieces = enumerate(self.messages(rows, self.sample_size))
        return [piece.payload for at, piece in pieces if piece.size >= (self.sample_size if at else SHORTEST_SAMPLE)]

    def parted(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """The first days enrol, up to 1,500 keys, and the other days follow. A single day is cut at 1,500 keys."""
        day = pd.factorize(rows["day"])[0]
        if not day[-1]:
            first, rest = rows.iloc[:ENROLMENT_KEYS], rows.iloc[ENROLMENT_KEYS:]
        else:
            last = min(day[min(FEWEST_KEYS, len(day)) - 1], day[-1] - 1)
            first, rest = rows[day <= last].iloc[:ENROLMENT_KEYS], rows[day > last]
        return (first, rest) if len(first) >= FEWEST_KEYS and len(rest) >= self.patience else None

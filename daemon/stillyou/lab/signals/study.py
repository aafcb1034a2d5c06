"""How a signal's recordings are played and measured. The defaults suit a signal that is counted in seconds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import pandas as pd

from stillyou.lab.people import OTHERS, Person, Sizes, halves, spread
from stillyou.lab.recordings.payloads import Message
from stillyou.verifiers.signal import Hop


class Study(ABC):
    unit = "s"  # what a message's size, and every other amount here, is counted in
    message_size = 1.0  # of what a device sends at a time
    hop_size: float  # what one of `Hop.size` comes to
    activity = ""  # what there can be more of, where the signal's noun does not say it
    # Words for a hop's flag or context, besides the engine's own, and under "" for input that makes no hop at all.
    why_unscored: ClassVar[Mapping[str, str]] = {}

    # Single samples.
    sample_size: float
    sizes: Sizes
    most_tested = 400  # of one person's later samples, spread evenly
    needs: str  # what an evaluation takes at least

    # Alarms.
    per, per_amount = "hour", 3600.0  # false alarms are counted in this much
    delay_unit: str
    patience: float  # an impostor who lasts longer is missed
    alarms_need: str
    taught = False  # whether owners ask for all of their first recording to be learned

    @abstractmethod
    def messages(self, rows: pd.DataFrame, size: float) -> Iterator[Message]:
        """One recording, so much at a time, as payloads of the signal's own topic."""

    def replay_size(self, rows: int) -> float:
        """Of the messages in which one person's rows are replayed."""
        return self.message_size

    def pieces(self, rows: pd.DataFrame) -> list[dict[str, Any]]:
        """The samples of one recording."""
        return [message.payload for message in self.messages(rows, self.sample_size)]

    def person(self, name: str, rows: pd.DataFrame) -> Person:
        earlier, later = (
            [piece for _, recording in half.groupby(["day", "session"], sort=False) for piece in self.pieces(recording)]
            for half in halves(rows)
        )
        return Person(name, self.enrolling(earlier), spread(later, self.most_tested))

    def enrolling(self, earlier: list[Any]) -> list[Any]:
        """The earlier samples, in the order in which a profile takes them."""
        return earlier[: self.most_tested]

    def conditions(self, people: Sequence[Person]) -> Iterable[tuple[str, list[Person]]]:
        """Each comparison's name, and its people's features. What is no evidence is left out, as in the engine."""
        return [(OTHERS, [person.each(lambda spans: [s for s in spans if len(s.weights)]) for person in people])]

    def parted(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """What an owner enrols with, and what they do later. None if they have too little."""
        return halves(rows)

    def attacking(self, hops: Iterable[list[Hop]], count: int) -> list[bool]:
        """Which of so many messages count towards an alarm's delay, given the hops that each one completes."""
        return [True] * count

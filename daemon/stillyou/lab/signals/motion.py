"""A phone's motion in the lab."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stillyou.lab.people import Person, Sizes
from stillyou.lab.recordings import payloads
from stillyou.lab.signals.study import Study
from stillyou.verifiers.motion.context import CONTEXTS, HANDLED, OUTLIER, UNTOUCHED, WALKING, WALKING_IN_HAND
from stillyou.verifiers.motion.verifier import Features
from stillyou.verifiers.signal import Hop

WINDOW_MESSAGES = 4  # that one window is made of


class MotionStudy(Study):
    hop_size = 2.56
    why_unscored: ClassVar = {
        UNTOUCHED: "the phone lies still",
        HANDLED: "the phone is held or worn, but nobody walks",
        OUTLIER: "the phone is turned over or shaken, or the walking is uneven",
        WALKING_IN_HAND: "the phone is in the hand, which tells too little to enrol with",
        "": "motion is scored only in stretches of 4 s without a gap",
    }

    sample_size = 5.12
    sizes = Sizes("samples of 5 s", (2, 5, 10, 20, 40), 20)
    needs = "two people, each with half a minute of walking or of holding the phone"

    delay_unit, patience = "s of walking", 30
    alarms_need = "people who walk for long enough to enrol in the first half of their recordings"
    taught = True  # or the profile would be complete before the first stairs

    def messages(self, rows: pd.DataFrame, size: float) -> Iterator[payloads.Message]:
        return payloads.motion(rows, size)

    def enrolling(self, earlier: list[Any]) -> list[Any]:
        """Shuffled, or a small profile would hold only the gait that the recording began with."""
        return [earlier[at] for at in np.random.default_rng(0).permutation(len(earlier))]

    def conditions(self, people: Sequence[Person]) -> Iterator[tuple[str, list[Person]]]:
        for context in reversed(CONTEXTS):
            yield context.replace("_", " "), [person.each(partial(_within, context)) for person in people]

    def attacking(self, hops: Iterable[list[Hop]], count: int) -> list[bool]:
        """A second counts if it is in a window of walking."""
        walked = np.zeros(count, bool)
        for at, completed in enumerate(hops):
            if any(hop.context.startswith(WALKING) for hop in completed):
                walked[max(0, at + 1 - WINDOW_MESSAGES) : at + 1] = True
        return list(walked)


def _within(context: str, features: list[Features]) -> list[Features]:
    return [{context: sample[context]} for sample in features if context in sample]

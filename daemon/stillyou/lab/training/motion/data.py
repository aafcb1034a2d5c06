"""Tables of recordings as windows, prepared by the serving code."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stillyou.lab.recordings import payloads
from stillyou.messages.motion import GRAVITY, Motion
from stillyou.messages.wire import decode
from stillyou.verifiers.motion.context import CONTEXTS, WALKING_IN_HAND, classify
from stillyou.verifiers.motion.image import denoise, level, paint
from stillyou.verifiers.motion.verifier import LONGEST
from stillyou.verifiers.motion.windows import LENGTH, covering
from stillyou.verifiers.signal import Floats

MESSAGE_SECONDS = 600


class Windows(NamedTuple):
    images: NDArray[np.uint8]
    labels: pd.DataFrame  # person, session and activity

    def where(self, chosen: "NDArray[np.bool_] | pd.Series[bool]") -> Self:
        return type(self)(self.images[np.asarray(chosen)], self.labels[chosen].reset_index(drop=True))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """People of different parts stay apart."""
        labels = pd.concat([part.labels for part in parts], keys=range(len(parts)), names=["part"]).reset_index(0)
        labels["person"] = labels.groupby([labels.pop("part"), "person"]).ngroup()
        return cls(np.concatenate([part.images for part in parts]), labels.reset_index(drop=True))


def _with_gravity(table: pd.DataFrame) -> pd.DataFrame:
    """A table that was published without gravity gets it on the axis that moves most, as the vertical one does."""
    if "ax" not in table or np.linalg.norm(table[["ax", "ay", "az"]], axis=1).mean() > GRAVITY / 2:
        return table
    up = str(table[["ax", "ay", "az"]].std().idxmax())
    return table.assign(**{up: table[up] + GRAVITY})


def windows(table: pd.DataFrame, hop: int, clean: Callable[[Floats], Floats] = denoise) -> Windows:
    """The windows of walking, of each person, recording and activity."""
    table = _with_gravity(table if "activity" in table else table.assign(activity="walking"))
    images, labels = [np.zeros((0, 3, 3, LENGTH), np.uint8)], []
    for names, rows in table.groupby(["subject", "session", "activity"], sort=False):
        for message in payloads.motion(rows, MESSAGE_SECONDS):
            if len(cut := np.array(covering(decode(message.payload, Motion, LONGEST), hop))):
                walking = classify(cut, level(denoise(cut)))[0] >= CONTEXTS.index(WALKING_IN_HAND)
                images.append(paint(level(clean(cut))[walking]).astype(np.uint8))
                labels += [names] * walking.sum()
    return Windows(
        np.concatenate(images), pd.DataFrame(labels, columns=["person", "session", "activity"], dtype=object)
    )

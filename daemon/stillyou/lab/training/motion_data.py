"""Tables of recordings as windows, prepared by the serving code."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stillyou.lab.recordings import payloads
from stillyou.messages.motion import GRAVITY, Motion
from stillyou.messages.wire import decode
from stillyou.verifiers.motion.context import CONTEXTS, classify
from stillyou.verifiers.motion.image import denoise, level
from stillyou.verifiers.motion.verifier import LONGEST
from stillyou.verifiers.motion.windows import covering
from stillyou.verifiers.signal import Floats

MESSAGE_SECONDS = 600


class Windows(NamedTuple):
    levelled: Floats
    labels: pd.DataFrame  # person, session, activity and context

    def where(self, chosen: "NDArray[np.bool_] | pd.Series[bool]") -> Self:
        return type(self)(self.levelled[np.asarray(chosen)], self.labels[chosen].reset_index(drop=True))

    def walking(self) -> Self:
        return self.where(self.labels["context"].str.startswith("walking"))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """People of different parts stay apart."""
        labels = pd.concat([part.labels for part in parts], keys=range(len(parts)), names=["part"]).reset_index(0)
        labels["person"] = labels.groupby([labels.pop("part"), "person"]).ngroup()
        return cls(np.concatenate([part.levelled for part in parts]), labels.reset_index(drop=True))


def _with_gravity(table: pd.DataFrame) -> pd.DataFrame:
    """A table that was published without gravity gets it on the axis that moves most, as the vertical one does."""
    if "ax" not in table or np.linalg.norm(table[["ax", "ay", "az"]], axis=1).mean() > GRAVITY / 2:
        return table
    up = str(table[["ax", "ay", "az"]].std().idxmax())
    return table.assign(**{up: table[up] + GRAVITY})


def windows(table: pd.DataFrame, length: int, hop: int, clean: Callable[[Floats], Floats] = denoise) -> Windows:
    """The windows of each person, recording and activity."""
    table = _with_gravity(table if "activity" in table else table.assign(activity="walking"))
    levelled, labels = [np.zeros((0, 3, 3, length), np.float32)], []
    for names, rows in table.groupby(["subject", "session", "activity"], sort=False):
        for message in payloads.motion(rows, MESSAGE_SECONDS):
            if len(cut := np.array(covering(decode(message.payload, Motion, LONGEST), hop, length))):
                contexts = classify(cut, level(denoise(cut)))[0]
                levelled.append(level(clean(cut)))
                labels += [(*names, CONTEXTS[context]) for context in contexts]
    columns = ["person", "session", "activity", "context"]
    return Windows(np.concatenate(levelled), pd.DataFrame(labels, columns=columns, dtype=object))

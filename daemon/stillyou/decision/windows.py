"""What is kept in memory of a device's recent input."""

from collections import deque
from collections.abc import Hashable, Sequence

import numpy as np

from stillyou.verifiers.signal import WINDOW, Floats, Hop, Span

BLOCK = 4  # hops that a template learns at once


class Window:
    """The last hops of one context, as one model embedded them."""

    __slots__ = ("calm", "rejected", "span", "summaries", "unfollowed", "unlearned")

    def __init__(self, width: int) -> None:
        self.span = Span(np.zeros((WINDOW, width), np.float32), np.zeros(WINDOW, np.float32))
        self.summaries: deque[Sequence[float]] = deque(maxlen=BLOCK)
        self.rejected: Span | None = None  # what raised the last alarm; it outlasts a wipe
        self.wipe()

    def wipe(self) -> None:
        self.span.embeddings[:] = self.span.weights[:] = 0
        self.summaries.clear()
        self.calm = 0  # hops in a row that raised no doubt
        self.unlearned = 0  # of the last hops, how many wait to be learned
        self.unfollowed = 0  # hops since a template last followed this window

    def push(self, embedding: Floats, hop: Hop) -> None:
        embeddings, weights = self.span
        embeddings[:-1], weights[:-1] = embeddings[1:], weights[1:]
        embeddings[-1], weights[-1] = embedding, hop.weight
        self.summaries.append(hop.summary)

    def last(self, hops: int) -> Span:
        embeddings, weights = self.span
        rows = np.flatnonzero(weights)[-hops:]
        return Span(embeddings[rows], weights[rows])

    def summary(self, hops: int) -> list[float] | None:
        """The mean traits of the last hops, if their device told them."""
        told = [summary for summary in list(self.summaries)[-hops:] if len(summary) and np.isfinite(summary).all()]
        return np.mean(told, axis=0).tolist() if told else None


def padded(span: Span) -> Span:
    """A short span with the empty rows that `Signal.judge` expects."""
    empty = WINDOW - len(span.weights)
    return Span(np.pad(span.embeddings, ((empty, 0), (0, 0))), np.pad(span.weights, (empty, 0)))


class Recent:
    """The hashes of the last things seen. Python keys them anew in each process."""

    __slots__ = ("_marks",)
    SIZE = 512

    def __init__(self) -> None:
        self._marks = bytearray()

    def __contains__(self, thing: Hashable) -> bool:
        return hash(thing).to_bytes(8, signed=True) in self._marks

    def add(self, thing: Hashable) -> None:
        self._marks += hash(thing).to_bytes(8, signed=True)
        if len(self._marks) > 8 * self.SIZE:
            del self._marks[:8]

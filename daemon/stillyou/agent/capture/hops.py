"""A hop without its input: all that leaves the reader."""

import math
from collections.abc import Sequence

from stillyou.messages.keys import RhythmHop
from stillyou.verifiers.signal import Hop, Signal


def without_input(hop: Hop, signals: Sequence[Signal]) -> RhythmHop:
    """`signals` are the models of one signal, the current one first."""
    embeddings = {each.model.id: each.embed([hop])[0].astype("<f2").tobytes() for each in signals if hop.weight}
    summary = {name: value for name, value in zip(signals[0].traits, hop.summary, strict=False) if math.isfinite(value)}
    return RhythmHop(embeddings, hop.size, hop.weight, hop.flags, summary)

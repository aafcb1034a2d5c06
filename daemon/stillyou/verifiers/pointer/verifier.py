"""Whole samples against a profile, with the signal's own cutting and scoring."""

from collections.abc import Sequence

import numpy as np

from stillyou.messages.pointer import Pointer
from stillyou.messages.wire import Payload, decode
from stillyou.verifiers.pointer.scoring import Gallery
from stillyou.verifiers.pointer.signal import PointerSignal
from stillyou.verifiers.signal import Floats, Span

LONGEST_SAMPLE = 16 * 1024 * 1024  # bytes: over an hour of use


class PointerVerifier:
    def __init__(self, signal: PointerSignal) -> None:
        self.signal = signal

    def encode(self, samples: Sequence[Payload]) -> list[Span]:
        """The usable hops of each sample."""
        spans = []
        for sample in samples:
            cutter = self.signal.cutter()
            hops = cutter.cut(decode(sample, Pointer, LONGEST_SAMPLE)) + cutter.finish()
            self.signal.assess(hops)
            hops = [hop for hop in hops if hop.weight]
            spans.append(Span(self.signal.embed(hops), np.array([hop.weight for hop in hops], np.float32)))
        return spans

    def enroll(self, features: Sequence[Span]) -> Gallery:
        templates = [self.signal.absorb(None, span) for span in features if len(span.weights)]
        if not templates:
            raise ValueError("none of the samples holds pointer movement that can be scored")
        return self.signal.scorer.gallery(np.sum(templates, axis=0)[None], drift=0)

    def score(self, profile: Gallery, features: Sequence[Span]) -> Floats:
        """Log-likelihood ratios: the higher, the likelier a sample is the owner's."""
        sums = np.array([span.embeddings.sum(0) for span in features], np.float32).reshape(-1, self.signal.width)
        usable = [len(span.weights) > 0 for span in features]
        return np.where(usable, self.signal.scorer.score(profile, sums), np.nan)

"""Typing as a continuous signal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stillyou.verifiers.keys.assess import TRAITS, assess
from stillyou.verifiers.keys.cutter import KeysCutter, stack
from stillyou.verifiers.model import Model
from stillyou.verifiers.signal import WINDOW, Course, Floats, Hop, Span, Verdict

SPANS = (1, 2, 4, 8, 16)
_LAST = np.array([np.arange(WINDOW) >= WINDOW - length for length in SPANS], np.float32)


class Gallery(NamedTuple):
    centres: Floats


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)


class KeysSignal:
    traits = TRAITS
    assess = staticmethod(assess)
    cutter = KeysCutter

    def __init__(self, model: Model) -> None:
        self.model, self._encoder = model, model.graph("encoder.onnx")
        self.width: int = self._encoder.get_outputs()[0].shape[1]

    def embed(self, hops: Sequence[Hop]) -> Floats:
        if not hops:
            return np.zeros((0, self.width), np.float32)
        return self._encoder.run(None, {"strokes": stack(hops)})[0]

    def course(self, context: str) -> Course:
        return Course(enrol=26, grace=12, most=80)

    def absorb(self, template: Floats | None, span: Span) -> Floats:
        learned = np.append(span.weights @ span.embeddings, span.weights.sum())
        return learned if template is None else template + learned

    def follow(self, template: Floats, anchor: Floats, span: Span) -> Floats:
        return template

    def gallery(self, context: str, templates: Sequence[Floats]) -> Gallery:
        return Gallery(_unit(np.stack(templates)[:, :-2]))

    def likeness(self, gallery: Gallery, spans: Sequence[Span]) -> Floats:
        return _unit(np.stack([span.weights @ span.embeddings for span in spans])[:, :-1]) @ gallery.centres[0]

    def judge(self, galleries: Sequence[Gallery], spans: Sequence[Span]) -> list[Verdict]:
        verdicts = []
        for gallery, span in zip(galleries, spans, strict=True):
            mix = _LAST * span.weights
            scores = _unit((mix @ span.embeddings)[:, :-1]) @ gallery.centres.T
            usual = 0.95 / np.sqrt(1 + 0.7 / (mix.sum(1) + 1e-3))
            doubt = (usual - scores.max(1)) / (0.42 + 0.42 / np.sqrt(mix.sum(1) + 1e-3))
            verdicts.append(Verdict(float(doubt.max()), int(scores[-1].argmax()), bool(doubt.max() < 0.3)))
        return verdicts

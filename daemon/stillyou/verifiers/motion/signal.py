"""Motion as a continuous signal: each window is compared with the owner's nearest enrolled windows."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stillyou.verifiers.model import Model
from stillyou.verifiers.motion.context import CONTEXTS, HANDLED, TRAITS, classify
from stillyou.verifiers.motion.image import denoise, level, paint
from stillyou.verifiers.motion.windows import MotionCutter
from stillyou.verifiers.signal import WINDOW, Course, Floats, Hop, Span, Verdict

NEAREST = 3  # enrolled windows that a window is compared with
VERIFIED = 96  # windows that a template keeps of verified input
FOLLOWED = 16  # and of later input, to follow drift
FAMILIAR = 0.3  # doubt under which a span may teach a template


class Calibration(msgspec.Struct):
    """In deviations of the cohort's scores above their mean."""

    owner: float  # what an owner's window scores as a rule: no doubt
    threshold: float  # what the best third of a long span must reach: a doubt of 1
    ceiling: float  # the most doubt that this context can raise


class Gallery(NamedTuple):
    """Templates as columns, scaled so that a product with an embedding is a Z-normed score plus `offsets`."""

    context: str
    templates: list[Floats]
    offsets: list[float]


def _nearest(cosines: Floats) -> Floats:
    best: Floats = np.sort(cosines)[:, -NEAREST:]
    return best.mean(1)  # type: ignore[no-any-return]


class MotionSignal:
    traits: tuple[str, ...] = TRAITS
    cutter = MotionCutter

    def __init__(self, model: Model) -> None:
        self.model, self._encoder = model, model.graph("encoder.onnx")
        self.width: int = self._encoder.get_outputs()[0].shape[1]
        self._calibrations = msgspec.json.decode(model.files["calibration.json"], type=dict[str, Calibration])
        self._cohort = np.load(io.BytesIO(model.files["cohort.npy"])).astype(np.float32)

    def assess(self, hops: Sequence[Hop]) -> None:
        if not hops:
            return
        windows = np.array([hop.samples for hop in hops])
        levelled = level(denoise(windows))
        contexts, weights, traits = classify(windows, levelled)
        images = paint(levelled).astype(np.uint8)
        for hop, image, context, weight, summary in zip(
            hops, images, contexts.tolist(), weights.tolist(), traits.tolist(), strict=True
        ):
            hop.samples, hop.context, hop.weight, hop.summary = image, CONTEXTS[context], weight, summary

    def embed(self, hops: Sequence[Hop]) -> Floats:
        if not hops:
            return np.zeros((0, self.width), np.float32)
        embeddings: Floats = self._encoder.run(None, {"images": np.array([hop.samples for hop in hops])})[0]
        return embeddings

    def course(self, context: str) -> Course:
        return Course(enrol=32, grace=32, most=96)

    def absorb(self, template: Floats | None, span: Span) -> Floats:
        new = span.embeddings[span.weights > 0]
        return (new if template is None else np.concatenate([template, new]))[-VERIFIED:]

    def follow(self, template: Floats, anchor: Floats, span: Span) -> Floats:
        return template

    def gallery(self, context: str, templates: Sequence[Floats]) -> Gallery:
        scores = [_nearest(self._cohort @ template.T) for template in templates]
        return Gallery(
            context,
            [t.T / s.std() for t, s in zip(templates, scores, strict=True)],
            [s.mean() / s.std() for s in scores],
        )

    def likeness(self, gallery: Gallery, embeddings: Floats) -> Floats:
        return np.array([_nearest(embeddings @ t) - o for t, o in zip(gallery.templates, gallery.offsets, strict=True)])

    def judge(self, galleries: Sequence[Gallery], spans: Sequence[Span]) -> list[Verdict]:
        verdicts = []
        for gallery, span in zip(galleries, spans, strict=True):
            scores = self.likeness(gallery, span.embeddings[span.weights > 0][-10:])
            c = self._calibrations[gallery.context]
            best = np.sort(scores.max(0))[-3:].mean()
            doubt = min(c.ceiling, (c.owner - best) / (c.owner - c.threshold) * min(1, scores.shape[1] / 7))
            verdicts.append(Verdict(float(doubt), int(scores.sum(1).argmax()), False))
        return verdicts

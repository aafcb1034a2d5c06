"""Typing as a continuous signal: how much to learn, and when evidence becomes doubt."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stillyou.verifiers.keys.assess import TRAITS, assess
from stillyou.verifiers.keys.cutter import KeysCutter, stack
from stillyou.verifiers.keys.scoring import Gallery, Scorer
from stillyou.verifiers.keys.template import absorb, follow
from stillyou.verifiers.model import BadModel, Model
from stillyou.verifiers.signal import WINDOW, Course, Floats, Hop, Span, Verdict

FILES = {"encoder.onnx", "head.onnx", "cohort.npy", "calibration.npy"}
_EMBEDDED_AT_ONCE = 64  # more would leave the processor's cache


class KeysSignal:
    traits: tuple[str, ...] = TRAITS
    assess = staticmethod(assess)

    def __init__(self, model: Model) -> None:
        if missing := sorted(FILES - model.files.keys()):
            raise BadModel(f"the model in {model.origin} is not one for typing: it lacks {', '.join(missing)}")
        self.model, self.scorer, self._encoder = model, Scorer(model), model.graph("encoder.onnx")
        self.width: int = self._encoder.get_outputs()[0].shape[1]
        self.settings = settings = self.scorer.settings
        self._last = np.array([np.arange(WINDOW) >= WINDOW - hops for hops in settings.spans], np.float32)
        self._alarms = np.array(settings.alarm_at).T
        self._course = Course(enrol=settings.enrol, most=settings.most)

    def cutter(self) -> KeysCutter:
        return KeysCutter()

    def embed(self, hops: Sequence[Hop]) -> Floats:
        embeddings = np.empty((len(hops), self.width), np.float32)
        for start in range(0, len(hops), _EMBEDDED_AT_ONCE):
            part = slice(start, start + _EMBEDDED_AT_ONCE)
            embeddings[part] = self._encoder.run(None, {"strokes": stack(hops[part])})[0]
        return embeddings

    def course(self, context: str) -> Course:
        return self._course

    def absorb(self, template: Floats | None, span: Span) -> Floats:
        return absorb(template, span, self.scorer.size)

    def follow(self, template: Floats, anchor: Floats, span: Span) -> Floats:
        return follow(template, anchor, span, self.settings.follow_rate, self.settings.leash)

    def gallery(self, context: str, templates: Sequence[Floats]) -> Gallery:
        return self.scorer.gallery(np.stack(templates), self.settings.touch_lenience if context == "touch" else 0.0)

    def judge(self, galleries: Sequence[Gallery], spans: Sequence[Span]) -> list[Verdict]:
        """Each span is held against the template that suits it best; the most doubtful span decides."""
        counts = [len(gallery) for gallery in galleries]
        mix = self._last * np.array([span.weights for span in spans])[:, None]
        sums, weights = mix @ np.array([span.embeddings for span in spans]), mix.sum(2)
        pairs = np.concatenate(galleries), sums.repeat(counts, 0), weights.repeat(counts, 0) + 1e-6
        ratios = self.scorer.ratio(*pairs)
        starts, fits = [0, *accumulate(counts[:-1])], ratios.sum(1).tolist()
        own = (fits[start : start + count] for start, count in zip(starts, counts, strict=True))
        fitting = [each.index(max(each)) for each in own]
        kindest = np.maximum.reduceat(ratios + self.scorer.allowance(*pairs), starts)
        shortfalls = np.interp(weights, *self._alarms) - kindest
        doubts = 1 + shortfalls.max(1) / self.settings.per_doubt
        familiar = ratios[np.add(starts, fitting), -1] > self.settings.familiar
        return list(map(Verdict, doubts.tolist(), fitting, familiar.tolist()))

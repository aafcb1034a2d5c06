"""The pointer as a continuous signal: how much to learn, and when evidence becomes doubt."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stillyou.verifiers.model import Model
from stillyou.verifiers.pointer.assess import TOUCH, TRAITS, assess
from stillyou.verifiers.pointer.cutter import PointerCutter
from stillyou.verifiers.pointer.scoring import Gallery, Scorer
from stillyou.verifiers.pointer.settings import Settings
from stillyou.verifiers.pointer.views import VIEWS, moments
from stillyou.verifiers.signal import WINDOW, Course, Floats, Hop, Span, Verdict

COURSE = Course(enrol=72, most=240)
# There were no swipes to train or calibrate on. They can add to the doubt of typing, and never alarm alone.
TOUCH_COURSE, TOUCH_CEILING = COURSE._replace(guards=False), 0.69
RECENT = 4  # hops that must fit by themselves too, for a window to be familiar
FAMILIAR = 0.3  # doubt

_LAST = np.array([np.arange(WINDOW) >= WINDOW - length for length in (WINDOW, RECENT)], np.float32)
_EMBEDDED_AT_ONCE = 16  # more would leave the processor's cache


class PointerSignal:
    traits: tuple[str, ...] = TRAITS

    def __init__(self, model: Model) -> None:
        self.model, self.settings, self._encoder = model, model.settings(Settings), model.graph("encoder.onnx")
        self.scorer = Scorer(self.settings)
        self.width, self.absorb, self.follow = self.scorer.width, self.scorer.absorb, self.scorer.follow

    def cutter(self) -> PointerCutter:
        return PointerCutter(self.settings.hop_ms)

    def assess(self, hops: Sequence[Hop]) -> None:
        assess(hops, self.settings.hop_ms)

    def embed(self, hops: Sequence[Hop]) -> Floats:
        embeddings = np.empty((len(hops), self.width), np.float32)
        for start in range(0, len(hops), _EMBEDDED_AT_ONCE):
            traces = [hop.samples for hop in hops[start : start + _EMBEDDED_AT_ONCE]]
            inputs = {}
            for view, (columns, hop_of) in zip(VIEWS, moments(traces), strict=True):
                inputs[view] = columns
                inputs[f"{view}_hops"] = (np.arange(len(traces))[:, None] == hop_of).astype(np.float32)
            embeddings[start : start + len(traces)] = self._encoder.run(None, inputs)[0]
        return embeddings

    def course(self, context: str) -> Course:
        return TOUCH_COURSE if context == TOUCH else COURSE

    def gallery(self, context: str, templates: Sequence[Floats]) -> tuple[Gallery, float]:
        ceiling = TOUCH_CEILING if context == TOUCH else np.inf
        return self.scorer.gallery(np.stack(templates), self.settings.drift), ceiling

    def judge(self, galleries: Sequence[tuple[Gallery, float]], spans: Sequence[Span]) -> list[Verdict]:
        """The whole window is held against the template that suits it best. Fewer hops raise less doubt."""
        counts = [len(gallery.means) for gallery, _ in galleries]
        rows = Gallery(*(np.concatenate(parts)[:, None] for parts in zip(*(g for g, _ in galleries), strict=True)))
        present = np.array([span.weights for span in spans]) > 0
        sums = (_LAST * present[:, None]) @ np.array([span.embeddings for span in spans])
        suspicions = self.scorer.suspicion(rows, sums.repeat(counts, 0))
        doubts = ((suspicions - self.settings.usual) / (self.settings.alarm - self.settings.usual)).tolist()
        verdicts = []
        for (_, ceiling), end, count, hops in zip(
            galleries, accumulate(counts), counts, present.sum(1).tolist(), strict=True
        ):
            own = doubts[end - count : end]
            whole, recent = best = min(own)
            familiar = hops == WINDOW and max(whole, recent) < FAMILIAR and ceiling > 1
            verdicts.append(Verdict(min(whole * (hops / WINDOW) ** 0.5, ceiling), own.index(best), familiar))
        return verdicts

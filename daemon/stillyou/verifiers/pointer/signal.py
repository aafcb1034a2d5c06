"""The pointer as a continuous signal: how much to learn, and when evidence becomes doubt."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stillyou.verifiers.model import Model
from stillyou.verifiers.pointer import template
from stillyou.verifiers.pointer.assess import TOUCH, TRAITS, assess
from stillyou.verifiers.pointer.cutter import PointerCutter
from stillyou.verifiers.pointer.scoring import Gallery, Scorer
from stillyou.verifiers.pointer.settings import Settings
from stillyou.verifiers.pointer.views import VIEWS, moments
from stillyou.verifiers.signal import WINDOW, Course, Floats, Hop, Span, Verdict

# There were no swipes to train or calibrate on. They can add to the doubt of typing, and never alarm alone.
TOUCH_CEILING = 0.69
MATURE = 0.7  # a template that is excused more than this finds nobody familiar

_EMBEDDED_AT_ONCE = 8  # more would leave the processor's cache


class PointerSignal:
    traits: tuple[str, ...] = TRAITS
    absorb, follow = staticmethod(template.absorb), staticmethod(template.follow)

    def __init__(self, model: Model) -> None:
        self.model, self.settings, self._encoder = model, model.settings(Settings), model.graph("encoder.onnx")
        self.scorer = Scorer(self.settings)
        self.width = self.scorer.width
        self._last = np.array([np.arange(WINDOW) >= WINDOW - hops for hops in self.settings.spans], np.float32)
        self._lenience, self._youth = np.array(self.settings.lenience).T, np.array(self.settings.youth).T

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
        return Course(self.settings.enrol, self.settings.most, guards=context != TOUCH)

    def gallery(self, context: str, templates: Sequence[Floats]) -> tuple[Gallery, str]:
        return self.scorer.gallery(templates), context

    def judge(self, galleries: Sequence[tuple[Gallery, str]], spans: Sequence[Span]) -> list[Verdict]:
        """The most doubtful span decides, against the template that suits the hops best."""
        settings, counts = self.settings, [len(gallery.means) for gallery, _ in galleries]
        rows = Gallery(*map(np.concatenate, zip(*(gallery for gallery, _ in galleries), strict=True)))
        pooled = self._last * (np.array([span.weights for span in spans]) > 0)[:, None]
        sums, hops = pooled @ np.array([span.embeddings for span in spans]), pooled.sum(2)
        suspicions, shown = self.scorer.suspicion(rows, sums.repeat(counts, 0))
        youth = np.interp(rows.weights.max((1, 2)), *self._youth)
        worst = ((suspicions - np.interp(hops, *self._lenience).repeat(counts, 0)).max(1) - youth).tolist()
        sure = (shown.all(1) & (youth < MATURE)).tolist()
        verdicts = []
        for (_, context), end, count, present in zip(galleries, accumulate(counts), counts, hops[:, -1], strict=True):
            own = worst[end - count : end]
            best = own.index(suspicion := min(own))
            doubt = (suspicion - settings.calm) / (settings.alarm - settings.calm)
            familiar = present == WINDOW and suspicion < settings.familiar and sure[end - count + best]
            touch = context == TOUCH
            verdicts.append(Verdict(min(doubt, TOUCH_CEILING) if touch else doubt, best, bool(familiar) and not touch))
        return verdicts

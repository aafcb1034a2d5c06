"""Typing as a continuous signal: how much to learn, and when evidence becomes doubt."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stillyou.verifiers.keys import template
from stillyou.verifiers.keys.assess import TRAITS, assess
from stillyou.verifiers.keys.cutter import KeysCutter, stack
from stillyou.verifiers.keys.scoring import Gallery, Scorer
from stillyou.verifiers.model import Model
from stillyou.verifiers.signal import WINDOW, Course, Floats, Hop, Span, Verdict

SPANS = (1, 2, 4, 8, WINDOW)  # hops
# The log-likelihood ratio at which a span of each weight alarms. A short one catches a stranger quickly
# but must be sure, since any owner types an odd hop; a long one catches a look-alike.
ALARM_AT = {0: -16.0, 1: -6.0, 2: -4.7, 4: -3.3, 8: -1.8, 16: -0.4}
PER_DOUBT = 8.0  # of the ratio; an owner is usually about this far from an alarm
FAMILIAR = 4.0  # the ratio that a whole window needs to teach its template
TOUCH_LENIENCE = 2.0  # there was no typing on touch screens to train or calibrate on
COURSE = Course(enrol=26, grace=8, most=80, recognise=3.5)

_LAST = np.array([np.arange(WINDOW) >= WINDOW - length for length in SPANS], np.float32)
_ALARMS = np.array(list(ALARM_AT.items())).T
_EMBEDDED_AT_ONCE = 64  # more would leave the processor's cache


class KeysSignal:
    traits: tuple[str, ...] = TRAITS
    assess = staticmethod(assess)
    absorb = staticmethod(template.absorb)
    follow = staticmethod(template.follow)

    def __init__(self, model: Model) -> None:
        self.model, self.scorer, self._encoder = model, Scorer(model), model.graph("encoder.onnx")
        self.width: int = self._encoder.get_outputs()[0].shape[1]

    def cutter(self) -> KeysCutter:
        return KeysCutter()

    def embed(self, hops: Sequence[Hop]) -> Floats:
        embeddings = np.empty((len(hops), self.width), np.float32)
        for start in range(0, len(hops), _EMBEDDED_AT_ONCE):
            part = slice(start, start + _EMBEDDED_AT_ONCE)
            embeddings[part] = self._encoder.run(None, {"strokes": stack(hops[part])})[0]
        return embeddings

    def course(self, context: str) -> Course:
        return COURSE

    def gallery(self, context: str, templates: Sequence[Floats]) -> Gallery:
        return self.scorer.gallery(np.stack(templates), TOUCH_LENIENCE if context == "touch" else 0.0)

    def judge(self, galleries: Sequence[Gallery], spans: Sequence[Span]) -> list[Verdict]:
        """Each span is held against the template that suits it best; the most doubtful span decides."""
        counts = [len(gallery) for gallery in galleries]
        mix = _LAST * np.array([span.weights for span in spans])[:, None]
        sums, weights = mix @ np.array([span.embeddings for span in spans]), mix.sum(2)
        ratios = self.scorer.ratio(np.concatenate(galleries), sums.repeat(counts, 0), weights.repeat(counts, 0) + 1e-6)
        starts, fits = [0, *accumulate(counts[:-1])], ratios.sum(1).tolist()
        own = (fits[start : start + count] for start, count in zip(starts, counts, strict=True))
        fitting = [each.index(max(each)) for each in own]
        doubts = 1 + (np.interp(weights, *_ALARMS) - np.maximum.reduceat(ratios, starts)).max(1) / PER_DOUBT
        familiar = ratios[np.add(starts, fitting), -1] > FAMILIAR
        return list(map(Verdict, doubts.tolist(), fitting, familiar.tolist()))

"""Typing as a continuous signal: how much to learn, and when evidence becomes doubt."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from stillyou.verifiers.keys import template
from stillyou.verifiers.keys.assess import TRAITS, assess
from stillyou.verifiers.keys.cutter import KeysCutter, stack
from stillyou.verifiers.keys.scoring import Gallery, Scorer
from stillyou.verifiers.model import BadModel, Model
from stillyou.verifiers.signal import WINDOW, Course, Floats, Hop, Span, Verdict

FILES = {"encoder.onnx", "head.onnx", "cohort.npy", "calibration.npy"}
SPANS = (1, 2, 4, 8, WINDOW)  # hops
# The log-likelihood ratio at which a span of each weight alarms. A short one catches a stranger quickly
# but must be sure, since any owner types an odd hop; a long one catches a look-alike.
ALARM_AT = {0: -16.0, 1: -6.4, 2: -5.0, 4: -3.6, 8: -2.1, 16: -0.7}
PER_DOUBT = 6.0  # of the ratio; an owner is usually a little further than this from an alarm
FAMILIAR = 4.0  # the ratio that a whole window needs to teach its template; less lets look-alikes teach it
TOUCH_LENIENCE = 2.0  # there was no typing on touch screens to train or calibrate on
COURSE = Course(enrol=28, grace=8, most=80, recognise=3.5)

_LAST = np.array([np.arange(WINDOW) >= WINDOW - length for length in SPANS], np.float32)
_ALARMS = np.array(list(ALARM_AT.items())).T
_EMBEDDED_AT_ONCE = 64  # more would leave the processor's cache


class KeysSignal:
    traits: tuple[str, ...] = TRAITS
    assess = staticmethod(assess)
    absorb = staticmethod(template.absorb)
    follow = staticmethod(template.follow)

    def __init__(self, model: Model) -> None:
        if missing := sorted(FILES - model.files.keys()):
            raise BadModel(f"the model in {model.origin} is not one for typing: it lacks {', '.join(missing)}")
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

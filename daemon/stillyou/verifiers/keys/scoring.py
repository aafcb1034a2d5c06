"""How much pooled typing speaks for a template's owner against everyone else, as a log-likelihood ratio."""

import io

import numpy as np

from stillyou.verifiers.keys import template
from stillyou.verifiers.keys.settings import Settings
from stillyou.verifiers.model import Model
from stillyou.verifiers.signal import Floats

# Templates ready to be compared, one a row: a direction, and then the facts that `Scorer.gallery` lists.
Gallery = Floats
_FACTS = 6


def direction(sums: Floats) -> Floats:
    """The unit vectors of pooled embeddings. An embedding's last value is no part of it: see `Scorer.evidence`."""
    vectors = sums[..., :-1]
    units: Floats = vectors * (np.vecdot(vectors, vectors) + 1e-12)[..., None] ** -0.5
    return units


def crowd(directions: Floats, cohort: Floats, sharpness: float) -> Floats:
    """How like the cohort's nearest members each direction is: a soft maximum of cosines. One member a column."""
    cosines = directions.reshape(-1, directions.shape[-1]) * sharpness @ cohort
    soft: Floats = np.log(np.exp(cosines, out=cosines).sum(1) / cohort.shape[1]) / sharpness
    return soft.reshape(directions.shape[:-1])


class Scorer:
    def __init__(self, model: Model) -> None:
        self.settings = model.settings(Settings)
        self._head = model.graph("head.onnx")
        self._cohort: Floats = np.load(io.BytesIO(model.files["cohort.npy"])).astype(np.float32)
        self._columns = np.ascontiguousarray(self._cohort.T)
        self._calibration: Floats = np.load(io.BytesIO(model.files["calibration.npy"]))

    def head(self, differences: Floats) -> Floats:
        """TypeNet II's likeness, from |e1 - e2| along the last axis."""
        scores: Floats = self._head.run(None, {"differences": differences.reshape(-1, differences.shape[-1])})[0]
        return scores.reshape(differences.shape[:-1])

    def gallery(self, templates: Floats, lenience: float = 0.0) -> Gallery:
        sums, weights = template.pooled(templates)
        directions = direction(sums)
        cohort = self.head(np.abs(directions[:, None] - self._cohort))
        steadiness = template.steadiness(templates, self.settings.usual_steadiness)
        facts = cohort.mean(1), cohort.std(1), steadiness, weights**-0.5, sums[:, -1] / weights
        return np.column_stack([directions, *facts, np.full_like(weights, lenience)])

    def evidence(self, gallery: Gallery, sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """What is known of row i of the spans against template i: its terms, and the conditions that weigh them.

        A score must clear the template's Z-norm threshold, be as high as so steady an owner's should be, and
        beat the span's likeness to the cohort. Less typing, and typing whose codes are unknown, proves less.
        """
        directions = direction(sums)
        mean, deviation, steadiness, youth, known, _ = gallery[:, -_FACTS:].T[..., None]
        terms, conditions = np.ones((6, *weights.shape), np.float32), np.ones((5, *weights.shape), np.float32)
        terms[1] = self.head(np.abs(directions - gallery[:, None, :-_FACTS]))
        terms[2] = crowd(directions, self._columns, self.settings.crowd_sharpness)
        terms[3], terms[4], terms[5] = mean, deviation, steadiness
        seen = np.clip(sums[..., -1] / weights, 0, 1)
        conditions[1], conditions[2] = np.maximum(weights, 0.75) ** -0.5, youth
        conditions[3], conditions[4] = 1 - np.minimum(seen, known), np.abs(seen - known)
        return terms, conditions

    def ratio(self, gallery: Gallery, sums: Floats, weights: Floats) -> Floats:
        """Above 0, a span is likelier the owner's than a stranger's."""
        terms, conditions = self.evidence(gallery, sums, weights)
        weighed = self._calibration @ conditions.reshape(len(conditions), -1)
        lenience = gallery[:, -1:] + self.settings.code_lenience * np.maximum(2 * conditions[4] - 1, 0)
        ratios: Floats = (terms * weighed.reshape(terms.shape)).sum(0) + lenience
        return ratios

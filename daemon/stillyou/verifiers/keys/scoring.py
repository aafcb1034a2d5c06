"""How much pooled typing speaks for a template's owner against everyone else, as a log-likelihood ratio."""

import io

import numpy as np

from stillyou.verifiers.keys import template
from stillyou.verifiers.keys.settings import Settings
from stillyou.verifiers.model import Model
from stillyou.verifiers.signal import Floats

# Templates ready to be compared, one a row: a direction, and then the facts that `Scorer.gallery` lists.
Gallery = Floats
_FACTS = 8
_TERMS, _CONDITIONS = 6, 7
# An embedding describes the typist, and ends with what is known of the text: how far it is from running prose (which
# models of the first release lack, and make no use of), and its share of known key codes.
FRAGMENTED, KNOWN = -2, -1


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
        calibration = np.load(io.BytesIO(model.files["calibration.npy"]))
        self._calibration = np.zeros((_TERMS, _CONDITIONS), np.float32)
        self._calibration[:, : calibration.shape[1]] = calibration  # the first release's have fewer conditions
        self._allowances = np.array(self.settings.fragment_lenience).T
        self.size: int = self._cohort.shape[1]  # of the part of an embedding that describes the typist

    def direction(self, sums: Floats) -> Floats:
        """That part of pooled embeddings, as unit vectors."""
        vectors = sums[..., : self.size]
        units: Floats = vectors * (np.vecdot(vectors, vectors) + 1e-12)[..., None] ** -0.5
        return units

    def _clarity(self, sums: Floats, weights: Floats) -> Floats:
        """The log of the mean embedding's length, which is short if the typing says little or its hops disagree."""
        vectors = sums[..., : self.size]
        energy = np.vecdot(vectors, vectors) / (self.size * weights * weights)
        clarity: Floats = np.log(np.minimum(np.maximum(energy, 0.08), 2.5)) / 2  # the range that was calibrated
        return clarity

    def head(self, differences: Floats) -> Floats:
        """TypeNet II's likeness, from |e1 - e2| along the last axis."""
        scores: Floats = self._head.run(None, {"differences": differences.reshape(-1, differences.shape[-1])})[0]
        return scores.reshape(differences.shape[:-1])

    def gallery(self, templates: Floats, lenience: float = 0.0) -> Gallery:
        sums, weights = template.pooled(templates)
        directions = self.direction(sums)
        cohort = self.head(np.abs(directions[:, None] - self._cohort))
        steadiness = template.steadiness(templates, self.settings.usual_steadiness)
        facts = cohort.mean(1), cohort.std(1), steadiness, weights**-0.5, self._clarity(sums, weights)
        text = sums[:, [KNOWN, FRAGMENTED]] / weights[:, None]
        return np.column_stack([directions, *facts, text, np.full_like(weights, lenience)])

    def evidence(self, gallery: Gallery, sums: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """What is known of row i of the spans against template i: its terms, and the conditions that weigh them.

        A score must clear the template's Z-norm threshold, be as high as so steady an owner's should be, and
        beat the span's likeness to the cohort. Typing that is short, unclear or without key codes proves less.
        """
        directions = self.direction(sums)
        mean, deviation, steadiness, youth, clarity, known, _, _ = gallery[:, -_FACTS:].T[..., None]
        both = np.ones((_TERMS + _CONDITIONS, *weights.shape), np.float32)
        terms, conditions = both[:_TERMS], both[_TERMS:]
        terms[1] = self.head(np.abs(directions - gallery[:, None, :-_FACTS]))
        terms[2] = crowd(directions, self._columns, self.settings.crowd_sharpness)
        terms[3], terms[4], terms[5] = mean, deviation, steadiness
        seen = np.minimum(np.maximum(sums[..., KNOWN] / weights, 0), 1)
        conditions[1], conditions[2] = np.maximum(weights, 0.75) ** -0.5, youth
        conditions[3], conditions[4] = 1 - np.minimum(seen, known), np.abs(seen - known)
        conditions[5], conditions[6] = self._clarity(sums, weights), clarity
        return terms, conditions

    def ratio(self, gallery: Gallery, sums: Floats, weights: Floats) -> Floats:
        """Above 0, a span is likelier the owner's than a stranger's."""
        terms, conditions = self.evidence(gallery, sums, weights)
        weighed = self._calibration @ conditions.reshape(len(conditions), -1)
        lenience = gallery[:, -1:] + self.settings.code_lenience * np.maximum(2 * conditions[4] - 1, 0)
        lenience += self.settings.codeless_lenience * conditions[3]
        ratios: Floats = (terms * weighed.reshape(terms.shape)).sum(0) + lenience
        return ratios

    def allowance(self, gallery: Gallery, sums: Floats, weights: Floats) -> Floats:
        """How much less is asked of spans that are more broken up than the typing that a template learned."""
        allowed: Floats = np.interp(sums[..., FRAGMENTED] / weights - gallery[:, -2:-1], *self._allowances)
        return allowed

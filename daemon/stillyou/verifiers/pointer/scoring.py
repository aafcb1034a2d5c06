"""Templates, and how much pooled hops speak for a template's owner.

An embedding holds each view's mean times its weight, and then the four weights, so hops pool by addition. A template
holds such a sum, then the sum of weighted squares and the count of hops. No single hop can be recovered from it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stillyou.verifiers.pointer.settings import Settings
from stillyou.verifiers.signal import Span

Array = NDArray[Any]

FOLLOW_RATE = 0.1  # of the way to a familiar span
LEASH = 1.0  # how far a template may stray from what was verified, in standard deviations of a task's drift
ASSUMED_HOPS = 4  # a young template's scatter is drawn towards the usual one, as if it had seen so many such hops
_NONE = 1e-6  # the weight of a view that saw nothing


class Gallery(NamedTuple):
    """Templates ready to be compared, one a row."""

    means: Array
    weights: Array  # by view
    sharpness: Array  # what a squared difference counts in each dimension, by the owner's own scatter
    expected: Array  # where the owner's samples should lie, by what is known of people in general
    unsure: Array  # and the variance of that


class Scorer:
    def __init__(self, settings: Settings) -> None:
        views = settings.views.values()
        self._settings, self._sizes = settings, np.array([len(view.spread) for view in views], np.float32)
        self._spread = np.concatenate([view.spread for view in views], dtype=np.float32)
        self._size, self.width = len(self._spread), len(self._spread) + len(views)
        self._to_dimensions = np.eye(len(views), dtype=np.float32).repeat(self._sizes.astype(int), axis=1)
        self._to_views = np.ascontiguousarray(self._to_dimensions.T)
        self._in_score, self._in_doubt, self._own_in_doubt = np.array(
            [(view.in_score, view.in_doubt, view.own_in_doubt) for view in views], np.float32
        ).T

    def absorb(self, template: Array | None, span: Span) -> Array:
        hops = span.embeddings[span.weights > 0]
        means, weights = self._split(hops)
        squares = (means * hops[:, : self._size]).sum(0)
        sums = np.concatenate([hops.sum(0), squares, (weights > _NONE).sum(0)], dtype=np.float32)
        return sums if template is None else template + sums

    def follow(self, template: Array, anchor: Array, span: Span) -> Array:
        """Only the means move: a span that was chosen for fitting well would flatter the owner's scatter."""
        (means, weights), verified = self._split(template[: self.width]), self._split(anchor[: self.width])[0]
        seen, evidence = self._split(span.embeddings.sum(0))
        away = means + FOLLOW_RATE * self._each(evidence > 1) * (seen - means) - verified
        strayed = np.sqrt(self._mean(away * away) / self._settings.drift)
        moved = verified + away / self._each(np.maximum(strayed / LEASH, 1))
        followed, weights = template.copy(), self._each(weights)
        followed[: self._size] = moved * weights
        followed[self.width : self.width + self._size] += (moved * moved - means * means) * weights
        return followed

    def gallery(self, templates: Array, drift: float) -> Gallery:
        means, weights = self._split(templates[:, : self.width])
        squares, hops = np.split(templates[:, self.width :], [self._size], axis=1)
        scatter = np.maximum(squares - self._each(weights) * means * means, 0) + ASSUMED_HOPS
        scatter /= self._each(np.maximum(hops - 1, 0) + ASSUMED_HOPS)
        scatter = 0.7 * scatter + 0.3 * self._each(self._mean(scatter))
        # Dimensions count as far as people differ in them more than the owner does from hop to hop.
        telling = self._spread / (self._spread + scatter / 15)
        sharpness = telling / (scatter * self._each(telling @ self._to_views))
        noise = drift + self._each(1 / weights)
        kept = self._spread / (self._spread + noise)
        return Gallery(means, weights, sharpness, kept * self._of_usual_length(means, noise), kept * noise)

    def score(self, gallery: Gallery, sums: Array) -> Array:
        """For samples of one task: above 0, a sample is likelier the owner's than a stranger's."""
        return np.asarray(self._ratios(gallery, *self._split(sums), drift=0) @ self._in_score)

    def suspicion(self, gallery: Gallery, sums: Array) -> Array:
        """For row i of the sums against template i. It is high if the hops are unlike the owner in both ways."""
        ratios, distances = self.evidence(gallery, sums)
        return np.asarray(distances @ self._own_in_doubt - ratios @ self._in_doubt)

    def evidence(self, gallery: Gallery, sums: Array) -> tuple[Array, Array]:
        """For each view: the log-likelihood ratio for each dimension, and the log of the distance from the owner.

        The ratio rests on how people differ in the training set's game, and all other work looks alike beside that.
        The distance rests on the owner's own hops, and so suits their work, but any new task lengthens it.
        """
        means, weights = self._split(sums)
        chance = 1 / weights + 1 / gallery.weights + 0.1
        squares = np.square(means - gallery.means) * gallery.sharpness
        distances = np.log(squares @ self._to_views / chance + 0.1) * (chance < 100)
        return self._ratios(gallery, means, weights, self._settings.drift) / self._sizes, distances

    def _ratios(self, gallery: Gallery, means: Array, weights: Array, drift: float) -> Array:
        """Probabilistic LDA, for each view. One that either side lacks gives 0."""
        noise = drift + self._each(1 / weights)
        means = self._of_usual_length(means, noise)
        anyone, owner = noise + self._spread, noise + gallery.unsure
        terms = means * means / anyone - np.square(means - gallery.expected) / owner + np.log(anyone / owner)
        return np.asarray(terms @ self._to_views / 2)

    def _of_usual_length(self, means: Array, noise: Array) -> Array:
        """Or a machine or task that is unlike all in the training set would outweigh the person."""
        return means * self._each((self._mean(means * means / (self._spread + noise)) + 1e-3) ** -0.5)

    def _split(self, sums: Array) -> tuple[Array, Array]:
        weights = np.maximum(sums[..., self._size :], _NONE)
        return sums[..., : self._size] * self._each((weights > _NONE) / weights), weights

    def _each(self, by_view: Array) -> Array:
        return by_view @ self._to_dimensions

    def _mean(self, by_dimension: Array) -> Array:
        return by_dimension @ self._to_views / self._sizes

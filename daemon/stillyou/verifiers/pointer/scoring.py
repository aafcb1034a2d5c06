"""How much pooled hops speak against a template's owner.

A view's *distance* knows how the owner's own work varies: it discounts whatever changes from one of their blocks to the
next. It is the log of the sample's squared distance from the owner over that from the average person, so a task that
is unlike anyone's lengthens both, and counts for little.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stillyou.verifiers.pointer.settings import Settings
from stillyou.verifiers.pointer.template import BLOCKS

Array = NDArray[Any]

NONE = 1e-6  # the weight of a view that saw nothing
_TINY = 1e-4  # of a mean square


class Gallery(NamedTuple):
    """Templates ready to be compared, one a row."""

    means: Array
    habits: Array  # for each view, `BLOCKS` rows that span the owner's variation; a distance leaves out their part
    distinct: Array  # by view, the log of how far the owner is from the average person, in their own scatter
    weights: Array  # by view


class Scorer:
    def __init__(self, settings: Settings) -> None:
        views, self._settings = settings.views.values(), settings
        sizes = [len(view.spread) for view in views]
        self.spread = np.concatenate([view.spread for view in views], dtype=np.float32)
        self.width, self._parts = len(self.spread) + len(views), [slice(*e) for e in pairwise([0, *accumulate(sizes)])]
        self._to_dimensions = np.eye(len(views), dtype=np.float32).repeat(sizes, axis=1)
        self._to_means = np.ascontiguousarray(self._to_dimensions.T / np.array(sizes, np.float32))
        self._telling = np.sqrt(self.spread / (self.spread + settings.noise))  # as far as people differ in a dimension
        self._usual, self._range, self._counts = np.array([(v.usual, v.range, v.in_doubt) for v in views], np.float32).T

    def gallery(self, templates: Sequence[Array]) -> Gallery:
        blocks = np.zeros((len(templates), BLOCKS, self.width), np.float32)
        for rows, template in zip(blocks, templates, strict=True):
            rows[: len(template)] = template
        (means, weights), (each, counts) = self.split(blocks.sum(1, keepdims=True)), self.split(blocks)
        changes = (each - means) * self._telling * self.each(np.sqrt(counts) * (counts > NONE))
        variation = self.mean(changes * changes).sum(1, keepdims=True) + 1
        habits = np.empty_like(changes)
        for view, part in enumerate(self._parts):  # Woodbury's form of the inverse of a shrunk covariance
            floor = self._settings.shrinkage * variation[..., view, None] * np.eye(BLOCKS)
            root = np.linalg.cholesky(changes[..., part] @ changes[..., part].mT + floor)
            habits[..., part] = np.linalg.inv(root).astype(np.float32) @ changes[..., part]
        scatter = variation / ((counts > NONE).sum(1, keepdims=True, dtype=np.float32) + 1)
        return Gallery(means, habits, self._log_lengths(means, habits) - np.log(scatter), weights)

    def distances(self, gallery: Gallery, sums: Array) -> tuple[Array, Array]:
        """For each template, each of its samples and each view: the distance, and the weight that both sides have."""
        means, weights = self.split(sums)
        lengths = self._log_lengths(np.concatenate([means - gallery.means, means], axis=1), gallery.habits)
        return lengths[:, : sums.shape[1]] - lengths[:, sums.shape[1] :], np.minimum(weights, gallery.weights)

    def suspicion(self, gallery: Gallery, sums: Array) -> tuple[Array, Array]:
        """In standard deviations of what owners raise, over the views that both sides show; and whether there are any.

        The threshold follows the owner, as with Z-norm: one who is far from the crowd is held more closely to it.
        """
        distances, weights = self.distances(gallery, sums)
        deviations = (distances + self._settings.z_norm * gallery.distinct - self._usual) / self._range
        counts = self._counts * (weights > self._settings.least_weight)
        return (deviations * counts).sum(2) / np.sqrt((counts * counts).sum(2) + 0.1), counts.any(2)

    def _log_lengths(self, points: Array, habits: Array) -> Array:
        points = points * self._telling
        usual = [
            np.square(points[..., part] @ habits[..., part].mT).sum(2) / len(self.spread[part]) for part in self._parts
        ]
        return np.asarray(np.log(np.maximum(self.mean(points * points) - np.stack(usual, 2), 0) + _TINY))

    def split(self, sums: Array) -> tuple[Array, Array]:
        """Pooled hops as the mean of each dimension, and the weight of each view."""
        weights = np.maximum(sums[..., len(self.spread) :], NONE)
        return sums[..., : len(self.spread)] * self.each((weights > NONE) / weights), weights

    def each(self, by_view: Array) -> Array:
        return by_view @ self._to_dimensions

    def mean(self, by_dimension: Array) -> Array:
        return by_dimension @ self._to_means

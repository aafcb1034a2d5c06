"""Finding a pen by its shape, since a clear one has the colour of whatever lies behind it.

A pen is two long, parallel edges that run over the hand and on beyond it. Fingers do not go on beyond the hand,
and the lines of a desk or of paper do not run over it.
"""

import cv2
import numpy as np

from stillyou.verifiers.grip.photo import Mask, Pixels

WIDTHS = range(5, 33)  # pixels at the working size
SHORTEST = 45  # pixels of both edges, over the hand and beyond it
SLANTS = np.radians(np.arange(0, 180, 0.5))
PARALLEL = np.radians(12)  # between an edge and a slant that it votes for
CROSSING = 15  # pixels of it that must show on each side of the hand's outline
BREAK = 9  # pixels along a pen without an edge, at most


def _edges(lab: Pixels) -> tuple[Pixels, Pixels]:
    """The place of each pixel on an edge, as x + iy, and the direction across the edge."""
    channels = (np.dstack([40 * np.log(lab[..., 0] + 15), lab[..., 1:]]) * 8).astype(np.float32)  # alike in any light
    by_x, by_y = cv2.Sobel(channels, -1, 1, 0), cv2.Sobel(channels, -1, 0, 1)
    rows, columns = np.nonzero(cv2.Canny(by_x.astype(np.int16), by_y.astype(np.int16), 30, 60, L2gradient=True))
    slopes = by_x[rows, columns] + 1j * by_y[rows, columns]
    return columns + 1j * rows, np.angle((slopes**2).sum(-1)) / 2


def _lengths(places: Pixels, normals: Pixels, reach: int) -> Pixels:
    """Hough's transform: the length of edge on each line, by its slant and its distance from the corner."""
    step = SLANTS[1]
    near = np.arange(-round(PARALLEL / step), round(PARALLEL / step) + 1)
    slants = (np.rint(normals / step).astype(np.intp)[:, None] + near) % len(SLANTS)
    distances = np.rint((places[:, None] * np.exp(-1j * SLANTS)[slants]).real).astype(np.intp) + reach
    votes = np.bincount((slants * 2 * reach + distances).ravel(), minlength=len(SLANTS) * 2 * reach)
    return cv2.filter2D(votes.reshape(len(SLANTS), -1).astype(np.float32), -1, np.array([[0.7, 1, 0.7]]))


def find_pen(lab: Pixels, hand: Mask) -> Mask:
    """`hand` has no gaps as narrow as a pen. The answer is empty if there is no pen."""
    places, normals = _edges(lab)
    at, reach = (places.imag.astype(np.intp), places.real.astype(np.intp)), int(np.hypot(*hand.shape)) + 2
    inside, outside = (cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, 3)[at] > 3 for side in (hand, ~hand))
    over, beyond = (_lengths(places[side], normals[side], reach) for side in (inside, outside))

    # Each edge must show over the hand and beyond it. Of such pairs, the longest and widest is the barrel.
    lines = np.where(np.minimum(over, beyond) > SHORTEST, np.sqrt(over * beyond), 0)
    slants = np.flatnonzero(lines.any(1))
    pairs = np.array([np.minimum(lines[slants], np.roll(lines[slants], -width, 1)) * width**0.6 for width in WIDTHS])
    if not pairs.any():
        return np.zeros_like(hand)
    width, row, first = np.unravel_index(pairs.argmax(), pairs.shape)
    slant, half = SLANTS[slants[row]], WIDTHS[width] / 2

    def turned(points: Pixels) -> tuple[Pixels, Pixels]:
        """How far from the pen's axis, and how far along it."""
        points = points * np.exp(-1j * slant)
        return abs(points.real + reach - first - half), np.rint(points.imag).astype(np.intp) + reach

    off, along = turned(places)
    askew = abs(np.sin(normals - slant))
    shown = np.where(inside, (abs(off - half) < 2) & (askew < 0.2), (off < half + 2) & (askew < 0.6))
    all_off, all_along = turned(np.arange(hand.shape[1]) + 1j * np.arange(hand.shape[0])[:, None])
    band = all_off <= half
    held = np.unique(all_along[band & hand])
    if not any(CROSSING <= np.isin(run, held).sum() <= len(run) - CROSSING for run in _runs(along[shown])):
        return np.zeros_like(hand)  # such as a finger in line with the ribs of a sleeve
    seen = np.intersect1d(max(_runs(np.append(along[shown], held)), key=len), along[shown])  # fingers may hide a part
    return np.asarray(band & (all_along >= seen.min(initial=2 * reach)) & (all_along <= seen.max(initial=0)))


def _runs(places: Pixels) -> list[Pixels]:
    places = np.unique(places)
    return np.split(places, (np.diff(places) > BREAK).nonzero()[0] + 1)

"""31 geometric features of hand, thumb and pen, and two patches of skin."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stillyou.messages.wire import Payload
from stillyou.verifiers.answers import Array
from stillyou.verifiers.grip.photo import Mask, Pixels, read
from stillyou.verifiers.grip.segment import Regions, morph, outlines, segment, solidity

Points = NDArray[np.complex128]  # x + iy, so that turning and scaling are one division

PATCHES = (0.0, 0.8)  # along the hand, in palm radii: the middle of the hand, and the base of the fingers
PATCH, SLACK = 32, 14  # pixels; a patch is matched within its slack
TURNS = (-9, 0, 9)  # degrees
PATCH_RADII = 1.2  # across a patch
WRIST = -1.0  # palm radii; the arm behind it is cut off
NOTCH = 61  # pixels
FINGERPRINT = 8  # of the photo's lowest spatial frequencies, each way


class Grip(NamedTuple):
    geometry: Array
    patches: Array
    fingerprint: Array


def _points(mask: Mask) -> Points:
    rows, columns = np.nonzero(mask)
    return columns + 1j * rows


def _slant(pen: Points) -> float:
    """Twice its angle, since a pen has no front."""
    return float(np.angle(((pen - pen.mean()) ** 2).sum()))


def _to_tip(pen: Points) -> complex:
    """The end of the pen that is nearer the palm."""
    axis = np.exp(0.5j * _slant(pen))
    along = ((pen - pen.mean()) / axis).real
    return complex(min(pen.mean() + axis * along.min(), pen.mean() + axis * along.max(), key=abs))


def _to_fingers(regions: Regions, centre: complex) -> complex:
    """Where the hand reaches farthest, on the side away from where the arm comes in."""
    edge = regions.arm.copy()
    edge[2:-2, 2:-2] = False
    hand = _points(regions.hand) - centre
    forward = centre - _points(edge).mean() if edge.any() else hand.mean()
    ahead = hand[(hand * np.exp(-1j * np.angle(forward))).real >= 0]
    return complex((ahead * np.abs(ahead)).sum())


def _palm(regions: Regions, by_pen: bool) -> tuple[complex, complex]:
    """The centre of the largest disc in the hand, and its radius that points forward.

    A fist is round, and its sleeve is lost in a cluttered scene. So a pen's tip is the better guide, and the notches
    between curled fingers, which come and go with the light, do not count.
    """
    by_pen &= bool(regions.pen.any())
    hand = morph(regions.hand, cv2.MORPH_CLOSE, NOTCH) if by_pen else regions.hand
    depth = cv2.distanceTransform(np.pad(hand, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    centre, radius = _points(depth >= (0.7 if by_pen else 0.95) * depth.max()).mean(), float(depth.max())
    forward = _to_tip(_points(regions.pen) - centre) if by_pen else _to_fingers(regions, centre)
    return centre, radius * np.exp(1j * np.angle(forward))


def _span(values: Array) -> float:
    return float(np.ptp(values)) if values.size else 0


def _thumb(hand: Points, pixel: float) -> list[float]:
    """What stands out beside the palm, on the side that has more of it: its area, reach, angle and breadth."""
    beside = hand[(np.abs(hand) > 1.3) & (np.abs(np.angle(hand)) > 0.7)]
    thumb = max(beside[beside.imag > 0], beside[beside.imag < 0], key=len)
    if not thumb.size:
        return [0] * 4
    return [np.sqrt(thumb.size) * pixel, np.abs(thumb).max(), np.angle(thumb.mean()), np.angle(thumb).std()]


def _pen(pen: Points, pixel: float) -> list[float]:
    """Its slant, its distance from the palm, how far it reaches each way, its area."""
    if not pen.size:
        return [0] * 6
    slant = _slant(pen)
    along = pen * np.exp(-0.5j * slant)
    ends = sorted([abs(along.real.min()), abs(along.real.max())])
    return [np.cos(slant), np.sin(slant), abs(along.imag.mean()), *ends, np.sqrt(pen.size) * pixel]


def _geometry(regions: Regions, centre: complex, radius: complex) -> Array:
    """In the hand's own frame: the real axis runs forward, and the unit is the palm's radius."""
    hand, pen = ((_points(mask) - centre) / radius for mask in (regions.hand, regions.pen))
    hand, pixel = hand[hand.real > WRIST], 1 / abs(radius)
    outline, spread = outlines(regions.hand)[0], hand - hand.mean()
    whole = [
        np.log(abs(radius)),  # the camera is fixed, so size counts
        np.sqrt(hand.size) * pixel,
        np.log(cv2.arcLength(outline, closed=True) * pixel),
        solidity(outline),
        hand.real.max(),
        _span(hand.imag),
        hand.real.mean(),
        hand.imag.mean(),
        spread.real.std(),
        spread.imag.std(),
        np.mean(spread.real * spread.imag),
    ]
    widths = [np.sum(np.abs(hand.real - at) < 0.1) * pixel**2 / 0.2 for at in (-0.7, 0, 0.7, 1.4, 2.1)]
    reaches = [np.abs(hand[np.abs(np.angle(hand) - at) < 0.15]).max(initial=0) for at in (-0.6, -0.3, 0, 0.3, 0.6)]
    return np.array([*whole, *widths, *reaches, *_thumb(hand, pixel), *_pen(pen, pixel)], float)


def _patch(lightness: Pixels, centre: complex, radius: complex) -> Pixels:
    """Creases and knuckles: a band of detail, which the lighting hardly changes."""
    step, side = radius * PATCH_RADII / PATCH, PATCH + 2 * SLACK
    fine, broad = (cv2.GaussianBlur(np.log(lightness + 10), (0, 0), abs(step) * width) for width in (0.5, 2))
    offsets = np.arange(side) - side / 2
    at = (centre + step * (offsets + 1j * offsets[:, None])).astype(np.complex64)
    detail = cv2.remap(fine - broad, at.real.copy(), at.imag.copy(), cv2.INTER_LINEAR)
    return np.asarray(
        np.tanh(detail / (2 * np.median(np.abs(detail)) + 1e-3))
    )  # or the hand's outline would drown them


def _fingerprint(lightness: Pixels) -> Array:
    waves = cv2.dct(cv2.resize(lightness, (32, 32), interpolation=cv2.INTER_AREA))[:FINGERPRINT, :FINGERPRINT].ravel()[
        1:
    ]
    return np.asarray(waves / (np.linalg.norm(waves) + 1e-9), float)


def grip(sample: Payload, by_pen: bool = True) -> Grip:
    regions = segment(read(sample))
    centre, radius = _palm(regions, by_pen)
    patches = [_patch(regions.lightness, centre + along * radius, radius) for along in PATCHES]
    return Grip(_geometry(regions, centre, radius), np.array(patches, float), _fingerprint(regions.lightness))


def _match(patch: Pixels, other: Pixels) -> float:
    """The best correlation of the patch's middle anywhere in the other, turned a little either way."""
    middle, window = (len(patch) - 1) / 2, other.astype(np.float32)
    turns = (cv2.getRotationMatrix2D((middle, middle), degrees, 1) for degrees in TURNS)
    templates = (
        cv2.warpAffine(patch.astype(np.float32), turn, patch.shape)[SLACK:-SLACK, SLACK:-SLACK] for turn in turns
    )
    return max(float(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED).max()) for template in templates)


def differences(reference: Grip, other: Grip) -> Array:
    """33 of them: absolute ones for the geometry, and one less the match for each patch."""
    matches = np.fromiter(map(_match, reference.patches, other.patches), float)
    return np.concatenate([np.abs(reference.geometry - other.geometry), 1 - matches])

"""From a photo to its hand and pen. No ground and no shade of skin is assumed: both are learned from the photo."""

from typing import NamedTuple

import cv2
import numpy as np

from stillyou.verifiers.grip.pen import WIDTHS, find_pen
from stillyou.verifiers.grip.photo import Mask, Pixels, no_hand

SMALLEST_HAND = 0.03  # of the photo
BINS = np.array([14, 48, 48])  # of lightness, redness and yellowness: shading changes the first most
LOWEST, HIGHEST = np.array([0, -36, -36], np.float32), np.array([100, 60, 60], np.float32)
RIM = 12  # pixels
ROUNDS = 2
NECK = 0.16  # of the palm's breadth: what hangs on by less may be another hand


class Regions(NamedTuple):
    lightness: Pixels
    hand: Mask
    pen: Mask  # empty if there is none
    arm: Mask  # the hand with its sleeve, where the ground is plain enough to tell that


def morph(mask: Mask, operation: int, size: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
    return np.asarray(cv2.morphologyEx(mask.astype(np.uint8), operation, disc), bool)


def outlines(mask: Mask) -> list[Pixels]:
    """Largest first."""
    found, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return sorted(found, key=cv2.contourArea, reverse=True)


def _largest(mask: Mask) -> Mask:
    """The largest patch, without its holes."""
    return np.asarray(cv2.drawContours(np.zeros(mask.shape, np.uint8), outlines(mask)[:1], -1, [1], cv2.FILLED), bool)


def solidity(outline: Pixels) -> float:
    return cv2.contourArea(outline) / cv2.contourArea(cv2.convexHull(outline))


def _share(colours: Pixels, among: Pixels) -> Pixels:
    """For each pixel, how common its colour is among those that have these weights."""
    counts = np.bincount(colours.ravel(), among.ravel(), BINS.prod()).reshape(BINS)
    for axis in range(3):
        counts = counts + (np.roll(counts, 1, axis) + np.roll(counts, -1, axis)) / 3
    return np.asarray((counts / (counts.sum() + 1e-9) + 1e-7).astype(np.float32).take(colours))


def _like(colours: Pixels, these: Pixels, those: Pixels) -> Pixels:
    """From 0 to 1: whether each pixel's colour belongs with these pixels rather than with those."""
    here = _share(colours, these)
    return np.asarray(cv2.GaussianBlur(here / (here + _share(colours, those)), (0, 0), 1.5))


def _skin(lab: Pixels) -> Mask:
    """A first guess is what has a hue of skin, and is commoner in the middle than on the rim, as a wooden desk is not.

    Each round then sorts all pixels by the colours inside and outside the hand so far.
    """
    bins = ((lab - LOWEST) / (HIGHEST - LOWEST) * BINS).astype(np.intp).clip(0, BINS - 1)
    colours, red, yellow = bins @ [BINS[1] * BINS[2], BINS[2], 1], lab[..., 1], lab[..., 2]
    possible = (
        (red + yellow / 4 > 2.5) & (red < 45) & (yellow > -4 - red) & (yellow < 26 + 2 * red)
    )  # in any usual light
    likely = possible & (red + yellow / 4 > 5)
    rim, middle = np.ones(red.shape, bool), np.outer(*map(np.hanning, red.shape))
    rim[RIM:-RIM, RIM:-RIM] = False
    # A little skin on the rim is an arm, and much of it is a desk.
    as_ground = np.where(likely, min(1, 2 * likely[rim].mean()) ** 3, 1)
    skin = likely & (yellow < 4 * red) & (_like(colours, middle, rim * as_ground) > 0.6)
    for _ in range(ROUNDS):
        hand = _largest(morph(morph(skin, cv2.MORPH_OPEN, 7), cv2.MORPH_CLOSE, 7))
        inside = morph(hand, cv2.MORPH_ERODE, 7) & likely
        outside = ~morph(hand, cv2.MORPH_DILATE, 5) & (rim | ~skin)
        skin = possible & (_like(colours, inside, outside * as_ground) > 0.5)
    return morph(morph(skin, cv2.MORPH_OPEN, 5), cv2.MORPH_CLOSE, 3)


def _alone(hand: Mask) -> Mask:
    """Without the other hand, which comes in from the photo's edge and touches this one."""
    depth = cv2.distanceTransform(hand.astype(np.uint8), cv2.DIST_L2, 5)
    neck = round(NECK * min(depth.max(), *hand.shape))
    _, parts = cv2.connectedComponents((depth > neck).astype(np.uint8))
    at_edge = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    others = np.isin(parts, np.setdiff1d(at_edge, [0, parts.flat[depth.argmax()]]))
    return _largest(hand & (cv2.distanceTransform((~others).astype(np.uint8), cv2.DIST_L2, 5) > 1.5 * neck))


def _arm(lab: Pixels, hand: Mask) -> Mask:
    shadowless = lab * np.array([0.25, 1, 1], np.float32)  # a shadow changes lightness, and hardly colour
    rim = np.concatenate([shadowless[0], shadowless[-1], shadowless[:, 0], shadowless[:, -1]])
    ground = np.median(rim, 0)
    if np.mean(np.linalg.norm(rim - ground, axis=-1) < 6) < 0.5:
        return hand
    things = morph(np.linalg.norm(shadowless - ground, axis=-1) > 13, cv2.MORPH_OPEN, 3)
    return _largest(morph(hand | things, cv2.MORPH_CLOSE, 9))


def segment(lab: Pixels) -> Regions:
    smooth = cv2.GaussianBlur(lab, (0, 0), 1)
    skin = _skin(smooth)
    bridged = _largest(morph(skin, cv2.MORPH_CLOSE, WIDTHS.stop + 1))
    pen = find_pen(smooth, bridged)
    hand = _alone(_largest(skin | bridged & morph(pen, cv2.MORPH_DILATE, 7)))  # with what the pen hides
    if hand.mean() < SMALLEST_HAND:
        raise no_hand("nothing large enough has the colour of skin and stands out from the ground")
    if not pen.any() and solidity(outlines(hand)[0]) > 0.97:
        raise no_hand("the shape has no fingers or wrist")
    return Regions(lab[..., 0], hand, pen, _arm(smooth, hand))

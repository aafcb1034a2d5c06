"""From a photo to its hand and pen, against a plain ground."""

import io
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from stillyou.messages.samples import UNUSABLE, Photo
from stillyou.messages.wire import MAX_PHOTO_BYTES, BadMessage, Payload, decode

Pixels = NDArray[Any]
Mask = NDArray[np.bool_]

MOST_PIXELS = 25_000_000
SMALLEST_SIDE, WORKING_SIDE = 120, 480
SMALLEST_HAND = 0.03  # of the photo
PEN_WIDTH = 21  # pixels at the working size; a sleeve is wider


class Regions(NamedTuple):
    lightness: Pixels
    hand: Mask
    pen: Mask  # empty if there is none
    arm: Mask  # the hand with whatever it wears


def _opened(image: bytes) -> Image.Image:
    """Upright, at the working size, with anything transparent on white."""
    photo = Image.open(io.BytesIO(image), formats=["JPEG", "PNG"])
    if photo.width * photo.height > MOST_PIXELS:
        raise Image.DecompressionBombError
    photo.draft("RGB", (WORKING_SIDE, WORKING_SIDE))
    small = ImageOps.contain(ImageOps.exif_transpose(photo).convert("RGBA"), (WORKING_SIDE, WORKING_SIDE))
    return Image.alpha_composite(Image.new("RGBA", small.size, "white"), small).convert("RGB")


def read(sample: Payload) -> Pixels:
    """The photo in CIELAB."""
    image = decode(sample, Photo, MAX_PHOTO_BYTES).image
    try:
        photo = _opened(image)
    except Image.DecompressionBombError:
        raise BadMessage("too_large", f"the photo has more than {MOST_PIXELS // 10**6} megapixels") from None
    except (OSError, SyntaxError, ValueError):
        raise BadMessage("malformed", "the image is not a whole JPEG or PNG") from None
    if min(photo.size) < SMALLEST_SIDE:
        raise _no_hand("the photo is too narrow")
    return cv2.cvtColor(np.asarray(photo, np.float32) / 255, cv2.COLOR_RGB2Lab)


def _no_hand(why: str) -> BadMessage:
    return BadMessage(UNUSABLE, f"no hand was found: {why}")


def _morph(mask: Mask, operation: int, size: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
    return np.asarray(cv2.morphologyEx(mask.astype(np.uint8), operation, disc), bool)


def outlines(mask: Mask) -> list[Pixels]:
    """Largest first."""
    found, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return sorted(found, key=cv2.contourArea, reverse=True)


def _filled(shapes: list[Pixels], like: Mask) -> Mask:
    return np.asarray(cv2.drawContours(np.zeros(like.shape, np.uint8), shapes, -1, [1], cv2.FILLED), bool)


def solidity(outline: Pixels) -> float:
    return cv2.contourArea(outline) / cv2.contourArea(cv2.convexHull(outline))


def _rod(outline: Pixels) -> bool:
    breadth, length = sorted(cv2.minAreaRect(outline)[1])
    return length > max(4 * breadth, 2 * PEN_WIDTH) and cv2.contourArea(outline) > 0.6 * breadth * length


def segment(lab: Pixels) -> Regions:
    smooth = cv2.GaussianBlur(lab, (0, 0), 1)
    rim = np.concatenate([smooth[0], smooth[-1], smooth[:, 0], smooth[:, -1]])
    ground = np.median(rim, 0)
    shadowless = np.array([0.25, 1, 1], np.float32)  # a shadow changes the ground's lightness, and hardly its colour
    if np.mean(np.linalg.norm((rim - ground) * shadowless, axis=-1) < 6) < 0.5:
        raise _no_hand("the background is not plain")
    contrast = np.linalg.norm((smooth - ground) * shadowless, axis=-1)
    red, yellow = smooth[..., 1], smooth[..., 2]
    skin = (contrast > 8) & (red + yellow / 4 > 4) & (red < 42) & (yellow > -0.5 * red) & (yellow < 26 + 2 * red)
    hands = outlines(_morph(_morph(skin, cv2.MORPH_OPEN, 5), cv2.MORPH_CLOSE, 3))
    things = _morph((contrast > 13) & ~skin, cv2.MORPH_OPEN, 3)
    pen = _filled([*filter(_rod, outlines(things & ~_morph(things, cv2.MORPH_OPEN, PEN_WIDTH)))], skin)
    whole = _filled(hands, skin)
    whole |= _morph(whole, cv2.MORPH_CLOSE, PEN_WIDTH) & _morph(pen, cv2.MORPH_DILATE, 7)  # what the pen hides
    largest = outlines(whole)[:1]
    hand = _filled(largest, skin)
    if hand.mean() < SMALLEST_HAND:
        raise _no_hand("nothing large enough has the colour of skin")
    if solidity(largest[0]) > 0.97:
        raise _no_hand("the shape has no fingers or wrist")
    return Regions(lab[..., 0], hand, pen, _filled(outlines(_morph(hand | things, cv2.MORPH_CLOSE, 9))[:1], skin))

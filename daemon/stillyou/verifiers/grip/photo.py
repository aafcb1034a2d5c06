"""Opening a photo, however it was saved."""

import io
from typing import Any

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


def no_hand(why: str) -> BadMessage:
    return BadMessage(UNUSABLE, f"no hand was found: {why}")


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
    try:
        image = decode(sample, Photo, MAX_PHOTO_BYTES).image
    except BadMessage as refusal:
        if refusal.detail.endswith("`$.image`"):
            raise BadMessage("malformed", "the image must be base64, without a data: prefix or line breaks") from None
        raise
    try:
        photo = _opened(image)
    except Image.DecompressionBombError:
        raise BadMessage("too_large", f"the photo has more than {MOST_PIXELS // 10**6} megapixels") from None
    except (OSError, SyntaxError, ValueError):
        raise BadMessage("malformed", "the image is not a whole JPEG or PNG") from None
    if min(photo.size) < SMALLEST_SIDE:
        raise no_hand("the photo is too narrow")
    return cv2.cvtColor(np.asarray(photo, np.float32) / 255, cv2.COLOR_RGB2Lab)

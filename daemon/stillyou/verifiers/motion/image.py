"""From windows to images: denoised, turned into the walker's frame, and mapped to 0–255."""

from typing import Any

import numpy as np
import pywt

from stillyou.verifiers.signal import Floats

WAVELET = pywt.Wavelet("sym4")
LEVELS = 2
RANGES = np.array([40, 10, 100], np.float32)[:, None, None]  # m/s², rad/s and µT either side of a window's mean
KNEE = 0.125  # of the range: finer steps below it, so that gentle motion is not rounded away
NEUTRAL = 128


def denoise(windows: Floats) -> Floats:
    """Shrink wavelet details by each row's noise level, which its finest details show."""
    denoised, present = np.zeros_like(windows), windows.any(-1)
    smooth, *details = pywt.wavedec(windows[present], WAVELET, "symmetric", LEVELS)
    noise = abs(details[-1]).mean(-1, keepdims=True)
    shrunk = [detail - np.minimum(np.maximum(detail, -noise), noise) for detail in details]
    denoised[present] = pywt.waverec([smooth, *shrunk], WAVELET, "symmetric")
    return denoised


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / (np.sqrt((vectors * vectors).sum(-1, keepdims=True)) + np.float32(1e-12))
    return unit


def level(windows: Floats) -> Floats:
    """Each sensor less its mean, on the axes forward, sideways and up, however the phone is turned or mirrored.

    Up is where gravity points from. Forward is the horizontal direction that moves in time with the rise and fall
    of each step; sideways sway has half that frequency. Of the two mirror images, the one skewed to the left is kept.
    """
    means = windows.mean(-1, keepdims=True)
    moving = windows - means
    accel, up = moving[:, 0], _unit(means[:, 0, :, 0])
    rise = (up[:, None] @ accel)[:, 0]
    ahead = (accel[:, :, 3:-3] @ (rise[:, 6:] - rise[:, :-6])[:, :, None])[:, :, 0]
    forward = _unit(ahead - up * (ahead * up).sum(-1, keepdims=True))
    side = up[:, [1, 2, 0]] * forward[:, [2, 0, 1]] - up[:, [2, 0, 1]] * forward[:, [1, 2, 0]]
    levelled: Floats = np.stack([forward, side, up], axis=1)[:, None] @ moving
    sway = levelled[:, 0, 1]
    levelled[(sway * sway * sway).sum(-1) < 0] *= MIRROR
    return levelled


# Left for right. Rotation and the magnetic field are axial vectors: a mirror reverses their other two axes.
MIRROR = np.array([[1, -1, 1], [-1, 1, -1], [-1, 1, -1]], np.float32)[:, :, None]


def paint(levelled: Any, ranges: Any = RANGES) -> Any:
    """Red is acceleration, green rotation and blue the magnetic field. Takes numpy arrays or torch tensors."""
    share = (levelled / ranges).clip(-1, 1)
    return (share * ((NEUTRAL - 1) * (1 + KNEE)) / (abs(share) + KNEE) + NEUTRAL).round()

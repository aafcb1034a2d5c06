"""What a phone is doing in each window, and how much the window is worth."""

import numpy as np
from numpy.typing import NDArray

from stillyou.messages.motion import GRAVITY
from stillyou.verifiers.motion.clocks import STEP
from stillyou.verifiers.signal import Floats

WALKING = "walking"  # in a pocket or on a belt
WALKING_NO_GYRO = "walking_no_gyro"
WALKING_IN_HAND = "walking_in_hand"
HANDLED = "handled"  # at rest, in the hand or on the body
UNTOUCHED = "untouched"
OUTLIER = "outlier"  # dropped, turned over, or cut short by a stop
CONTEXTS = (UNTOUCHED, OUTLIER, HANDLED, WALKING_IN_HAND, WALKING_NO_GYRO, WALKING)

TRAITS = ("steps_per_minute", "bounce", "rotation")

QUIET = 0.06, 0.008  # m/s² and rad/s: a sensor's own noise
SHOCK = 8 * GRAVITY
TURNED = np.cos(np.radians(25))  # between the first and the last third of a window
BOUNCE = 0.6  # m/s² up and down, from which it may be walking
RHYTHM = 0.4, 0.7  # autocorrelation from which it is walking, and from which it counts in full
STEADY = 0.4  # the quietest third of a walk, against the liveliest

# Three signs of a phone in a walker's hand.
FACING_UP = 0.55  # it is held out: the share of gravity through the screen
UPRIGHT = 0.35, 0.55  # it is held up and steady: the share of gravity across the screen, and rad/s
SWUNG = 0.17  # it swings with the arm: the change of rotation from sample to sample, against its size
LAGS = slice(15, 80)  # a running step to a slow stride


def _squares(rows: Floats) -> Floats:
    total: Floats = np.einsum("...i,...i->...", rows, rows)
    return total


def classify(windows: Floats, levelled: Floats) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Each window's index in `CONTEXTS`, its weight and its `TRAITS`."""
    count, length = len(windows), windows.shape[-1]
    shake, rotation = np.sqrt(_squares(levelled[:, :2].reshape(count, 2, -1)).T / length)
    rise = levelled[:, 0, 2]
    thirds = _squares(rise.reshape(count, 3, -1))
    bounce = np.sqrt(thirds.sum(1) / length)

    padded = length * 3 // 2
    spectrum = np.fft.rfft(levelled[:, [0, 1], [2, 1]], padded)  # the body's bounce, and a thigh's swing
    power = spectrum.real**2 + spectrum.imag**2
    echoes = np.fft.irfft(power)[..., : LAGS.stop] / np.arange(length, length - LAGS.stop, -1, dtype=np.float32)
    rhythm = (echoes[..., LAGS].max(-1) / (echoes[..., 0] + 1e-9)).max(1)
    hertz = 1000 / STEP / padded
    slowest, fastest = round(1.2 / hertz), round(3.4 / hertz)
    cadence = 60 * hertz * (slowest + power[:, 0, slowest:fastest].argmax(1))

    poses = windows[:, 0].reshape(count, 3, 3, -1).mean(-1)  # axes × thirds
    sizes = np.sqrt((poses * poses).sum(1))
    turned = (poses[:, :, 0] * poses[:, :, 2]).sum(1) <= TURNED * sizes[:, 0] * sizes[:, 2]
    shocked = abs(windows[:, 0]).max((1, 2)) > SHOCK
    lively = bounce > BOUNCE
    uneven = (rhythm < RHYTHM[0]) | (thirds.min(1) < STEADY**2 * thirds.max(1))
    across, _, through = abs(poses.sum(2).T) / (sizes.sum(1) + 1e-9)
    spin = levelled[:, 1]
    jolts = np.sqrt(_squares((spin[..., 1:] - spin[..., :-1]).reshape(count, -1)) / length)
    upright = (across < UPRIGHT[0]) & (rotation > 0) & (rotation < UPRIGHT[1])
    tests = [  # in the order of CONTEXTS: the first that holds decides
        (shake < QUIET[0]) & (rotation < QUIET[1]),
        turned | shocked | (sizes.min(1) < GRAVITY / 2) | (lively & uneven),
        ~lively,
        (through > FACING_UP) | upright | (jolts < SWUNG * rotation),
        rotation == 0,
        lively,
    ]
    contexts = np.argmax(tests, axis=0)
    weights = np.where(lively, np.minimum(rhythm / RHYTHM[1], 1), 1) * (contexts > CONTEXTS.index(OUTLIER))
    return contexts, weights.astype(np.float32), np.stack([cadence, bounce, rotation], axis=1, dtype=np.float32)

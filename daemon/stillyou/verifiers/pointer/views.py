"""Four views of a hop. Each is a bag of moments, and a moment is a row of numbers that names no place on the screen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stillyou.verifiers.pointer import trace
from stillyou.verifiers.pointer.assess import LONGEST_CLICK_MS
from stillyou.verifiers.pointer.trace import AFTER, BEFORE, FRAME_MS, Path, Trace
from stillyou.verifiers.signal import Floats

VIEWS = ("glide", "stroke", "approach", "click")

# The frames around a moment at which each view reads the path.
_GLIDE = np.array([-9, -5, -3, -2, -1, 0, 1, 2, 3, 5, 9])[:, None]
_STROKE = np.array([-33, -21, -15, -9, -3, 3, 9, 15, 21, 33])[:, None]
_APPROACH = np.array([-45, -30, -20, -13, -8, -4, 0, 4, 8, 13, 20, 30])[:, None]
DOUBLE_CLICK_MS = 250

Indices = NDArray[np.intp]


class Moments(NamedTuple):
    columns: Floats  # one column for each moment
    hop_of: Indices


def moments(traces: Sequence[Trace]) -> list[Moments]:
    """The moments of these hops, for each of the `VIEWS`."""
    paths = np.array([each.path for each in traces])
    clicks = np.concatenate([each.clicks for each in traces]).T
    hop_of = np.repeat(np.arange(len(traces)), [len(each.clicks) for each in traces])
    steady = np.array([each.steady for each in traces])
    return [_glide(paths, steady), _stroke(paths), _approach(paths, clicks, hop_of), _click(clicks, hop_of)]


def _glide(paths: Path, steady: NDArray[np.bool_]) -> Moments:
    """How smoothly the hand moves, from frame to frame. A coarse hop does not show that."""
    hop_of, frame = _moving(paths, every=2, reach=1, speed=0.1)
    hop_of, frame = hop_of[steady[hop_of]], frame[steady[hop_of]]
    ways = _velocities(paths, hop_of, frame, _GLIDE)
    way = (ways[4] + ways[5]) / 2
    speed = np.abs(way)
    heading = way * (1 / speed)
    # Acceleration, jerk and snap, along the way and across it, as shares of the speed.
    accelerations = np.diff(ways[3:7], axis=0)
    jerks = np.diff(accelerations, axis=0)
    changes = np.stack([accelerations[1], jerks[1], jerks[1] - jerks[0]]) * (heading.conj() * (1 / (speed + 0.5)))
    parts = np.concatenate([changes.real, changes.imag])
    sizes = np.log(np.abs(parts) + 0.02)
    return Moments(np.concatenate([_course(speed, heading), _shape(ways), _signed_log(parts * 12), sizes]), hop_of)


def _stroke(paths: Path) -> Moments:
    """The shape of a whole stroke, in steps so long that even nine events a second show it."""
    hop_of, frame = _moving(paths, every=5, reach=3, speed=0.05)
    ways = _velocities(paths, hop_of, frame, _STROKE)
    speed = np.abs(ways[4])
    heading = ways[4] * (1 / speed)
    # The steps before and after, along this one and across it, as shares of its speed.
    others = np.delete(ways, 4, axis=0) * (heading.conj() * (1 / (speed + 0.3)))
    parts = _signed_log(others.real * 4), _signed_log(others.imag * 10), np.log(np.abs(others) + 0.02)
    return Moments(np.concatenate([_course(speed, heading), *parts]), hop_of)


def _approach(paths: Path, clicks: Floats, hop_of: Indices) -> Moments:
    """How the hand slows before a press, and sets off after it."""
    first = clicks[trace.SINCE_BUTTON] > DOUBLE_CLICK_MS
    clicks, hop_of = clicks[:, first], hop_of[first]
    frame = BEFORE + np.rint(clicks[trace.AT] / FRAME_MS).astype(np.intp)
    speeds = np.log(np.abs(_velocities(paths, hop_of, frame, _APPROACH)) + 0.1)
    return Moments(np.concatenate([speeds, _log_ms(clicks[[trace.SINCE_MOVE]])]), hop_of)


def _click(clicks: Floats, hop_of: Indices) -> Moments:
    """How a button is held and let go. A drag and a press without a release do not show that."""
    whole = (clicks[trace.HELD] > 0) & (clicks[trace.HELD] < LONGEST_CLICK_MS)
    clicks = clicks[:, whole]
    hold = _log_ms(clicks[trace.HELD])
    rests = _log_ms(clicks[[trace.SINCE_BUTTON, trace.SINCE_MOVE, trace.UNTIL_MOVE]])
    slip = np.log(np.minimum(clicks[trace.SLIPPED], 10) + 1)
    return Moments(np.vstack([hold, rests, slip, clicks[trace.OTHER_BUTTON]]), hop_of[whole])


def _moving(paths: Path, every: int, reach: int, speed: float) -> tuple[Indices, Indices]:
    """The hop and frame of each moment at which the pointer moves at least so many pixels a frame."""
    end = paths.shape[1] - AFTER - 1
    ways = paths[:, BEFORE + reach : end + reach : every] - paths[:, BEFORE - reach : end - reach : every]
    hop_of, at = np.nonzero(np.abs(ways) > 2 * reach * speed)
    return hop_of, BEFORE + every * at


def _velocities(paths: Path, hop_of: Indices, frame: Indices, around: Indices) -> Path:
    places = paths.take(hop_of * paths.shape[1] + frame + around)
    return np.asarray(np.diff(places, axis=0) * (1 / np.diff(around, axis=0)).astype(np.float32))


def _course(speed: Floats, heading: Path) -> Floats:
    axis = heading * heading  # the same for a way and its reverse
    return np.stack([np.log(speed + 0.3), heading.real, heading.imag, axis.real, axis.imag])


def _shape(ways: Path) -> Floats:
    """From each step to the next: the change of speed, and the turn."""
    speeds = np.abs(ways)
    units = ways * (1 / (speeds + 0.5))
    turns = (units[1:] * units[:-1].conj()).imag
    return np.concatenate([np.diff(np.log(speeds + 0.3), axis=0), _signed_log(turns * 6)])


def _signed_log(values: Floats) -> Floats:
    return np.asarray(np.copysign(np.log(np.abs(values) + 1), values))


def _log_ms(times: Floats) -> Floats:
    return np.asarray(np.log(np.minimum(times, 600) + 30))

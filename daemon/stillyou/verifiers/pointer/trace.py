"""From the events of hops to what they share on any machine: a path at a steady rate, and a table of clicks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stillyou.messages.pointer import LEFT, MOVE, PRESS, RELEASE, Events
from stillyou.verifiers.pointer.cutter import AFTER_MS, BEFORE_MS, BUTTON, KIND, PAUSE_MS, T, X, Y
from stillyou.verifiers.signal import Floats

FRAME_MS = 20
BEFORE, AFTER = BEFORE_MS // FRAME_MS, AFTER_MS // FRAME_MS  # frames around a hop's own

STEADY_MS = 28  # events that follow each other sooner belong to one report rate, of 40 Hz or more
STEADY_SHARE = 0.35  # of a hop's moves; with less it is coarse, as over a remote desktop
FASTEST = 25  # pixels a millisecond; a faster step is a jump to another screen
ABSENCE_MS, ABSENCE_PIXELS = 300, 100  # a long step after a rest: the pointer left the window, and came back elsewhere

# The columns of a click, all in ms but the last two: when it was pressed, how long it was held (0 without a release),
# since the last button, since the last move, from the release to the next move, the pixels moved while it was held,
# and whether it was another button than the left.
AT, HELD, SINCE_BUTTON, SINCE_MOVE, UNTIL_MOVE, SLIPPED, OTHER_BUTTON = range(7)

Path = NDArray[np.complex64]  # x + iy in each frame, from where the hop began
Steps = NDArray[np.complex128]


class Trace(NamedTuple):
    """The samples of a hop that has been assessed."""

    path: Path
    clicks: Floats
    steady: bool


def steps(events: Events) -> Steps:
    """The way to each event from the one before."""
    ways = np.zeros(events.shape[1], np.complex128)
    ways.real[1:], ways.imag[1:] = np.diff(events[X]), np.diff(events[Y])
    return ways


def without_jumps(events: Events, touch: NDArray[np.bool_]) -> Steps:
    """The steps that a hand made. A finger that comes down elsewhere has not moved the pointer there."""
    ways, gaps = steps(events), np.diff(events[T], prepend=-np.inf)
    lengths = np.abs(ways)
    jumps = (lengths > FASTEST * np.maximum(gaps, 40)) | ((gaps > ABSENCE_MS) & (lengths > ABSENCE_PIXELS))
    ways[jumps | (gaps > PAUSE_MS + 1) | (touch & (events[KIND] == PRESS))] = 0
    return ways


def paths(times: NDArray[np.float64], ways: Steps, starts: NDArray[np.float64], hop_ms: int) -> Path:
    """One row of frames for each start."""
    # A busy machine stamps events late although the mouse reported on time, which would look like a jerky hand.
    gaps, even = np.diff(times), times.copy()
    even[1:-1] += np.diff(gaps) * (np.maximum(gaps[1:], gaps[:-1]) < STEADY_MS) / 3
    frames = starts[:, None] + np.arange(-BEFORE_MS, hop_ms + AFTER_MS + 1, FRAME_MS)
    places = np.interp(frames, even, ways.cumsum())
    return np.asarray(places - places[:, :1], np.complex64)


def clicks(events: Events, ways: Steps) -> NDArray[np.float64]:
    """One row for each press."""
    times, buttons = events[T], np.flatnonzero(events[KIND] != MOVE)
    order = np.flatnonzero(events[KIND, buttons] == PRESS)
    press, following = buttons[order], buttons[np.minimum(order + 1, len(buttons) - 1)]
    released = (events[KIND, following] == RELEASE) & (events[BUTTON, following] == events[BUTTON, press])
    end = np.where(released, following, press)
    moved = np.flatnonzero(ways)
    moves = np.concatenate([[-np.inf], times[moved], [np.inf]])
    places = ways.cumsum()
    return np.column_stack(
        [
            times[press],
            times[end] - times[press],
            times[press] - np.concatenate([[-np.inf], times[buttons]])[order],
            times[press] - moves[moved.searchsorted(press)],
            moves[moved.searchsorted(end, "right") + 1] - times[end],
            np.abs(places[end] - places[press]),
            events[BUTTON, press] > LEFT,
        ]
    )

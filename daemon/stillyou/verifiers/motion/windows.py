"""From messages on jittery clocks to windows of evenly spaced samples."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stillyou.messages.motion import GRAVITY, SENSORS, Motion, SensorLogger, Track
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.signal import Floats, Hop

STEP = 20.0  # ms between samples
LENGTH = 192  # samples in a window
HOP = 128  # samples from one window to the next
SPAN = (LENGTH - 1) * STEP
SLOWEST = 75.0  # ms between samples, as a rule: 20 Hz with room for jitter
GAP = 160.0  # ms without a sample that end a run
LAG = 1500.0  # ms that a window waits for a sensor that is behind the accelerometer
SLACK = 0.01  # ms lost to rounding on a clock that counts from 1970
KEPT = 8192  # rows a sensor may have waiting: 20 s at 400 Hz

Tracks = dict[str, Track]


def _begin(track: Track) -> float:
    return track.item(0, 0)  # a plain float: sums with numpy's scalars take several times as long


def _end(track: Track) -> float:
    return track.item(0, -1)


def check(tracks: Tracks) -> None:
    """Refuse samples that cannot be in the units of `in/motion`, naming the likely cause."""
    for name, track in tracks.items():
        count, lasts = track.shape[1], _end(track) - _begin(track)
        if count < 4:
            continue
        if lasts / count < STEP / 100:
            raise BadMessage("units", f"the times of {name} look like seconds; send milliseconds")
        if name != "mag" and lasts > SLOWEST * (count - 1):
            if (typical := np.quantile(np.diff(track[0]), 0.25)) > 2000:
                raise BadMessage("units", f"the times of {name} look like micro- or nanoseconds; send milliseconds")
            if typical > SLOWEST:
                raise BadMessage("too_slow", f"{name} is sampled too slowly; send 20 to 400 Hz")
    accel, gyro = tracks.get("accel"), tracks.get("gyro")
    if gyro is not None and np.vdot(gyro[1:], gyro[1:]) > 12**2 * max(gyro.shape[1], 20):
        raise BadMessage("units", "the gyroscope looks like degrees a second; send rad/s")
    if accel is not None and _end(accel) - _begin(accel) > 700:  # longer than a dropped phone falls
        size = math.sqrt(np.vdot(accel[1:], accel[1:]) / accel.shape[1])
        if size > 10 * GRAVITY:
            raise BadMessage("units", "acceleration is too large to be in m/s²")
        if size < 0.6 * GRAVITY and np.ptp(accel[1:], axis=1).any():
            if 0.75 < np.linalg.norm(accel[1:].mean(1)) < 1.25 and size < 2:
                raise BadMessage("units", "acceleration looks like g; send m/s²")
            if accel[1:].any(0).all():
                raise BadMessage("no_gravity", "acceleration comes without gravity; send it with gravity, in m/s²")


def _gaps(times: Track) -> NDArray[np.intp]:
    return (times[1:] - times[:-1] > GAP).nonzero()[0]


def runs(times: Track) -> Iterable[tuple[float, float]]:
    """The first and last time of each stretch without a gap."""
    if not len(gaps := _gaps(times)):
        return [(times.item(0), times.item(-1))]
    return zip([times[0], *times[gaps + 1]], [*times[gaps], times[-1]], strict=True)


def resample(tracks: Tracks, start: float, length: int = LENGTH) -> Floats:
    """Sensors × axes × time. A sensor that does not cover the window is all zeros."""
    window = np.zeros((len(SENSORS), 3, length), np.float32)
    end = start + STEP * (length - 1)
    grid = np.arange(start, end + STEP / 2, STEP)
    for name, track in tracks.items():
        first, last = track[0].searchsorted((start - SLOWEST, end + SLOWEST)).tolist()
        rows = track[:, first:last]
        if first == last or _begin(rows) > start + GAP or _end(rows) < end - GAP or len(_gaps(rows[0])):
            continue
        if (fold := round((last - first) / length)) > 1:  # average a fast sensor, so that vibration does not alias
            sums = (rows - rows[:, :1]).cumsum(1)
            rows = (sums[:, fold:] - sums[:, :-fold]) / fold + rows[:, :1]
        times, plane = rows[0], window[SENSORS.index(name)]
        for axis in range(3):
            plane[axis] = np.interp(grid, times, rows[axis + 1])
    return window


def covering(message: Motion | SensorLogger, length: int = LENGTH, hop: int = HOP) -> list[Floats]:
    """Windows that cover a whole recording, at most `hop` samples apart."""
    tracks = message.tracks()
    _check_clocks(tracks)
    check(tracks)
    windows = []
    for first, last in runs(tracks["accel"][0]) if "accel" in tracks else ():
        spare = int((last - first + SLACK) // STEP) + 1 - length
        if spare >= 0:
            offsets = np.linspace(0, spare, -(-spare // hop) + 1).round()
            windows += [resample(tracks, first + offset * STEP, length) for offset in offsets]
    return windows


def _check_clocks(tracks: Tracks) -> None:
    if tracks and max(map(_begin, tracks.values())) - min(map(_end, tracks.values())) > 10_000:
        raise BadMessage("clocks", "the sensors' times do not overlap; stamp them all from one clock")


def _joined(held: Track, new: Track) -> Track | None:
    """Both in order of time, or None if `new` neither follows `held` nor fills a hole in it."""
    if _begin(new) > _end(held):
        return np.concatenate([held, new], axis=1)
    first, last = held[0].searchsorted((_begin(new) - SLACK, _end(new) + SLACK))
    if _end(new) < _begin(held) - SPAN or (last > first and held[0, last - 1] - held[0, first] > GAP):
        return None
    return np.concatenate([held[:, :first], new, held[:, last:]], axis=1)


class MotionCutter:
    """One phone's samples that are not yet in a window.

    A hole stays open for a late message until what follows it makes a window of its own.
    """

    def __init__(self) -> None:
        self.drop()

    def drop(self) -> None:
        self._held: Tracks = {}
        self._start = -np.inf  # of the next window, if the run goes on

    def cut(self, message: Motion | SensorLogger) -> list[Hop]:
        new = message.tracks()
        _check_clocks(new)
        tracks, start = dict(self._held), self._start
        for name, track in new.items():
            joined = _joined(tracks[name], track) if name in tracks else track
            if joined is None or (name == "accel" and _begin(track) < start - GAP):
                tracks, start = new, -np.inf  # the clock restarted
                break
            tracks[name] = joined
        check(tracks)

        hops, oldest = [], -np.inf
        if "accel" in tracks:
            newest = _end(tracks["accel"])
            ready = min([end for end in map(_end, tracks.values()) if end >= newest - LAG])
            for first, last in runs(tracks["accel"][0]):
                at = max(start, first)
                while at + SPAN <= min(last, ready) + SLACK:
                    hops.append(Hop("", 1, resample(tracks, at)))
                    start = at = at + HOP * STEP
            oldest = max(start, newest - 3 * SPAN) - GAP
        self._held = {
            name: track[:, max(track[0].searchsorted(oldest), track.shape[1] - KEPT) :].copy()
            for name, track in tracks.items()
            if _end(track) >= oldest
        }
        self._start = start
        return hops

"""One phone's stream of messages, cut into windows. Motion that makes no window is accounted for too."""

import numpy as np

from stillyou.messages.motion import Motion, SensorLogger, Track
from stillyou.verifiers.motion import clocks
from stillyou.verifiers.motion.clocks import GAP, HOLE, SLACK, STEP, Tracks, begin, end
from stillyou.verifiers.motion.context import OUTLIER, QUIET
from stillyou.verifiers.motion.windows import SPAN, resample
from stillyou.verifiers.signal import Hop

LAG = 1500.0  # ms that a window waits for a sensor that is behind the accelerometer
KEPT = 8192  # rows a sensor may have waiting: 20 s at 400 Hz
PATIENCE = 3 * SPAN  # ms of motion without a window, after which it is called unscorable
EMPTY = 1000.0  # ms that a message without samples stands for


def _joined(held: Track, new: Track) -> Track | None:
    """Both in order of time, or None if `new` neither follows `held` nor fills a hole in it."""
    if begin(new) >= end(held):
        return np.concatenate([held, new], axis=1)
    first, last = held[0].searchsorted((begin(new) - SLACK, end(new) + SLACK))
    if end(new) < begin(held) - SPAN or (last > first and held[0, last - 1] - held[0, first] > HOLE):
        return None
    return np.concatenate([held[:, :first], new, held[:, last:]], axis=1)


def _at_rest(tracks: Tracks) -> bool:
    """Whether the samples show that the phone lies still: there is then nothing to judge."""
    felt = [(tracks[name], noise) for name, noise in zip(("accel", "gyro"), QUIET, strict=True) if name in tracks]
    return bool(felt) and all(track.shape[1] > 1 and track[1:].var(1).sum() < noise**2 for track, noise in felt)


class MotionCutter:
    """One phone's samples that are not yet in a window. A window starts every `hop` samples.

    A gap stays open for a late message until what follows it makes a window of its own.
    """

    def __init__(self, hop: int) -> None:
        self._hop = hop * STEP
        self._unjudged = 0.0  # ms of motion since the last hop
        self.drop()

    def drop(self) -> None:
        self._held: Tracks = {}
        self._start = -np.inf  # of the next window, if the run goes on

    def cut(self, message: Motion | SensorLogger) -> list[Hop]:
        new = message.tracks()
        clocks.check_clocks(new)
        held, start = dict(self._held), self._start
        for name, track in new.items():
            joined = _joined(held[name], track) if name in held else track
            if joined is None or (name == "accel" and begin(track) < start - HOLE):
                held, start = new, -np.inf  # the clock restarted
                break
            held[name] = joined
        tracks = {name: clocks.restamped(track, growing=True) for name, track in held.items()}
        clocks.check_units(tracks)

        hops, self._start = self._windows(tracks, start)
        hops += self._unscorable(new, held, len(hops))
        oldest = max(self._start, end(held["accel"]) - 3 * SPAN) - GAP if "accel" in held else -np.inf
        self._held = {
            name: track[:, max(track[0].searchsorted(oldest), track.shape[1] - KEPT) :].copy()
            for name, track in held.items()
            if end(track) >= oldest
        }
        return hops

    def _windows(self, tracks: Tracks, start: float) -> tuple[list[Hop], float]:
        """The windows from `start` on, and the start of the next."""
        hops = []
        if "accel" in tracks:
            newest = end(tracks["accel"])
            ready = min([last for last in map(end, tracks.values()) if last >= newest - LAG])
            for first, last in clocks.runs(tracks["accel"][0]):
                at = max(start, first)
                while at + SPAN <= min(last, ready) + SLACK:
                    if (window := resample(tracks, at)) is not None:
                        hops.append(Hop("", 1, window))
                    start = at = at + self._hop
        return hops, start

    def _unscorable(self, new: Tracks, held: Tracks, windows: int) -> list[Hop]:
        """A weightless hop for each hop's worth of motion that has gone without a window for too long."""
        lasts = max([self._lasts(name, track) for name, track in new.items()], default=EMPTY)
        self._unjudged = max(0.0, lasts - windows * self._hop) if windows else self._unjudged + lasts
        if self._unjudged < PATIENCE:
            return []
        count, self._unjudged = divmod(self._unjudged, self._hop)
        if _at_rest({name: track for name, track in held.items() if name in new}):
            return []
        flag = "broken_motion" if "accel" in new else "no_accelerometer"
        return [Hop(OUTLIER, 1, None, 0.0, (flag,)) for _ in range(int(count))]

    def _lasts(self, name: str, track: Track) -> float:
        """The milliseconds that new rows stand for. A long silence counts as one hop, and a stopped clock as 50 Hz."""
        before = end(self._held[name]) if name in self._held else begin(track)
        lasts = end(track) - begin(track)
        if lasts > self._hop:
            lasts = np.minimum(clocks.steps(track[0]), self._hop).sum()
        lasts += min(max(0.0, begin(track) - before), self._hop)
        return float(lasts if lasts >= track.shape[1] else track.shape[1] * STEP)

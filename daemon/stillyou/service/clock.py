"""One Unix time for the daemon and its commands. It runs steadily, whatever is done to the wall clock."""

import fcntl
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

FILE = "stillyou.clock"
STEP, SETTLED = 1.0, 30.0  # a wall clock that is this far ahead for this long has been set

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # Linux's monotonic clock stops in suspend
_EPOCH = time.time() - time.clock_gettime(_STEADY)
_PACKED = struct.Struct("<d")


def now() -> float:
    return _EPOCH + time.clock_gettime(_STEADY)


def of_daemon(state_dir: Path) -> float:
    """The time as the daemon that runs on this folder has it, or else our own."""
    with suppress(OSError, struct.error), (state_dir / FILE).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return float(_PACKED.unpack(file.read())[0]) + time.clock_gettime(_STEADY)
    return now()


class SharedClock:
    """The daemon's side. Its file holds the epoch, and is locked for as long as that is in use."""

    def __init__(self, file: BinaryIO | None) -> None:
        self._file, self._agreed_at = file, now()
        self._publish()

    def follow_wall(self) -> float:
        """Catch up with a wall clock that was set forward, and return the step.

        It never goes back, which would reopen windows of trust that had closed.
        """
        global _EPOCH
        if (step := time.time() - now()) < STEP:
            self._agreed_at = now()
        if now() - self._agreed_at < SETTLED:
            return 0.0
        _EPOCH += step
        self._agreed_at = now()
        self._publish()
        return step

    def _publish(self) -> None:
        if self._file:
            try:
                self._file.seek(0)
                self._file.write(_PACKED.pack(_EPOCH))
                fcntl.flock(self._file, fcntl.LOCK_EX)
            except OSError:  # the disk is full, and commands are better off with their own time
                fcntl.flock(self._file, fcntl.LOCK_UN)


@contextmanager
def shared(state_dir: Path) -> Iterator[SharedClock]:
    (path := state_dir / FILE).touch(0o600)
    with path.open("r+b", buffering=0) as file:
        yield SharedClock(file)

"""Unix time that a stepped wall clock cannot move."""

import time

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # Linux's monotonic clock stops in suspend
_EPOCH = time.time() - time.clock_gettime(_STEADY)


def now() -> float:
    return _EPOCH + time.clock_gettime(_STEADY)

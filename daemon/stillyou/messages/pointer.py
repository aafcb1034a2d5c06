"""The pointer on the wire: events on `in/pointer`, and hops that the device embedded on `in/pointer-rhythm`."""

import struct
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from stillyou.messages.keys import Rhythm
from stillyou.messages.wire import BadMessage

MOVE, PRESS, RELEASE, WHEEL = range(4)  # the values of `kind`
NO_BUTTON, LEFT, RIGHT, MIDDLE = range(4)  # the values of `button`

_LATEST_MS = 1e14  # Unix time in microseconds is already beyond it
_FARTHEST = 1e9  # pixels
_DENSEST_MS, _ENOUGH = 0.06, 20  # no mouse reports this often, over so many events

# Each has templates of its own. The raw ones give a device's counts, before the system has turned them into pixels.
PointerInput = Literal["mouse", "touchpad", "touch", "raw_mouse", "raw_touchpad"]
Events = NDArray[np.float64]  # the rows t, x, y, kind and button


class Pointer(Struct, omit_defaults=True, gc=False):
    """One row for each event, in milliseconds on any clock of the device's own, and in pixels."""

    t: list[float]
    x: list[float]
    y: list[float]
    kind: list[Literal[0, 1, 2, 3]]
    button: list[int] | None = None
    input: PointerInput = "mouse"

    def __post_init__(self) -> None:
        count = len(self.t)
        if any(column is not None and len(column) != count for column in (self.x, self.y, self.kind, self.button)):
            raise BadMessage("unequal_columns", "t, x, y, kind and button differ in length")
        if count >= _ENOUGH and 0 < self.t[-1] - self.t[0] < count * _DENSEST_MS and len(set(self.t)) > count / 2:
            raise BadMessage("wrong_unit", "pointer times must be milliseconds; these look like seconds")

    def events(self) -> Events:
        """The columns as one array. Raises `BadMessage` for numbers that no pointer could give."""
        count = len(self.t)
        pack = struct.Struct(f"{count}d").pack  # three times as fast as numpy, from lists
        events = np.zeros((5, count))
        events[:3] = np.frombuffer(pack(*self.t) + pack(*self.x) + pack(*self.y)).reshape(3, count)
        events[3] = memoryview(bytes(self.kind))
        try:
            events[4] = memoryview(bytes(self.button)) if self.button else LEFT
        except ValueError:
            raise BadMessage("malformed", "a button must be a number from 0 to 255") from None
        latest, *farthest = np.abs(events[:3]).max(1, initial=0).tolist()
        if latest > _LATEST_MS:
            raise BadMessage("wrong_unit", "pointer times must be milliseconds; these look like micro- or nanoseconds")
        if max(farthest) > _FARTHEST:
            raise BadMessage("wrong_unit", "pointer positions must be pixels; these are beyond any screen")
        if max(farthest) <= 1 and len({*self.x, *self.y}) >= _ENOUGH:  # so many places within one pixel
            raise BadMessage("wrong_unit", "pointer positions must be pixels; these look like fractions of a screen")
        return events


class PointerRhythm(Rhythm, omit_defaults=True, gc=False):
    """A hop's `keys` are its seconds."""

    input: PointerInput = "mouse"  # type: ignore[assignment]

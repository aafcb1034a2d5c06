"""The evdev events of one mouse or touchpad, as steps and buttons."""

from stillyou.agent.capture.pointing import PointerEvent
from stillyou.messages.pointer import LEFT, MIDDLE, MOVE, NO_BUTTON, PRESS, RELEASE, RIGHT, PointerInput

_EV_SYN, _EV_KEY, _EV_REL, _EV_ABS = range(4)
_AXES = 0, 1  # REL_X and REL_Y, or ABS_X and ABS_Y
_BUTTONS = {0x110: LEFT, 0x111: RIGHT, 0x112: MIDDLE}
_ONE_FINGER = 0x145  # BTN_TOOL_FINGER; more fingers scroll or make gestures


class Mouse:
    """A touchpad tells where the finger is, which is a step only if the same one finger was there before."""

    def __init__(self, name: PointerInput) -> None:
        self._name, self._step, self._place = name, [0, 0], [0, 0]
        self._one_finger = self._gliding = False
        self._buttons: list[tuple[int, int]] = []

    def feed(self, time: float, kind: int, code: int, value: int) -> list[PointerEvent]:
        """A report ends each frame of events, and gives them out."""
        if kind == _EV_REL and code in _AXES:
            self._step[code] += value
        elif kind == _EV_ABS and code in _AXES:
            self._step[code], self._place[code] = (value - self._place[code]) * self._gliding, value
        elif kind == _EV_KEY and code == _ONE_FINGER:
            self._one_finger, self._gliding, self._step = bool(value), False, [0, 0]
        elif kind == _EV_KEY and code in _BUTTONS:
            self._buttons.append((PRESS if value else RELEASE, _BUTTONS[code]))
        elif kind == _EV_SYN:
            (dx, dy), buttons = self._step, self._buttons
            self._step, self._buttons, self._gliding = [0, 0], [], self._one_finger
            moves = [PointerEvent(self._name, time, dx, dy, MOVE, NO_BUTTON)] if dx or dy else []
            return moves + [PointerEvent(self._name, time, 0, 0, *button) for button in buttons]
        return []

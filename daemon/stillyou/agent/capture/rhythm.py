"""Presses and releases become strokes, and strokes become the hops of `in/rhythm`."""

from collections import deque
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

from stillyou.agent.errors import Fault
from stillyou.messages.keys import Keys, RhythmHop
from stillyou.verifiers.keys import KeysSignal
from stillyou.verifiers.keys.cutter import LONGEST_MS
from stillyou.verifiers.model import Model
from stillyou.verifiers.signal import Hop


def _row(first: int, names: str, prefix: str = "") -> dict[int, str]:
    return dict(enumerate((prefix + name for name in (names if prefix else names.split())), first))


# Linux's key codes, which name places on the keyboard as `KeyboardEvent.code` does.
CODES = {
    **dict.fromkeys([*range(59, 84), *range(87, 89), *range(92, 124), *range(127, 256)], "Fn"),  # none is prose
    **_row(1, "Escape"),
    **_row(2, "1234567890", "Digit"),
    **_row(12, "Minus Equal Backspace Tab"),
    **_row(16, "QWERTYUIOP", "Key"),
    **_row(26, "BracketLeft BracketRight Enter ControlLeft"),
    **_row(30, "ASDFGHJKL", "Key"),
    **_row(39, "Semicolon Quote Backquote ShiftLeft Backslash"),
    **_row(44, "ZXCVBNM", "Key"),
    **_row(51, "Comma Period Slash ShiftRight NumpadMultiply AltLeft Space CapsLock"),
    **_row(97, "ControlRight NumpadDivide PrintScreen AltRight"),
    **_row(125, "MetaLeft MetaRight"),
}


class KeyEvent(NamedTuple):
    code: int  # Linux's
    pressed: bool
    time: int  # ms


@dataclass(slots=True)
class _Stroke:
    code: str
    down: int
    up: float | None = None


class Strokes:
    """Pairs each press with its release, and gives the strokes out in the order of their presses."""

    def __init__(self) -> None:
        self._waiting: deque[_Stroke] = deque()
        self._held: dict[int, _Stroke] = {}

    def feed(self, events: Iterable[KeyEvent]) -> Keys:
        whole: list[_Stroke] = []
        for code, pressed, time in events:
            if not pressed and (stroke := self._held.pop(code, None)):
                stroke.up = min(time, stroke.down + LONGEST_MS)
            elif pressed and code not in self._held:  # or else it is only repeating
                self._held[code] = _Stroke(CODES.get(code, "Unidentified"), time)
                self._waiting.append(self._held[code])
            while self._waiting:
                first = self._waiting[0]
                if first.up is None and abs(time - first.down) >= LONGEST_MS:  # a stuck key must not hide the rest
                    first.up = first.down + LONGEST_MS
                if first.up is None:
                    break
                whole.append(self._waiting.popleft())
        return Keys([each.code for each in whole], [each.down for each in whole], [each.up for each in whole])


async def embedded(keys: AsyncGenerator[list[KeyEvent]], models: Sequence[Model]) -> AsyncGenerator[list[RhythmHop]]:
    """Both streams start with an empty item, which says that they work."""
    try:
        signals = [KeysSignal(model) for model in models]
    except Exception as error:  # onnxruntime's have no other base
        raise Fault(f"this version of stillyou cannot run the daemon's model ({type(error).__name__})") from None
    strokes, cutter = Strokes(), signals[0].cutter()
    async with aclosing(keys):
        await anext(keys)
        yield []
        async for events in keys:
            if hops := cutter.cut(strokes.feed(events)):
                signals[0].assess(hops)
                yield [_without_keys(hop, signals) for hop in hops]


def _without_keys(hop: Hop, signals: Sequence[KeysSignal]) -> RhythmHop:
    embeddings = {each.model.id: each.embed([hop])[0].astype("<f2").tobytes() for each in signals if hop.weight}
    return RhythmHop(
        embeddings, hop.size, hop.weight, hop.flags, dict(zip(signals[0].traits, hop.summary, strict=False))
    )

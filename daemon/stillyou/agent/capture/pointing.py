"""A pointer's movements and buttons become the hops of `in/pointer-rhythm`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stillyou.agent.capture.hops import without_input
from stillyou.agent.platform import Input
from stillyou.messages.pointer import PointerInput, PointerRhythm
from stillyou.verifiers.pointer import PointerSignal

CUT_EVERY_MS = 1000  # a mouse may report a thousand times as often


class PointerEvent(NamedTuple):
    input: PointerInput
    time: float  # ms
    dx: int  # in the device's own counts
    dy: int
    kind: int  # as in `in/pointer`
    button: int


class Pointing:
    def __init__(self, signals: Sequence[PointerSignal]) -> None:
        self._signals, self._cutter = signals, signals[0].cutter()
        self._waiting: defaultdict[PointerInput, list[PointerEvent]] = defaultdict(list)
        self._places: defaultdict[PointerInput, np.ndarray] = defaultdict(lambda: np.zeros((2, 1)))

    def feed(self, events: Iterable[PointerEvent]) -> Iterator[Input]:
        for event in events:
            (waiting := self._waiting[event.input]).append(event)
            if abs(event.time - waiting[0].time) >= CUT_EVERY_MS:
                yield from self._cut(event.input, self._waiting.pop(event.input))

    def _cut(self, name: PointerInput, waiting: list[PointerEvent]) -> Iterator[Input]:
        events = np.array([event[1:] for event in waiting], float).T
        events[1:3] = events[1:3].cumsum(1) + self._places[name]
        self._places[name] = events[1:3, -1:].copy()
        if hops := self._cutter.cut_events(events, name):
            self._signals[0].assess(hops)
            rhythm = PointerRhythm([without_input(hop, self._signals) for hop in hops], name)
            yield Input("pointer-rhythm", msgspec.json.encode(rhythm))

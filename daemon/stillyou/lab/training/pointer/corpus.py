"""Recordings as training sees them: each person's hops, as they were and as other machines would have reported them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from stillyou.messages.pointer import LEFT, MOVE, Events
from stillyou.verifiers.pointer.assess import assess
from stillyou.verifiers.pointer.cutter import KIND, PointerCutter, T, X, Y
from stillyou.verifiers.pointer.views import Moments, moments

REMOTE_MS, REMOTE_CLOCK_MS = 110, 15.6  # a remote desktop's reports, and the clock that stamps them


class Run(NamedTuple):
    """The usable hops of one recording."""

    views: list[Moments]
    hops: int


def people(table: pd.DataFrame) -> list[list[Events]]:
    """Each person's recordings, in order."""
    columns = (table if "button" in table else table.assign(button=LEFT))[["t", "x", "y", "kind", "button"]]
    return [
        [columns.loc[rows.index].to_numpy(float).T.copy() for _, rows in person.groupby("session", sort=False)]
        for _, person in table.groupby("subject", sort=False)
    ]


def with_gain(events: Events, gain: float) -> Events:
    """As from another mouse, or on another screen."""
    changed = events.copy()
    changed[X], changed[Y] = (events[X] * gain).round(), (events[Y] * gain).round()
    return changed


def at_tempo(events: Events, tempo: float) -> Events:
    changed = events.copy()
    changed[T] /= tempo
    return changed


def over_remote_desktop(events: Events) -> Events:
    """A move is reported now and then, and the latest one again with each press and release."""
    buttons, due = events[KIND] != MOVE, np.diff(events[T] // REMOTE_MS, append=np.inf) > 0
    flushed = np.append(buttons[1:], False) & ~buttons & ~due
    reported = events.copy()
    reported[T, flushed] = events[T, np.flatnonzero(flushed) + 1]
    reported = reported[:, buttons | due | flushed]
    reported[T] = (reported[T] / REMOTE_CLOCK_MS).round() * REMOTE_CLOCK_MS
    return reported


# What a view must not take for another person.
CHANGES: dict[str, Callable[[Events], Events]] = {
    "smaller": partial(with_gain, gain=0.75),
    "larger": partial(with_gain, gain=1.33),
    "hurried": partial(at_tempo, tempo=1.1),
    "remote": over_remote_desktop,
}


def runs(recordings: list[Events], hop_ms: int) -> Iterator[Run]:
    for events in recordings:
        cutter = PointerCutter(hop_ms)
        hops = cutter.cut_events(events, "mouse") + cutter.finish()
        assess(hops, hop_ms)
        if traces := [hop.samples for hop in hops if hop.weight]:
            yield Run(moments(traces), len(traces))

"""Recordings as training sees them: each person's hops, as they were and as other machines would have reported them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from stillyou.messages.pointer import LEFT, MOVE, Events
from stillyou.verifiers.pointer.assess import assess
from stillyou.verifiers.pointer.cutter import KIND, PointerCutter, T, X, Y
from stillyou.verifiers.pointer.views import Moments, moments

GAIN, TEMPO, TILT = 0.3, 0.1, 0.05  # standard deviations: of the log of gain and of tempo, and in radians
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


def on_another_machine(events: Events, rng: np.random.Generator, remote: bool) -> Events:
    """With another gain, as from another mouse or screen; a little tilted, and a little faster or slower."""
    changed = events.copy()
    places = (events[X] + 1j * events[Y]) * np.exp(rng.normal(0, GAIN) + 1j * rng.normal(0, TILT))
    changed[X], changed[Y] = places.real.round(), places.imag.round()
    changed[T] *= np.exp(rng.normal(0, TEMPO))
    return over_remote_desktop(changed) if remote else changed


def over_remote_desktop(events: Events) -> Events:
    reported = events[:, (events[KIND] != MOVE) | (np.diff(events[T] // REMOTE_MS, append=np.inf) > 0)]
    reported[T] = (reported[T] / REMOTE_CLOCK_MS).round() * REMOTE_CLOCK_MS
    return reported


def runs(recordings: list[Events], hop_ms: int) -> Iterator[Run]:
    for events in recordings:
        cutter = PointerCutter(hop_ms)
        hops = cutter.cut_events(events, "mouse") + cutter.finish()
        assess(hops, hop_ms)
        if traces := [hop.samples for hop in hops if hop.weight]:
            yield Run(moments(traces), len(traces))

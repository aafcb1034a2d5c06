"""A recording's rows as the messages that a device would have sent."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stillyou.lab.recordings.tables import AXES
from stillyou.verifiers.pointer.cutter import PAUSE_MS


class Message(NamedTuple):
    payload: dict[str, Any]
    time: float  # of its last row, in milliseconds on the recording's clock
    size: float  # keys, or seconds


def keys(rows: pd.DataFrame, size: int) -> Iterator[Message]:
    """`size` keys at a time."""
    columns = {name: rows[name].to_numpy() for name in ("code", "down", "up")}  # NaN crosses the wire as null
    for start in range(0, len(rows), size):
        payload = {name: column[start : start + size].tolist() for name, column in columns.items()}
        yield Message(payload, max(payload["down"]), len(payload["down"]))


def _tracks(rows: pd.DataFrame) -> dict[str, NDArray[np.float64]]:
    if "sensor" in rows:
        tables = {sensor: rows.loc[rows["sensor"] == sensor, ["t", *"xyz"]] for sensor in AXES}
    else:
        tables = {sensor: rows[["t", *axes]] for sensor, axes in AXES.items() if axes[0] in rows}
    return {sensor: table.dropna().to_numpy(float).T for sensor, table in tables.items()}


def motion(rows: pd.DataFrame, seconds: float) -> Iterator[Message]:
    """So many seconds at a time, from rows in order of time."""
    tracks = _tracks(rows)
    times = tracks["accel"][0]
    if not len(times):
        return
    step = float(np.median(np.diff(np.unique(times)))) if times[-1] > times[0] else 0.0
    pieces = {sensor: (track[0] - times[0]) // (1000 * seconds) for sensor, track in tracks.items()}
    for number in np.unique(pieces["accel"]):
        parts = {
            sensor: track[:, pieces[sensor].searchsorted(number) : pieces[sensor].searchsorted(number, "right")]
            for sensor, track in tracks.items()
        }
        payload = {sensor: dict(zip("txyz", part.tolist(), strict=True)) for sensor, part in parts.items() if part.size}
        sent = parts["accel"][0]
        yield Message(payload, float(sent[-1]), float(sent[-1] - sent[0] + step) / 1000)


def seconds_of_use(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of a pointer, up to each event."""
    return np.asarray(np.diff(times, prepend=times[:1]).clip(0, PAUSE_MS).cumsum() / 1000)


def pointer(rows: pd.DataFrame, seconds: float) -> Iterator[Message]:
    """So many seconds of use at a time."""
    columns = {name: rows[name].to_numpy() for name in ("t", "x", "y", "kind", "button") if name in rows}
    used, start = seconds_of_use(columns["t"]), 0
    for end in (np.flatnonzero(np.diff(used // seconds, append=np.inf)) + 1).tolist():
        payload = {name: column[start:end].tolist() for name, column in columns.items()}
        yield Message(payload, payload["t"][-1], float(used[end - 1] - used[max(start - 1, 0)]))
        start = end

"""The Sensor Logger app's CSV export: a folder or a zip, with one file for each sensor."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stillyou.lab.recordings import cells
from stillyou.lab.recordings.cells import refuse, refuse_rows
from stillyou.messages.motion import APP_NAMES, APP_SENSORS, app_tracks
from stillyou.messages.wire import BadMessage

COLUMNS = ("time", "seconds_elapsed", "x", "y", "z")
LARGEST = 1 << 30  # bytes in one unpacked file: a day at 100 Hz


def _sensor(file: Path | zipfile.Path) -> str | None:
    return file.stem.lower() if file.suffix.lower() == ".csv" and file.stem.lower() in APP_NAMES else None


def is_export(path: Path) -> bool:
    return any(map(_sensor, path.iterdir())) if path.is_dir() else path.suffix.lower() == ".zip"


def read(path: Path) -> pd.DataFrame:
    """Rows of `sensor, t, x, y, z` in order of time, in the units of `in/motion`. Raises `BadMessage`."""
    if path.is_dir():
        return _read(list(path.iterdir()))
    try:
        with zipfile.ZipFile(path) as archive:
            files = {zipfile.Path(archive, entry.filename): entry.file_size for entry in archive.infolist()}
            if any(_sensor(file) and size > LARGEST for file, size in files.items()):
                raise refuse(f"a file in it unpacks to more than {LARGEST >> 30} GB")
            return _read(list(files))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise refuse("it is damaged, encrypted, or not a zip") from None


def _read(files: list[Any]) -> pd.DataFrame:
    named = [(sensor, file) for file in files if (sensor := _sensor(file))]
    if len(named) > len(dict(named)):
        raise refuse("it holds several recordings; unpack it, and name the folders")
    tables = {sensor: table for sensor, file in named if len(table := _load(file))}
    if tables.keys().isdisjoint(APP_SENSORS["accel"]):
        raise refuse("found no acceleration; export a recording with Accelerometer and Gravity as CSV")
    # A spreadsheet rounds `time` to a few digits but leaves `seconds_elapsed` alone, so `time` gives only the date.
    first = tables[min(tables)].iloc[0]
    start = round(first["time"] / 1e6 - first["seconds_elapsed"] * 1e3)

    def columns(sensor: str) -> Any:
        return [start + 1e3 * tables[sensor]["seconds_elapsed"], *(tables[sensor][axis] for axis in "xyz")]

    parts = [
        pd.DataFrame({"sensor": sensor} | dict(zip("txyz", track, strict=True)))
        for sensor, track in app_tracks(tables, columns).items()
    ]
    return pd.concat(parts).sort_values("t", kind="stable", ignore_index=True)


def _load(file: Any) -> pd.DataFrame:
    """One sensor's rows. The app leaves the file of a sensor that the phone lacks empty."""
    try:
        table = cells.load(file, lambda names: set(COLUMNS) <= set(names), ())
        if table is None:
            with file.open("rb") as content:
                if content.read(64).strip():
                    raise refuse(f"found no header with {', '.join(COLUMNS)}")
            return pd.DataFrame()
        if table.columns[table.columns.isin(COLUMNS)].has_duplicates:
            raise refuse("two columns have the same name")
        table = pd.DataFrame(cells.numbers(table, COLUMNS), dtype=np.float64)
        for name in COLUMNS:
            refuse_rows(table[name].isna(), f"{name} is empty")
    except BadMessage as refusal:
        raise BadMessage(refusal.reason, f"{file.name}: {refusal}") from None
    return table

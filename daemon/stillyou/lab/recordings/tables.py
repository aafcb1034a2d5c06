"""The tables of each method: their columns, and what is checked in them."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import pandas as pd

from stillyou.lab.recordings.cells import labels, numbers, refuse, refuse_rows, texts
from stillyou.lab.recordings.keycodes import key_codes
from stillyou.messages.keys import Keys
from stillyou.messages.motion import SENSORS

Kind = Literal["keys", "motion", "pin", "signature", "grip"]

DAY_MS = 86_400_000
UNIX_MS = 1e11  # a clock beyond this counts from 1970
AXES = {sensor: [sensor[0] + axis for axis in "xyz"] for sensor in SENSORS}  # "accel": ax, ay, az

LABELS = ("subject", "session", "activity", "entry", "sample")
TEXTS = (*LABELS, "text", "code", "sensor", "genuine", "day")
MAY_BE_EMPTY = {"up", *AXES["accel"]}  # of the columns that are needed
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SENSORS = {"accelerometer": "accel", "gyroscope": "gyro", "magnetometer": "mag"} | {name: name for name in SENSORS}


class Layout(NamedTuple):
    kind: Kind
    needs: str
    may_have: str


# The first whose columns are all there.
LAYOUTS = (
    Layout("pin", "entry code down up", "text session x y up_x up_y pressure size"),
    Layout("keys", "code down up", "session day"),
    Layout("motion", "t ax ay az", "gx gy gz mx my mz session day activity"),
    Layout("motion", "sensor t x y z", "session day activity"),
    Layout("signature", "sample t x y", "genuine session pressure stroke"),
)
ALIASES = {"user": "subject", "person": "subject", "participant": "subject", "key": "code", "keycode": "code"}
ALIASES |= {"key_code": "code", "time": "t", "timestamp": "t", "session_id": "session"}
ALIASES |= {f"{name}_id": "subject" for name in ("subject", "user", "person", "participant")}


def layout(headings: Collection[str]) -> Layout | None:
    names = {*headings, *(ALIASES.get(name) for name in headings)}
    return next((layout for layout in LAYOUTS if names >= set(layout.needs.split())), None)


def clean(table: pd.DataFrame, shape: Layout) -> pd.DataFrame:
    """The columns of this layout, each of its proper type."""
    table = table.rename(columns={alias: name for alias, name in ALIASES.items() if name not in table})
    names = [name for name in ("subject", *shape.needs.split(), *shape.may_have.split()) if name in table]
    if twice := [name for name in names if list(table.columns).count(name) > 1]:
        raise refuse(f"two columns stand for {twice[0]}")
    if table.empty:
        raise refuse("it has a header but no rows")
    columns = numbers(table, [name for name in names if name not in TEXTS])
    for name, column in columns.items():
        if name not in MAY_BE_EMPTY and name in shape.needs.split():
            refuse_rows(column.isna(), f"{name} is empty")
    columns |= {name: _typed(table[name], shape.kind) for name in names if name in TEXTS}
    table = pd.DataFrame({name: columns[name] for name in names}, copy=False)
    _check(table, shape.kind)
    return table


def _typed(column: pd.Series, kind: Kind) -> pd.Series:
    match column.name:
        case "code" if kind == "keys":
            return key_codes(column)
        case "code" | "text":
            refuse_rows(column.isna(), f"{column.name} is empty")
            return texts(column)
        case "activity":
            return texts(column).fillna("").str.lower()
        case "genuine" | "sensor":
            known = _TRUTH if column.name == "genuine" else _SENSORS
            values = texts(column).str.lower().map(known)
            refuse_rows(values.isna(), f"{column.name} must be one of {', '.join(known)}")
            return values
        case "day":
            return _days(labels(column))
    return labels(column)


def _days(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iu":
        return column
    dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
    refuse_rows(dates.isna(), "day must be a whole number, or a date as YYYY-MM-DD")
    return (dates - pd.Timestamp(0, tz="UTC")).dt.days


def _check(table: pd.DataFrame, kind: Kind) -> None:
    times = table[clock(table)].head(1000)
    if ((times > UNIX_MS) & (times % 100_000 == 0)).mean() > 0.5:
        raise refuse("a spreadsheet has rounded the times, as in 1.47E+12; save the original with all their digits")
    if kind == "keys":
        if table["up"].isna().all():
            raise refuse("no key has a release time in up")
        first = table.head(200).dropna()
        held = first[first["up"] > first["down"]].sort_values("down")
        Keys([0] * len(held), held["down"].tolist(), held["up"].tolist())  # refuses other units than milliseconds
    for sensor, axes in AXES.items():
        if 0 < sum(axis in table for axis in axes) < len(axes):
            raise refuse(f"{sensor} needs all of the columns {', '.join(axes)}")


def clock(table: pd.DataFrame) -> str:
    """The column that orders the rows."""
    return "down" if "down" in table else "t"

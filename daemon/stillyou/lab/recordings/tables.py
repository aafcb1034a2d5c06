"""The tables of each method: their columns, and what is checked in them."""

import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from stillyou.lab.hints import Hints
from stillyou.lab.recordings import headings, pointers, presses
from stillyou.lab.recordings.cells import MISSING, instants, labels, numbers, refuse, refuse_rows, texts
from stillyou.lab.recordings.headings import TIME_UNITS, UNITS, standing_for
from stillyou.lab.recordings.keycodes import key_codes
from stillyou.messages.motion import LATEST, SENSORS
from stillyou.messages.wire import BadMessage

DAY_MS = 86_400_000
UNIX_MS = 1e11  # a clock beyond this counts from 1970
AXES = {sensor: [sensor[0] + axis for axis in "xyz"] for sensor in SENSORS}  # "accel": ax, ay, az

LABELS = ("subject", "session", "activity", "entry", "sample")
TEXTS = (*LABELS, "text", "code", "event", "sensor", "genuine", "day", "kind", "button")
TIMES = ("t", "down", "up", "hold")
MAY_BE_EMPTY = {"up", "hold", *AXES["accel"]}  # of the columns that are needed
RUN = 8  # rows; a column that keeps each value for so long may name people
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SENSORS = {"accelerometer": "accel", "gyroscope": "gyro", "magnetometer": "mag"} | {name: name for name in SENSORS}
_UNIT_WORDS = {"s": "seconds", "us": "microseconds", "ns": "nanoseconds"}


class Layout(NamedTuple):
    kind: str  # a signal or an answer's method
    needs: str
    may_have: str
    step_ms: float  # from row to row, very roughly; times in another unit are a thousand times off
    recording: str = "session"  # the column that tells one recording from the next
    sorts: bool = False  # whether rows are put in order of time even where few are out of it

    @property
    def names(self) -> list[str]:
        return ["subject", *self.needs.split(), *self.may_have.split()]

    def lacks(self, found: Collection[str], hints: Hints) -> list[str]:
        return [name for name in self.needs.split() if not standing_for(name, found, hints.columns)]


# The first whose columns are all there.
_STROKES = ("code down up", "code down hold", "code event t")
LAYOUTS = (
    *(Layout("pin", f"entry {row}", "text session x y up_x up_y pressure size", 200, "entry") for row in _STROKES),
    *(Layout("keys", row, "session day", 200) for row in _STROKES),
    Layout("motion", "t ax ay az", "gx gy gz mx my mz session day activity", 25, sorts=True),
    Layout("motion", "sensor t x y z", "session day activity", 25, sorts=True),
    Layout("signature", "sample t x y", "genuine session pressure stroke", 15, "sample"),
    Layout("pointer", "t x y kind", "button session day", 15),
)
OF_KIND = {layout.kind: layout for layout in reversed(LAYOUTS)}  # the first of each
NAMES = list(dict.fromkeys(name for layout in LAYOUTS for name in layout.names))


def layout(found: Collection[str], hints: Hints) -> Layout | None:
    return next((layout for layout in LAYOUTS if not layout.lacks(found, hints)), None)


def textual(found: Collection[str], hints: Hints) -> list[str]:
    """The headings of the columns that must stay as they were written: a PIN's leading zero, a blank for Space."""
    shape = layout(found, hints)
    names = [name for name in shape.names if name in TEXTS] if shape else []
    return [heading for name in names for heading in standing_for(name, found, hints.columns)]


def what_is_missing(headers: Iterable[Collection[str]], hints: Hints) -> BadMessage:
    """For a file in which no line is a whole header. It quotes no heading, since that line may be someone's typing."""
    cases = [(layout, layout.lacks(found, hints)) for found in headers for layout in LAYOUTS]
    if near := [(layout, lacks) for layout, lacks in cases if len(lacks) < len(layout.needs.split())]:
        gaps = [(len(lacks) - len(layout.needs.split()), len(lacks)) for layout, lacks in near]
        nearest: dict[str, str] = {}  # `t`, `x` and `y` are as near to a pointer's as to a signature's
        for (layout, lacks), gap in zip(near, gaps, strict=True):
            advice = " ".join(f"--column {name}=HEADING" for name in lacks)
            needs = f"a table of {layout.kind} needs {layout.needs.replace(' ', ', ')}"
            if gap == min(gaps) and (len(lacks) == 1 or not nearest):
                nearest.setdefault(layout.kind, f"{needs}, and this lacks {', '.join(lacks)}; give {advice}")
        return refuse(". Or ".join(nearest.values()))
    needs = "; ".join(f"{kind}: {layout.needs.replace(' ', ', ')}" for kind, layout in sorted(OF_KIND.items()))
    if cases:
        return refuse(f"it lacks the columns that are needed ({needs}); give --column NAME=HEADING for each")
    return refuse(f"it has no header. Give Parquet, or CSV saved as UTF-8, with the columns of one of: {needs}")


def clean(table: pd.DataFrame, shape: Layout, hints: Hints) -> pd.DataFrame:
    """The columns of this layout, each of its proper type and unit."""
    source = _sources(list(table.columns), shape, hints)
    if table.empty:
        raise refuse("it has a header but no rows")
    if "subject" not in source and "subject" not in hints.columns:
        _check_one_person(table, source)
    table = pd.DataFrame({name: table[heading] for name, heading in source.items()}, copy=False)
    if "event" in table:
        table["event"] = presses.directions(table["event"], table["code"])
        table = table[table["event"] != presses.NEITHER]
    units = {name: headings.split(heading)[1] for name, heading in source.items()}
    for name in source.keys() & TIMES:
        if (ms := instants(table[name])) is not None:
            table, units[name] = table.assign(**{name: ms}), "ms"
        units[name] = units[name] or hints.time_unit
    columns = numbers(table, [name for name in source if name not in TEXTS])
    for name, column in columns.items():
        if name not in MAY_BE_EMPTY and name in shape.needs.split():
            refuse_rows(column.isna(), f"{name} is empty")
        if (factor := UNITS.get(units[name] or "", 1)) != 1:
            columns[name] = (column * factor).round(3 if name in TIMES else 9)
    if shape.kind == "keys":
        columns["code"], key = key_codes(table["code"], hints.codes)
    columns |= {name: _typed(table[name]) for name in source if name not in columns}
    table = pd.DataFrame({name: columns[name] for name in source}, copy=False)
    _check_clock(table, shape, unit_is_given=bool(units[clock(table)]))
    if "event" in table:
        table = presses.paired(table, key if shape.kind == "keys" else table["code"], _recordings(table).to_numpy())
    if "hold" in table:
        table["up"] = table["down"] + table.pop("hold")
    _check(table)
    return table


def _sources(found: list[str], shape: Layout, hints: Hints) -> dict[str, str]:
    """The heading of each of our columns that the file has."""
    source = {}
    for name in shape.names:
        claims = standing_for(name, found, hints.columns)
        if len(claims) > 1:
            raise refuse(f"two columns stand for {name}; rename one, or choose with --column {name}=HEADING")
        if hints.columns.get(name) and not claims:
            raise refuse(f"it has no column {hints.columns[name]!r}, which --column names as {name}")
        if claims:
            source[name] = claims[0]
    return source


def _check_one_person(table: pd.DataFrame, source: dict[str, str]) -> None:
    """Without `subject` a file is one person, unless another column may be telling people apart."""
    keys = table[source["code"]] if "code" in source else None
    for heading, column in table.items():
        if heading not in source.values() and _may_name_people(column, keys):
            raise refuse(
                f"it has no subject column, but {heading!r} may tell people apart. If so, give --column "
                f"subject={heading}; if the file is one person's, give --column subject="
            )


def _may_name_people(column: pd.Series, keys: pd.Series | None) -> bool:
    values, distinct = pd.factorize(column.ffill())  # of merged cells, a spreadsheet fills in only the first
    if not 2 <= len(distinct) <= len(values) / RUN:
        return False
    if np.quantile(np.diff(np.flatnonzero(np.diff(values, prepend=-2, append=-2))), 0.25) >= RUN:
        return True
    # Rows that were sorted by time or shuffled mix the people. Their names then differ from a measurement, a flag or
    # a fact about the key, in that each is text or a heading says "id", and each comes with most of the keys.
    named = column.dtype.kind not in "biuf" or re.search(r"(id|no|nr)$", str(column.name))
    if not named or texts(pd.Series(distinct)).str.lower().isin([*MISSING, "true", "false", "yes", "no"]).any():
        return False
    if keys is None or keys.isna().all():
        return True
    with_commonest_key = np.bincount(values[keys == keys.mode()[0]] + 1)
    return bool(with_commonest_key.max() < 0.8 * with_commonest_key.sum())


def _typed(column: pd.Series) -> pd.Series:
    match column.name:
        case "event":
            return column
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
        case "kind" | "button":
            return pointers.numbered(column)
        case "day":
            return _days(labels(column))
    return labels(column)


def _days(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iu":
        return column
    dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
    refuse_rows(dates.isna(), "day must be a whole number, or a date as YYYY-MM-DD")
    return (dates - pd.Timestamp(0, tz="UTC")).dt.days


def _own_clocks(table: pd.DataFrame) -> list[str]:
    """The columns within whose values times follow one another."""
    return [name for name in ("subject", "day", "session", "text", "entry", "sample", "sensor") if name in table]


def _recordings(table: pd.DataFrame) -> pd.Series:
    names = _own_clocks(table)
    return table.groupby(names, sort=False).ngroup() if names else pd.Series(0, table.index)


def _check_clock(table: pd.DataFrame, shape: Layout, unit_is_given: bool) -> None:
    times = table[clock(table)]
    first = times.head(1000)
    if ((first > UNIX_MS) & (first % 10_000 == 0) & ~(first.diff().abs() > 0)).mean() > 0.5:
        raise refuse("a spreadsheet has rounded the times, as in 1.47E+12; save the original with all their digits")
    alike = np.ones(len(table), bool)
    for name in _own_clocks(table):
        alike &= (table[name] == table[name].iloc[len(table) // 2]).to_numpy()
    ordered = np.sort(times[alike].to_numpy(float))
    lag = min(len(ordered) // 2, 20)  # over several rows, since devices stamp them in batches
    step = np.median(ordered[lag:] - ordered[:-lag]) / lag if lag else 0
    if step and not unit_is_given:
        unit = min(TIME_UNITS, key=lambda unit: abs(math.log(step * TIME_UNITS[unit] / shape.step_ms)))
        if unit != "ms":
            raise refuse(f"the times look like {_UNIT_WORDS[unit]}, not milliseconds; if so, give --time-unit {unit}")
    refuse_rows(times.abs() > LATEST, f"{times.name} is too large to be in milliseconds; check it, or give --time-unit")


def _check(table: pd.DataFrame) -> None:
    if "up" in table:
        holds = (table["up"] - table["down"]).dropna()
        if holds.empty:
            raise refuse("no key has a release time in up")
        if (holds < 0).mean() > 0.5:
            raise refuse("most keys go up before they go down; if up holds durations, give --column hold=up")
        if not 1 <= holds[holds > 0].median() < 10_000 and (holds > 0).mean() > 0.5:
            raise refuse("the keys' holds cannot be in milliseconds; give all times in one unit, and from one clock")
    for sensor, axes in AXES.items():
        if 0 < sum(axis in table for axis in axes) < len(axes):
            raise refuse(f"{sensor} needs all of the columns {', '.join(axes)}")


def clock(table: pd.DataFrame) -> str:
    """The column that orders the rows."""
    return "down" if "down" in table else "t"

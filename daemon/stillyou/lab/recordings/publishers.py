"""Public datasets as their publishers give them out, turned into our own tables."""

import re
from collections.abc import Callable, Collection
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from stillyou.lab.recordings.cells import numbers, refuse

Converter = Callable[[pd.DataFrame], pd.DataFrame]

TEXTS = ("downevent", "subject", "button", "state")
SVC2004 = re.compile(r"U(\d+)S(\d+)\.txt", re.IGNORECASE)
SVC2004_GENUINE = 20
_CMU_KEYS = ("period", *"tie", "five", "shift.r", *"oanl", "return")
_HAND = re.compile(r"(.+)-((?:dorsal|palmar)-(?:left|right))")


def _aalto(table: pd.DataFrame) -> pd.DataFrame:
    names = {"participant_id": "subject", "test_section_id": "session", "press_time": "down", "release_time": "up"}
    return table[[*names, "keycode"]].rename(columns=names).assign(day=0)  # each sentence is a session of one sitting


def _klicke(table: pd.DataFrame) -> pd.DataFrame:
    keys = table["downevent"].str.replace(r"^\\(.)", r"\1", regex=True)  # a quote and a backslash come escaped
    typed = ~keys.str.lower().str.endswith("click")
    return pd.DataFrame({"code": keys, "down": table["downtime"], "up": table["uptime"]})[typed]


def _cmu(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each entry, with the seconds of each hold and from each press to the next."""
    holds, steps = [f"h.{key}" for key in _CMU_KEYS], [f"dd.{a}.{b}" for a, b in pairwise(_CMU_KEYS)]
    if missing := [name for name in holds + steps if name not in table]:
        raise refuse(f"the column {missing[0]} is missing")
    ms = 1000 * pd.DataFrame(numbers(table, holds + steps))
    down = np.pad(ms[steps].to_numpy().cumsum(1), ((0, 0), (1, 0)))
    entries = pd.DataFrame(numbers(table, ["sessionindex", "rep"]))
    taps = pd.DataFrame({"subject": table["subject"], "entry": 50 * (entries["sessionindex"] - 1) + entries["rep"] - 1})
    return taps.loc[taps.index.repeat(len(holds))].assign(
        code=[*".tie5Roanl", "enter"] * len(table),
        down=down.ravel().round(1),
        up=(down + ms[holds].to_numpy()).ravel().round(1),
    )


def _sapimouse(table: pd.DataFrame) -> pd.DataFrame:
    """The wheel's rows say Up or Down."""
    kinds = table["state"].mask(table["button"].str.lower() == "scroll", "wheel")
    return table[["x", "y", "button"]].assign(t=table["client_timestamp"], kind=kinds)


def _balabit(table: pd.DataFrame) -> pd.DataFrame:
    return _sapimouse(table.assign(client_timestamp=1000 * numbers(table, ["client_timestamp"])["client_timestamp"]))


_BY_HEADER: dict[str, Converter] = {
    "participant_id test_section_id press_time release_time keycode": _aalto,
    "downtime uptime downevent": _klicke,
    "subject sessionindex rep h.period": _cmu,
    "record_timestamp client_timestamp button state x y": _balabit,
    "client_timestamp button state x y": _sapimouse,
}


def converter(headings: Collection[str]) -> Converter | None:
    return next((convert for needs, convert in _BY_HEADER.items() if set(needs.split()) <= set(headings)), None)


def svc2004(path: Path, subject: int, sample: int) -> pd.DataFrame:
    """The count of points, then a point a line: x, y, time and pen state, and in Task 2 two angles and the pressure."""
    try:
        count, *lines = filter(str.strip, path.read_text("utf-8-sig").splitlines())
        points = np.loadtxt(lines, np.int64, ndmin=2) if lines else np.empty((0, 0))
        whole = len(points) == int(count) and points.shape[1] in (4, 7)
    except ValueError:
        whole = False
    if not whole:
        raise refuse("an SVC2004 file holds the count of its points, and then that many lines of 4 or 7 whole numbers")
    table = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "t": points[:, 2] - points[0, 2]})
    table = table.assign(subject=subject, sample=sample, genuine=sample <= SVC2004_GENUINE)
    table["stroke"] = np.cumsum(points[:, 3] == 0) - 1
    return table.assign(pressure=points[:, 6]) if points.shape[1] == 7 else table


def photos(paths: list[Path]) -> pd.DataFrame:
    """A folder for each person. 11K Hands adds the side to the folder's name, and sides are not compared."""
    folders = [path.absolute().parent.name for path in paths]
    owners = [match.groups() if (match := _HAND.fullmatch(folder)) else (folder, "") for folder in folders]
    return pd.DataFrame(owners, columns=["subject", "side"]).assign(path=[str(path) for path in paths])

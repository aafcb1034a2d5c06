"""Logs with a row for each press and another for each release, as most key loggers save them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stillyou.lab.recordings.cells import refuse, refuse_rows, texts

PRESS, RELEASE, NEITHER = 1, 0, -1
REPEAT_WITHIN_MS = 1500
IN_ORDER = 0.8  # of presses are followed by their release, or else the rows are not in order of time

_WORDS = {
    PRESS: r"(wm|on)?(sys)?(key)?(down|press|pressed)|k?d|p|make|true",
    RELEASE: r"(wm|on)?(sys)?(key)?(up|release|released)|k?u|r|break|false",
    NEITHER: r"(key)?(repeat|hold|held)|.*(mouse|pointer|click|scroll|wheel|move|input|focus|blur|paste|composition).*",
}
_NUMBERS = {"0": RELEASE, "1": PRESS, "2": NEITHER}  # as Linux has them; 2 is a held key's repeat


def directions(events: pd.Series, keys: pd.Series) -> pd.Series:
    """`PRESS`, `RELEASE` or `NEITHER` for each row."""
    at, distinct = pd.factorize(events, use_na_sentinel=False)
    words = texts(pd.Series(distinct)).fillna("").str.lower().str.replace(r"[\W_]", "", regex=True)
    meanings = words.map(_NUMBERS)
    numbered = meanings.notna().all()
    for meaning, pattern in _WORDS.items():
        meanings[words.str.fullmatch(pattern)] = meaning
    if (words == "keydown").any():  # a browser follows it with a "keypress" for the same key
        meanings[words == "keypress"] = NEITHER
    found = meanings.take(at).set_axis(events.index)
    refuse_rows(found.isna(), "event must say whether the key went down or up")
    if numbered and (found[~keys.duplicated()] == RELEASE).mean() > 0.5:  # some count a press as 0, and keys start up
        found = found.replace({PRESS: RELEASE, RELEASE: PRESS})
    return found


def paired(events: pd.DataFrame, key: pd.Series, recording: NDArray[np.intp]) -> pd.DataFrame:
    """A row for each press, with `down` and `up` in place of `t` and `event`. Repeats of a held key are left out."""
    if (key == "").mean() > 0.5:
        raise refuse("most rows name no key, so a release cannot be matched with its press")
    time, pressed = events["t"].to_numpy(float), events["event"].to_numpy() == PRESS
    keys = pd.factorize(key)[0] + len(key) * recording
    for order in (np.argsort(recording, kind="stable"), np.lexsort([time, recording])):
        rows, up = _releases(keys[order], time[order], pressed[order])
        if (released := np.isfinite(up).sum()) > IN_ORDER * len(up):
            break
    if released <= len(up) / 2:
        raise refuse("most presses have no release; typing is judged by how long keys are held, so record both")
    return events.take(order[rows]).drop(columns="event").rename(columns={"t": "down"}).assign(up=up)


def _releases(
    keys: NDArray[np.intp], time: NDArray[np.float64], pressed: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The rows that begin a stroke, and when each stroke ends."""
    by_key = np.argsort(keys, kind="stable")
    presses = np.cumsum(pressed)[by_key]
    keys, time, pressed = keys[by_key], time[by_key], pressed[by_key]
    still_held = pressed[:-1] & (keys[1:] == keys[:-1]) & (np.diff(time) >= 0)
    # Only the key that was pressed last repeats. Any other second press means that a release was lost.
    repeats = np.append(False, still_held & pressed[1:] & (np.diff(presses) == 1) & (np.diff(time) < REPEAT_WITHIN_MS))
    ends = np.append(np.where(still_held & ~pressed[1:], time[1:], np.nan), np.nan)
    starts, lasts = pressed & ~repeats, pressed & ~np.append(repeats[1:], False)
    back = np.argsort(by_key[starts])
    return by_key[starts][back], ends[lasts][back]

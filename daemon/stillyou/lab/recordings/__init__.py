"""The one reader of recordings: people's own tables, phone exports, photos, and public datasets as published."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stillyou.lab.hints import NO_HINTS, Hints
from stillyou.lab.progress import Track, untracked
from stillyou.lab.recordings import cells, phones, publishers, tables
from stillyou.lab.recordings.cells import labels, refuse
from stillyou.lab.recordings.tables import DAY_MS, OF_KIND, UNIX_MS, clock
from stillyou.messages.wire import BadMessage

TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".jsonl", ".ndjson", ".zip")
PHOTOS = (".jpg", ".jpeg", ".png")
SCORES_HEADER = "method,comparison,enrolled,profile,owner,subject,genuine,score\n"  # of what `evaluate` writes
DISORDER = 0.25  # of a recording's rows; less is a clock that restarts or stumbles, which the engine deals with


class Recordings(NamedTuple):
    kind: str
    table: pd.DataFrame


def read(paths: Sequence[Path], kind: str | None = None, hints: Hints = NO_HINTS) -> Recordings:
    """Files and folders of one method as one table, in order of person, recording and time. Raises `BadMessage`."""
    found = read_all(paths, hints=hints)
    if (kinds := [recordings.kind for recordings in found]) != [kind or kinds[0]]:
        raise refuse(f"{_listed(paths)}: found {' and '.join(kinds)} recordings, but {kind or 'one kind'} is needed")
    return found[0]


def read_all(paths: Sequence[Path], track: Track = untracked, hints: Hints = NO_HINTS) -> list[Recordings]:
    """One table for each method that the files hold."""
    if unknown := hints.columns.keys() - set(tables.NAMES):
        raise refuse(f"--column takes NAME=HEADING, and {min(unknown)!r} is none of {', '.join(tables.NAMES)}")
    files = {file: root for root in paths for file in _files(root)}
    photos = [file for file in files if file.suffix.lower() in PHOTOS]
    if not files:
        raise refuse(f"{_listed(paths)}: found no CSV, Parquet or photo")
    parts: defaultdict[str, dict[Path, pd.DataFrame]] = defaultdict(dict)
    for number, file in enumerate(track([file for file in files if file.suffix.lower() not in PHOTOS], "Reading")):
        try:
            kind, table = _read_file(file, hints)
        except BadMessage as refusal:
            raise BadMessage(refusal.reason, f"{file}: {refusal}") from None
        except OSError as error:
            raise refuse(f"cannot read {file}: {error.strerror or 'it is damaged'}") from None
        parts[kind][file] = _labelled(table, kind, file, files[file], number)
    with_tables = {files[file] for its in parts.values() for file in its}  # a picture among tables is no recording
    photos = [photo for photo in photos if files[photo] not in with_tables]
    found = [Recordings(kind, _arranged(_joined(its, kind), kind)) for kind, its in parts.items()]
    return [*found, Recordings("grip", publishers.photos(photos))] if photos else found


def by_person(table: pd.DataFrame) -> list[tuple[str, NDArray[np.intp]]]:
    """Each person's name and row numbers, in the table's order."""
    return [(str(name), np.asarray(rows)) for name, rows in table.groupby("subject", sort=False).indices.items()]


def is_scores(path: Path) -> bool:
    """Whether `evaluate` wrote this file, which is then no recording."""
    try:
        with path.open("rb") as file:
            return file.read(len(SCORES_HEADER)) == SCORES_HEADER.encode()
    except OSError:
        return False


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:3])) + ", ..." * (len(paths) > 3)


def _files(path: Path) -> Iterator[Path]:
    """A folder's recordings, at any depth, with numbered names in the order of their numbers."""
    if not os.access(path, os.R_OK):
        raise refuse(f"cannot read {path}: it is missing, or not yours to read")
    if not path.is_dir() or phones.is_export(path):
        yield path
        return
    for inner in sorted(path.iterdir(), key=_by_numbers):
        aside = inner.name.lower().startswith((".", "~", "__macosx", "readme", "license", "metadata"))
        if not aside and not is_scores(inner) and (inner.is_dir() or inner.suffix.lower() in TABLES + PHOTOS):
            yield from _files(inner)


def _by_numbers(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _read_file(path: Path, hints: Hints) -> Recordings:
    if phones.is_export(path):
        return Recordings("motion", phones.read(path))
    if named := publishers.SVC2004.fullmatch(path.name):
        return Recordings("signature", publishers.svc2004(path, int(named[1]), int(named[2])))
    table = cells.load(
        path,
        lambda names: publishers.converter(names) or tables.layout(names, hints),
        lambda names: [*tables.textual(names, hints), *publishers.TEXTS],
    )
    if table is None:
        raise tables.what_is_missing((header.names for header in cells.headers(path)), hints)
    if convert := publishers.converter(list(table.columns)):
        table, hints = convert(table), Hints(time_unit="ms", codes="keycode")
    layout = tables.layout(list(table.columns), hints)
    assert layout
    return Recordings(layout.kind, tables.clean(table, layout, hints))


def _labelled(table: pd.DataFrame, kind: str, file: Path, root: Path, number: int) -> pd.DataFrame:
    """Where a table does not say, a file is one recording, of the person who is named by it or by its subfolder."""
    defaults: dict[str, Any] = {
        "subject": file.absolute().stem if root in (file, file.parent) else file.relative_to(root).parts[0]
    }
    unsaid: dict[str, dict[str, Any]] = {"pin": {"text": ""}, "signature": {"genuine": True}}
    defaults |= unsaid.get(kind, {"session": number, "day": np.nan})
    return table.assign(**{name: value for name, value in defaults.items() if name not in table})


def _joined(parts: dict[Path, pd.DataFrame], kind: str) -> pd.DataFrame:
    """Two studies may both have a subject 1, who must not become one person."""
    if len({"sensor" in table for table in parts.values()}) > 1:
        raise refuse("some files have a row for each sensor, and others columns for each; give one layout at a time")
    unit, seen = OF_KIND[kind].recording, dict[str, Path]()
    for file, table in parts.items() if len(parts) > 1 else ():
        names = [name for name in table if name in (unit, "subject", "session", "day", "text", "genuine", "sensor")]
        for recording in table[sorted(map(str, names))].drop_duplicates().itertuples(index=False, name=None):
            if (first := seen.setdefault(repr([*map(str, recording)]), file)) != file:
                raise refuse(f"{first} and {file} hold the same subject and {unit}; give one at a time")
    return pd.concat(parts.values(), ignore_index=True)


def _as_one(column: pd.Series) -> pd.Series:
    """Labels are numbers only if those of every file are, a file's name included."""
    try:
        return labels(column)
    except BadMessage:
        raise refuse(f"two files spell a {column.name} in different letter case") from None


def _numbered(column: pd.Series) -> pd.Series:
    """Numbers give their own order, and names that in which they first appear."""
    return column if column.dtype.kind in "iu" else pd.Series(pd.factorize(column)[0], column.index)


def _arranged(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    recording, sorts = OF_KIND[kind].recording, OF_KIND[kind].sorts
    table["subject"], table[recording] = _as_one(table["subject"]), _as_one(table[recording])
    table[recording] = _numbered(table[recording])
    if recording != "session" and "session" in table:  # each sitting may count its entries anew
        table[recording] = table.groupby([_numbered(table.pop("session")), recording]).ngroup()
    order = [pd.factorize(table["subject"])[0], table[recording].to_numpy()]
    if kind == "pin":
        order.insert(1, pd.factorize(table["text"])[0])
    times = table[clock(table)]
    if "day" in table:
        if table["day"].hasnans:
            start = times.groupby(order).transform("first")
            rank = table[recording].groupby(order[0]).rank("dense") - 1
            table["day"] = table["day"].fillna((start // DAY_MS).where(start > UNIX_MS, rank)).astype(np.int64)
        order.insert(1, table["day"].to_numpy())
    by = np.lexsort(order[::-1])
    begins = np.any([np.diff(column[by], prepend=-1) != 0 for column in order], axis=0)
    group, stamps = np.cumsum(begins), times.to_numpy()[by]
    backwards = np.bincount(group, ~begins & (np.diff(stamps, prepend=0) < 0)) > DISORDER * np.bincount(group)
    if sorts or backwards.any():
        by = by[np.lexsort([np.where(backwards[group] | sorts, stamps, 0), group])]
    table = table.take(by).reset_index(drop=True)
    if kind == "pin" and (unsaid := table["text"] == "").any():  # different PINs must not be compared
        table.loc[unsaid, "text"] = table["code"].groupby(group).transform("".join)
    return table

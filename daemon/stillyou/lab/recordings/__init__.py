"""The one reader of recordings: people's own tables, phone exports, photos, and public datasets as published."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stillyou.lab.recordings import cells, publishers, tables
from stillyou.lab.recordings.cells import labels, refuse
from stillyou.lab.recordings.tables import DAY_MS, LAYOUTS, UNIX_MS, Kind, clock
from stillyou.messages.wire import BadMessage

TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
PHOTOS = (".jpg", ".jpeg", ".png")
DISORDER = 0.25  # of a recording's rows; less is a clock that restarts or stumbles, which the engine deals with


class Recordings(NamedTuple):
    kind: Kind
    table: pd.DataFrame


def read(paths: Sequence[Path], kind: Kind | None = None, track: Callable[..., Iterable[Path]] = iter) -> Recordings:
    """Files and folders of one kind as one table, in order of person, recording and time. Raises `BadMessage`."""
    files = {file: root for root in paths for file in _files(root)}
    photos = [file for file in files if file.suffix.lower() in PHOTOS]
    if kind in ("grip", None) and len(photos) > len(files) / 2:
        return Recordings("grip", publishers.photos(photos))
    parts: list[pd.DataFrame] = []
    for file in track([file for file in files if file.suffix.lower() not in PHOTOS]):
        try:
            found, table = _read_file(file)
        except BadMessage as refusal:
            raise BadMessage(refusal.reason, f"{file}: {refusal}") from None
        except OSError as error:
            raise refuse(f"cannot read {file}: {error.strerror or 'it is damaged'}") from None
        if found != (kind := kind or found):
            raise refuse(f"{file} holds {found} recordings, and {kind} recordings are wanted")
        if parts and ("sensor" in table) != ("sensor" in parts[0]):
            raise refuse(f"{file} lays out its sensors unlike the files before it")
        parts.append(_labelled(table, found, file, files[file], len(parts)))
    if not kind or not parts:
        raise refuse(f"found no {kind or 'recordings'} in {', '.join(map(str, paths))}")
    return Recordings(kind, _arranged(pd.concat(parts, ignore_index=True), kind))


def _files(path: Path) -> Iterator[Path]:
    """A folder's recordings, at any depth, with numbered names in the order of their numbers."""
    if not path.is_dir():
        yield path
        return
    for inner in sorted(
        path.iterdir(), key=lambda inner: re.sub(r"\d+", lambda digits: digits[0].zfill(20), inner.name)
    ):
        aside = inner.name.lower().startswith((".", "~", "__macosx", "readme", "license", "metadata"))
        if not aside and (inner.is_dir() or inner.suffix.lower() in TABLES + PHOTOS):
            yield from _files(inner)


def _read_file(path: Path) -> Recordings:
    if named := publishers.SVC2004.fullmatch(path.name):
        return Recordings("signature", publishers.svc2004(path, int(named[1]), int(named[2])))
    table = cells.load(
        path, lambda names: publishers.converter(names) or tables.layout(names), tables.TEXTS + publishers.TEXTS
    )
    if table is not None and (convert := publishers.converter(list(table.columns))):
        table = convert(table)
    if table is None or not (layout := tables.layout(list(table.columns))):
        needs = "; ".join(f"{layout.kind}: {layout.needs.replace(' ', ', ')}" for layout in LAYOUTS)
        raise refuse(f"found no header in it. Give Parquet, or CSV saved as UTF-8, with the columns of one of: {needs}")
    return Recordings(layout.kind, tables.clean(table, layout))


def _labelled(table: pd.DataFrame, kind: Kind, file: Path, root: Path, number: int) -> pd.DataFrame:
    """Where a table does not say, a file is one recording, of the person who is named by it or by its subfolder."""
    defaults: dict[str, Any] = {
        "subject": file.stem if root in (file, file.parent) else file.relative_to(root).parts[0]
    }
    unsaid: dict[str, dict[str, Any]] = {"pin": {"text": ""}, "signature": {"genuine": True}}
    defaults |= unsaid.get(kind, {"session": number, "day": np.nan})
    return table.assign(**{name: value for name, value in defaults.items() if name not in table})


def _arranged(table: pd.DataFrame, kind: Kind) -> pd.DataFrame:
    recording = {"pin": "entry", "signature": "sample"}.get(kind, "session")
    table["subject"], table[recording] = labels(table["subject"]), labels(table[recording])
    if table[recording].dtype.kind not in "iu":
        table[recording] = pd.factorize(table[recording])[0]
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
    if kind == "motion" or backwards.any():
        by = by[np.lexsort([np.where(backwards[group] | (kind == "motion"), stamps, 0), group])]
    return table.take(by).reset_index(drop=True)

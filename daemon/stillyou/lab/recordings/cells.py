"""From a file to columns of numbers and labels. A refusal names the row and the column, but never quotes a cell."""

import csv
import re
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow

from stillyou.messages.wire import BadMessage

Test = Callable[[Collection[str]], object]

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # lines
LONGEST_LINE = 65_536
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1.234 is a thousand to some and one to others
_UNIT = re.compile(r"\s*[(\[]ms[)\]]$|[ _]ms$")


def refuse(detail: str) -> BadMessage:
    return BadMessage("bad_recording", detail)


def refuse_rows(wrong: "pd.Series[bool]", problem: str) -> None:
    """Tables are indexed by the row numbers that a spreadsheet shows."""
    if wrong.any():
        raise refuse(f"row {wrong.idxmax()}: {problem}")


def plain(heading: object) -> str:
    return re.sub(r"[\s-]+", "_", _UNIT.sub("", str(heading).strip().lower()))


def load(path: Path, understood: Test, textual: Collection[str]) -> pd.DataFrame | None:
    """The table under the first header that is `understood`, if there is one. The columns `textual` stay text."""
    if path.suffix.lower() not in (".parquet", ".pq"):
        return _load_text(path, understood, textual)
    try:
        with path.open("rb") as file:
            table = pd.read_parquet(file)
    except (pyarrow.ArrowException, ValueError):
        raise refuse("it is damaged, or not Parquet") from None
    table = table.reset_index(drop=not any(table.index.names)).rename(columns=plain)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1)) if understood(list(table.columns)) else None


def _load_text(path: Path, understood: Test, textual: Collection[str]) -> pd.DataFrame | None:
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        for number in range(1, HEADER_WITHIN + 1):
            line = file.readline(LONGEST_LINE)
            for separator in SEPARATORS:
                names = [plain(name) for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
                if understood(names):
                    return _rows(file, number, names, separator, textual)
    return None


def _rows(file: TextIO, header_row: int, names: list[str], separator: str, textual: Collection[str]) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            rows = pd.read_csv(
                file,
                sep=separator,
                names=range(len(names)),
                index_col=False,
                dtype={at: str for at, name in enumerate(names) if name in textual},
                # Beside semicolons either mark may be the decimal one, so fractions stay text and `numbers` decides.
                decimal=";" if separator == ";" else ".",
                # Aalto's files hold the typed sentences with their quotes unescaped.
                quoting=csv.QUOTE_NONE if "sentence" in names and separator == "\t" else csv.QUOTE_MINIMAL,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        at = re.search(r"(line|row) (\d+)", str(error))
        row = header_row + (int(at[2]) + (at[1] == "row") if at else 1)
        raise refuse(f"row {row} has more cells than the header, or an unclosed quote") from None
    return rows.set_axis(rows.index + header_row + 1).set_axis(names, axis=1).dropna(how="all")


def numbers(table: pd.DataFrame, names: Collection[str]) -> dict[str, pd.Series]:
    """These columns as numbers, NaN where a cell is empty. The decimal mark is a point or, throughout, a comma."""
    columns = {name: table[name] for name in names}
    for name, column in columns.items():
        if column.dtype.kind == "M":  # a Parquet time stamp
            columns[name] = (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(1, "ms")
    written = {name: _cells(column) for name, column in columns.items() if column.dtype.kind not in "iuf"}
    decimal = {mark for mark in ",." if any(_marks_decimals(cells, mark) for cells in written.values())}
    for name, cells in written.items():
        plainly = "save plain numbers, without thousands separators and with one kind of decimal mark"
        for mark in {",", "."} - ({"."} if "." in decimal else decimal):
            refuse_rows(cells.str.contains(mark, regex=False) & cells.str.fullmatch(r"[-+\d.,]+"), f"{name}: {plainly}")
        values = pd.to_numeric(cells.str.replace(",", ".", regex=False), errors="coerce")
        refuse_rows(values.isna(), f"{name} is not a plain number")
        columns[name] = values.reindex(table.index)
    for name, column in columns.items():
        if not isinstance(column.dtype, np.dtype):
            columns[name] = column = column.astype(float)
        refuse_rows(column.abs() == np.inf, f"{name} is infinite")
    return columns


def _cells(column: pd.Series) -> "pd.Series[str]":
    cells = column.dropna().astype(str).str.strip().str.replace("−", "-", regex=False)
    return cells[~cells.str.lower().isin(MISSING)]


def _marks_decimals(cells: "pd.Series[str]", mark: str) -> bool:
    marked = cells[cells.str.fullmatch(rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+)?")]
    return not marked.str.fullmatch(_GROUPED).all()


def texts(column: pd.Series) -> "pd.Series[str]":
    """Each text in one spelling, whatever a spreadsheet or an operating system has done to it."""
    return column.astype(str).str.normalize("NFKC").str.strip().str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)


def labels(column: pd.Series) -> pd.Series:
    """Whole numbers if every label is one, as it would be printed; else text."""
    if column.dtype.kind in "iu" and not column.hasnans:
        return column
    codes, distinct = pd.factorize(column)
    names = texts(pd.Series(distinct))
    empty = np.append(names.str.fullmatch(r"|nan|n/a|null|-?inf(inity)?|#.*[!?A]", case=False), True)[codes]
    refuse_rows(pd.Series(empty, column.index), f"{column.name} is empty or an error; fill it in on every row")
    unlike = (names.str.casefold().duplicated() & ~names.duplicated()).to_numpy()[codes]
    refuse_rows(pd.Series(unlike, column.index), f"{column.name} differs from an earlier one only in letter case")
    whole = names.str.fullmatch(r"0|-?[1-9]\d{0,17}").all()
    return (names.astype(np.int64) if whole else names).take(codes).set_axis(column.index)

"""A table as named columns of trimmed text."""

from __future__ import annotations

import string
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from monai_temporal.data.tables import headers, limits
from monai_temporal.data.tables.delimited import read_delimited
from monai_temporal.data.tables.frames import FRAME_NAME, read_frame
from monai_temporal.data.tables.problems import Problems, quoted
from monai_temporal.data.tables.workbook import read_workbook
from monai_temporal.data.tables.writing import unescape
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath

Table: TypeAlias = StrPath | pd.DataFrame
"""The path of a CSV, TSV or .xlsx file, or a DataFrame."""

_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"}
_PADDING = string.whitespace + "\xa0\u2007\u2009\u200b\u200e\u200f\u202a\u202c\u202f\u2060\u3000\ufeff\x1a"
_ZIP = b"PK\x03\x04"
_OLE = b"\xd0\xcf\x11\xe0"


def is_table(path: Table) -> bool:
    """Whether an input is a DataFrame or is named like a table, rather than being a folder or an image.

    Args:
        path: a DataFrame, or a path that need not exist.

    Example:
        >>> [is_table(given) for given in ("cohort.xlsx", "film.dcm", pd.DataFrame())]
        [True, False, True]
    """
    if isinstance(path, pd.DataFrame):
        return True
    return Path(path).suffix.lower() in _SUFFIXES and not Path(path).is_dir()


def table_name(table: Table) -> str:
    """What messages call a table.

    Args:
        table: a path or a DataFrame.

    Example:
        >>> table_name(pd.DataFrame())
        'the DataFrame'
    """
    if isinstance(table, pd.DataFrame):
        return FRAME_NAME
    return str(Path(table).expanduser())


def table_folder(table: Table) -> Path:
    """Where a table's relative paths start: in its file's folder, or in the current folder for a DataFrame.

    Args:
        table: a path or a DataFrame.

    Example:
        >>> table_folder("study/cohort.csv").name
        'study'
    """
    if isinstance(table, pd.DataFrame):
        return Path.cwd()
    return Path(table).expanduser().parent.resolve()


def read_grid(
    path: Table,
    *,
    known: Collection[str],
    pairs: Sequence[tuple[str, str]],
    optional: Collection[str],
    problems: Problems,
) -> tuple[pd.DataFrame, str]:
    """The filled rows below the header, indexed by row number, and the separator (empty unless it is a text file).

    Args:
        path: the table's file, or a DataFrame.
        known: the manifest's column names, which replace other spellings of them.
        pairs: the pairs of names in `--columns`.
        optional: the names for which a pair may be left unused.
        problems: gets what is wrong with the columns.
    """
    names = list(known)
    for pair in pairs:
        names.extend(pair)
    cells, separator = _read_cells(path, names)
    score, place = headers.find_header(cells.head(limits.HEADER_ROWS).to_numpy().tolist(), names)
    if not score.filled:
        needs = "It needs a row of column names, then one row for each image."
        raise InputError(f"{table_name(path)}: the table is empty. {needs}")
    typed = [_trim(cell) for cell in cells.iloc[place]]
    body = _body(cells.iloc[place + 1 :], typed)
    if separator:
        _check_overflow(body, typed, separator, problems)
    used = [column for column, name in enumerate(typed) if name or body[column].any()]
    named = [typed[column] or f"column {column + 1}" for column in used]
    renamed = headers.rename(named, known=known, pairs=pairs, optional=optional, problems=problems)
    return _named_once(body[used], renamed, known, problems), separator


def _read_cells(table: Table, names: Collection[str]) -> tuple[pd.DataFrame, str]:
    if isinstance(table, pd.DataFrame):
        return read_frame(table), ""
    path = Path(table).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: {'a folder, not a table' if path.is_dir() else 'no such file'}")
    limits.require_at_most(path, path.stat().st_size, limits.MAX_BYTES, "bytes")
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == _OLE or path.suffix.lower() == ".ods":
        raise InputError(f"{path}: an .xls, .ods or password-protected workbook. Save it as plain .xlsx or CSV.")
    if signature == _ZIP:
        return read_workbook(path, names), ""
    return read_delimited(path, names)


def _trim(cell: str) -> str:
    return unescape(cell).strip(_PADDING)


def _trim_all(cells: pd.Series) -> np.ndarray:
    trimmed = [_trim(cell) if "'" in cell else cell.strip(_PADDING) for cell in cells.tolist()]
    return np.fromiter(trimmed, dtype=object, count=len(trimmed))


def _body(cells: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Trimmed cells, without empty rows and the repeats of the header that joining two files leaves."""
    body = pd.DataFrame({column: _trim_all(cells[column]) for column in cells}, index=cells.index, dtype=object)
    values = body.to_numpy()
    return body[values.astype(bool).any(axis=1) & (values != header).any(axis=1)]


def _check_overflow(body: pd.DataFrame, header: list[str], separator: str, problems: Problems) -> None:
    last_named = max(column for column, name in enumerate(header) if name)
    beyond = body.iloc[:, last_named + 1 :]

    def describe(row: int) -> str:
        first_filled = next(cell for cell in beyond.loc[row] if cell)
        return (
            f"{quoted(first_filled)} lies beyond the last named column. "
            f"Put quotes around a cell that holds {separator!r}, or name the column."
        )

    overflows = beyond.to_numpy().astype(bool).any(axis=1)
    problems.add_rows(pd.Series(overflows, index=body.index), describe)


def _named_once(body: pd.DataFrame, names: list[str], known: Collection[str], problems: Problems) -> pd.DataFrame:
    columns: dict[str, pd.Series] = {}
    for name, (column, cells) in zip(names, body.items(), strict=True):
        if not name:
            continue
        if name not in columns:
            columns[name] = cells
        elif name not in known or name in ("view", "sex", "age"):
            columns[f"{name} (column {column + 1})"] = cells
        elif (cells != columns[name]).any():
            row = body.index[cells != columns[name]][0]
            problems.add(f"two columns are named {quoted(name)}, and they differ in row {row}. Rename one.")
    return pd.DataFrame(columns, index=body.index, dtype=object)

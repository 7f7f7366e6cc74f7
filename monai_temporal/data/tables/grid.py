"""A table file as named columns of trimmed text."""

from __future__ import annotations

import string
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from monai_temporal.data.tables import headers, limits
from monai_temporal.data.tables.delimited import read_delimited
from monai_temporal.data.tables.problems import Problems, quoted
from monai_temporal.data.tables.workbook import read_workbook
from monai_temporal.data.tables.writing import unescape
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath

_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"}
_PADDING = string.whitespace + "\xa0\u2007\u2009\u200b\u200e\u200f\u202a\u202c\u202f\u2060\u3000\ufeff\x1a"
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_table(path: StrPath) -> bool:
    """Whether `path` is named like a table, rather than being a folder or an image. It need not exist."""
    return Path(path).suffix.lower() in _SUFFIXES and not Path(path).is_dir()


def read_grid(
    path: Path,
    *,
    known: Collection[str],
    pairs: Sequence[tuple[str, str]],
    optional: Collection[str],
    problems: Problems,
) -> tuple[pd.DataFrame, str]:
    """The filled rows below the header, indexed by row number, and the separator (empty for a workbook)."""
    names = [*known, *(name for pair in pairs for name in pair)]
    cells, separator = _read_cells(path, names)
    score, place = headers.find_header(cells.head(limits.HEADER_ROWS).to_numpy().tolist(), names)
    if not score.filled:
        raise InputError(f"{path}: the table is empty. It needs a row of column names, then one row for each image.")
    typed = [_trim(cell) for cell in cells.iloc[place]]
    body = _body(cells.iloc[place + 1 :], typed)
    if separator:
        _check_overflow(body, typed, separator, problems)
    used = [column for column, name in enumerate(typed) if name or body[column].any()]
    named = [typed[column] or f"column {column + 1}" for column in used]
    renamed = headers.rename(named, known=known, pairs=pairs, optional=optional, problems=problems)
    return _named_once(body[used], renamed, known, problems), separator


def _read_cells(path: Path, names: Collection[str]) -> tuple[pd.DataFrame, str]:
    if not path.is_file():
        raise InputError(f"{path}: {'a folder, not a table' if path.is_dir() else 'no such file'}")
    limits.require_at_most(path, path.stat().st_size, limits.MAX_BYTES, "bytes")
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == _OLE or path.suffix.lower() == ".ods":
        raise InputError(f"{path}: an .xls, .ods or password-protected workbook. Save it as plain .xlsx or CSV.")
    return (read_workbook(path, names), "") if signature == _ZIP else read_delimited(path, names)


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
    beyond = body.iloc[:, max(column for column, name in enumerate(header) if name) + 1 :]
    problems.add_rows(
        pd.Series(beyond.to_numpy().astype(bool).any(axis=1), index=body.index),
        lambda row: (
            f"{quoted(next(filter(None, beyond.loc[row])))} lies beyond the last named column. "
            f"Put quotes around a cell that holds {separator!r}, or name the column."
        ),
    )


def _named_once(body: pd.DataFrame, names: list[str], known: Collection[str], problems: Problems) -> pd.DataFrame:
    columns: dict[str, pd.Series] = {}
    for name, (column, cells) in zip(names, body.items(), strict=True):
        if not name:
            continue
        if name not in columns:
            columns[name] = cells
        elif name not in known or name in ("view", "sex", "age"):
            columns[f"{name} (column {column + 1})"] = cells
        elif len(differing := body.index[cells != columns[name]]):
            problems.add(f"two columns are named {quoted(name)}, and they differ in row {differing[0]}. Rename one.")
    return pd.DataFrame(columns, index=body.index, dtype=object)

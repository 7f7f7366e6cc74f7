"""The cells of an .xlsx workbook, as text."""

from __future__ import annotations

import datetime
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any

import pandas as pd

from monai_temporal.data.tables import limits
from monai_temporal.data.tables.headers import find_header, key
from monai_temporal.data.tables.survey import Survey, survey_workbook
from monai_temporal.utils.errors import InputError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, OSError, RuntimeError, SyntaxError, TypeError)


def read_workbook(path: Path, names: Collection[str]) -> pd.DataFrame:
    """Every cell of the sheet that has most of `names` in one row, as text and indexed by row number.

    Args:
        path: the workbook.
        names: the column names to look for.
    """
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # on features that it would lose in saving
        try:
            surveys = survey_workbook(path, file)
            sheet = _choose_sheet(path, _open(file, data_only=True), names)
            survey = surveys[sheet._worksheet_path]
            formulas = _open(file, data_only=False)[sheet.title] if survey.has_formulas else None
            cells = _cells(path, _rows(sheet, formulas), height=survey.rows)
        except InputError:
            raise
        except (*_DAMAGE, ValueError):
            raise InputError(f"{path}: damaged, or not an .xlsx workbook. Save it again as .xlsx or CSV.") from None
    return _fill_merged(cells, survey)


def _open(file: IO[bytes], *, data_only: bool) -> Any:
    import openpyxl

    book = openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # the declared size can be too small, or huge
    return book


def _choose_sheet(path: Path, book: Any, names: Collection[str]) -> Any:
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    likeness = [_likeness(sheet, names) for sheet in sheets]
    best = max(likeness)
    rivals = [sheet.title for sheet, value in zip(sheets, likeness, strict=True) if value == best]
    if best and len(rivals) > 1:
        titles = ", ".join(map(repr, rivals))
        raise InputError(f"{path}: the sheets {titles} each hold a manifest. Join them, or hide all but one.")
    return sheets[likeness.index(best)]


def _likeness(sheet: Any, names: Collection[str]) -> int:
    """How many of `names` a sheet's header has. With `image` and another, it is as good as any."""
    rows = list(islice(_rows(sheet), limits.HEADER_ROWS))
    score, place = find_header(rows, names)
    if score.known > 1 and "image" in map(key, rows[place]):
        return len(names)
    return score.known


def _rows(sheet: Any, formulas: Any = None) -> Iterator[list[str]]:
    """Rows of text. A formula that was never calculated gives its own text, so that it isn't taken as empty."""
    formula_rows = repeat(()) if formulas is None else formulas.rows
    for cells, sources in zip(sheet.rows, formula_rows, strict=False):
        row = ["" if cell.value is None else _text(cell) for cell in cells]
        for place, source in enumerate(sources):
            if source.data_type == "f" and cells[place].value is None and cells[place].data_type == "n":
                row[place] = str(source.value)
        while row and not row[-1]:
            row.pop()
        yield row


def _cells(path: Path, rows: Iterator[list[str]], *, height: int) -> pd.DataFrame:
    filled: dict[int, list[str]] = {}
    width = 0
    for number, row in enumerate(rows, start=1):
        limits.require_at_most(path, number, limits.MAX_LINES, "rows, counting empty ones")
        if any(row):
            width = max(width, len(row))
            filled[number] = row
            limits.require_at_most(path, height * width, limits.MAX_CELLS, "cells")
    padded = [row + [""] * (width - len(row)) for row in filled.values()]
    return pd.DataFrame(padded, index=list(filled), dtype=object)


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0:
        zeros = cell.number_format  # the format 000 shows the number 7 as the id 007
        width = 0 if zeros.strip("0") else len(zeros)
        return str(int(value)).zfill(width)
    return str(value)


def _fill_merged(cells: pd.DataFrame, survey: Survey) -> pd.DataFrame:
    """Give the value of cells that are merged downwards, such as a patient's id, to each of their rows."""
    from openpyxl.utils import column_index_from_string

    values = cells.to_numpy(copy=True)
    for letters, first, last in survey.merged:
        column = column_index_from_string(letters.decode()) - 1
        start, stop = cells.index.searchsorted([int(first), int(last) + 1])
        if int(first) in cells.index and column < values.shape[1]:
            values[start:stop, column] = values[start, column]
    return pd.DataFrame(values, index=cells.index, dtype=object)

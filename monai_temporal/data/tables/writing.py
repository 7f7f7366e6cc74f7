"""CSV files in which users' text can't become a formula, and the way back from them."""

from __future__ import annotations

import numbers
import re
from typing import Any

import pandas as pd

from monai_temporal.utils.files import StrPath, atomic_path

# Where a spreadsheet expects semicolons or tabs it ignores the quotes, so a cell can start after one of those too.
_FORMULA = r"""(?:['"]|[^\S\t\r\n])*[=+\-@\uff1d\uff0b\uff0d\uff20]"""
_UNESCAPED = re.compile(rf"(?:^|(?<=[;\t\r\n]))(?={_FORMULA})|^(?='*[\t\r])")
_ESCAPED = re.compile(rf"(?:^|(?<=[;\t\r\n]))'(?={_FORMULA})|^'(?='*[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# Text even where every cell looks like a number, as the id 007 does.
_TEXT_COLUMNS = ("image", "patient_id", "side", "fold", "prediction_set", "history_prediction_set", "error", "note")


def escape(text: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would run.

    Args:
        text: a cell.
    """
    return text if _NEGATIVE_NUMBER.fullmatch(text) else _UNESCAPED.sub("'", text)


def unescape(text: str) -> str:
    """Undo :func:`escape`.

    Args:
        text: a cell.
    """
    return _ESCAPED.sub("", text) if "'" in text else text


def write_table(frame: pd.DataFrame, path: StrPath) -> None:
    """Write a UTF-8 CSV, whole or not at all. Missing values are empty cells.

    Args:
        frame: the table. Its index isn't written.
        path: the file, which is replaced if it exists.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "notes.csv")
        ...     write_table(pd.DataFrame({"note": ["=1+1"]}), path)
        ...     path.read_text().split()
        ['note', "'=1+1"]
    """
    safe = pd.DataFrame({place: _safe_column(column) for place, (_, column) in enumerate(frame.items())})
    safe.columns = [escape(str(name)) for name in frame.columns]
    with atomic_path(path) as partial:
        safe.to_csv(
            partial, index=False, encoding="utf-8", errors="backslashreplace", lineterminator="\r\n", compression=None
        )


def read_results(path: StrPath) -> pd.DataFrame:
    """Read back a CSV that :func:`write_table` wrote, such as predictions.csv.

    Args:
        path: the file.

    Returns:
        Its rows. `image`, `patient_id`, `side`, `fold`, `prediction_set`, `history_prediction_set`, `error`, `note` and
        any column that isn't numeric are text, with "" for an empty cell. The others are numbers, with NaN.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     write_table(pd.DataFrame({"patient_id": ["007"], "probability": [0.25]}), f"{folder}/predictions.csv")
        ...     read_results(f"{folder}/predictions.csv").to_dict("records")
        [{'patient_id': '007', 'probability': 0.25}]
    """
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
        low_memory=False,
        compression=None,
    )
    for name in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            frame[name] = frame[name].fillna("").astype(str).map(unescape).astype(str)
    return frame.rename(columns=unescape)


def _safe_column(column: pd.Series) -> pd.Series:
    column = column.reset_index(drop=True)
    if pd.api.types.is_numeric_dtype(column):
        return column
    filled = column.astype(object).where(column.notna(), "")
    return pd.Series([_safe_cell(value) for value in filled], dtype=object)


def _safe_cell(value: Any) -> Any:
    return value if isinstance(value, numbers.Real) else escape(str(value))

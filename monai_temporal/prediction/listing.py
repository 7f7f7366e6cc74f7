"""What ``--dataset_dir`` names: the films to predict."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from monai_temporal.data.readers import read_headers, scan_folder
from monai_temporal.data.readers.own_output import is_own_output
from monai_temporal.data.tables import empty_rows, is_table, read_manifest
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.files import StrPath

FilmSource: TypeAlias = StrPath | Sequence[StrPath] | pd.DataFrame
"""A table, a DataFrame, a folder, a file, or a list of files and folders."""


def list_films(source: FilmSource | None, **options: Any) -> pd.DataFrame:
    """Manifest rows for the films to predict, with the unit of their times in ``attrs["time_unit"]``.

    Args:
        source: the films.
        options: for :func:`read_manifest`, such as `columns` and `date_order`.
    """
    if source is None:
        raise InputError("--dataset_dir is required: a folder of films, a table or one file")
    if isinstance(source, pd.DataFrame):
        return _table_rows(source, options)
    paths = list(map(_as_path, [source] if isinstance(source, StrPath) else source))
    if len(paths) == 1 and not paths[0].exists():  # among several, a missing file costs its own row
        raise InputError(f"{paths[0]}: no such file or folder")
    if len(paths) == 1 and is_table(paths[0]):
        return _table_rows(paths[0], options)
    files = [file for path in paths for file in (scan_folder(path) if path.is_dir() else [path])]
    if not files:
        raise InputError(f"{source} holds no images")
    rows = empty_rows([str(file) for file in files])
    rows["patient_id"] = [header.patient_id for header in read_headers(files)]
    rows.attrs["time_unit"] = None
    return rows


def _table_rows(table: Path | pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    manifest = read_manifest(table, require_patient_id=False, check_files=False, **options)
    manifest.rows.attrs["time_unit"] = manifest.time_unit
    return manifest.rows


def _as_path(path: StrPath) -> Path:
    if not isinstance(path, StrPath):
        raise InputError(f"expected a table, a folder, a file or a list of files, got {path!r}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on a name such as ~$a.png)


def check_wanted(row: Mapping[str, Any]) -> None:
    """Raise :class:`UnusableImageError` for a row that is to be left out, whatever its picture shows."""
    if row["exclude"]:
        raise UnusableImageError(row["image"], "marked in the exclude column")
    if is_own_output(row["image"]):
        raise UnusableImageError(row["image"], "not a film, but a result that monai_temporal wrote")

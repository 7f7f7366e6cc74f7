"""What ``--dataset_dir`` names: a folder of films, a table, or one file."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from monai_temporal.data.readers import read_headers, scan_folder
from monai_temporal.data.readers.own_output import is_own_output
from monai_temporal.data.tables import empty_rows, is_table, read_manifest
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.files import StrPath


def inference_rows(dataset_dir: StrPath | None, **options: Any) -> pd.DataFrame:
    """Manifest rows for the films to predict, with the unit of their times in ``attrs["time_unit"]``.

    Args:
        options: for :func:`read_manifest`, such as `columns` and `date_order`.
    """
    if dataset_dir is None:
        raise InputError("--dataset_dir is required: a folder of films, a table or one file")
    path = Path(str(dataset_dir)).expanduser()
    if not path.exists():
        raise InputError(f"--dataset_dir {path}: no such file or folder")
    if path.is_file() and is_table(path):
        manifest = read_manifest(path, require_patient_id=False, check_files=False, **options)
        manifest.rows.attrs["time_unit"] = manifest.time_unit
        return manifest.rows
    files = scan_folder(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"--dataset_dir {path} holds no images")
    rows = empty_rows([str(file) for file in files])
    rows["patient_id"] = [header.patient_id for header in read_headers(files)]
    rows.attrs["time_unit"] = None
    return rows


def check_wanted(row: Mapping[str, Any]) -> None:
    """Raise :class:`UnusableImageError` for a row that is to be left out, whatever its picture shows."""
    if row["exclude"]:
        raise UnusableImageError(row["image"], "marked in the exclude column")
    if is_own_output(row["image"]):
        raise UnusableImageError(row["image"], "not a film, but a result that monai_temporal wrote")

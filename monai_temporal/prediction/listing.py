"""What ``--dataset_dir`` names: the films to predict."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from monai_temporal.data.readers import read_headers, scan_folder
from monai_temporal.data.readers.dicom_header import days_since_1970
from monai_temporal.data.readers.own_output import is_own_output
from monai_temporal.data.tables import MAX_VISITS, Manifest, Table, empty_rows, is_table, read_manifest
from monai_temporal.data.tables.assembly import has_columns
from monai_temporal.data.tables.headers import TIME_COLUMNS
from monai_temporal.data.tables.options import LayoutOptions, table_options_in
from monai_temporal.data.tables.problems import quoted
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.files import StrPath

logger = logging.getLogger(__name__)
FilmSource: TypeAlias = StrPath | Sequence[StrPath] | pd.DataFrame
"""A table, a DataFrame, a folder, a file, or a list of files and folders."""
_FOLDERS_TABLE = "manifest.csv"


def list_films(source: FilmSource | None, **options: Any) -> pd.DataFrame:
    """Rows for the films to predict. A folder's come from its ``manifest.csv``, and from DICOM headers.

    With `join` or `from_path`, a folder is read as it is for training, and its ``manifest.csv`` is not.

    The rows' ``attrs`` hold the `time_unit` of their times, the `time_column` that those came from, and the names of
    all of a table's `columns`.

    Args:
        source: the films.
        options: for :func:`read_manifest`, such as `columns` and `join`.
    """
    if source is None:
        raise InputError("--dataset_dir is required: a folder of films, a table or one file")
    table = named_table(source, options)
    if table is not None:
        return _table_rows(table, options)
    paths = _paths(source)
    if len(paths) == 1 and not paths[0].exists():  # among several, a missing file costs its own row
        raise InputError(f"{paths[0]}: no such file or folder")
    files = [str(file) for path in paths for file in (scan_folder(path) if path.is_dir() else [path])]
    if not files:
        raise InputError(f"{source} holds no images")
    rows = _header_rows(files)
    table = folders_table(source)
    if table is not None:
        rows = _with_listed_rows(rows, table, options)
    if len(files) > 1 and rows["time"].isna().all():
        logger.info("No header or %s dates these films, so there are no trends and no timeline.", _FOLDERS_TABLE)
    return rows


def folders_table(source: FilmSource) -> Path | None:
    """The ``manifest.csv`` in the one folder that `source` names, if it has one."""
    paths = [] if isinstance(source, pd.DataFrame) else _paths(source)
    return paths[0] / _FOLDERS_TABLE if len(paths) == 1 and (paths[0] / _FOLDERS_TABLE).is_file() else None


def named_table(source: FilmSource, options: Mapping[str, Any]) -> Table | None:
    """The table or DataFrame that `source` is, or the folder that `options` have read as one. None for other films."""
    if isinstance(source, pd.DataFrame):
        return source
    paths = _paths(source)
    if len(paths) == 1 and paths[0].exists() and is_table(paths[0]):
        return paths[0]
    layout = LayoutOptions.parse(table_options_in(options))
    is_asked_for = bool(layout.join or layout.from_path)
    if len(paths) == 1 and (is_asked_for or not folders_table(source)) and has_columns(paths[0], layout):
        return paths[0]
    if is_asked_for and all(path.exists() for path in paths):
        raise InputError("--join and --from_path are for a table or one folder, and these are single files")
    return None


def read_films_table(table: Table, **options: Any) -> Manifest:
    """A `table` of films to predict, which need have no patients. `options` are :func:`read_manifest`'s."""
    return read_manifest(table, require_patient_id=False, check_files=False, **options)


def read_despite_labels(table: Table, **options: Any) -> Manifest:
    """As :func:`read_films_table`, but a `target` whose columns can't be read is passed over, with a warning."""
    try:
        return read_films_table(table, **options)
    except InputError as error:
        if not options.get("target"):
            raise
        manifest = read_films_table(table, **{**options, "target": None})
        logger.warning("The labels were passed over, so films from after an event aren't marked. %s", error)
        return manifest


def _header_rows(files: Sequence[str]) -> pd.DataFrame:
    """A header's side is left to the knees that are found, since a film of both often names one."""
    headers = read_headers(files)
    rows = empty_rows(files)
    rows["patient_id"] = [header.patient_id for header in headers]
    rows["time"] = days_since_1970(header.date for header in headers)
    visits = rows[rows["patient_id"] != ""].groupby("patient_id")["time"].nunique()
    for patient, count in visits[visits > MAX_VISITS].items():  # as when an anonymiser gave everybody one id
        logger.warning("The id %s is on %d studies, so those aren't taken for one patient's.", quoted(patient), count)
        rows["time"] = rows["time"].mask(rows["patient_id"] == patient)
    is_dated = rows["time"].notna().any()
    rows.attrs = {"time_unit": "day" if is_dated else None, "time_column": "date" if is_dated else None, "columns": []}
    return rows


def _with_listed_rows(rows: pd.DataFrame, table: Path, options: Mapping[str, Any]) -> pd.DataFrame:
    """A folder's `rows`, in which each film that the folder's `table` lists has that table's rows."""
    try:
        listed = _table_rows(table, options)
    except InputError as error:
        logger.warning("The folder's table was passed over. %s", error)
        return rows
    attrs = listed.attrs
    from_headers = rows.set_index("image")
    listed = listed[listed["image"].isin(from_headers.index)]
    logger.info("%s lists %d of the folder's %d films.", table, listed["image"].nunique(), len(rows))
    if listed.empty:
        return rows
    own_headers = from_headers.loc[listed["image"]].set_axis(listed.index)
    ids = listed["patient_id"].mask(listed["patient_id"] == "", own_headers["patient_id"])
    listed = listed.assign(name=own_headers["name"], patient_id=ids)
    others = rows[~rows["image"].isin(listed["image"])].assign(row=0)
    if attrs["time_column"] is None:
        listed = listed.assign(time=own_headers["time"])
        attrs = rows.attrs | {"columns": attrs["columns"]}
    elif attrs["time_column"] != "date" and others["time"].notna().any():
        logger.warning("Films that it doesn't list count as undated, since its times are not dates.")
        others = others.assign(time=float("nan"))
    joined = pd.concat([listed, others]) if len(others) else listed
    joined = joined.sort_values("name", key=lambda names: names.map(Path), kind="stable", ignore_index=True)
    joined.attrs = attrs
    return joined


def _table_rows(table: Table, options: Mapping[str, Any]) -> pd.DataFrame:
    manifest = read_despite_labels(table, **options)
    for line in (*manifest.assumptions, *manifest.unmatched):
        logger.info("%s", line)
    rows = manifest.rows
    if manifest.path and manifest.path.is_dir():  # Named as the films of any other folder are.
        rows["name"] = [str(manifest.path / name) for name in rows["name"]]
    rows.attrs = {
        "time_unit": manifest.time_unit,
        "time_column": _time_column(manifest),
        "columns": list(manifest.understood),
    }
    return rows


def _time_column(manifest: Manifest) -> str | None:
    """The finest one that is filled in for every dated film."""
    dated = manifest.understood[manifest.rows["time"].notna()]
    complete = (name for name in TIME_COLUMNS if name in dated and dated[name].ne("").all())
    return next(complete, None) if len(dated) else None


def _paths(source: StrPath | Sequence[StrPath]) -> list[Path]:
    return list(map(_as_path, [source] if isinstance(source, StrPath) else source))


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

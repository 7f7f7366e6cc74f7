"""The manifest: one row per image, with its patient, time and label."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from monai_temporal.data.tables import consistency, headers, values
from monai_temporal.data.tables.columns import Columns
from monai_temporal.data.tables.dates import DateOrder
from monai_temporal.data.tables.events import event_columns, unread_event
from monai_temporal.data.tables.grid import Table, read_grid, table_folder, table_name
from monai_temporal.data.tables.labels import NamedClasses
from monai_temporal.data.tables.problems import Problems, quoted
from monai_temporal.data.tables.timeline import Timeline
from monai_temporal.utils.errors import InputError

_EMPTY_ROW = {
    "row": 0,
    "image": "",
    "name": "",
    "patient_id": "",
    "time": np.nan,
    "label": np.nan,
    "temporal_label": np.nan,
    "event_time": np.nan,
    "exclude": False,
    "side": "",
    "both_sides": False,
    "mask": "",
    "box": None,
    "view": "",
    "sex": "",
    "age": np.nan,
    "split": "",
}
_FACTS = ("patient_id", "time", "label", "temporal_label", "event_time", "exclude", "mask", "box", "split")


@dataclass(frozen=True, eq=False)
class Manifest:
    """A table that has been read and checked.

    Args:
        path: the table's file, or None for a DataFrame.
        time_unit: the unit of `time` and `event_time`, or None if no image is dated.
        rows: one row per image, in the table's order. Unknown numbers are NaN, and unknown text is empty.
            `row` is the number that a spreadsheet shows, or a DataFrame's position from 0.
            `image` and `mask` are absolute paths, and `name` is the image's path as typed.
            `time` and `event_time` share an axis, on which dates are days since 1970.
            `label`, `temporal_label` and `age` are floats, `exclude` is boolean, `box` is (x0, y0, x1, y1) or None,
            and `patient_id`, `side`, `view`, `sex` and `split` are text. `both_sides` is true where the file is
            listed both as R and as L.
        understood: the same rows as text in the manifest's standard form, with the user's other columns.

    Example:
        >>> table = pd.DataFrame({"image": ["a.png"], "Patient ID": ["007"], "date": ["25.04.2021"]})
        >>> manifest = read_manifest(table, check_files=False)
        >>> manifest.time_unit, manifest.understood["date"].tolist()
        ('day', ['2021-04-25'])
    """

    path: Path | None
    time_unit: Literal["day", "visit"] | None
    rows: pd.DataFrame
    understood: pd.DataFrame


def empty_rows(images: Sequence[str]) -> pd.DataFrame:
    """`Manifest.rows` for images of which nothing else is known, numbered from 1.

    Args:
        images: their paths. Relative ones start from the current folder.

    Example:
        >>> empty_rows(["a.png", "b.png"])["row"].tolist()
        [1, 2]
    """
    names = [os.fspath(image) for image in images]
    paths = [os.path.abspath(name) for name in names]  # noqa: PTH100
    rows = pd.DataFrame(_EMPTY_ROW, index=range(len(names)))
    return _typed(rows.assign(row=np.arange(len(names)) + 1, image=paths, name=names))


def read_manifest(
    path: Table,
    *,
    target: str | None = None,
    classes: int = 2,
    class_names: Sequence[str] | None = None,
    target_per_patient: bool = True,
    temporal_target: str | None = None,
    columns: Mapping[str, str] | str | None = None,
    date_order: DateOrder | None = None,
    require_patient_id: bool = True,
    require_target: bool = True,
    check_files: bool = True,
    grid: tuple[pd.DataFrame, str] | None = None,
) -> Manifest:
    """Read a manifest from a CSV, TSV or .xlsx file or from a DataFrame, however it was saved or typed.

    Args:
        path: the table. Relative paths in it start from the file's folder, or from the current one for a DataFrame.
        target: the column of labels. `<target>_day` or `<target>_date` says when the event happened. Without them,
            another column that seems to say so is a problem.
        classes: labels are whole numbers below this. Two classes can also be yes and no.
        class_names: names that the target's cells may also be, read as their positions from 0. Their number replaces
            `classes`. If a name reads as another class's number, as in ("1", "2", "3"), only the names are accepted.
        target_per_patient: whether a label or event time on one of a patient's rows holds for all of them.
        temporal_target: a column of classes for the temporal network, which always belong to the row.
        columns: the user's names and the manifest's, either way round: a mapping, or "File=image,MRN=patient_id".
            A column that is paired with `ignore` is passed over.
        date_order: how to read 03/04/2021. Needed only where no other date in the table settles it.
        require_patient_id: whether every row must have one.
        require_target: whether the columns `target` and `temporal_target` must be there.
        check_files: whether a missing image or mask is a problem.
        grid: what :func:`read_grid` gave for this table without a problem, which saves reading it twice.

    Raises:
        InputError: with every problem in the table, each with its row.

    Example:
        >>> table = pd.DataFrame({"image": ["a.png", "b.png"], "patient_id": [1, 2], "severity": ["Severe", "mild"]})
        >>> names = ("mild", "moderate", "severe")
        >>> read_manifest(table, target="severity", class_names=names, check_files=False).rows["label"].tolist()
        [2.0, 0.0]
    """
    if date_order not in (None, "dmy", "mdy"):
        raise InputError(f"--date_order: expected dmy or mdy, got {quoted(date_order)}")
    named = None
    if class_names:
        named = NamedClasses(class_names)
        classes = len(class_names)
    if isinstance(path, pd.DataFrame):
        file = None
        problems = Problems(table_name(path), numbering="rows count from 0, as in .iloc")
    else:
        file = Path(path).expanduser()
        problems = Problems(file)

    known = headers.known_names(str(name) for name in (target, temporal_target) if name)
    target = _standard_name(target, known)
    temporal_target = _standard_name(temporal_target, known)
    required = ["image"]
    if require_patient_id:
        required.append("patient_id")
    if require_target:
        required.extend(name for name in (target, temporal_target) if name)
    optional = []
    if not (require_target and target):
        optional = [name for name in known if name not in headers.FIXED_COLUMNS]
    pairs = headers.parse_pairs(columns)
    if grid is None:
        grid = read_grid(path, known=known, pairs=pairs, optional=optional, problems=problems)
    cells, separator = grid
    cells = _checked_layout(cells, known=known, required=required, problems=problems)
    table = Columns(cells, separator=separator, date_order=date_order, problems=problems)

    ids = table.ids(required=require_patient_id)
    side = table.choices("side", values.SIDES, "L or R")
    patients = consistency.Patients(ids, problems=problems)
    series = consistency.group_numbers(ids, side)
    timeline = Timeline(table.times(), cells=cells, patients=patients.numbers, problems=problems)
    consistency.check_visits(timeline.time, ids=ids, series=series, problems=problems)
    timeline.check_agreement(series)

    split = table.choices("split", values.SPLITS, "train, val or test")
    split = patients.share(split.mask(split == ""), table.text("split"), fix="Keep each patient in one split.")
    rows = _image_facts(table, folder=table_folder(path), check_files=check_files)
    rows = rows.assign(patient_id=ids, side=side, time=timeline.time, split=split.fillna(""))
    rows["both_sides"] = consistency.listed_for_both_sides(rows)
    if target:
        label = table.named_classes(target, named) if named else table.classes(target, classes)
        owners = patients if target_per_patient else None
        label, events = _outcome(table, label, classes=classes, patients=owners, problems=problems)
        event_time = timeline.place(day=events.get("day"), date=events.get("date"), undated_is_problem=require_target)
        rows = rows.assign(label=label, event_time=event_time)
    if temporal_target:
        rows["temporal_label"] = table.temporal_classes(temporal_target)

    facts = {name: rows[name] for name in _FACTS}
    if not target:
        facts.update(table.possible_targets())
    kept = ~consistency.repeated_rows(rows, facts=facts, problems=problems)
    problems.raise_any()
    understood = table.understood()[kept].reset_index(drop=True)
    return Manifest(file, timeline.unit, _typed(rows[kept]), understood)


def _standard_name(name: str | None, known: Sequence[str]) -> str:
    if not name:
        return ""
    return next(other for other in known if headers.key(other) == headers.key(str(name)))


def _checked_layout(
    cells: pd.DataFrame, *, known: Sequence[str], required: Sequence[str], problems: Problems
) -> pd.DataFrame:
    """The rows that say anything in a known column, once the required columns and the images are checked."""
    for name in dict.fromkeys(required):
        if name not in cells:
            problems.add(headers.missing_column(name, list(cells)))
    if "image" in cells:
        known_cells = cells[[name for name in cells if name in known]]
        cells = cells[known_cells.to_numpy().astype(bool).any(axis=1)]
        problems.add_rows(cells["image"] == "", lambda _: "image is empty. Give the file's path, or delete the row.")
    if cells.empty:
        problems.add("there are no rows below the column names. Add one for each image.")
        problems.raise_any()
    return cells


def _image_facts(table: Columns, *, folder: Path, check_files: bool) -> pd.DataFrame:
    """Rows with the columns that need no other row."""
    return pd.DataFrame(_EMPTY_ROW, index=table.cells.index).assign(
        row=table.cells.index,
        image=table.paths("image", folder=folder, must_exist=check_files),
        name=table.text("image"),
        exclude=table.classes("exclude", 2, values.EXCLUDE) == 1,
        mask=table.paths("mask", folder=folder, must_exist=check_files),
        box=table.boxes(),
        view=table.described("view", values.view),
        sex=table.described("sex", values.sex),
        age=table.ages(),
    )


def _outcome(
    table: Columns, label: pd.Series, *, classes: int, patients: consistency.Patients | None, problems: Problems
) -> tuple[pd.Series, dict[str, pd.Series]]:
    """The labels, and the event times by kind ("date", "day"). With `patients`, they hold for all of one's rows."""
    target = str(label.name)
    if patients:
        label = patients.share(label, table.text(target), fix="A patient has one outcome: correct one of them.")
    events = {}
    for kind in ("date", "day"):
        name = f"{target}_{kind}"
        if name in table.cells:
            cells = table.text(name)
            events[kind] = table.time(name)
            if classes == 2:  # a filler such as day 0 would bar every negative from scoring
                cause = f"dates an event, but {target} is no. Empty the cell, or correct the label."
                problems.add_cells((label == 0) & events[kind].notna(), cells, cause)
            if patients:
                events[kind] = patients.share(events[kind], cells, fix="A patient has one event: keep the first.")
    is_dated = any(times.notna().any() for times in events.values())
    if classes == 2 and target in table.cells and not is_dated:
        for name in event_columns(table.cells, target, label=label, per_patient=patients is not None):
            problems.add(unread_event(table.cells[name], target))
    return label, events


def _typed(rows: pd.DataFrame) -> pd.DataFrame:
    types = {name: object if value is None else type(value) for name, value in _EMPTY_ROW.items()}
    return rows.astype(types).reset_index(drop=True)

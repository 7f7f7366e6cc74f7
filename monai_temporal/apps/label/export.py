"""The studies and their labels as a manifest that training takes as it is."""

from __future__ import annotations

from typing import Any

import pandas as pd

from monai_temporal.apps.label.archive import Archive
from monai_temporal.apps.label.scales import Scale
from monai_temporal.apps.label.studies import UNGRADABLE
from monai_temporal.apps.label.verdicts import GRADED_BY, READER, State, Verdict, Verdicts, grade_text
from monai_temporal.data.tables.headers import TIME_COLUMNS
from monai_temporal.utils.files import digest

NO_PATIENT = "unknown-"
"""Begins the id that a film gets where nothing names its patient, since training needs one."""


def export_table(archive: Archive, verdicts: Verdicts, scale: Scale) -> pd.DataFrame:
    """Every row and column of the studies as text, with a row for each graded knee. Ungraded films can still teach.

    Args:
        archive: the films, and the readers' notes.
        verdicts: their labels.
        scale: on which those were given.
    """
    studies = archive.studies
    records = []
    for row, cells in zip(studies.rows.to_dict("records"), studies.cells.to_dict("records"), strict=True):
        record = cells | _listing(row)
        film = studies.films.get(row["name"])
        notes = [f"{one.reader}: {one.note}" for one in archive.records(film) if one.note] if film else []
        if notes:
            record["reader_notes"] = " | ".join(sorted(notes))
        by_side = {} if row["exclude"] else verdicts.get(row["name"], {})
        labelled = [
            _labelled(record | ({"side": side} if side else {}), verdict, scale)
            for side, verdict in by_side.items()
            if row["side"] in ("", side)
        ]
        records += labelled or [record]
    table = pd.DataFrame(records, dtype=object).fillna("")
    first = ["image", "patient_id"]
    filled = [name for name in table if name not in first and table[name].ne("").any()]
    return table.reindex(columns=list(dict.fromkeys([*first, *filled, scale.target])), fill_value="")


def _listing(row: dict[str, Any]) -> dict[str, str]:
    """Paths are absolute, so that the export works wherever a browser saves it."""
    patient = row["patient_id"] or NO_PATIENT + digest(row["name"])[:12]
    return {"image": row["image"], "mask": row["mask"], "patient_id": patient}


def _labelled(record: dict[str, str], verdict: Verdict, scale: Scale) -> dict[str, str]:
    """A row's cells with what the readers have made of its label."""
    if verdict.state == State.LISTED:
        return record
    new = dict.fromkeys(scale.columns, "") if verdict.grade is None else scale.cells(verdict.grade)
    if not record.get(GRADED_BY):
        replaced = [column for column in new if record.get(column, "") not in ("", new[column])]
        new |= {f"original_{column}": record[column] for column in replaced}
    if verdict.listed and verdict.listed.grade != verdict.grade:  # an event's time would contradict the new label
        for column in (f"{scale.target}_{unit}" for unit in TIME_COLUMNS):
            if record.get(column):
                new |= {column: "", f"original_{column}": record[column]}
    if verdict.is_ungradable or record.get(UNGRADABLE) == "1":
        new |= dict.fromkeys([UNGRADABLE, "exclude"], "1" if verdict.is_ungradable else "")
    words = {State.SETTLED: "settled by ", State.DISPUTED: "disputed by "}.get(verdict.state, "")
    new[GRADED_BY] = words + ", ".join(verdict.readers)
    new |= {READER + reader: "" for reader in verdict.withdrawn}
    for reading in verdict.readings:
        is_one_cell = reading.grade is not None and len(scale.columns) == 1
        text = scale.cells(reading.grade)[scale.target] if is_one_cell else grade_text(reading.grade, scale)
        new[READER + reading.reader] = text
    return record | new

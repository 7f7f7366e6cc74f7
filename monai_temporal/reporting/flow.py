"""Who and what was scored, what was set aside, and what a reader should know about it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from monai_temporal.cohort.cohort import Cohort
from monai_temporal.metrics.bootstrap import ENOUGH
from monai_temporal.transforms.anatomy import Anatomy

Flow = dict[str, Any]
_FEW = 30
"""With fewer patients in a class, the 95% interval of an AUC is wider than about 0.2."""


def set_aside(cohort: Cohort) -> pd.DataFrame:
    """Each image that the classifier is neither trained nor scored on, with why, and each with a remark."""
    rows = cohort.rows
    remarked = rows[(rows["reason"] != "") | (rows["note"] != "")]
    table = pd.concat([cohort.unusable.assign(readable="no", note=""), remarked.assign(readable="yes")])
    return table[["name", "patient_id", "table", "readable", "reason", "note"]].rename(columns={"name": "image"})


def patient_flow(cohort: Cohort, scored_rows: np.ndarray, classes: int) -> Flow:
    """The counts of images and patients at each step from the tables to the `scored_rows`."""
    rows = cohort.rows
    scored = rows.iloc[scored_rows]
    in_series = np.concatenate([np.zeros(0, int), *cohort.series])
    ids = {*rows["patient_id"], *cohort.unusable["patient_id"]}
    return {
        "listed": {"images": len(rows) + len(cohort.unusable), "patients": len(ids)},
        "unusable": _by_reason(cohort.unusable),
        "set_aside": _by_reason(rows),
        "in_series": _size(rows.iloc[in_series]),
        "labelled": _size(rows[rows["reason"] == ""]),
        "scored": _size(scored),
        "scored_classes": [_size(scored[scored["label"] == label]) for label in range(classes)],
    }


def describe_flow(flow: Flow) -> list[str]:
    """The flow as a few lines for the log."""
    lines = ["{images} images of {patients} patients.".format(**flow["listed"])]
    lines += ["  {images} can't be used: {reason}".format(**group) for group in flow["unusable"][:5]]
    lines += ["  {images} set aside from the classifier: {reason}".format(**group) for group in flow["set_aside"]]
    counts = ", ".join(f"{group['patients']} with {label}" for label, group in enumerate(flow["scored_classes"]))
    return [*lines, f"{flow['in_series']['patients']} patients have a series. To be scored: {counts}."]


def cohort_notes(cohort: Cohort, flow: Flow, anatomy: Anatomy) -> list[str]:
    notes = [*cohort.notes, _anatomy_note(cohort.rows, anatomy)]
    fewest = min(group["patients"] for group in flow["scored_classes"])
    if fewest < _FEW:
        consequence = f"An interval needs {ENOUGH}." if fewest < ENOUGH else "Read the intervals."
        notes.insert(0, f"This cohort is small: its rarest class has {fewest} scored patients. {consequence}")
    return notes


def _size(rows: pd.DataFrame) -> dict[str, int]:
    return {"images": len(rows), "patients": rows["patient"].nunique()}


def _by_reason(rows: pd.DataFrame) -> list[dict[str, Any]]:
    groups = [{"reason": reason} | _size(group) for reason, group in rows.groupby("reason") if reason]
    return sorted(groups, key=lambda group: -group["images"])


def _anatomy_note(rows: pd.DataFrame, anatomy: Anatomy) -> str:
    counts = rows["found_by"].value_counts()
    sources = ", ".join(f"{anatomy.sources[str(source)]} ({count} of {len(rows)})" for source, count in counts.items())
    note = f"{anatomy.crops_name} come from {sources}."
    if remarks := (rows["note"] != "").sum():
        note += f" set_aside.csv has remarks on {remarks}."
    return note

"""Who and what went into a run, what was set aside, and what a reader should know about it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from monai_temporal.metrics.bootstrap import ENOUGH
from monai_temporal.workflows.films import fitted_once, unsupervised_rows
from monai_temporal.workflows.run import Run

_FEW = 30
"""With fewer patients in a class, the 95% interval of an AUC is wider than about 0.2."""


def scored_rows(run: Run) -> np.ndarray:
    return run.scored_rows(run.plan.scored)


def set_aside(run: Run) -> pd.DataFrame:
    """Each image that the classifier is neither trained nor scored on, with why, and each with a remark."""
    rows, unusable = run.cohort.rows, run.cohort.unusable
    remarked = rows[(rows["reason"] != "") | (rows["note"] != "")]
    table = pd.concat([unusable.assign(readable="no", note=""), remarked.assign(readable="yes")])
    return table[["name", "patient_id", "table", "readable", "reason", "note"]].rename(columns={"name": "image"})


def patient_flow(run: Run) -> dict[str, Any]:
    rows, unusable, scored = run.cohort.rows, run.cohort.unusable, run.cohort.rows.iloc[scored_rows(run)]

    def size(table: pd.DataFrame) -> dict[str, int]:
        return {"images": len(table), "patients": table["patient"].nunique()}

    def by_reason(table: pd.DataFrame) -> list[dict[str, Any]]:
        groups = [{"reason": reason} | size(group) for reason, group in table.groupby("reason") if reason]
        return sorted(groups, key=lambda group: -group["images"])

    visits = np.concatenate([np.zeros(0, int), *run.cohort.series])
    return {
        "listed": {
            "images": len(rows) + len(unusable),
            "patients": len({*rows["patient_id"], *unusable["patient_id"]}),
        },
        "unusable": by_reason(unusable),
        "set_aside": by_reason(rows),
        "in_series": size(rows.iloc[visits]),
        "labelled": size(rows[rows["reason"] == ""]),
        "scored": size(scored),
        "scored_classes": [size(scored[scored["label"] == label]) for label in range(run.options.classes)],
    }


def describe_cohort(run: Run) -> list[str]:
    flow = patient_flow(run)
    lines = ["{images} images of {patients} patients.".format(**flow["listed"])]
    lines += ["  {images} can't be used: {reason}".format(**group) for group in flow["unusable"][:5]]
    lines += ["  {images} set aside from the classifier: {reason}".format(**group) for group in flow["set_aside"]]
    counts = ", ".join(f"{group['patients']} with {label}" for label, group in enumerate(flow["scored_classes"]))
    return [*lines, f"{flow['in_series']['patients']} patients have a series. To be scored: {counts}."]


def cohort_notes(run: Run) -> list[str]:
    notes = [*run.cohort.notes, *run.plan.notes, _anatomy_note(run)]
    fewest = min(group["patients"] for group in patient_flow(run)["scored_classes"])
    if fewest < _FEW:
        consequence = f"An interval needs {ENOUGH}." if fewest < ENOUGH else "Read the intervals."
        notes.insert(0, f"This cohort is small: its rarest class has {fewest} scored patients. {consequence}")
    if not run.cohort.series:
        notes.insert(0, "No patient has two dated visits, so this run trains the snapshot model alone.")
    if run.method.pretraining.epochs and fitted_once(run):
        notes.append(f"Pretraining drew on {len(unsupervised_rows(run, run.plan.final))} images of unscored patients.")
    elif run.method.pretraining.epochs:
        notes.append("Few images belong to patients whom no fold scores, so each fold pretrains on its own.")
    return notes


def _anatomy_note(run: Run) -> str:
    chest = {"supplied": "supplied masks", "model": "the lung segmenter", "none": "a fixed grid"}
    knee = {"supplied": "supplied boxes", "model": "the joint localiser", "none": "the whole picture"}
    subject, names = ("Lung zones", chest) if run.options.anatomy == "chest" else ("Joint crops", knee)
    counts = run.cohort.rows["found_by"].value_counts()
    sources = ", ".join(f"{names[str(source)]} ({count} of {counts.sum()})" for source, count in counts.items())
    remarks = (run.cohort.rows["note"] != "").sum()
    return f"{subject} come from {sources}." + (f" set_aside.csv has remarks on {remarks}." if remarks else "")

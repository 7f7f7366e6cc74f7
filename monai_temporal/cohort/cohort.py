"""The rows of a run's tables as one cohort: who is who, and what each film is for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from monai_temporal.cohort.copies import same_patients
from monai_temporal.data.series import earliest, find_series, why_ineligible
from monai_temporal.data.tables import Manifest
from monai_temporal.utils.errors import InputError

MAIN = "manifest"
TEMPORAL = "temporal_manifest"
PRETRAIN = "pretrain_manifest"
_SPLITS = ["", "train", "val", "test"]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Usable films and their roles.

    Attributes:
        rows: one row for each chest or knee, numbered from 0, with the manifest's columns and these: `table`; `film`,
            its name in the cache; the marks by which its copies are recognised; `patient`, which joins ids that share
            a film; `eligible`, whether it may be a classifier's input; `baseline`, whether it is the earliest such
            film of its patient or knee; and `reason`, why it isn't scored, which is empty if it is.
        unusable: the rows whose file serves for nothing, with a `reason`.
        series: the row numbers of each series of two or more visits, in time order.
        timed: whether the series' times are days, and not ranks.
        notes: what a reader should know about it.
    """

    rows: pd.DataFrame
    unusable: pd.DataFrame
    series: list[np.ndarray]
    timed: bool
    notes: list[str]

    @cached_property
    def scored_labels(self) -> pd.Series:
        """Each row's label, or NaN where the row can't be scored."""
        return self.rows["label"].where(self.rows["reason"] == "")

    def of(self, patients: Iterable[str]) -> np.ndarray:
        """A mask of these patients' rows."""
        return self.rows["patient"].isin(patients).to_numpy()

    def scored_rows(self, patients: Iterable[str]) -> np.ndarray:
        """The numbers of these patients' rows that can be scored."""
        return np.flatnonzero(self.of(patients) & self.scored_labels.notna())

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """The classes of these row numbers, and -1 for a row that can't be scored."""
        return self.scored_labels.iloc[rows].fillna(-1).to_numpy(int, copy=True)

    def patients(self, rows: np.ndarray) -> np.ndarray:
        """Whom each of these row numbers belongs to."""
        return self.rows["patient"].to_numpy(str)[rows]


def join_tables(tables: Mapping[str, Manifest], *, per_patient: bool) -> pd.DataFrame:
    """All rows, with `table` and `patient`. An id in two tables is one patient."""
    rows = pd.concat([table.rows.assign(table=name) for name, table in tables.items()], ignore_index=True)
    if per_patient:
        labels = rows.groupby("patient_id")["label"]
        conflicting = labels.nunique().loc[lambda count: count > 1]
        if len(conflicting):
            raise InputError(
                f"the tables give different labels to {len(conflicting)} patients, such as {conflicting.index[0]!r}"
            )
        rows = rows.assign(label=labels.transform("first"), side="")
    return rows.assign(patient=rows["patient_id"])


def assign_roles(rows: pd.DataFrame, *, per_patient: bool) -> pd.DataFrame:
    """Add `eligible`, `baseline` and `reason`. Only the main table's films are scored."""
    reason = why_ineligible(rows)
    if per_patient:  # an event dated in one table can't be placed among another's films
        event_elsewhere = rows.groupby("patient")["event_time"].transform("count").gt(0) & rows["event_time"].isna()
        reason = reason.mask((reason == "") & event_elsewhere, "may follow the event, which another table dates")
    eligible = reason == ""
    in_main = rows["table"] == MAIN
    only_in_series = (rows["table"] == TEMPORAL) & ~rows["patient"].isin(rows["patient"][in_main])
    candidates = rows[eligible & (in_main | only_in_series)]
    candidates = candidates.assign(owner=candidates["patient"] if per_patient else owners(candidates))
    baseline = rows.index.isin(earliest(candidates, "owner"))
    other_reasons = {
        "in a table that only teaches": ~in_main,
        "no label": rows["label"].isna(),
        "not the patient's earliest eligible film": eligible & ~baseline & per_patient,
    }
    reason = np.select(list(other_reasons.values()), list(other_reasons), reason)
    return rows.assign(eligible=eligible, baseline=baseline, reason=reason)


def owners(rows: pd.DataFrame) -> pd.Series:
    """For each row, a name for the chest or the knee that it shows."""
    return rows["patient"] + "/" + rows["side"]


def build_cohort(
    rows: pd.DataFrame, unusable: pd.DataFrame, tables: Mapping[str, Manifest], *, per_patient: bool
) -> Cohort:
    """Settle identities and roles for prepared rows. Their order in the tables has no effect."""
    rows = rows.sort_values(["table", "patient_id", "time", "name", "side"]).reset_index(drop=True)
    rows = _join_copies(rows, per_patient=per_patient)
    rows = assign_roles(rows, per_patient=per_patient)
    rows.loc[rows.pop("conflicting"), "reason"] = "shares a film with an id that has another label"
    notes = []
    if joined := rows["patient_id"].nunique() - rows["patient"].nunique():
        notes.append(
            f"{joined} ids share a film, or a copy of one, with another id, and were joined with it as one patient."
        )
    if shared := int(rows.groupby("patient_id")["table"].nunique().gt(1).sum()):
        notes.append(f"{shared} ids appear in more than one table. Each is one patient, on one side of every split.")
    series = _longest_series(rows)
    units = {tables[name].time_unit for name in rows["table"].iloc[[visits[0] for visits in series]].unique()}
    return Cohort(rows, unusable, series, units == {"day"}, notes)


def _longest_series(rows: pd.DataFrame) -> list[np.ndarray]:
    """One series for each chest or knee that has any."""
    found = find_series(rows[rows["table"] != PRETRAIN], by=["table", "patient_id", "side"])
    names = owners(rows).to_numpy()
    longest = {names[series[0]]: series for series in sorted(found, key=len)}
    return [longest[owner] for owner in sorted(longest)]


def _join_copies(rows: pd.DataFrame, *, per_patient: bool) -> pd.DataFrame:
    """Make ids that share copies of a film one patient, who goes to the most held-out of their splits."""
    first_id = same_patients(rows)
    groups = rows.groupby(first_id.to_numpy())
    rank = rows["split"].map(_SPLITS.index).groupby(groups.ngroup()).transform("max")
    conflicting = groups["label"].transform("nunique").gt(1) & per_patient
    label = groups["label"].transform("first").mask(conflicting) if per_patient else rows["label"]
    split = np.array(_SPLITS)[rank.to_numpy(int)]
    return rows.assign(patient=first_id, split=split, label=label, conflicting=conflicting)

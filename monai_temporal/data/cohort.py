"""The tables of a run as one cohort: who is who, and what each film is for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from monai_temporal.data.cache import FilmCache
from monai_temporal.data.fingerprints import copies, fingerprint
from monai_temporal.data.series import earliest, find_series, why_ineligible
from monai_temporal.data.tables import Manifest
from monai_temporal.transforms.prepare import Prepared, View
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.parallel import ordered_map

MAIN, TEMPORAL, PRETRAIN = "manifest", "temporal_manifest", "pretrain_manifest"
FINGERPRINTS = ("fingerprint", "film_fingerprint")
"""The columns with a view's fingerprint, and with that of the whole film where it shows more."""
_SPLITS = ["", "train", "val", "test"]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Usable films and their roles.

    Attributes:
        rows: one row for each chest or knee, numbered from 0, with the manifest's columns and these: `table`; `film`,
            its name in the cache; `fingerprint`, by which its copies are recognised; `patient`, which joins ids that
            share a film; `eligible`, whether it may be a classifier's input; `lead`, whether it stands for its patient
            or series; and `reason`, why it isn't scored, which is empty if it is.
        unusable: the rows whose file serves for nothing, with a `reason`.
        series: the row numbers of each series of two or more visits, in time order.
        timed: whether the series' times are days, and not ranks.
    """

    rows: pd.DataFrame
    unusable: pd.DataFrame
    series: list[np.ndarray]
    timed: bool
    notes: list[str]

    @property
    def scored_labels(self) -> pd.Series:
        """Each row's label, or NaN where the row can't be scored."""
        return self.rows["label"].where(self.rows["reason"] == "")

    def of(self, patients: Iterable[str]) -> np.ndarray:
        """A mask of these patients' rows."""
        return self.rows["patient"].isin(patients).to_numpy()


def join_tables(tables: Mapping[str, Manifest], *, per_patient: bool) -> pd.DataFrame:
    """All rows, with `table` and `patient`. An id in two tables is one patient."""
    rows = pd.concat([table.rows.assign(table=name) for name, table in tables.items()], ignore_index=True)
    if per_patient:
        labels = rows.groupby("patient_id")["label"]
        if len(torn := labels.nunique().loc[lambda count: count > 1]):
            raise InputError(f"the tables give different labels to {len(torn)} patients, such as {torn.index[0]!r}")
        rows = rows.assign(label=labels.transform("first"), side="")
    return rows.assign(patient=rows["patient_id"])


def marks(film: Prepared, view: View) -> dict[str, str]:
    """The cells by which a view's copies are recognised: `pixels` and the two :data:`FINGERPRINTS`."""
    return {"pixels": film.pixel_digest, "fingerprint": fingerprint(view.pixels), "film_fingerprint": film.fingerprint}


def prepare_rows(
    rows: pd.DataFrame, cache: FilmCache, tick: Callable[[], Any] = lambda: None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows' views, with `film`, their :func:`marks`, `found_by` and `note`; and the rest, with `reason`."""

    def prepare(row: dict[str, Any]) -> list[dict[str, Any]] | str:
        try:
            key, film = cache.add(row)
        except UnusableImageError as error:
            return error.cause
        if film.both_knees and row["labelled"]:
            return "the film shows both knees, and its label has no `side`. Give each knee a row with its `side`"
        return [
            {
                "film": f"{key}/{number}",
                **marks(film, view),
                "side": view.side,
                "found_by": view.found_by,
                "note": view.note,
            }
            for number, view in enumerate(film.views)
        ]

    views: list[dict[str, Any]] = []
    causes = {}
    labelled = rows[["label", "temporal_label"]].notna().any(axis=1)
    records = rows[["image", "mask", "box", "side", "both_sides", "view"]].assign(labelled=labelled).to_dict("records")
    for index, result in zip(rows.index, ordered_map(prepare, records), strict=True):
        if isinstance(result, str):
            causes[index] = result
        else:
            views += [view | {"source": index} for view in result]
        tick()
    found = pd.DataFrame(views, columns=["source", "film", "pixels", *FINGERPRINTS, "side", "found_by", "note"])
    usable = pd.concat([rows.drop(columns="side").loc[found.pop("source")].reset_index(drop=True), found], axis=1)
    return usable, rows.loc[list(causes)].assign(reason=list(causes.values()))


def assign_roles(rows: pd.DataFrame, *, per_patient: bool) -> pd.DataFrame:
    """Add `eligible`, `lead` and `reason`. Only the main table's films are scored."""
    reason = why_ineligible(rows)
    if per_patient:  # an event dated in one table can't be placed among another's films
        event_elsewhere = rows.groupby("patient")["event_time"].transform("count").gt(0) & rows["event_time"].isna()
        reason = reason.mask((reason == "") & event_elsewhere, "may follow the event, which another table dates")
    eligible, main = reason == "", rows["table"] == MAIN
    candidates = rows[eligible & (main | (rows["table"] == TEMPORAL) & ~rows["patient"].isin(rows["patient"][main]))]
    knees = candidates.assign(knee=candidates["patient"] + "/" + candidates["side"])
    lead = rows.index.isin(earliest(knees, "patient" if per_patient else "knee"))
    others = {
        "in a table that only teaches": ~main,
        "no label": rows["label"].isna(),
        "not the patient's earliest eligible film": eligible & ~lead & per_patient,
    }
    return rows.assign(eligible=eligible, lead=lead, reason=np.select(list(others.values()), list(others), reason))


def build_cohort(
    rows: pd.DataFrame, unusable: pd.DataFrame, tables: Mapping[str, Manifest], *, per_patient: bool
) -> Cohort:
    """Settle identities and roles for prepared rows. Their order in the tables has no effect."""
    rows = rows.sort_values(["table", "patient_id", "time", "name", "side"]).reset_index(drop=True)
    rows, notes = _join_duplicates(rows, per_patient=per_patient)
    rows = assign_roles(rows, per_patient=per_patient)
    rows.loc[rows.pop("torn"), "reason"] = "shares a film with an id that has another label"
    if shared := int(rows.groupby("patient_id")["table"].nunique().gt(1).sum()):
        notes.append(f"{shared} ids appear in more than one table. Each is one patient, on one side of every split.")
    found = find_series(rows[rows["table"] != PRETRAIN], by=["table", "patient_id", "side"])
    owners = (rows["patient"] + "/" + rows["side"]).to_numpy()
    longest = {owners[series[0]]: series for series in sorted(found, key=len)}
    series = [longest[owner] for owner in sorted(longest)]
    units = {tables[name].time_unit for name in rows["table"].iloc[[visits[0] for visits in series]].unique()}
    return Cohort(rows, unusable, series, units == {"day"}, notes)


def same_patients(rows: pd.DataFrame) -> pd.Series:
    """For each row, the first `patient_id` among those that are linked to its own by copies of a film.

    Identical `pixels` are a link, and so are matching fingerprints. `rows` has any of the :func:`marks`.
    """
    ids = pd.factorize(rows["patient_id"])[0]
    links = [_equal_rows(ids)]
    if "pixels" in rows:
        links.append(_equal_rows(rows["pixels"].to_numpy()))
    links += [_copied_rows(rows[column].to_numpy()) for column in FINGERPRINTS if column in rows]
    ends = np.concatenate(links).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(rows), len(rows)))
    return rows.groupby(connected_components(graph, directed=False)[1])["patient_id"].transform("first")


def _equal_rows(values: np.ndarray) -> np.ndarray:
    """Pairs (N, 2) of each position in `values` and the first that holds the same value."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(values)), first[inverse]])


def _copied_rows(fingerprints: np.ndarray) -> np.ndarray:
    """Pairs (K, 2) of positions that link all copies of each film. A film listed n times costs n pairs, not n * n."""
    equal = _equal_rows(fingerprints)[fingerprints != ""]
    distinct = np.unique(equal[:, 1])
    return np.concatenate([equal, distinct[copies(fingerprints[distinct], fingerprints[distinct])]])


def _join_duplicates(rows: pd.DataFrame, *, per_patient: bool) -> tuple[pd.DataFrame, list[str]]:
    """Make ids that share copies of a film one patient, who goes to the most held-out of their splits."""
    first_id = same_patients(rows)
    groups = rows.groupby(first_id.to_numpy())
    rank = rows["split"].map(_SPLITS.index).groupby(groups.ngroup()).transform("max")
    torn = groups["label"].transform("nunique").gt(1) & per_patient
    label = groups["label"].transform("first").mask(torn) if per_patient else rows["label"]
    rows = rows.assign(patient=first_id, split=np.array(_SPLITS)[rank.to_numpy(int)], label=label, torn=torn)
    joined = rows["patient_id"].nunique() - rows["patient"].nunique()
    note = f"{joined} ids share a film, or a copy of one, with another id, and were joined with it as one patient."
    return rows, [note] if joined else []

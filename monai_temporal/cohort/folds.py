"""Folds of patients. A patient is on one side of every split."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monai_temporal.metrics.bootstrap import ENOUGH
from monai_temporal.utils.errors import InputError

Patients = frozenset[str]
FEWEST = 3
"""With fewer patients in a class, a run is refused. With fewer than `ENOUGH`, it holds out no validation."""


@dataclass(frozen=True)
class Fold:
    name: str
    train: Patients
    """Everybody who may teach this fold's models, labelled or not."""
    validation: tuple[Patients, ...]
    """Where to stop and calibrate: a partition of `train`, or one set outside it, or nothing in a small cohort."""
    test: Patients


@dataclass(frozen=True)
class Plan:
    folds: tuple[Fold, ...]
    final: Fold
    """The fold whose model goes into the bundle."""
    small: bool
    notes: tuple[str, ...]

    @property
    def scored(self) -> Patients:
        """Those whom some fold holds out and scores."""
        return frozenset().union(*(fold.test for fold in self.folds))

    @property
    def unscored(self) -> Patients:
        """Those who may teach in every fold."""
        return frozenset.intersection(*(fold.train for fold in self.folds))


def strata(rows: pd.DataFrame) -> pd.Series:
    """For each `patient`, the rarest of their rows' labels, or -1 if none has one."""
    ranked = rows.assign(count=rows["label"].map(rows["label"].value_counts())).sort_values(["count", "label"])
    return ranked.drop_duplicates("patient").set_index("patient")["label"].fillna(-1).sort_index()


def partition(stratum: pd.Series, parts: int, seed: int) -> tuple[Patients, ...]:
    """Deal out the patients, who are the index, so that the parts' counts of each stratum differ by at most one."""
    shuffled = stratum.sort_index().iloc[np.random.default_rng(seed).permutation(len(stratum))]
    order = shuffled.sort_values(kind="stable").index
    return tuple(frozenset(order[part::parts]) for part in range(parts))


def smallest_class(rows: pd.DataFrame, classes: int, target: str, *, among: str = "") -> int:
    """The patients in the smallest class of the labelled `rows`. Too few are refused."""
    counts = _class_counts(rows, classes)
    if counts.min() >= FEWEST:
        return int(counts.min())
    found = ", ".join(f"{count} with {label}" for label, count in counts.items())
    cause = "has only one class" if (counts > 0).sum() == 1 else "has too few patients in a class"
    raise InputError(
        f"the target {target} {cause}{among}. Patients with a film that can be scored: {found}. "
        f"Each class needs at least {FEWEST}."
    )


def make_plan(
    rows: pd.DataFrame, *, classes: int, target: str, folds: int | None, inner: int, seed: int, score: str = "test"
) -> Plan:
    """Split `rows`, which have `patient`, `split`, and a `label` wherever they can be scored.

    Args:
        folds: None follows the `split` column where it names val or test patients, and is otherwise five.
        inner: the parts into which training patients are cut for validation.
        score: the split to score, ``test`` or ``val``.
    """
    labelled = rows[rows["label"].notna()]
    side = {name: frozenset(rows["patient"][rows["split"] == name]) for name in ("train", "val", "test", "")}
    held = {name: side[name] & set(labelled["patient"]) for name in ("val", "test")}
    stratum, notes = strata(rows), []

    def fold(name: str, train: Iterable[str], test: Patients, small: bool) -> Fold:
        train = frozenset(train)
        return Fold(name, train, () if small else partition(stratum[sorted(train)], inner, seed + 1), test)

    if folds is None and (held["val"] or held["test"]):
        train = side["train"] | side[""]
        fewest = smallest_class(labelled[labelled["patient"].isin(train)], classes, target, among=" in the train split")
        scored = "val" if score == "val" or not held["test"] else "test"
        small = fewest < ENOUGH
        only = fold(scored, train, held[scored], small)
        if held["val"] and scored == "test" and not small:
            if _class_counts(labelled[labelled["patient"].isin(held["val"])], classes).min() >= ENOUGH:
                only = Fold(scored, train, (side["val"],), held[scored])
            else:
                notes.append(
                    f"The val split has fewer than {ENOUGH} patients in a class, so the model was stopped and "
                    "calibrated on held-out parts of the train split."
                )
        if scored == "val":
            notes.append("The val split is scored. It played no part in training.")
        return Plan((only,), only, small, (*notes, *_small_note(fewest)))

    everybody = frozenset(stratum.index) - side["test"]
    fewest = smallest_class(labelled[labelled["patient"].isin(everybody)], classes, target)
    small, count = fewest < ENOUGH, min(folds or 5, fewest)
    if side["test"]:
        notes.append(f"The {len(side['test'])} patients of the test split were left out of this cross-validation.")
    if count < (folds or 5):
        notes.append(f"Only {count} folds were possible.")
    parts = partition(stratum[stratum.index.isin(everybody) & (stratum >= 0)], count, seed)
    outer = tuple(fold(str(number), everybody - part, part, small) for number, part in enumerate(parts))
    return Plan(outer, fold("final", everybody, frozenset(), small), small, (*notes, *_small_note(fewest)))


def _class_counts(rows: pd.DataFrame, classes: int) -> pd.Series:
    return rows.groupby("label")["patient"].nunique().reindex(range(classes), fill_value=0)


def _small_note(fewest: int) -> list[str]:
    note = (
        f"The smallest class has only {fewest} patients, too few to hold any out for validation. The epochs were "
        "fixed, the probabilities are not calibrated, and the figures say little about new patients."
    )
    return [note] if fewest < ENOUGH else []

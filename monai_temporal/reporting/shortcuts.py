"""How well the label can be told with no image at all."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from monai_temporal.cohort.cohort import Cohort
from monai_temporal.cohort.folds import Fold
from monai_temporal.metrics.bootstrap import Estimate, estimate
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.names import with_interval
from monai_temporal.training.cross_validation import Logits, as_predictions

_TELLING = 0.65
"""Below this AUC, a shortcut that may be chance gets no note, however weak the model is."""


class Shortcut(Estimate):
    """An AUC of at least 0.5. One of 0.2 tells the label as well as one of 0.8, so it is given as that."""

    reversed: bool
    """Whether it points the other way in the scored patients than in the training patients."""


def shortcut_baselines(cohort: Cohort, folds: Sequence[Fold], classes: int) -> dict[str, Shortcut]:
    """The AUC, on these `folds`, of a logistic regression on each shortcut that varies in the `cohort`."""
    times = cohort.rows.groupby("patient")["time"]
    shortcuts = {
        "number of visits": np.log(times.transform("nunique").clip(lower=1)).to_frame(),
        "view": pd.get_dummies(cohort.rows["view"].str.upper(), dtype=float),
        "first time value": times.transform("min").rank().to_frame(),
    }
    scorable = cohort.scored_labels.notna()
    found = {}
    for name, features in shortcuts.items():
        if folds and len(features[scorable].drop_duplicates()) > 1:
            logits = [_held_out_logits(cohort, fold, features.to_numpy(), classes) for fold in folds]
            found[name] = either_way(estimate(as_predictions(cohort, logits))["auc"])
    return found


def either_way(auc: Estimate) -> Shortcut:
    """The AUC of a score or of its opposite, whichever is higher."""
    if auc["value"] is None or auc["value"] >= 0.5:
        return Shortcut(**auc, reversed=False)
    low = None if auc["high"] is None else 1 - auc["high"]
    high = None if auc["low"] is None else 1 - auc["low"]
    return Shortcut(value=1 - auc["value"], low=low, high=high, reversed=True)


def shortcut_notes(shortcuts: dict[str, Shortcut], model: Estimate) -> list[str]:
    """A note on each shortcut that tells the label beyond chance, or about as well as the `model` does."""
    notes = []
    for name, shortcut in shortcuts.items():
        if shortcut["value"] is None or model["value"] is None:
            continue
        rivals_model = shortcut["value"] >= max(model["value"], _TELLING)
        beats_chance = (shortcut["low"] or 0) > 0.5
        if rivals_model or beats_chance:
            comparison = ", no worse than the model" if rivals_model else ""
            meaning = "The label depends on who gets imaged, and how." if beats_chance else "That may be chance."
            notes.append(
                f"With no image, the {name} alone tells the label with an AUC of {with_interval(shortcut)}"
                f"{comparison}. {meaning}"
            )
    return notes


def _held_out_logits(cohort: Cohort, fold: Fold, features: np.ndarray, classes: int) -> Logits:
    train = cohort.scored_rows(fold.train)
    test = cohort.scored_rows(fold.test)
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
    model = make_pipeline(imputer, StandardScaler(), LogisticRegression(class_weight="balanced"))
    model.fit(features[train], cohort.labels(train))
    logits = np.full((len(test), classes), -20.0)
    logits[:, model.classes_] = np.log(model.predict_proba(features[test]) + 1e-9)
    return Logits(test, logits, Calibration.uncalibrated(classes))

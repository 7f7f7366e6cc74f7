"""How well the label can be told with no image at all."""

from __future__ import annotations

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from monai_temporal.metrics.bootstrap import Estimate, estimate
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.names import with_interval
from monai_temporal.workflows.cross_validation import as_predictions
from monai_temporal.workflows.run import Run

_TELLING = 0.65
"""Below this AUC, a shortcut that may be chance gets no note, however weak the model is."""


class Shortcut(Estimate):
    """An AUC of at least 0.5. One of 0.2 tells the label as well as one of 0.8, so it is given as that."""

    reversed: bool
    """Whether it points the other way in the scored patients than in the training patients."""


def shortcut_baselines(run: Run) -> dict[str, Shortcut]:
    """The AUC, on the run's own folds, of a logistic regression on each shortcut that varies in this cohort."""
    rows = run.cohort.rows
    times = rows.groupby("patient")["time"]
    shortcuts = {
        "number of visits": np.log(times.transform("nunique").clip(lower=1)).to_frame(),
        "view": pd.get_dummies(rows["view"].str.upper(), dtype=float),
        "first time value": times.transform("min").rank().to_frame(),
    }
    scorable = run.cohort.scored_labels.notna()
    varied = {name: table for name, table in shortcuts.items() if len(table[scorable].drop_duplicates()) > 1}
    return {name: either_way(_held_out_auc(run, table.to_numpy())) for name, table in varied.items()}


def either_way(auc: Estimate) -> Shortcut:
    """The AUC of a score or of its opposite, whichever is higher."""
    if auc["value"] is None or auc["value"] >= 0.5:
        return Shortcut(**auc, reversed=False)
    low = None if auc["high"] is None else 1 - auc["high"]
    high = None if auc["low"] is None else 1 - auc["low"]
    return Shortcut(value=1 - auc["value"], low=low, high=high, reversed=True)


def shortcut_notes(shortcuts: dict[str, Shortcut], model: Estimate) -> list[str]:
    """A note on each shortcut that tells the label beyond chance, or about as well as the model does."""
    notes = []
    for name, shortcut in shortcuts.items():
        if shortcut["value"] is None or model["value"] is None:
            continue
        rivals_model = shortcut["value"] >= max(model["value"], _TELLING)
        beats_chance = (shortcut["low"] or 0) > 0.5
        if rivals_model or beats_chance:
            meaning = "The label depends on who gets imaged, and how." if beats_chance else "That may be chance."
            notes.append(
                f"With no image, the {name} alone tells the label with an AUC of {with_interval(shortcut)}"
                f"{', no worse than the model' * rivals_model}. {meaning}"
            )
    return notes


def _held_out_auc(run: Run, features: np.ndarray) -> Estimate:
    parts, classes = [], run.options.classes
    for fold in run.plan.folds:
        train, test = run.scored_rows(fold.train), run.scored_rows(fold.test)
        imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
        model = make_pipeline(imputer, StandardScaler(), LogisticRegression(class_weight="balanced"))
        model.fit(features[train], run.labels(train))
        logits = np.full((len(test), classes), -20.0)
        logits[:, model.classes_] = np.log(model.predict_proba(features[test]) + 1e-9)
        parts.append((test, logits, Calibration.uncalibrated(classes)))
    return estimate(as_predictions(run, parts))["auc"]

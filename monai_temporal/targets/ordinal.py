"""A Kellgren-Lawrence grade."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.scores import Predictions, Scores, graded_scores
from monai_temporal.targets.base import Concept, Curve, Target


class Ordinal(Target):
    """The task ``ordinal``: a grade from 0 to 4, predicted as the median of its probabilities.

    Example:
        >>> Ordinal().columns(np.zeros((1, 5)), Calibration.uncalibrated(5))["kl2_or_more"].round(1).tolist()
        [0.6]
    """

    class_names = ("KL 0", "KL 1", "KL 2", "KL 3", "KL 4")
    first_ill = 2
    calibration = Calibration
    metric = "quadratic_kappa"
    chance = 0.0
    headline = ("quadratic_kappa", "accuracy", "mae", "auc")
    finding = ("KL", "Kellgren-Lawrence grade")

    @property
    def disease(self) -> str:
        return "KL 2 or more"

    def reading(self) -> dict[str, Any]:
        return {"classes": self.classes}

    def columns(self, logits: np.ndarray, calibration: Calibration) -> pd.DataFrame:
        table = super().columns(logits, calibration)
        definite = calibration.probabilities(logits)[:, self.first_ill :].sum(axis=1)
        table.insert(table.columns.get_loc("prediction_set"), "kl2_or_more", definite)
        return table

    def scores(self, predictions: Predictions, weights: np.ndarray) -> Scores:
        return graded_scores(predictions, weights)

    def curves(self, predictions: Predictions) -> dict[str, Curve]:
        return {
            f"KL {grade} or more": (predictions.labels >= grade, predictions.probabilities[:, grade:].sum(axis=1))
            for grade in range(1, self.classes)
        }

    def answer(self, label: int) -> Concept:
        return f"KL{label}", self.class_names[label]

    def measurements(self, prediction: Mapping[str, Any]) -> dict[Concept, float]:
        definite = ("P_KL2_OR_MORE", "Probability of KL 2 or more")
        return super().measurements(prediction) | {definite: prediction["kl2_or_more"]}

    def objection(self, before: Predictions, after: Predictions) -> str:
        """A calibration must not double the errors of two grades or more among the knees of any grade.

        A rise of one knee, or of less than a twentieth of them, may be chance.
        """
        far_before = np.abs(before.decisions - before.labels) >= 2
        far_after = np.abs(after.decisions - after.labels) >= 2
        for grade in np.unique(before.labels)[::-1]:
            knees = before.labels == grade
            old = far_before[knees].sum()
            new = far_after[knees].sum()
            if new >= 2 * old and new - old >= max(2, knees.sum() / 20):
                return (
                    f"Calibrating would get {new} of the {knees.sum()} knees with KL {grade} wrong by two grades or "
                    f"more, against {old} now. The model confuses this site's grades, which calibration can't mend: "
                    "train on the site's films with configs/pipeline.yaml."
                )
        return ""

"""A yes or no, such as whether a patient will be ventilated."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.scores import Predictions, Scores, binary_scores
from monai_temporal.targets.base import Concept, Curve, Target


class Binary(Target):
    """The task ``binary``. A yes is predicted from the calibration's threshold on.

    Example:
        >>> Binary().columns(np.array([[0.0, 2.0]]), Calibration.uncalibrated(2))["prediction"].tolist()
        [1]
    """

    class_names = ("no", "yes")
    calibration = Calibration
    headline = ("auc", "sensitivity", "specificity", "f1")
    finding = ("OUTCOME", "Predicted outcome")

    @property
    def disease(self) -> str:
        return "a yes"

    def reading(self) -> dict[str, Any]:
        return {"classes": 2}

    def scores(self, predictions: Predictions, weights: np.ndarray) -> Scores:
        return binary_scores(predictions, weights)

    def curves(self, predictions: Predictions) -> dict[str, Curve]:
        return {"the model": (predictions.labels == 1, predictions.probabilities[:, 1])}

    def answer(self, label: int) -> Concept:
        return [("NO", "No"), ("YES", "Yes")][label]

    def measurements(self, prediction: Mapping[str, Any]) -> dict[Concept, float]:
        return {("RISK", "Risk of the outcome"): prediction["p_1"]}

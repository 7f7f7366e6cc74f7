"""What every kind of target provides."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from monai_temporal.losses.prediction import PredictionLoss
from monai_temporal.metrics.bootstrap import Estimate, mean_estimate
from monai_temporal.metrics.calibration import Calibration, UnorderedCalibration
from monai_temporal.metrics.scores import Predictions, Scores, class_scores
from monai_temporal.metrics.standing import Standing

Curve = tuple[np.ndarray, np.ndarray]
"""Whether each row is positive (N,), and its probability of being so (N,)."""
Concept = tuple[str, str]
"""A code in a Structured Report, and its meaning."""


class Target:
    """A label that is one of several classes. As it stands, the classes have names and no order.

    A new kind of target is a subclass that sets `class_names`, and overrides whatever else differs. ``--task`` takes
    its dotted name, and the trained bundle records that name.

    Example:
        >>> class Course(Target):
        ...     class_names = ("recovered", "stable", "worse")
        >>> logits = np.array([[0.0, 0.0, 3.0]])
        >>> Course().columns(logits, Course.calibration.uncalibrated(3)).columns.tolist()
        ['prediction', 'p_0', 'p_1', 'p_2', 'prediction_set']
    """

    class_names: Sequence[str] = ()
    """In the order of the network's outputs. A table may give a label by its name or by its place, from 0."""
    first_ill: int = 1
    """The first class that counts as disease. Heat maps show what speaks for it and for those after it."""
    loss: Callable[..., torch.nn.Module] = PredictionLoss
    """Makes the classifier's loss, unless the config names another."""
    calibration: type[Calibration] = UnorderedCalibration
    """Turns logits into probabilities, a decision and a prediction set."""
    metric: str = "auc"
    """The figure by which models are compared. Higher is better."""
    chance: float = 0.5
    """What a model that guesses scores on it."""
    headline: Sequence[str] = ("auc", "accuracy", "macro_f1")
    """The metrics that a report gives for each fold and subgroup."""
    finding: Concept = ("CLASS", "Predicted class")
    """What a Structured Report calls the prediction."""

    @property
    def classes(self) -> int:
        """The number of the network's outputs."""
        return len(self.class_names)

    @property
    def disease(self) -> str:
        """What a heat map shows the evidence for, in words."""
        return " or ".join(self.class_names[self.first_ill :])

    def reading(self) -> dict[str, Any]:
        """How labels are read: arguments of :func:`read_manifest`."""
        return {"classes": self.classes, "class_names": self.class_names}

    def columns(self, logits: np.ndarray, calibration: Calibration) -> pd.DataFrame:
        """The columns of ``predictions.csv`` for raw `logits` (N, classes)."""
        probabilities = calibration.probabilities(logits)
        table = pd.DataFrame(probabilities).add_prefix("p_")
        table.insert(0, "prediction", calibration.decide(probabilities))
        sets = calibration.sets(probabilities)
        table["prediction_set"] = "" if sets is None else [" or ".join(map(str, np.flatnonzero(s))) for s in sets]
        return table

    def scores(self, predictions: Predictions, weights: np.ndarray) -> Scores:
        """Each metric (R,) under the bootstrap's `weights` (R, N). Each is a share, a kappa or `mae`."""
        return class_scores(predictions, weights)

    def curves(self, predictions: Predictions) -> dict[str, Curve]:
        """The curves of the report's ROC, precision and calibration plots, by name."""
        return {
            name: (predictions.labels == label, predictions.probabilities[:, label])
            for label, name in enumerate(self.class_names)
        }

    def answer(self, label: int) -> Concept:
        """What a Structured Report calls a class."""
        return f"CLASS{label}", self.class_names[label]

    def measurements(self, prediction: Mapping[str, Any]) -> dict[Concept, float]:
        """The numbers that a Structured Report gives for a row of ``predictions.csv``."""
        answers = map(self.answer, range(self.classes))
        return {
            (f"P_{code}", f"Probability of {name}"): prediction[f"p_{label}"]
            for label, (code, name) in enumerate(answers)
        }

    def evidence(self, logits: torch.Tensor) -> torch.Tensor:
        """How much `logits` (B, classes) speak for disease (B,). Heat maps explain this."""
        return logits[:, self.first_ill :].mean(dim=1) - logits[:, : self.first_ill].mean(dim=1)

    def estimate(self, *repeats: Predictions, baselines: Sequence[Predictions] = ()) -> dict[str, Estimate]:
        """The metrics with their intervals: the mean over `repeats`, less that over `baselines` if there are any."""
        return mean_estimate(repeats, baselines, self.scores)

    def standing(self, predictions: Predictions, cohort: str, *, calibrated: bool) -> Standing:
        """The standing that held-out `predictions` on the patients of `cohort` give a model."""
        figure = self.estimate(predictions)[self.metric]
        if figure["value"] is None:
            return Standing(calibrated)
        patients = len(set(predictions.patients))
        return Standing(calibrated, self.metric, figure, patients, cohort, predictions.class_patients(), self.chance)

    def objection(self, before: Predictions, after: Predictions) -> str:
        """Why a site's calibration, which turns the predictions `before` into those `after`, must not be used."""
        return ""

"""A model that predicts from a patient's visits so far. It never sees a film from the event on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from monai_temporal.cohort.folds import FEWEST, Fold
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.scores import Predictions
from monai_temporal.networks.series_classifier import SeriesClassifier
from monai_temporal.targets import Target
from monai_temporal.training.series import Series, SeriesLearner, series_key
from monai_temporal.training.stage import Stage
from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.weights import load_weights, save_weights


@dataclass(frozen=True, eq=False)
class FittedHistory:
    spec: dict[str, Any]
    """The arguments of its :class:`SeriesClassifier`."""
    weights: Path
    calibration: Calibration
    predictions: Predictions
    """For each held-out series, at each of its visits after the first."""


class HistoryStage(Stage[FittedHistory]):
    """Trains and calibrates one fold's history model.

    Args:
        learner: how series networks are trained.
        series: every patient's eligible visits, each with its label.
        fold: who trains, validates and is scored. Its first validation part serves.
        task: what is predicted.
    """

    name = "history"

    def __init__(self, learner: SeriesLearner, series: Sequence[Series], fold: Fold, task: Target) -> None:
        self.learner = learner
        self.setup = learner.setup
        self.task = task
        usable = [one for one in series if (one.labels[1:] >= 0).any()]
        held = fold.validation[0]
        self.train = [one for one in usable if one.patient in fold.train and one.patient not in held]
        self.validation = [prefix for one in usable if one.patient in held for prefix in _spread(_prefixes([one]))]
        self.scored = _prefixes([one for one in usable if one.patient in fold.test])

    @property
    def possible(self) -> bool:
        """Whether enough patients have two eligible visits to train and to calibrate it."""
        return self._fewest(_prefixes(self.train)) >= 2 * FEWEST and self._fewest(self.validation) >= 2

    @property
    def spec(self) -> dict[str, Any]:
        return self.learner.spec(self.train[0], self.task.classes)

    def inputs(self) -> list[Any]:
        return [*self.learner.inputs(self.spec), series_key(self.train), series_key(self.validation)]

    def make(self, folder: Path) -> None:
        network = self.learner.train(
            self.spec, self.train, self.validation, title="history", folder=folder, prefixes=True
        )
        if is_writer():
            save_weights(network, folder / "history.pt")

    def result(self, folder: Path) -> FittedHistory:
        network = SeriesClassifier(**self.spec)
        load_weights(network, folder / "history.pt")
        logits = self.learner.outputs(network, self.validation + self.scored)["logits"].numpy()
        held_logits, scored_logits = np.split(logits, [len(self.validation)])
        calibration = self.task.calibration.fit(held_logits, *_labels_and_patients(self.validation))
        predictions = calibration.predictions(scored_logits, *_labels_and_patients(self.scored))
        return FittedHistory(self.spec, folder / "history.pt", calibration, predictions)

    def _fewest(self, series: list[Series]) -> int:
        """The patients in the smallest class."""
        return min(len({one.patient for one in series if one.label == label}) for label in range(self.task.classes))


def _labels_and_patients(series: list[Series]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([one.label for one in series], int), np.array([one.patient for one in series], str)


def _prefixes(series: list[Series]) -> list[Series]:
    """Each series up to each of its labelled visits after the first."""
    return [one.only(slice(last + 1)) for one in series for last in range(1, len(one.rows)) if one.labels[last] >= 0]


def _spread(prefixes: list[Series], most: int = 3) -> list[Series]:
    """A few of one series' prefixes, evenly spaced, so that a long series can't outweigh the other patients."""
    return [prefixes[place] for place in np.unique(np.linspace(0, len(prefixes) - 1, most).round().astype(int))]

"""A model that predicts from a patient's visits so far. It never sees a film from the event on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from monai_temporal.data.folds import FEWEST, Fold
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.networks.series_classifier import SeriesClassifier
from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.weights import load_weights, save_weights
from monai_temporal.workflows.features import zone_features
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.series_training import (
    Sample,
    make_sample,
    samples_key,
    series_outputs,
    series_spec,
    train_series,
    training_key,
)


@dataclass(frozen=True, eq=False)
class FittedHistory:
    spec: dict[str, Any]
    weights: Path
    calibration: Calibration
    tested: list[Sample]
    """Each held-out series up to each of its visits after the first."""
    probabilities: np.ndarray


def fit_history(run: Run, fold: Fold) -> FittedHistory | None:
    """None where it is switched off, or too few patients have two eligible visits to train and calibrate it."""
    method, cohort, classes = run.method, run.cohort, run.options.classes
    if not (method.temporal.history and method.recalibration.uses_series and cohort.series and fold.validation):
        return None
    zones = zone_features(run, fold)
    eligible, labels = cohort.rows["eligible"].to_numpy(), cohort.rows["label"].to_numpy()
    samples = [
        make_sample(run, rows, features, labels[rows]).only(np.flatnonzero(eligible[rows]))
        for rows, features in zip(cohort.series, zones.series, strict=True)
    ]
    usable, held = [sample for sample in samples if (sample.labels[1:] >= 0).any()], fold.validation[0]
    train = [sample for sample in usable if sample.patient in fold.train and sample.patient not in held]
    validation = [prefix for sample in usable if sample.patient in held for prefix in _spread(_prefixes([sample]))]
    if _fewest(_prefixes(train), classes) < 2 * FEWEST or _fewest(validation, classes) < 2:
        return None
    spec = series_spec(run, train[0], classes)

    def make(folder: Path) -> None:
        network = train_series(
            run, spec, train, validation, name=run.title("history", fold), folder=folder, prefixes=True
        )
        if is_writer():
            save_weights(network, folder / "history.pt")

    inputs = [zones.key, spec, training_key(run), samples_key(run, train), samples_key(run, validation)]
    weights, network = run.stages.run("history", inputs, make, together=True) / "history.pt", SeriesClassifier(**spec)
    load_weights(network, weights)
    tested = _prefixes([sample for sample in usable if sample.patient in fold.test])
    logits = series_outputs(run, network, validation + tested)["logits"].numpy()
    held_labels = np.array([sample.label for sample in validation])
    held_patients = np.array([sample.patient for sample in validation])
    calibration = Calibration.fit(logits[: len(validation)], held_labels, held_patients)
    return FittedHistory(spec, weights, calibration, tested, calibration.probabilities(logits)[len(validation) :])


def _prefixes(samples: list[Sample]) -> list[Sample]:
    return [s.only(slice(last + 1)) for s in samples for last in range(1, len(s.rows)) if s.labels[last] >= 0]


def _spread(prefixes: list[Sample], most: int = 3) -> list[Sample]:
    """A few of one series' prefixes, evenly spaced, so that a long series can't outweigh the other patients."""
    return [prefixes[place] for place in np.unique(np.linspace(0, len(prefixes) - 1, most).round().astype(int))]


def _fewest(samples: list[Sample], classes: int) -> int:
    return min(len({sample.patient for sample in samples if sample.label == label}) for label in range(classes))

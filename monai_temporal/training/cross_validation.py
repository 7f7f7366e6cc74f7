"""Fit every stage of a fold, and predict the patients whom it held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monai_temporal.cohort.cohort import Cohort
from monai_temporal.cohort.folds import Fold
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.scores import Predictions, mean_auc
from monai_temporal.training.fitted import Fitted
from monai_temporal.training.fold_stages import FoldStages
from monai_temporal.training.run import Run
from monai_temporal.training.teaching import Teaching

GATE_P = 0.05
"""Series teach only if later visits add to the first at this level, and the teacher beats the model that it teaches."""


@dataclass(frozen=True, eq=False)
class FoldModel:
    fold: Fold
    fitted: Fitted
    teaching: Teaching | None
    taught: bool
    """Whether series shaped the model. The gate can keep them out."""
    epochs: dict[str, int]
    """The epoch that each supervised stage kept."""


class Logits(NamedTuple):
    """Some rows of a cohort, their raw logits (N, classes) from one model, and that model's calibration."""

    rows: np.ndarray
    logits: np.ndarray
    calibration: Calibration


@dataclass(frozen=True, eq=False)
class FoldScores:
    """A fold's model, and what it says of the patients whom the fold holds out."""

    model: FoldModel
    rows: np.ndarray
    logits: np.ndarray
    embeddings: np.ndarray | None

    @property
    def scored(self) -> Logits:
        return Logits(self.rows, self.logits, self.model.fitted.calibration)


def fit_fold(run: Run, fold: Fold) -> FoldModel:
    stages = FoldStages(run, fold)
    teaching = stages.teaching()
    taught = teaching is not None and _passes_gate(stages, teaching)
    fitted = stages.classifier(teaching if taught else None).run()
    epochs = {"recalibration": fitted.epoch}
    if run.method.text.form != "none":
        fitted = stages.text(fitted).run()
        epochs["text"] = fitted.epoch
    return FoldModel(fold, fitted, teaching, taught, epochs)


def _passes_gate(stages: FoldStages, teaching: Teaching) -> bool:
    run = stages.run
    judgement = teaching.judgement
    if not (run.method.recalibration.gate and run.same_target) or judgement is None:
        return True
    if judgement.p_value >= GATE_P:
        return False
    if not stages.fold.validation:
        return True
    alone = stages.classifier(None).run()
    return judgement.auc > mean_auc(run.cohort.labels(alone.held), alone.calibration.probabilities(alone.held_logits))


def score_fold(run: Run, model: FoldModel) -> FoldScores:
    rows = run.cohort.scored_rows(model.fold.test)
    outputs = model.fitted.score(rows)
    embeddings = outputs["embeddings"].numpy() if "embeddings" in outputs else None
    return FoldScores(model, rows, outputs["logits"].numpy(), embeddings)


def cross_validate(run: Run) -> list[FoldScores]:
    return [score_fold(run, fit_fold(run, fold)) for fold in run.plan.folds]


def fit_final(run: Run, scores: list[FoldScores]) -> tuple[FoldModel, Calibration]:
    """The bundle's model and calibration.

    After cross-validation it is refitted on all patients. An ensemble is calibrated as each fold's was, on its members'
    held-out predictions. A single network can only train on all patients by holding none out, so it takes the folds'
    median number of epochs, and is calibrated on their predictions.
    """
    plan = run.plan
    if plan.final in plan.folds:
        return scores[0].model, scores[0].model.fitted.calibration
    if not any(fold.model.taught for fold in scores):  # the bundle holds no method that no fold scored
        run = run.using(run.method.without_series())
    if run.method.recalibration.frozen and run.method.text.form == "none":
        model = fit_fold(run, plan.final)
        return model, model.fitted.calibration
    epochs = {
        stage: {"epochs": int(np.median([fold.model.epochs[stage] for fold in scores]))}
        for stage in scores[0].model.epochs
    }
    model = fit_fold(run.using(run.method.changed(**epochs)), replace(plan.final, validation=()))
    if plan.small:
        return model, model.fitted.calibration
    rows = np.concatenate([fold.rows for fold in scores])
    logits = np.concatenate([fold.logits for fold in scores])
    return model, run.task.calibration.fit(logits, run.cohort.labels(rows), run.cohort.patients(rows))


def as_predictions(cohort: Cohort, folds: Sequence[Logits]) -> Predictions:
    """Each fold's logits under its own calibration, joined in the order of the cohort's rows."""
    each = [
        calibration.predictions(logits, cohort.labels(rows), cohort.patients(rows))
        for rows, logits, calibration in folds
    ]
    order = np.argsort(np.concatenate([fold.rows for fold in folds]), kind="stable")
    return Predictions.of_folds(each).only(order)


def held_out(cohort: Cohort, scores: Sequence[FoldScores]) -> Predictions:
    return as_predictions(cohort, [fold.scored for fold in scores])


def validated(cohort: Cohort, models: Sequence[FoldModel]) -> Predictions | None:
    """The predictions for the validation patients, on whom the models were stopped and calibrated."""
    fits = [model.fitted for model in models if len(model.fitted.held)]
    if not fits:
        return None
    return as_predictions(cohort, [Logits(fit.held, fit.held_logits, fit.calibration) for fit in fits])

"""Fit every stage of a fold, and predict the patients whom it held out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from monai_temporal.data.folds import Fold
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.scores import Predictions, mean_auc
from monai_temporal.workflows.fitted import Fitted
from monai_temporal.workflows.recalibration import RecalibrationStage
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.teaching import Teaching, teach
from monai_temporal.workflows.text import fit_text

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


@dataclass(frozen=True, eq=False)
class FoldScores:
    model: FoldModel
    rows: np.ndarray
    logits: np.ndarray
    embeddings: np.ndarray | None


def fit_fold(run: Run, fold: Fold) -> FoldModel:
    teaching = teach(run, fold)
    taught = teaching is not None and _passes_gate(run, fold, teaching)
    fitted = RecalibrationStage(run, fold, teaching if taught else None).fit()
    epochs = {"recalibration": fitted.epoch}
    if run.method.text.form != "none":
        fitted = fit_text(run, fold, fitted)
        epochs["text"] = fitted.epoch
    return FoldModel(fold, fitted, teaching, taught, epochs)


def _passes_gate(run: Run, fold: Fold, teaching: Teaching) -> bool:
    judgement = teaching.judgement
    if not (run.method.recalibration.gate and run.options.teacher_shares_target) or judgement is None:
        return True

    def snapshot_auc() -> float:
        if not fold.validation:
            return 0.0
        alone = RecalibrationStage(run, fold, None).fit()
        return mean_auc(run.labels(alone.held), alone.calibration.probabilities(alone.held_logits))

    return judgement.p_value < GATE_P and judgement.auc > snapshot_auc()


def score_fold(run: Run, model: FoldModel) -> FoldScores:
    rows = run.scored_rows(model.fold.test)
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
    if run.plan.final in run.plan.folds:
        return scores[0].model, scores[0].model.fitted.calibration
    if not any(fold.model.taught for fold in scores):  # the bundle holds no method that no fold scored
        run = run.using(run.method.without_series())
    plan, method = run.plan, run.method
    fold, ensemble = plan.final, method.recalibration.trainable_blocks == 0 and method.text.form == "none"
    if not ensemble:
        epochs = {
            name: {"epochs": int(np.median([s.model.epochs[name] for s in scores]))} for name in scores[0].model.epochs
        }
        run, fold = run.using(method.changed(**epochs)), replace(fold, validation=())
    model = fit_fold(run, fold)
    if plan.small or ensemble:
        return model, model.fitted.calibration
    rows = np.concatenate([s.rows for s in scores])
    return model, Calibration.fit(np.concatenate([s.logits for s in scores]), run.labels(rows), run.patients(rows))


def as_predictions(run: Run, parts: list[tuple[np.ndarray, np.ndarray, Calibration]]) -> Predictions:
    """Join the folds' `parts`, each rows with their raw logits and its calibration, in the order of the rows."""
    patients = run.cohort.rows["patient"].to_numpy(str)
    folds = [calibration.predictions(logits, run.labels(rows), patients[rows]) for rows, logits, calibration in parts]
    order = np.argsort(np.concatenate([rows for rows, _, _ in parts]), kind="stable")
    return Predictions.of_folds(folds).only(order)


def held_out(run: Run, scores: list[FoldScores]) -> Predictions:
    return as_predictions(run, [(s.rows, s.logits, s.model.fitted.calibration) for s in scores])


def validated(run: Run, models: list[FoldModel]) -> Predictions | None:
    """The predictions for the validation patients, on whom the models were stopped and calibrated."""
    parts = [(m.fitted.held, m.fitted.held_logits, m.fitted.calibration) for m in models if len(m.fitted.held)]
    return as_predictions(run, parts) if parts else None

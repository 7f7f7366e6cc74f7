"""The papers' metrics, computed for many weightings of the same predictions at once.

A bootstrap resample is a weighting of the rows. scikit-learn gives the same figures one
weighting at a time, which is a thousand times too slow for intervals on every fold and arm.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

Scores = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Predictions:
    labels: np.ndarray
    """(N,) whole numbers."""
    probabilities: np.ndarray
    """(N, classes)"""
    decisions: np.ndarray
    """(N,) predicted classes."""
    patients: np.ndarray
    """(N,) whom each row belongs to."""
    folds: np.ndarray | None = None
    """(N,) under cross-validation, the fold whose model predicted each row. None means that one model did."""

    def only(self, rows: np.ndarray) -> Predictions:
        folds = None if self.folds is None else self.folds[rows]
        return Predictions(
            self.labels[rows], self.probabilities[rows], self.decisions[rows], self.patients[rows], folds
        )

    def class_patients(self) -> list[int]:
        """How many patients have a row in each class."""
        return [len(set(self.patients[self.labels == label])) for label in range(self.probabilities.shape[1])]

    def ranks(self, score: np.ndarray) -> np.ndarray:
        """Each row's `score` (N,) as a percentile within its fold, from which one curve can show all folds."""
        folds = np.zeros(len(score)) if self.folds is None else self.folds
        within = pd.Series(score).groupby(folds)
        return ((within.rank() - 0.5) / within.transform("size")).to_numpy()

    @classmethod
    def of_folds(cls, folds: Sequence[Predictions]) -> Predictions:
        """The predictions of each fold's model, one after another."""
        return cls(
            labels=np.concatenate([fold.labels for fold in folds]),
            probabilities=np.concatenate([fold.probabilities for fold in folds]),
            decisions=np.concatenate([fold.decisions for fold in folds]),
            patients=np.concatenate([fold.patients for fold in folds]),
            folds=np.repeat(np.arange(len(folds)), [len(fold.labels) for fold in folds]),
        )


def scores(predictions: Predictions, weights: np.ndarray | None = None) -> Scores:
    """Each metric (R,) under `weights` (R, N); by default all rows count once. An undefined metric is NaN."""
    weights = np.ones((1, len(predictions.labels))) if weights is None else weights
    with np.errstate(invalid="ignore", divide="ignore"):
        return (_binary if predictions.probabilities.shape[1] == 2 else _graded)(predictions, weights)


def auc(positive: np.ndarray, score: np.ndarray, weights: np.ndarray, folds: np.ndarray | None = None) -> np.ndarray:
    """The chance that a positive outscores a negative of the same fold, with ties as a half.

    Two folds' models each have a scale and an offset of their own, so ranking one's rows against the other's would
    bias the AUC downwards.

    Args:
        positive: (N,) booleans.
        score: (N,), higher for a likelier positive.
        weights: (R, N), which gives R AUCs.
        folds: (N,), or None for one fold.
    """
    folds = np.zeros(len(score)) if folds is None else folds
    in_order = np.zeros(len(weights))
    pairs = np.zeros(len(weights))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        rows = rows[np.argsort(score[rows], kind="stable")]
        ties = np.unique(score[rows], return_index=True)[1]
        ranked = weights[:, rows]
        positives = np.add.reduceat(ranked * positive[rows], ties, axis=1)
        negatives = np.add.reduceat(ranked * ~positive[rows], ties, axis=1)
        in_order += (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
        pairs += positives.sum(axis=1) * negatives.sum(axis=1)
    return in_order / pairs


def mean_auc(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean one-against-all AUC over the classes in `labels`. With two classes, that is the AUC."""
    once, present = np.ones((1, len(labels))), np.unique(labels)
    return float(np.mean([auc(labels == k, probabilities[:, k], once) for k in present])) if len(present) > 1 else 0.5


def confusion(predictions: Predictions, weights: np.ndarray) -> np.ndarray:
    """Counts (R, label, decision)."""
    classes = predictions.probabilities.shape[1]
    cells = np.eye(classes**2)[predictions.labels * classes + predictions.decisions]
    return (weights @ cells).reshape(-1, classes, classes)


def calibration_gaps(predictions: Predictions, weights: np.ndarray, bins: int = 10) -> np.ndarray:
    """(R, bins): confidence less frequency in bins of equal width, each times its share of the rows.

    Their absolute values add up to the calibration error. Confidence is in a yes, or in the likeliest grade.
    """
    probabilities = predictions.probabilities
    claimed = np.ones(len(probabilities), int) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    confidence = probabilities[np.arange(len(claimed)), claimed]
    member = np.eye(bins)[np.minimum((confidence * bins).astype(int), bins - 1)]
    gaps = member * (confidence - (claimed == predictions.labels))[:, None]
    return weights @ gaps / weights.sum(axis=1, keepdims=True)


def _binary(predictions: Predictions, weights: np.ndarray) -> Scores:
    (tn, fp), (fn, tp) = confusion(predictions, weights).transpose(1, 2, 0)
    risk, positive = predictions.probabilities[:, 1], predictions.labels == 1
    return {
        "auc": auc(positive, risk, weights, predictions.folds),
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "accuracy": (tp + tn) / weights.sum(axis=1),
        "calibration_error": np.abs(calibration_gaps(predictions, weights)).sum(axis=1),
    }


def _graded(predictions: Predictions, weights: np.ndarray) -> Scores:
    labels, p = predictions.labels, predictions.probabilities
    grades = np.arange(p.shape[1])
    joint = confusion(predictions, weights) / weights.sum(axis=1)[:, None, None]
    true, called, right = joint.sum(axis=2), joint.sum(axis=1), joint.diagonal(axis1=1, axis2=2)
    chance, distance = true[:, :, None] * called[:, None], np.abs(grades[:, None] - grades)
    each = {
        "accuracy": 1 - true - called + 2 * right,
        "precision": np.where(true + called > 0, np.nan_to_num(right / called), np.nan),
        "recall": right / true,
        "f1": 2 * right / (true + called),
    }

    against_the_rest = [auc(labels == grade, p[:, grade], weights, predictions.folds) for grade in grades]

    def kappa(cost: np.ndarray) -> np.ndarray:
        return 1 - (joint * cost).sum(axis=(1, 2)) / (chance * cost).sum(axis=(1, 2))

    def between(low: int, high: int) -> np.ndarray:
        share = p[:, high] / np.maximum(p[:, low] + p[:, high], 1e-300)
        return auc(labels == high, share, weights * np.isin(labels, (low, high)), predictions.folds)

    return {
        "accuracy": right.sum(axis=1),
        "micro_f1": right.sum(axis=1),  # equal to accuracy when each row has one label
        "balanced_accuracy": _mean(each["recall"]),
        "auc": _mean(np.stack(against_the_rest, axis=1)),
        "kappa": kappa(distance > 0),
        "quadratic_kappa": kappa(distance**2),
        "mae": (joint * distance).sum(axis=(1, 2)),
        "auc_1_2": between(1, 2),
        "auc_2_3": between(2, 3),
        "macro_precision": _mean(each["precision"]),
        "macro_f1": _mean(each["f1"]),
        "calibration_error": np.abs(calibration_gaps(predictions, weights)).sum(axis=1),
    } | {f"{name}_grade_{grade}": values[:, grade] for name, values in each.items() for grade in grades}


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the grades for which the value is defined."""
    return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)

"""From logits to calibrated probabilities, a decision and a conformal set."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_curve

from monai_temporal.metrics.bootstrap import has_enough_patients
from monai_temporal.metrics.scores import Predictions
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath, read_json, write_json

COVERAGE = 0.9
_THRESHOLD_P = 0.01
"""Stricter than usual, since cross-validated risks stray from chance more than the rank test assumes."""


@dataclass(frozen=True)
class Calibration:
    """Probabilities are ``softmax(scale * logits + bias)``. The ordinal loss needs the term for each class.

    Example:
        >>> Calibration(scale=1.0, bias=(0.0, 0.0), threshold=0.3).decide(np.array([[0.6, 0.4], [0.8, 0.2]]))
        array([1, 0])
    """

    scale: float
    bias: tuple[float, ...]
    threshold: float | None = None
    """With two classes, the probability from which the prediction is 1. None predicts the median class, which for
    two classes is the likelier."""
    set_floor: tuple[float, ...] | None = None
    """For each class, the probability from which it is in the conformal set. None gives no sets."""
    rows: int = 0
    """How many held-out predictions it was fitted on. Zero means that the probabilities are not calibrated."""
    enough_patients: bool = True
    """Whether those came from :data:`ENOUGH` patients with the disease (a yes, or KL 2 or more) and as many without."""

    @property
    def is_calibrated(self) -> bool:
        """Whether it was fitted on enough held-out patients for its probabilities to be called calibrated."""
        return self.rows > 0 and self.enough_patients

    @classmethod
    def uncalibrated(cls, classes: int) -> Calibration:
        """The identity, with no threshold and no sets."""
        return cls(1.0, (0.0,) * classes)

    @classmethod
    def matching_shares(cls, logits: np.ndarray, labels: np.ndarray) -> Calibration:
        """With nobody held out: the biases that make the mean probabilities the classes' shares, and nothing else.

        A briefly trained network gives every film a risk near a half, however rare the event is.

        Args:
            logits: (N, classes), of some or all of the training rows.
            labels: of all the training rows.
        """
        shares = np.bincount(labels, minlength=logits.shape[1]) / len(labels)
        bias = np.zeros(len(shares))
        for _ in range(50):  # iterative proportional fitting
            bias += np.log((shares + 1e-6) / (softmax(logits + bias, axis=1).mean(axis=0) + 1e-6))
        return cls(1.0, tuple(bias.tolist()))

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, patients: np.ndarray | None = None) -> Calibration:
        """Fit everything on held-out `logits` (N, classes) and `labels` (N,) of `patients` (N,), by default one a row.

        The threshold maximises sensitivity plus specificity, if the data can support one. The sets are split-conformal
        in each class (Sadinle et al., 2019), so a class with fewer than nine rows here is never ruled out.
        """
        classes = logits.shape[1]
        scaling = fit_scaling(logits, np.eye(classes)[labels])[0]
        probabilities = scaling.probabilities(logits)
        floors = tuple(_conformal_floor(probabilities[labels == label, label]) for label in range(classes))
        patients = np.arange(len(labels)) if patients is None else patients
        enough = has_enough_patients(scaling.predictions(logits, labels, patients))
        threshold = _threshold(labels, probabilities[:, 1]) if classes == 2 and enough else None
        return cls(scaling.scale, scaling.bias, threshold, floors, rows=len(labels), enough_patients=enough)

    def logits(self, logits: np.ndarray) -> np.ndarray:
        return self.scale * logits.astype(float) + self.bias

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(self.logits(logits), axis=1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Yes from the threshold, or the median grade. The likeliest grade jumps from 0 to 2 over the rarer 1."""
        if self.threshold is None:
            return (probabilities.cumsum(axis=1)[:, :-1] < 0.5).sum(axis=1)
        return (probabilities[:, 1] >= self.threshold).astype(int)

    def predictions(self, logits: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> Predictions:
        """Raw `logits` (N, classes) with their rows' `labels` and `patients` (N,), ready to be scored."""
        probabilities = self.probabilities(logits)
        return Predictions(labels, probabilities, self.decide(probabilities), patients)

    def sets(self, probabilities: np.ndarray) -> np.ndarray | None:
        """Which classes (N, classes) can't be ruled out. The predicted one never is."""
        if self.set_floor is None:
            return None
        return (probabilities >= self.set_floor) | np.eye(len(self.bias), dtype=bool)[self.decide(probabilities)]

    def save(self, path: StrPath) -> None:
        write_json(path, asdict(self))

    @classmethod
    def load(cls, path: StrPath) -> Calibration:
        try:
            fields = read_json(path)
            fields["bias"] = tuple(fields["bias"])
            if fields["set_floor"] is not None:  # format version 1 has one floor for all classes
                fields["set_floor"] = tuple(np.broadcast_to(fields["set_floor"], len(fields["bias"])).tolist())
            return cls(**fields)
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{Path(path)}: damaged, or not a calibration file") from None


class UnorderedCalibration(Calibration):
    """For classes with no order, where a median means nothing: it predicts the likeliest."""

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return probabilities.argmax(axis=1)
        return super().decide(probabilities)


def fit_scaling(logits: np.ndarray, targets: np.ndarray) -> tuple[Calibration, float]:
    """The scale and biases that best predict the distributions `targets` (N, classes), and their cross-entropy.

    A weak prior keeps them finite on separable data, and the scale stays positive, so rankings never flip.
    """
    mean = logits.astype(float).mean(axis=0)
    centred = logits - mean
    centred -= centred.mean(axis=1, keepdims=True)
    spread = max(float(centred.std()), 1e-9)
    z = centred / spread

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(theta[0] * z + theta[1:], axis=1)
        residual = np.exp(log_p) - targets
        gradient = np.concatenate([[(residual * z).sum()], residual.sum(axis=0)]) + theta / 25
        return (theta @ theta / 50 - (targets * log_p).sum()) / len(z), gradient / len(z)

    start = np.concatenate([[1.0], np.zeros(z.shape[1])])
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(0.02, None)] + [(None, None)] * z.shape[1])
    scale = float(best.x[0] / spread)
    return Calibration(scale, tuple((best.x[1:] - scale * mean).tolist())), float(best.fun)


def _conformal_floor(own_probabilities: np.ndarray) -> float:
    """The probability that a new member of a class reaches nine times in ten, from those that its members got."""
    missed = math.floor((len(own_probabilities) + 1) * (1 - COVERAGE) + 1e-9)
    return float(np.sort(own_probabilities)[missed - 1]) if missed else 0.0


def _threshold(labels: np.ndarray, risk: np.ndarray) -> float | None:
    """Youden's threshold. None where the risks rank the labels no better than chance."""
    yes = risk[labels == 1]
    no = risk[labels == 0]
    if not mannwhitneyu(yes, no, alternative="greater").pvalue < _THRESHOLD_P:
        return None
    false_positive_rate, sensitivity, cuts = roc_curve(labels, risk, drop_intermediate=False)
    best = 1 + int(np.argmax((sensitivity - false_positive_rate)[1:]))
    return float(cuts[best : best + 2].mean())

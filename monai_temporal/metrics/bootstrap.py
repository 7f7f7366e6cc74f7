"""95% intervals over patients. ``benchmarks/statistics.py`` measures how often they hold the truth.

A metric's variance comes from the Bayesian bootstrap (Rubin, 1981), which gives each patient a random weight. Under
cross-validation it is widened for the folds' shared training patients (Nadeau and Bengio, 2003). The interval is the
exact binomial one with that variance (Korn and Graubard, 1998), which stays true near the ends of a metric's range.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np
from scipy.special import betaincinv, stdtrit

from monai_temporal.metrics.scores import Predictions, Scorer, Scores, calibration_gaps, scores

RESAMPLES = 1000
ENOUGH = 10
"""The fewest patients in each class from whom an interval, a threshold or a calibration is fitted."""
_TAIL = 0.025
_NOISE = "noise in the calibration error"


class Estimate(TypedDict):
    """All three are None where the metric is undefined, and the bounds where too few patients bear on it."""

    value: float | None
    low: float | None
    high: float | None


def estimate(predictions: Predictions, scorer: Scorer = scores) -> dict[str, Estimate]:
    """Every metric with its interval.

    Args:
        predictions: on patients whom the model did not train on.
        scorer: gives the metrics. Each lies between 0 and 1, unless it is a kappa or the `mae`.

    Example:
        >>> labels = np.arange(100) % 2
        >>> found = estimate(Predictions(labels, np.eye(2)[labels], labels, patients=np.arange(100)))
        >>> round(found["sensitivity"]["low"], 2)
        0.93
    """
    return mean_estimate([predictions], scorer=scorer)


def mean_estimate(
    repeats: Sequence[Predictions], baselines: Sequence[Predictions] = (), scorer: Scorer = scores
) -> dict[str, Estimate]:
    """Each metric's mean over repeats, or its paired difference from another model's.

    Args:
        repeats: one model's predictions on the same rows, such as those from several seeds.
        baselines: another model's, whose mean is subtracted on the same resamples.
        scorer: as for :func:`estimate`.
    """
    first = repeats[0]
    for other in (*repeats, *baselines):
        if not np.array_equal(other.patients, first.patients):
            raise ValueError("expected every set of predictions to have the same rows in the same order")
    values = _statistics(scorer, repeats, baselines, np.ones((1, len(first.labels))))
    del values[_NOISE]
    found = {name: without_interval(value.item()) for name, value in values.items()}
    if not has_enough_patients(first):
        return found
    blocks = [_statistics(scorer, repeats, baselines, weights) for weights in _resamples(first)]
    draws = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    for name, figure in found.items():
        groups = _groups(name, first)
        patients = [len(np.unique(first.patients[group])) for group in groups]
        value = figure["value"]
        if value is None or min(patients) < ENOUGH or (baselines and name == "calibration_error"):
            continue
        if baselines:
            margin = _paired_margin(name, draws[name], min(patients), variance_factor(first))
            low = value - margin
            high = value + margin
        elif name == "calibration_error":
            margin = np.quantile(draws[_NOISE], 1 - 2 * _TAIL)
            low = max(value - margin, 0.0)
            high = min(value + margin, 1.0)
        else:
            low, high = _bounded_interval(name, value, draws[name], first)
        found[name] = Estimate(value=value, low=float(low), high=float(high))
    return found


def without_interval(value: float) -> Estimate:
    """A bare figure, which is undefined if `value` is NaN."""
    return Estimate(value=value if np.isfinite(value) else None, low=None, high=None)


def is_clear(gain: Estimate) -> bool:
    """Whether a paired gain's whole interval lies above zero."""
    return gain["low"] is not None and gain["low"] > 0


def has_enough_patients(predictions: Predictions) -> bool:
    """Whether :data:`ENOUGH` patients have the disease (a yes, or KL 2 or more), and as many don't."""
    diseased = predictions.labels >= predictions.probabilities.shape[1] // 2
    return all(len(np.unique(predictions.patients[group])) >= ENOUGH for group in (diseased, ~diseased))


def variance_factor(predictions: Predictions) -> float:
    """How many times more a figure from K folds varies than one from a fixed model: 1 + K / (K - 1)."""
    folds = 1 if predictions.folds is None else len(np.unique(predictions.folds))
    return 1.0 if folds == 1 else 1 + folds / (folds - 1)


def _resamples(predictions: Predictions) -> Iterator[np.ndarray]:
    """Blocks of weights (R, N), equal within a patient, with a mean of one and the variance factor as variance."""
    names, owner = np.unique(predictions.patients, return_inverse=True)
    factor = variance_factor(predictions)
    rng = np.random.default_rng(0)
    block = max(2_000_000 // len(owner), 1)
    for done in range(0, RESAMPLES, block):
        yield rng.gamma(1 / factor, factor, size=(min(block, RESAMPLES - done), len(names)))[:, owner]


def _statistics(
    scorer: Scorer, repeats: Sequence[Predictions], baselines: Sequence[Predictions], weights: np.ndarray
) -> Scores:
    """Each metric's mean or paired difference (R,), and how far the weights move the calibration's gaps.

    Noise alone raises the calibration error, so its own resamples would miss the truth. But by the triangle
    inequality it is never farther from the truth than its gaps are from theirs.
    """
    totals: Scores = defaultdict(lambda: np.zeros(len(weights)))
    for predictions in repeats:
        for name, values in scorer(predictions, weights).items():
            totals[name] += values / len(repeats)
        moves = calibration_gaps(predictions, weights) - calibration_gaps(predictions, np.ones_like(weights[:1]))
        totals[_NOISE] += np.abs(moves).sum(axis=1) / len(repeats)
    subtracted = _statistics(scorer, baselines, (), weights) if baselines else {}
    return {name: total - subtracted.get(name, 0) for name, total in totals.items()}


def _groups(name: str, predictions: Predictions) -> list[np.ndarray]:
    """Masks (N,) of the groups of rows on which a metric rests. The smallest limits how well it is known."""
    classes = [predictions.labels == label for label in range(predictions.probabilities.shape[1])]
    match name.split("_"):
        case ["specificity"]:
            return classes[:1]
        case ["sensitivity" | "f1"]:
            return classes[1:]
        case ["auc", lower, upper] if lower.isdecimal():
            return [classes[int(lower)], classes[int(upper)]]
        case ["precision", "grade", grade]:
            return [predictions.decisions == int(grade)]
        case ["recall" | "f1", "grade", grade]:
            return [classes[int(grade)]]
        case ["macro", "precision"]:
            return [predictions.decisions == label for label in range(len(classes))]
        case ["auc" | "balanced" | "macro", *_]:
            return classes
    return [np.ones(len(predictions.labels), bool)]


def _bounded_interval(name: str, value: float, draws: np.ndarray, predictions: Predictions) -> tuple[float, float]:
    """Clopper and Pearson's interval for a share of as many trials as would vary like the metric's `draws`."""
    least = -1.0 if name.endswith("kappa") else 0.0
    span = (predictions.probabilities.shape[1] - 1 if name == "mae" else 1.0) - least
    share = float(np.clip((value - least) / span, 0, 1))
    variance = np.nanvar(draws) / span**2
    groups = _groups(name, predictions)
    factor = variance_factor(predictions)
    if variance < 1e-12:  # all rows agree, so the resamples say nothing
        trials = min(len(np.unique(predictions.patients[group])) for group in groups) / factor
    else:
        trials = max(share * (1 - share) / variance - 1, 1)
    if name.startswith("auc") and len(groups) == 2:  # a sample that is ranked well by luck also seems to vary little
        trials = min(trials, 3 / sum(1 / group.sum() for group in groups) / factor)
    hits = share * trials
    low = betaincinv(hits, trials - hits + 1, _TAIL) if share > 0 else 0.0
    high = betaincinv(hits + 1, trials - hits, 1 - _TAIL) if share < 1 else 1.0
    return least + span * low, least + span * high


def _paired_margin(name: str, draws: np.ndarray, patients: int, factor: float) -> float:
    """Half the width of Student's interval for a difference between two models."""
    effective = patients / factor
    variance = np.nanvar(draws) * (effective + 1) / effective
    if not name.startswith("auc"):  # two models may agree on every decision here, and still differ on the next patient
        variance += 1 / effective**2
    return float(stdtrit(patients - 1, 1 - _TAIL) * np.sqrt(variance))

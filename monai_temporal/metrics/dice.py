"""The overlap of lung masks, and its mean with a 95% interval over patients."""

from __future__ import annotations

import numpy as np
import torch
from scipy.stats import bootstrap

from monai_temporal.metrics.bootstrap import ENOUGH, RESAMPLES, Estimate, without_interval


def lung_dice(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """The Dice (B,) of label maps. A pixel agrees if it is the same lung in both. Two empty maps score 0.

    Args:
        one: label maps (B, H, W), with 0 for the background.
        other: as many again, of the same size.

    Example:
        >>> lung_dice(torch.tensor([[[1, 2, 0]]]), torch.tensor([[[1, 1, 0]]]))
        tensor([0.5000])
    """
    shared = ((one == other) & (one > 0)).sum(dim=(1, 2))
    areas = (one > 0).sum(dim=(1, 2)) + (other > 0).sum(dim=(1, 2))
    return 2 * shared / areas.clamp(min=1)


def mean_dice(dice: np.ndarray, patients: np.ndarray) -> Estimate:
    """The mean over films, with the BCa bootstrap interval (Efron, 1987) from resampling whole patients.

    There is no interval from fewer than :data:`ENOUGH` patients, or from patients who all score the same.

    Args:
        dice: each film's, (N,).
        patients: each film's patient, (N,).

    Example:
        >>> found = mean_dice(np.linspace(0.8, 1, 20), patients=np.arange(20))
        >>> found["low"] < 0.9 < found["high"]
        True
    """
    if len(dice) == 0:
        return without_interval(np.nan)
    value = float(np.mean(dice))
    _, owner = np.unique(patients, return_inverse=True)
    totals = np.bincount(owner, weights=dice)
    films = np.bincount(owner)
    if len(films) < ENOUGH or np.allclose(totals / films, value):
        return without_interval(value)
    resampled = bootstrap(
        (totals, films), _mean_over_films, paired=True, n_resamples=RESAMPLES, batch=100, random_state=0
    )
    low, high = resampled.confidence_interval
    return Estimate(value=value, low=float(low), high=float(high))


def _mean_over_films(totals: np.ndarray, films: np.ndarray, axis: int) -> np.ndarray:
    return totals.sum(axis=axis) / films.sum(axis=axis)

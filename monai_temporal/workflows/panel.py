"""The teacher's verdict on each series: three opinions, weighed by a logistic regression on the labelled ones.

A network that learns from a few dozen labels is a noisy judge. Beside it sit a linear reading of the first visit, and
the pace of the series, which needs no label and so learns from every series.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from monai_temporal.metrics.scores import mean_auc
from monai_temporal.networks.standardise import Standardise

_MOST_SERIES = 4096
"""A linear fit takes no more than these, so that its memory doesn't grow with the cohort."""


class Judgement(NamedTuple):
    probabilities: torch.Tensor
    """(N, classes)"""
    auc: float
    p_value: float
    """Of a likelihood-ratio test that the later visits add nothing to the first."""


def judge(
    series: Sequence[torch.Tensor], labels: np.ndarray, held: np.ndarray, logits: np.ndarray, *, pace: bool
) -> Judgement:
    """Judge N series, each (T, zones, C). No opinion on a series was fitted to that series' own label.

    Args:
        labels: (N,), -1 where unknown.
        held: (networks, N), True where a network was kept from a labelled series.
        logits: (networks, N, classes).
    """
    unseen = held | ~held.any(axis=0)
    shares, known, classes = unseen / unseen.sum(axis=0), labels >= 0, logits.shape[2]
    firsts = _standardised(np.stack([_visits(features[:1])[0] for features in series]))
    probes = np.stack([_probe(firsts, np.where(part, -1, labels), classes) for part in held])
    first, whole = (np.einsum("tn,tnk->nk", shares, np.diff(scores)) for scores in (probes, logits))
    opinions = np.column_stack([first, whole, paces(series)] if pace else [first, whole])
    alone, together = (_weighed(columns, labels, classes) for columns in (first, opinions))
    gain = np.log(together[known, labels[known]] / alone[known, labels[known]]).sum()
    freedom = (opinions.shape[1] - first.shape[1]) * (classes - 1)
    auc = mean_auc(labels[known], together[known])
    return Judgement(torch.from_numpy(together).float(), auc, float(chi2.sf(2 * gain, freedom)))


def paces(series: Sequence[torch.Tensor]) -> np.ndarray:
    """How much faster than the rest each series (T, zones, C) moves along the direction in which the cohort changes.

    That direction is the one that best tells a patient's later visits from their own earlier ones (compare Zhao et al.,
    "Longitudinal self-supervised learning", 2021). Short series are shrunk towards zero, and one visit gives zero.
    """
    steps = [np.arange(len(features)) - (len(features) - 1) / 2 for features in series]
    spans = np.array([step @ step for step in steps])
    if not spans.any():
        return spans
    picked = _some(np.flatnonzero(spans))
    visits = [_visits(series[index]) for index in picked]
    spread = _fitted(np.concatenate(visits)).spread.numpy()
    changes = np.concatenate([own - own.mean(axis=0) for own in visits]) / spread
    order = np.concatenate([steps[index] for index in picked])
    direction = Ridge(alpha=len(spread), fit_intercept=False).fit(changes, order).coef_ / spread
    moves = np.array([step @ (_visits(features) @ direction) for step, features in zip(steps, series, strict=True)])
    return (moves - spans * moves.sum() / spans.sum()) / (spans + np.median(spans[picked]) / 3)


def _probe(features: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    rows = _some(np.flatnonzero(labels >= 0))
    return Ridge(alpha=features.shape[1]).fit(features[rows], np.eye(classes)[labels[rows]]).predict(features)


def _weighed(opinions: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    model.fit(opinions[labels >= 0], labels[labels >= 0])
    return model.predict_proba(opinions) @ np.eye(classes)[model.classes_]


def _visits(features: torch.Tensor) -> np.ndarray:
    """(T, C): each visit's mean over its zones."""
    return features.float().mean(dim=1).numpy()


def _fitted(features: np.ndarray) -> Standardise:
    standardise = Standardise(features.shape[1])
    standardise.fit(torch.from_numpy(features))
    return standardise


def _standardised(features: np.ndarray) -> np.ndarray:
    return _fitted(features)(torch.from_numpy(features)).numpy()


def _some(indices: np.ndarray) -> np.ndarray:
    return indices[:: 1 + len(indices) // _MOST_SERIES]

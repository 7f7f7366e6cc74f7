"""The teacher's verdict on each series: three opinions, weighed by a logistic regression on the labelled ones.

A network that learns from a few dozen labels is a noisy judge. Beside it sit a linear reading of the first visit, and
the pace of the series, which needs no label and so learns from every series.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import chi2
from sklearn.linear_model import Ridge

from monai_temporal.metrics.scores import mean_auc
from monai_temporal.networks.standardise import Standardise

_MOST_SERIES = 4096
"""A linear fit takes no more than these, so that its memory doesn't grow with the cohort."""


class Judgement(NamedTuple):
    probabilities: torch.Tensor
    """(N, classes)"""
    auc: float
    p_value: float
    """Of a likelihood-ratio test that the whole series add nothing to the linear reading of their first visits."""


class Panel:
    """Judges N series, each (T, zones, C). No opinion on a series was fitted to that series' own label."""

    def __init__(self, series: Sequence[torch.Tensor], *, pace: bool) -> None:
        firsts = np.stack([_visits(features[:1])[0] for features in series])
        self.firsts = _fitted(firsts)(torch.from_numpy(firsts)).numpy()
        self.paces = paces(series) if pace else np.zeros(len(series))

    def judge(self, labels: np.ndarray, held: np.ndarray, logits: np.ndarray) -> Judgement:
        """Weigh the opinions on `labels` (N,), which are -1 where unknown.

        Args:
            held: (networks, N), True where a network was kept from a series' label.
            logits: (networks, N, classes).
        """
        unseen = held | ~held.any(axis=0)
        shares, known, classes = unseen / unseen.sum(axis=0), labels >= 0, logits.shape[2]
        probes = np.stack([_probe(self.firsts, np.where(part, -1, labels), classes) for part in held])
        first, whole = (np.einsum("tn,tnk->nk", shares, scores) for scores in (probes, logits))
        signed = [np.outer(self.paces, row) for row in np.eye(classes)[1:]] if self.paces.any() else []
        alone, together = _weighed([first], [], labels), _weighed([first, whole], signed, labels)
        gain = np.log(together[known, labels[known]] / alone[known, labels[known]]).sum()
        auc = mean_auc(labels[known], together[known])
        return Judgement(torch.from_numpy(together).float(), auc, float(chi2.sf(2 * gain, 1 + len(signed))))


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


def _weighed(positive: list[np.ndarray], signed: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Probabilities from a weighted sum of opinions, each logits (N, classes), under a standard normal prior.

    Cross-fitted noise tends to predict the wrong class, so only an opinion that saw no label may count negatively.
    """
    opinions, classes, known = np.stack(positive + signed), positive[0].shape[1], labels >= 0
    opinions -= opinions.mean(axis=1, keepdims=True)
    opinions -= opinions.mean(axis=2, keepdims=True)
    opinions /= 2 * opinions.std(axis=(1, 2), keepdims=True) + 1e-12
    biases = np.broadcast_to(10 * np.eye(classes)[:, None], (classes, *opinions.shape[1:]))  # a wider prior
    terms = np.concatenate([opinions, biases])
    seen, targets = terms[:, known], np.eye(classes)[labels[known]]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(np.tensordot(weights, seen, 1), axis=1)
        return weights @ weights / 2 - (targets * log_p).sum(), weights + np.tensordot(seen, np.exp(log_p) - targets)

    bounds = [(0 if index < len(positive) else None, None) for index in range(len(terms))]
    best = minimize(objective, np.zeros(len(terms)), jac=True, method="L-BFGS-B", bounds=bounds)
    return softmax(np.tensordot(best.x, terms, 1), axis=1)


def _visits(features: torch.Tensor) -> np.ndarray:
    """(T, C): each visit's mean over its zones."""
    return features.float().mean(dim=1).numpy()


def _fitted(features: np.ndarray) -> Standardise:
    standardise = Standardise(features.shape[1])
    standardise.fit(torch.from_numpy(features))
    return standardise


def _some(indices: np.ndarray) -> np.ndarray:
    return indices[:: 1 + len(indices) // _MOST_SERIES]

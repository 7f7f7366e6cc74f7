"""The teacher's verdict on each series: three opinions, stacked by a logistic regression on the labelled ones.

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
_LONGEST_SPAN = 10.0
"""The squared steps of five visits. They grow with the cube of a series' length, so longer ones are weighed down."""


class Judgement(NamedTuple):
    probabilities: torch.Tensor
    """(N, classes)"""
    auc: float
    p_value: float
    """From :meth:`StackedTeacher.later_visits_p`."""


class StackedTeacher:
    """Judges N series, each (T, zones, C). No opinion on a series was fitted to that series' own label.

    Args:
        series: their zones' features.
        pace: also weigh how fast each moves. See :func:`paces`.
    """

    def __init__(self, series: Sequence[torch.Tensor], *, pace: bool) -> None:
        self.series = series
        self.firsts = _standardised(np.stack([_visits(features[:1])[0] for features in series]))
        both = _paces(series) if pace else np.zeros((2, len(series)))
        self.paces = both[0]
        self.paces_from_first = both[1]

    def advise(self, labels: np.ndarray, held: np.ndarray, logits: np.ndarray) -> torch.Tensor:
        """Probabilities (N, classes) from the opinions, weighed on `labels` (N,), which are -1 where unknown.

        Args:
            held: (networks, N), True where a network was kept from a series' label.
            logits: (networks, N, classes).
        """
        classes = logits.shape[2]
        probes = np.stack([_probe(self.firsts, np.where(part, -1, labels), classes) for part in held])
        opinions = [_cross_fitted(probes, held), _cross_fitted(logits, held)]
        return torch.from_numpy(_weighed(opinions, _for_each_class(self.paces, classes), labels)).float()

    def judge(self, labels: np.ndarray, held: np.ndarray, logits: np.ndarray) -> Judgement:
        """The advice, how good it is, and whether later visits add to the first."""
        probabilities = self.advise(labels, held, logits)
        known = labels >= 0
        auc = mean_auc(labels[known], probabilities.numpy()[known])
        return Judgement(probabilities, auc, self.later_visits_p(labels, held, logits.shape[2]))

    def later_visits_p(self, labels: np.ndarray, held: np.ndarray, classes: int) -> float:
        """The p-value of a likelihood-ratio test that later visits add nothing to the first.

        One learner reads the first visit's zones, and then those of the later visits alone. The network takes no part:
        it sees the first visit too, so it could pass by reading that better. The number of visits, and the first
        visit's share in the pace, count on the first visit's side.
        """
        rows = _some(np.flatnonzero(labels >= 0))
        series = [self.series[row] for row in rows]
        labels = labels[rows]
        visits = np.array([len(features) for features in series])
        if visits.max() == 1:
            return 1.0
        firsts = np.stack([features[0].float().flatten().numpy() for features in series])
        laters = np.stack([features[1:].float().mean(dim=0).flatten().numpy() for features in series])
        laters[visits == 1] = laters[visits > 1].mean(axis=0)
        first = _read_zones(firsts, labels, held[:, rows], classes)
        later = _read_zones(laters, labels, held[:, rows], classes)
        known_anyway = _for_each_class(np.log(visits), classes) + _for_each_class(self.paces_from_first[rows], classes)
        pace = _for_each_class(self.paces[rows], classes)
        alone = _weighed([first], known_anyway, labels)
        together = _weighed([first, later], known_anyway + pace, labels)
        own = np.arange(len(labels)), labels
        return float(chi2.sf(2 * np.log(together[own] / alone[own]).sum(), 1 + len(pace)))


def paces(series: Sequence[torch.Tensor]) -> np.ndarray:
    """How much faster than the rest each series (T, zones, C) moves along the direction in which the cohort changes.

    That direction is the one that best tells a patient's later visits from their own earlier ones (compare Zhao et al.,
    "Longitudinal self-supervised learning", 2021). Short series are shrunk towards zero, and one visit gives zero.
    """
    return _paces(series)[0]


def _paces(series: Sequence[torch.Tensor]) -> np.ndarray:
    """(2, N): each series' pace, and the part of it that is due to where its first visit lies."""
    steps = [np.arange(len(features)) - (len(features) - 1) / 2 for features in series]
    spans = np.array([step @ step for step in steps])
    if not spans.any():
        return np.zeros((2, len(series)))
    picked = _some(np.flatnonzero(spans))
    visits = [_visits(series[index]) for index in picked]
    spread = _fitted(np.concatenate(visits)).spread.numpy()
    changes = np.concatenate([own - own.mean(axis=0) for own in visits]) / spread
    order = np.concatenate([steps[index] for index in picked])
    weights = _LONGEST_SPAN / spans.clip(min=_LONGEST_SPAN)
    visit_weights = np.repeat(weights[picked], [len(own) for own in visits])
    direction = Ridge(alpha=len(spread), fit_intercept=False).fit(changes, order, visit_weights).coef_ / spread
    places = [_visits(features) @ direction for features in series]
    moves = np.array([step @ place for step, place in zip(steps, places, strict=True)])
    starts = np.array([place[0] for place in places])
    first_moves = np.array([step[0] for step in steps]) * (starts - starts.mean())
    usual_pace = (weights @ moves) / (weights @ spans)
    return np.stack([moves - spans * usual_pace, first_moves]) / (spans + np.median(spans[picked]) / 3)


def _probe(features: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    rows = _some(np.flatnonzero(labels >= 0))
    return Ridge(alpha=features.shape[1]).fit(features[rows], np.eye(classes)[labels[rows]]).predict(features)


def _read_zones(features: np.ndarray, labels: np.ndarray, held: np.ndarray, classes: int) -> np.ndarray:
    """A cross-fitted ridge regression's scores (N, classes) for `features` (N, zones * C), which all have labels."""
    features = _standardised(features)
    probes = np.stack([_probe(features, np.where(part, -1, labels), classes) for part in held])
    return _cross_fitted(probes, held)


def _cross_fitted(scores: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Each series' mean of `scores` (learners, N, classes), over the learners that never saw its label."""
    unseen = held | ~held.any(axis=0)
    return np.einsum("tn,tnk->nk", unseen / unseen.sum(axis=0), scores)


def _for_each_class(values: np.ndarray, classes: int) -> list[np.ndarray]:
    """A number for each series as opinions (N, classes), one for each class but the first. None if it is constant."""
    return [np.outer(values, row) for row in np.eye(classes)[1:]] if np.ptp(values) else []


def _weighed(positive: list[np.ndarray], signed: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Probabilities from a weighted sum of opinions, each logits (N, classes), under a standard normal prior.

    Cross-fitted noise tends to predict the wrong class, so only an opinion that saw no label may count negatively.
    """
    opinions = np.stack(positive + signed)
    classes = opinions.shape[2]
    known = labels >= 0
    opinions -= opinions.mean(axis=1, keepdims=True)
    opinions -= opinions.mean(axis=2, keepdims=True)
    opinions /= 2 * opinions.std(axis=(1, 2), keepdims=True) + 1e-12
    biases = np.broadcast_to(10 * np.eye(classes)[:, None], (classes, *opinions.shape[1:]))  # a wider prior
    terms = np.concatenate([opinions, biases])
    seen = terms[:, known]
    targets = np.eye(classes)[labels[known]]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(np.tensordot(weights, seen, 1), axis=1)
        loss = weights @ weights / 2 - (targets * log_p).sum()
        gradient = weights + np.tensordot(seen, np.exp(log_p) - targets)
        return loss, gradient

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


def _standardised(features: np.ndarray) -> np.ndarray:
    return _fitted(features)(torch.from_numpy(features)).numpy()


def _some(indices: np.ndarray) -> np.ndarray:
    return indices[:: 1 + len(indices) // _MOST_SERIES]

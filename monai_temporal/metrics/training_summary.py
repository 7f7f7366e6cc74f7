"""A summary of the films that a network learnt from, and whether a batch of new films is like them.

Disease moves a film's features along the few directions in which the training films vary most. What is left once those
are taken away, the residual, points its own way for each patient. Another hospital's processing gives all of its films
a residual in common. So a batch's shift is the mean cosine between the residuals of two of its patients: about 0 for
films like the training films, however ill the patients are, and 1 if they all differ from those in the same way.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

FEWEST_PATIENTS = 30
"""Fewer give no summary."""
MOST_PATIENTS = 256
"""A sample of this many is enough."""
SMALLEST_BATCH = 10
"""A batch of fewer patients isn't judged."""
_PATIENTS_A_DIRECTION = 10
_LEAST_SHIFT = 0.05
"""From here on, a batch of any size is far. It was set on val films, as ``docs/fine-tuning.md`` shows."""


@dataclass(frozen=True, eq=False)
class ResidualSums:
    """All that a batch's shift needs. The sums of parts that share no patient add up to those of the whole.

    Args:
        patients: how many there are.
        total: (F,), the sum of their residuals.
        own_pairs: the sum of each one's squared length.

    Example:
        >>> one = ResidualSums(1, np.array([1.0, 0.0]), 1.0)
        >>> (one + one).shift
        1.0
    """

    patients: int = 0
    total: np.ndarray | float = 0.0
    own_pairs: float = 0.0

    def __add__(self, other: ResidualSums) -> ResidualSums:
        return ResidualSums(self.patients + other.patients, self.total + other.total, self.own_pairs + other.own_pairs)

    @property
    def shift(self) -> float:
        """The mean cosine between the residuals of two different patients."""
        all_pairs = np.square(self.total).sum()
        return float(all_pairs - self.own_pairs) / (self.patients * (self.patients - 1))


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """Statistics of F features over many patients. It holds no film's own features.

    Args:
        mean: (F,).
        spread: (F,), by which each feature is divided.
        directions: (K, F), the first principal components of the features so scaled. There is one to ten patients.
        patients: how many it was fitted on.

    Example:
        >>> draw = np.random.default_rng(0).normal
        >>> summary = TrainingSummary.fit(draw(size=(100, 200)))
        >>> summary.is_far(draw(0, size=(10, 200)), patients=np.arange(10))
        False
        >>> summary.is_far(draw(1, size=(10, 200)), patients=np.arange(10))
        True
    """

    mean: np.ndarray
    spread: np.ndarray
    directions: np.ndarray
    patients: int

    @classmethod
    def fit(cls, features: np.ndarray) -> TrainingSummary:
        """Summarise the `features` (N, F) of one film from each of N patients, as :func:`balanced_sample` picks."""
        patients, length = features.shape
        mean = features.mean(axis=0, dtype=float)
        spread = features.std(axis=0, dtype=float)
        spread = spread + 0.1 * spread.mean() + 1e-6  # keeps near-constant features quiet
        components = np.linalg.svd((features - mean) / spread, full_matrices=False).Vh
        count = min(patients // _PATIENTS_A_DIRECTION, length // 4)
        return cls(mean, spread, components[:count], patients)

    def shift(self, features: np.ndarray, patients: np.ndarray) -> float:
        """The mean cosine between the residuals of two different patients of a batch.

        Args:
            features: (N, F), of the batch's films.
            patients: (N,), whom each belongs to. There are two or more, and each counts once.
        """
        return self.residual_sums(features, patients).shift

    def residual_sums(self, features: np.ndarray, patients: np.ndarray) -> ResidualSums:
        """The sums of a batch, or of some of its patients.

        Args:
            features: (N, F), of their films.
            patients: (N,), whom each belongs to.
        """
        scaled = (features - self.mean) / self.spread
        residuals = normalize(scaled - scaled @ self.directions.T @ self.directions)
        of_patients = pd.DataFrame(residuals).groupby(patients).mean().to_numpy()
        return ResidualSums(len(of_patients), of_patients.sum(axis=0), np.square(of_patients).sum())

    def limit(self, patients: int) -> float:
        """The :meth:`shift` beyond which a batch of this many `patients` is far. It allows for both samples' noise."""
        return _LEAST_SHIFT + 1 / patients + 1 / self.patients

    def is_far(self, features: np.ndarray, patients: np.ndarray) -> bool:
        """Whether a batch is unlike the training films.

        Args:
            features: (N, F), of the batch's films.
            patients: (N,), whom each belongs to.
        """
        return self.exceeds_limit(self.residual_sums(features, patients))

    def exceeds_limit(self, sums: ResidualSums) -> bool:
        """Whether the batch that has these `sums` is unlike the training films."""
        return sums.patients >= SMALLEST_BATCH and sums.shift > self.limit(sums.patients)


def balanced_sample(patients: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The sorted positions of the films to summarise: one from each of up to :data:`MOST_PATIENTS`.

    The strata get equal shares as far as they can, so that a batch of the rarest grade is no stranger.

    Args:
        patients: (N,), whom each film belongs to.
        strata: (N,), each film's, such as its grade. NaN is one more.

    Example:
        >>> balanced_sample(np.array(["A", "A", "B"]), strata=np.array([0, 4, 0])).tolist()
        [1, 2]
    """
    films = pd.DataFrame({"patient": patients, "stratum": strata}).fillna(-1).sample(frac=1, random_state=0)
    films["share"] = films.groupby("stratum")["patient"].transform("size")
    films = films.sort_values("share", kind="stable").drop_duplicates("patient")
    turns = films.groupby("stratum").cumcount().sort_values(kind="stable")
    return np.sort(turns.index[:MOST_PATIENTS])

"""What is said, once, of a batch of films that is unlike those that a model learnt from."""

from __future__ import annotations

import logging

import numpy as np
import pandas as pd

from monai_temporal.metrics.training_summary import ResidualSums, TrainingSummary

logger = logging.getLogger(__name__)
UNLIKE = (
    "These films are unlike those that the model learnt from, so its predictions may be wrong however sure they look. "
    "Label some of them, and adapt the model to your site: monai-temporal finetune BUNDLE TABLE --output_dir SITE"
)


class Likeness:
    """Judges a batch that comes in parts, and holds none of them.

    Args:
        summary: of the training films. A bundle that has none says nothing.

    Example:
        >>> Likeness(None).add(pd.DataFrame()).notice
        ''
    """

    def __init__(self, summary: TrainingSummary | None) -> None:
        self.summary = summary
        self._sums = ResidualSums()

    def add(self, table: pd.DataFrame) -> Likeness:
        """Take in a `table` of whole patients, with `image`, `patient_id`, and the `features` of each predicted row."""
        if self.summary is None or "features" not in table:
            return self
        predicted = table.dropna(subset="features")
        if len(predicted):
            patients = patients_of(predicted["patient_id"], predicted["image"])
            self._sums += self.summary.residual_sums(np.stack(predicted["features"]), patients)
        return self

    @property
    def notice(self) -> str:
        """:data:`UNLIKE` if the batch is far from the training films, and otherwise nothing."""
        return UNLIKE if self.summary and self.summary.exceeds_limit(self._sums) else ""

    def warn(self) -> None:
        """Log the :attr:`notice`, if there is one."""
        if self.notice:
            logger.warning("%s", self.notice)


def notice(summary: TrainingSummary | None, table: pd.DataFrame) -> str:
    """:data:`UNLIKE` if a batch is far from the training films, and otherwise nothing.

    Args:
        summary: of those films. A bundle that has none says nothing.
        table: the batch's rows, with `image`, `patient_id`, and the `features` of each that was predicted.
    """
    return Likeness(summary).add(table).notice


def patients_of(ids: pd.Series, images: pd.Series) -> np.ndarray:
    """Whom each of N films belongs to, (N,). One with none of the `ids` is a patient of its own, named by `images`."""
    return ids.mask(ids == "", "film " + images).to_numpy(str)

"""A cohort's prepared films, by their row numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import torch

from monai_temporal.cohort.cache import FilmCache
from monai_temporal.transforms.crops import Crop
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.utils.files import digest

Fetch = Callable[[np.ndarray], torch.Tensor]
"""Gives a network's inputs for row numbers (B,)."""


class Films:
    """The pixels of a cohort's rows. It knows nothing of their patients or labels.

    Args:
        names: the cohort's `film` column.
        cache: holds the films of those names.
    """

    def __init__(self, names: pd.Series, cache: FilmCache) -> None:
        self.names = names.to_numpy()
        self.cache = cache

    def key(self, rows: np.ndarray) -> str:
        """A key for these rows' prepared pixels."""
        return digest(self.names[rows].tolist())

    def crop(self, row: int) -> Crop:
        return self.cache.crop(self.names[row])

    def crops(self, rows: Iterable[int]) -> list[Crop]:
        return [self.crop(row) for row in rows]

    def finished(self, rows: np.ndarray, finish: FinishFilm) -> torch.Tensor:
        """These rows as a network sees them, uint8 (B, 1, S, S)."""
        return torch.from_numpy(np.stack([finish(crop) for crop in self.crops(rows)]))[:, None]

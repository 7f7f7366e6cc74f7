"""Any MONAI transform as the augmentation of a batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose, MapTransform, Randomizable, Transform

from monai_temporal.utils.errors import InputError


class RandEachFilm(Randomizable, Transform):
    """Apply a transform of one film (1, S, S) in [0, 1] to each film of a batch (B, 1, S, S).

    Args:
        transform: an array transform, a dictionary transform of the key ``image``, a ``Compose`` of either kind, a
            list of them, or a function. It keeps the film's shape.

    Example:
        >>> from monai.transforms import RandFlip
        >>> RandEachFilm(RandFlip(prob=1, spatial_axis=1))(torch.tensor([[[[0.0, 1.0]]]]))
        tensor([[[[1., 0.]]]])
    """

    def __init__(self, transform: Callable[[Any], Any] | list[Any]) -> None:
        self.transform = Compose(transform)
        self.keyed = any(isinstance(step, MapTransform) for step in self.transform.flatten().transforms)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> RandEachFilm:
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, films: torch.Tensor) -> torch.Tensor:
        return torch.stack([self._one(film) for film in films])

    def some(self, films: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
        """Augment only the films where `chosen` (B,) is True."""
        return torch.stack([self._one(film) if wanted else film for film, wanted in zip(films, chosen, strict=True)])

    def _one(self, film: torch.Tensor) -> torch.Tensor:
        changed = self.transform({"image": film})["image"] if self.keyed else self.transform(film)
        changed = torch.as_tensor(changed).as_subclass(torch.Tensor).to(film)
        if changed.shape != film.shape:
            raise InputError(
                f"--train_transforms: expected a film of shape {tuple(film.shape)} back, got {tuple(changed.shape)}"
            )
        return changed

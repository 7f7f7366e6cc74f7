"""MONAI's dictionary transforms as the augmentation of the lung segmenter's batches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose, MapTransform, Randomizable, Transform

from monai_temporal.transforms.lung_augmentation import RandWardFilmsd
from monai_temporal.utils.errors import InputError


class RandEachFilmAndLungs(Randomizable, Transform):
    """Apply a dictionary transform to each film of a batch, and to its lungs.

    Args:
        transform: a dictionary transform, or a ``Compose`` or a list of them. It finds a film (1, H, W) under
            ``image``, and each pixel's share of right and left lung (2, H, W) under ``label``. It keeps both shapes.

    Example:
        >>> from monai.transforms import RandFlipd
        >>> augment = RandEachFilmAndLungs(RandFlipd(["image", "label"], prob=1, spatial_axis=0))
        >>> films, lungs = augment(torch.tensor([[[[0.0], [1.0]]]]), torch.zeros(1, 2, 2, 1))
        >>> films.flatten()
        tensor([1., 0.])
    """

    def __init__(self, transform: Callable[[Any], Any] | list[Any]) -> None:
        self.transform = Compose(transform)
        for step in self.transform.flatten().transforms:
            takes_arrays = isinstance(step, Transform) and not isinstance(step, MapTransform | Compose)
            if takes_arrays or isinstance(step, RandWardFilmsd):
                raise InputError(
                    "--train_transforms: expected RandWardFilms, or dictionary transforms of one film's `image` and "
                    f"`label`, got {type(step).__name__}"
                )

    def set_random_state(
        self, seed: int | None = None, state: np.random.RandomState | None = None
    ) -> RandEachFilmAndLungs:
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, films: torch.Tensor, lungs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:  # type: ignore[override]
        """Augment a batch.

        Args:
            films: (B, 1, H, W) in [0, 1].
            lungs: each pixel's share of right and left lung, (B, 2, H, W) in [0, 1].
        """
        changed_films = []
        changed_lungs = []
        for image, label in zip(films, lungs, strict=True):
            changed = self.transform({"image": image, "label": label})
            changed_films.append(_like(image, changed["image"]))
            changed_lungs.append(_like(label, changed["label"]))
        return torch.stack(changed_films), torch.stack(changed_lungs)


def _like(original: torch.Tensor, changed: Any) -> torch.Tensor:
    plain = torch.as_tensor(changed).as_subclass(torch.Tensor).to(original)
    if plain.shape != original.shape:
        raise InputError(
            f"--train_transforms: expected the shape {tuple(original.shape)} back, got {tuple(plain.shape)}"
        )
    return plain

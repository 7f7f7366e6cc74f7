"""From a prepared crop to what the networks see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from monai.transforms import Transform

from monai_temporal.transforms.anatomy import ANATOMIES, Anatomy
from monai_temporal.transforms.crops import Crop, as_bytes
from monai_temporal.transforms.histogram import MatchHistogram
from monai_temporal.transforms.lungs import MaskLungs
from monai_temporal.transforms.registration import RegisterVisits

Registration = Literal["none", "rigid", "affine"]


class FinishFilm(Transform):
    """Match a crop's histogram to a cohort's, then blank all that lies far from the lungs.

    The whole film is matched. Matching the lungs alone would erase how opaque they are.

    Args:
        reference: the cohort's histogram, from :func:`average_reference`. None matches nothing.
        mask_margin: how far from the lungs to keep, as a share of the width. None blanks nothing.

    Example:
        >>> crop = Crop(np.full((32, 32), 200, np.uint8), box=(0, 0, 1, 1))
        >>> FinishFilm()(crop).shape
        (32, 32)
    """

    def __init__(self, reference: Sequence[float] | None = None, mask_margin: float | None = None) -> None:
        self.settings = {"reference": reference, "mask_margin": mask_margin}
        self.match = None if reference is None else MatchHistogram(reference)
        self.mask = None if mask_margin is None else MaskLungs(mask_margin)

    def __call__(self, crop: Crop) -> np.ndarray:
        """The network's input as uint8 (S, S)."""
        return as_bytes(self.apply(crop.image, crop.labels))

    def apply(self, image: torch.Tensor, labels: torch.Tensor | None) -> torch.Tensor:
        """The same for a picture (1, S, S) in [0, 1] and its lungs' `labels` (1, S, S)."""
        if self.match:
            image = self.match(image)
        if self.mask and labels is not None and labels.any():
            image = self.mask(image, labels)
        return image


class SeriesZones(Transform):
    """Register a series' crops to the first, finish them, and cut them into zones.

    Args:
        anatomy: ``chest``, ``knee`` or another :class:`Anatomy`, which has the zones.
        finish: is applied to each visit after registration.
        size: the side of a zone, in pixels.
        registration: how later visits are moved onto the first.

    Example:
        >>> visits = [Crop(np.zeros((64, 64), np.uint8), box=(0, 0, 1, 1))] * 3
        >>> zones, failed = SeriesZones("knee", FinishFilm(), size=32)(visits)
        >>> zones.shape
        torch.Size([3, 2, 1, 32, 32])
    """

    def __init__(
        self, anatomy: Anatomy | str, finish: FinishFilm, size: int, registration: Registration = "none"
    ) -> None:
        self.anatomy = ANATOMIES.build(anatomy)
        self.finish = finish
        self.size = size
        self.registration = registration
        self.register = None if registration == "none" else RegisterVisits(registration)

    def __call__(self, crops: Sequence[Crop]) -> tuple[torch.Tensor, torch.Tensor]:
        """The zones (T, zones, 1, size, size), and for each of the T visits whether its registration failed."""
        images = torch.stack([crop.image for crop in crops])
        blank = torch.zeros_like(images[0], dtype=torch.uint8)
        labels = torch.stack([blank if crop.labels is None else crop.labels for crop in crops])
        failed = torch.zeros(len(crops), dtype=torch.bool)
        if self.register:
            moved = self.register(images, labels)
            images = moved.images
            failed = ~moved.succeeded
            if moved.labels is not None:
                labels = moved.labels
        zones = [
            self.anatomy.cut_zones(self.finish.apply(image, own_labels), own_labels, self.size)
            for image, own_labels in zip(images, labels, strict=True)
        ]
        return torch.stack(zones), failed

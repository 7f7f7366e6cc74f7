"""Crop a knee joint as the grader's training images are cropped.

A film is a float tensor (1, H, W). A box is x0, y0, x1, y1 in its pixels, where the whole film is 0, 0, W, H.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform

from monai_temporal.transforms.lung_masks import check_film, plain
from monai_temporal.utils.errors import InputError


def _triangle_filters(start: float, stop: float, size: int, length: int) -> tuple[torch.Tensor, slice]:
    """Triangle filters (size, n) that resample start..stop of an axis, and the n pixels that they read."""
    step = (stop - start) / size
    radius = max(step, 1.0)
    centres = start + step * (np.arange(size) + 0.5)
    centres = centres.clip(0.5, length - 0.5)
    first = max(math.floor(centres[0] - radius), 0)
    end = min(math.ceil(centres[-1] + radius), length)
    distances = np.abs(np.arange(first, end) + 0.5 - centres[:, None])
    weights = np.maximum(1 - distances / radius, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    return torch.from_numpy(weights.astype(np.float32)), slice(first, end)


def resample_box(film: torch.Tensor, box: Sequence[float], size: int) -> torch.Tensor:
    """The box at (1, size, size), antialiased and to a fraction of a pixel. The edge is repeated beyond the film.

    Args:
        film: (1, H, W).
        box: x0, y0, x1, y1 in its pixels.
        size: the side of the result, in pixels.
    """
    down, rows = _triangle_filters(box[1], box[3], size, film.shape[1])
    across, columns = _triangle_filters(box[0], box[2], size, film.shape[2])
    with torch.autocast(film.device.type, enabled=False):
        return down.to(film.device) @ film[:, rows, columns].float() @ across.to(film.device).T


class CropJoint(Transform):
    """Resample a box to a square, antialiased. Where it reaches past the film, the edge's pixels are repeated.

    Args:
        size: the side of the result, in pixels.

    Example:
        >>> CropJoint(size=32)(torch.zeros(1, 200, 100), box=(10, 60, 90, 140)).shape
        torch.Size([1, 32, 32])
    """

    def __init__(self, size: int = 224) -> None:
        if size < 1:
            raise InputError(f"size is a number of pixels, at least 1, got {size}")
        self.size = size

    def __call__(self, image: torch.Tensor, box: Sequence[float]) -> torch.Tensor:  # type: ignore[override]
        """Crop a film to (1, size, size).

        Args:
            image: the film (1, H, W).
            box: x0, y0, x1, y1 in its pixels.
        """
        check_film(image)
        corners = [float(value) for value in box]
        height, width = image.shape[1:]
        if len(corners) != 4 or not all(map(math.isfinite, corners)):
            raise InputError(f"expected a box as four numbers x0 y0 x1 y1, got {corners}")
        x0, y0, x1, y1 = corners
        if min(x1, width) <= max(x0, 0) or min(y1, height) <= max(y0, 0):
            raise InputError(f"the box {x0:g} {y0:g} {x1:g} {y1:g} holds none of the {width} x {height} picture")
        return resample_box(plain(image), corners, self.size)


class CropJointd(MapTransform):
    """Dictionary form of `CropJoint`.

    Args:
        keys: the entries to transform.
        box_key: the entry that holds x0, y0, x1, y1 in pixels.
        size: the side of the result, in pixels.
        allow_missing_keys: skip a key that the data lacks.

    Example:
        >>> data = {"image": torch.zeros(1, 200, 100), "box": (10, 60, 90, 140)}
        >>> CropJointd("image", size=32)(data)["image"].shape
        torch.Size([1, 32, 32])
    """

    def __init__(
        self, keys: KeysCollection, *, box_key: str = "box", size: int = 224, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.box_key = box_key
        self.crop = CropJoint(size)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            result[key] = self.crop(data[key], data[self.box_key])
        return result

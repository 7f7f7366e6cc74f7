"""The six lung zones of the Brixia score, which the temporal network follows one by one."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform
from torch.nn import functional

from monai_temporal.transforms.lung_masks import LEFT, RIGHT, check_film, plain
from monai_temporal.utils.errors import InputError

LUNG_ZONES = ("right_upper", "right_middle", "right_lower", "left_upper", "left_middle", "left_lower")
"""Brixia's zones A to F, named by the patient's side."""

Box = tuple[int, int, int, int]

_GRID_ROWS = (0.1, 0.8)
_GRID_COLUMNS = {RIGHT: (0.1, 0.5), LEFT: (0.5, 0.9)}


def zone_boxes(shape: tuple[int, ...], labels: torch.Tensor | None = None) -> list[Box]:
    """The boxes `x0 y0 x1 y1` of `LUNG_ZONES` on a film whose shape ends in (H, W). The ends are exclusive.

    A zone is a third of its lung's height, and as wide as the lung is within that third. A lung that the label map
    (1, H, W) doesn't hold gets a fixed grid, placed where lungs usually are.

    Args:
        shape: the film's, in pixels.
        labels: 1 on the right lung and 2 on the left. None gives the grid for both.

    Example:
        >>> zone_boxes((100, 100))[0]
        (10, 10, 50, 33)
    """
    boxes = []
    for lung in (RIGHT, LEFT):
        inside = None if labels is None else plain(labels)[0] == lung
        if inside is not None and inside.any():
            boxes += _lung_boxes(inside)
        else:
            boxes += _grid_boxes(shape, lung)
    return boxes


def _lung_boxes(inside: torch.Tensor) -> list[Box]:
    apex, base = _extent(inside.any(dim=1))
    boxes = []
    for top, bottom in _thirds(apex, base):
        band = inside[top:bottom]
        if not band.any():
            band = inside
        start, stop = _extent(band.any(dim=0))
        boxes.append((start, top, stop, bottom))
    return boxes


def _grid_boxes(shape: tuple[int, ...], lung: int) -> list[Box]:
    height, width = shape[-2:]
    start = int(_GRID_COLUMNS[lung][0] * width)
    stop = int(_GRID_COLUMNS[lung][1] * width)
    apex = int(_GRID_ROWS[0] * height)
    base = int(_GRID_ROWS[1] * height)
    return [(start, top, max(stop, start + 1), bottom) for top, bottom in _thirds(apex, base)]


def _extent(occupied: torch.Tensor) -> tuple[int, int]:
    indices = occupied.nonzero()
    return int(indices[0]), int(indices[-1]) + 1


def _thirds(start: int, stop: int) -> list[tuple[int, int]]:
    cuts = [start + (stop - start) * third // 3 for third in range(4)]
    return [(cuts[third], max(cuts[third + 1], cuts[third] + 1)) for third in range(3)]


class LungZones(Transform):
    """Cut a chest film into the six `LUNG_ZONES`. See `zone_boxes`.

    Args:
        size: each zone is resized to this many pixels square.

    Example:
        >>> LungZones(size=16)(torch.zeros(1, 100, 100)).shape
        torch.Size([6, 1, 16, 16])
    """

    def __init__(self, size: int = 128) -> None:
        if size < 1:
            raise InputError(f"size must be at least 1, got {size}")
        self.size = size

    def __call__(self, image: torch.Tensor, labels: torch.Tensor | None = None) -> torch.Tensor:
        """A film (1, H, W) and its label map (1, H, W), if there is one, to zones (6, 1, size, size)."""
        check_film(image, labels)
        film = plain(image).float()[None]
        crops = [film[..., y0:y1, x0:x1] for x0, y0, x1, y1 in zone_boxes(image.shape, labels)]
        return torch.cat([functional.interpolate(crop, self.size, mode="bilinear", antialias=True) for crop in crops])


class LungZonesd(MapTransform):
    """Dictionary form of `LungZones`.

    Args:
        keys: the entries to transform.
        mask_key: the label map (1, H, W). None cuts the fixed grid.
        size: each zone is resized to this many pixels square.
        allow_missing_keys: skip a key that the data lacks.

    Example:
        >>> LungZonesd("image", mask_key=None, size=16)({"image": torch.zeros(1, 100, 100)})["image"].shape
        torch.Size([6, 1, 16, 16])
    """

    def __init__(
        self, keys: KeysCollection, *, mask_key: str | None = "mask", size: int = 128, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.mask_key = mask_key
        self.zones = LungZones(size)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        labels = None if self.mask_key is None else data[self.mask_key]
        result = dict(data)
        for key in self.key_iterator(data):
            result[key] = self.zones(data[key], labels)
        return result

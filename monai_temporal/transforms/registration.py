"""Register a patient's visits to the first by mutual information (Mattes et al., IEEE TMI 2003), with ITK."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.transforms import MapTransform, Transform
from torch.nn import functional

from monai_temporal.transforms.lung_masks import plain
from monai_temporal.transforms.registration_search import Kind, find_pose, shrink
from monai_temporal.utils.errors import InputError, suggestion

_MOST_STRETCH = 1.5
_MOST_TURN = np.radians(35)
_MOST_SHIFT = 0.7  # in halves of the longer side
_LEAST_CORRELATION = 0.3


class Registered(NamedTuple):
    """A series in the frame of its first visit.

    Args:
        images: (T, 1, H, W).
        labels: (T, 1, H, W), if label maps were given.
        succeeded: (T,), boolean. False marks a visit that was left as it came. The first is True.

    Example:
        >>> RegisterVisits()(torch.zeros(2, 1, 32, 32)).succeeded  # blank films can't be registered
        tensor([ True, False])
    """

    images: torch.Tensor
    labels: torch.Tensor | None
    succeeded: torch.Tensor


class RegisterVisits(Transform):
    """Move each later film of a series onto the first, which is never altered.

    Each film is registered alone, and no sampling is random, so a pair always gives the same result. A film stays as
    it came if it is blank, if ITK gives up, if no patient could have moved so, or if it still doesn't match the first.

    Args:
        kind: ``rigid`` turns and shifts. ``affine`` also scales and shears, as a change of distance or tilt does.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> film = torch.from_numpy(draw_chest(0).pixels)[None]
        >>> series = torch.stack([film, torch.zeros_like(film)])  # the second visit is blank
        >>> registered = RegisterVisits(kind="rigid")(series)
        >>> registered.images.shape, registered.succeeded.tolist()
        (torch.Size([2, 1, 128, 128]), [True, False])
    """

    def __init__(self, kind: Kind = "affine") -> None:
        if kind not in ("rigid", "affine"):
            raise InputError(f"unknown kind of registration {kind!r}. {suggestion(str(kind), ('rigid', 'affine'))}")
        self.kind = kind

    def __call__(self, images: torch.Tensor, labels: torch.Tensor | None = None) -> Registered:
        """Register a series.

        Args:
            images: float films (T, 1, H, W), in time order.
            labels: their label maps (T, 1, H, W), which follow them and don't steer the search.
        """
        if images.ndim != 4 or images.shape[1] != 1 or not len(images) or not images.is_floating_point():
            raise InputError(f"expected a float series of shape (T, 1, H, W), got {images.dtype} {tuple(images.shape)}")
        if labels is not None and labels.shape != images.shape:
            raise InputError(f"expected label maps of shape {tuple(images.shape)}, got {tuple(labels.shape)}")
        images = plain(images).clone()
        if labels is not None:
            labels = plain(labels).clone()
        succeeded = torch.ones(len(images), dtype=torch.bool)
        for visit in range(1, len(images)):
            matrix = self.estimate(images[0], images[visit])
            if matrix is None:
                succeeded[visit] = False
                continue
            images[visit] = move(images[visit], matrix)
            if labels is not None:
                labels[visit] = move(labels[visit], matrix, mode="nearest")
        return Registered(images, labels, succeeded)

    def estimate(self, first: torch.Tensor, later: torch.Tensor) -> np.ndarray | None:
        """The map (2, 3) from a point (x, y) in `first` (1, H, W) to the same anatomy in `later`, or None.

        Points are measured from the film's centre, in halves of its longer side.

        Args:
            first: the film (1, H, W) that stays.
            later: the film (1, H, W) to move.
        """
        pair = torch.stack([plain(first), plain(later)]).detach().float().cpu()
        if not pair.isfinite().all() or (pair.flatten(1).std(dim=1) < 1e-6).any():
            return None
        matrix = find_pose(pair, self.kind)
        if matrix is None or not _is_plausible(matrix) or not _matches(shrink(pair, 64), matrix):
            return None
        return matrix


def move(picture: torch.Tensor, matrix: np.ndarray, *, mode: str = "bilinear") -> torch.Tensor:
    """Resample a picture. What comes from outside it is zero.

    Args:
        picture: (C, H, W).
        matrix: a map (2, 3) from `RegisterVisits.estimate`.
        mode: ``bilinear`` for a film, ``nearest`` for a label map.

    Example:
        >>> shift = np.array([[1.0, 0.0, 0.5], [0.0, 1.0, 0.0]])
        >>> move(torch.tensor([[[1, 2, 3, 4]]]), shift, mode="nearest")
        tensor([[[2, 3, 4, 0]]])
    """
    height, width = picture.shape[1:]
    half = np.array([width, height]) / max(height, width)
    theta = torch.tensor(matrix * np.append(half, 1) / half[:, None], dtype=torch.float32, device=picture.device)
    grid = functional.affine_grid(theta[None], [1, *picture.shape], align_corners=False)
    moved = functional.grid_sample(picture[None].float(), grid, mode=mode, align_corners=False)
    return moved[0].to(picture.dtype)


def _is_plausible(matrix: np.ndarray) -> bool:
    if not np.isfinite(matrix).all() or np.linalg.det(matrix[:, :2]) <= 0:
        return False
    scales = np.linalg.svd(matrix[:, :2], compute_uv=False)
    stretch = np.abs(np.log(scales)).max()
    turn = abs(np.arctan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1]))
    return bool(stretch <= np.log(_MOST_STRETCH) and turn <= _MOST_TURN and np.hypot(*matrix[:, 2]) <= _MOST_SHIFT)


def _matches(pair: torch.Tensor, matrix: np.ndarray) -> bool:
    """Whether the moved film correlates with the first, in either polarity, where the two overlap."""
    moved, covered = move(torch.cat([pair[1], torch.ones_like(pair[1])]), matrix)
    overlap = covered > 0.99
    if overlap.float().mean() < 0.3:
        return False
    pixels = torch.stack([pair[0, 0][overlap], moved[overlap]])
    correlation = torch.corrcoef(pixels)[0, 1]
    return bool(correlation.abs() >= _LEAST_CORRELATION)


class RegisterVisitsd(MapTransform):
    """Dictionary form of `RegisterVisits`.

    Args:
        image_key: the series (T, 1, H, W).
        mask_key: its label maps (T, 1, H, W), if they are to move with it.
        succeeded_key: where each visit's success (T,) goes.
        kind: ``rigid`` or ``affine``.

    Example:
        >>> RegisterVisitsd()({"image": torch.zeros(2, 1, 32, 32)})["registered"]
        tensor([ True, False])
    """

    def __init__(
        self,
        image_key: str = "image",
        *,
        mask_key: str | None = None,
        succeeded_key: str = "registered",
        kind: Kind = "affine",
    ) -> None:
        super().__init__(image_key)
        self.mask_key = mask_key
        self.succeeded_key = succeeded_key
        self.register = RegisterVisits(kind)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image_key = self.keys[0]
        labels = None if self.mask_key is None else data[self.mask_key]
        registered = self.register(data[image_key], labels)
        result = dict(data)
        result[image_key] = registered.images
        result[self.succeeded_key] = registered.succeeded
        if self.mask_key is not None:
            result[self.mask_key] = registered.labels
        return result

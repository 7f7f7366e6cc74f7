"""Lung label maps: which lung is which, and whether the pair could be real."""

from __future__ import annotations

import math

import numpy as np
import torch
from monai.data import MetaTensor
from scipy import ndimage

from monai_temporal.utils.errors import InputError

RIGHT = 1
LEFT = 2
"""The labels of the patient's lungs. The right lung is on the left of the picture."""

_COARSE_SIDE = 256


def plain(tensor: torch.Tensor) -> torch.Tensor:
    """The values of a tensor without MONAI's metadata.

    Args:
        tensor: of any shape, with or without metadata.
    """
    return tensor.as_tensor() if isinstance(tensor, MetaTensor) else torch.as_tensor(tensor)


def check_film(image: torch.Tensor, labels: torch.Tensor | None = None) -> None:
    """Refuse anything but one grey picture (1, H, W) and, if given, a label map of the same shape.

    Args:
        image: the picture to check.
        labels: its label map, if there is one.
    """
    if image.ndim != 3 or image.shape[0] != 1:
        raise InputError(f"expected one picture of shape (1, H, W), got {tuple(image.shape)}")
    if labels is not None and labels.shape != image.shape:
        raise InputError(f"expected a mask of the film's shape {tuple(image.shape)}, got {tuple(labels.shape)}")


def _step(picture: np.ndarray) -> int:
    return math.ceil(max(picture.shape) / _COARSE_SIDE)


def coarse(picture: np.ndarray) -> np.ndarray:
    """Every n-th pixel of a picture (H, W): enough to judge a shape by, at the same cost for any size.

    Args:
        picture: of any size. The result has at most 256 pixels each way.
    """
    step = _step(picture)
    top = min(step // 2, picture.shape[0] - 1)
    left = min(step // 2, picture.shape[1] - 1)
    return picture[top::step, left::step]


def label_lungs(mask: torch.Tensor) -> torch.Tensor:
    """Split a binary mask (1, H, W) into right (1) and left (2), also where they touch. A 0/1/2 map is kept.

    A single lung stays whole, and is named by the half of the picture that it lies in.

    Args:
        mask: (1, H, W). From 0.5 on, a pixel is lung.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> labels = torch.from_numpy(draw_chest(0).mask)[None]
        >>> torch.equal(label_lungs((labels > 0).float()), labels)
        True
    """
    check_film(mask)
    mask = plain(mask)
    if mask.max() == LEFT:
        return mask.to(torch.uint8)
    inside = (mask[0] >= 0.5).cpu().numpy()
    step = _step(inside)
    height, width = inside.shape
    coarse_sides = _sides(inside[::step, ::step])
    sides = coarse_sides.repeat(step, axis=0).repeat(step, axis=1)[:height, :width]
    return torch.from_numpy(sides * inside)[None].to(mask.device)


def _sides(inside: np.ndarray) -> np.ndarray:
    """The nearer lung for every pixel."""
    cores = _two_cores(inside) or _halves(inside)
    if cores is not None:
        right, left = cores
        to_right = ndimage.distance_transform_edt(~right)
        to_left = ndimage.distance_transform_edt(~left)
        return np.where(to_right <= to_left, RIGHT, LEFT).astype(np.uint8)
    on_the_left = inside.any() and _centre(inside)[1] < inside.shape[1] / 2
    return np.full(inside.shape, RIGHT if on_the_left else LEFT, dtype=np.uint8)


def _halves(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Touching lungs, cut by the nearly upright line that runs through their waist. One lung has no such waist."""
    y, x = np.nonzero(inside)
    if len(x) == 0 or x.std() < 0.85 * y.std():
        return None
    narrowest = 0.85  # of the mask's height on the line, over its height to either side
    halves = None
    for slope in np.linspace(-0.45, 0.45, 19):
        across = np.rint(x + slope * y).astype(int)
        across -= across.min()
        heights = np.bincount(across)
        beside = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
        near_middle = np.abs(heights.cumsum() / len(x) - 0.5) < 0.3
        waists = np.where(near_middle, heights / beside, 1)
        if waists.min() < narrowest:
            narrowest = waists.min()
            right = np.zeros_like(inside)
            right[y, x] = across <= waists.argmin()
            halves = right, inside & ~right
    return halves


def _two_cores(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The two largest pieces, from left to right, if they are of like size and lie side by side."""
    pieces, count = ndimage.label(inside)
    if count < 2:
        return None
    areas = np.bincount(pieces.ravel())[1:]
    smaller, larger = np.argsort(areas)[-2:]
    one = pieces == smaller + 1
    other = pieces == larger + 1
    down, across = _centre(other) - _centre(one)
    if areas[smaller] < 0.1 * areas[larger] or abs(across) <= abs(down):
        return None
    return (one, other) if across > 0 else (other, one)


def _centre(inside: np.ndarray) -> np.ndarray:
    return np.array([axis.mean() for axis in np.nonzero(inside)])


def mask_problem(labels: torch.Tensor) -> str | None:
    """Say why a label map (1, H, W) can't be a pair of lungs, or return None if it can.

    Args:
        labels: 0 for the background, 1 for the right lung and 2 for the left.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> labels = torch.from_numpy(draw_chest(0).mask)[None]
        >>> mask_problem(labels) is None
        True
        >>> mask_problem(labels * (labels == RIGHT))
        'only one lung was found'
    """
    check_film(labels)
    small = coarse(plain(labels)[0].cpu().numpy())
    right = small == RIGHT
    left = small == LEFT
    if not right.any() or not left.any():
        return "only one lung was found" if right.any() or left.any() else "no lungs were found"
    return _size_problem(right, left) or _place_problem(right, left) or _shape_problem(right, left)


def _size_problem(right: np.ndarray, left: np.ndarray) -> str | None:
    share = (right | left).mean()
    if share < 0.04:
        return f"the lungs are tiny: {share:.1%} of the film"
    if share > 0.9:
        return f"the lungs cover {share:.0%} of the film"
    smaller, larger = sorted((right.sum(), left.sum()))
    if smaller < 0.25 * larger:
        return f"one lung is tiny: {smaller / larger:.0%} of the other"
    return None


def _place_problem(right: np.ndarray, left: np.ndarray) -> str | None:
    down, across = _centre(left) - _centre(right)
    if abs(down) > abs(across):
        return "one lung lies above the other"
    if across <= 0:
        return "the lungs are crossed: the right lung (1) belongs on the left of the picture"
    corners = (right | left)[[0, 0, -1, -1], [0, -1, 0, -1]]
    if corners.all():
        return "the lungs fill every corner of the film, as in an inverted mask"
    return None


def _shape_problem(right: np.ndarray, left: np.ndarray) -> str | None:
    for side, lung in (("right", right), ("left", left)):
        pieces, _ = ndimage.label(lung)
        areas = np.bincount(pieces.ravel())[1:]
        if areas.max() < 0.5 * areas.sum():
            return f"the {side} lung is scattered over {len(areas)} pieces"
    return None

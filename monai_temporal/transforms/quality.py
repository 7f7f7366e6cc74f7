"""Say why nobody could read a knee joint or a chest: it is too small, blank, blurred or cut off.

A film is a float tensor (1, H, W) in [0, 1]. A box is x0, y0, x1, y1 as shares of its width and height.
"""

from __future__ import annotations

import numpy as np
import torch
from scipy import ndimage

from monai_temporal.transforms.field import cut_out
from monai_temporal.transforms.joints import Box
from monai_temporal.transforms.lung_masks import coarse
from monai_temporal.transforms.thumbnail import square_thumbnail

LEAST_PIXELS = 48
"""Across a joint's box of about 100 mm, that leaves two pixels for a healthy joint space of 4 mm."""
LEAST_CONTRAST = 0.1
"""The share of the grey scale from the 1st to the 99th percentile."""
LEAST_GREYS = 16
"""The reader stretches a deep file over the grey scale however few values it holds, so they are counted as well."""
LEAST_SHARPNESS = 0.44
"""Of :func:`sharpness`. A sharp film falls below it under a Gaussian blur of 1.5% to 2% of its width."""

_SIDE = 96  # films are compared at this size
_RIM = 10  # pixels of those, in which a frame or a label would pass for detail
_MOST_BESIDE = 0.25  # of a joint's box past the film's side: the rim of one compartment is gone
_MOST_ABOVE = 0.42  # past the top or the bottom: the film ends within 8 mm of the joint line
_BLANK = 0.01  # of the grey scale, along a whole row or column
_MOST_BLANK = 0.08  # of the rows or columns of a box that the bones span
_MOST_BLANK_IF_LOOSE = 0.4  # of a box that may take in the air beside the leg


def picture_problem(image: torch.Tensor, box: Box, source_shape: tuple[int, int]) -> str | None:
    """Say why the part of a film in `box` shows too little, or return None.

    Args:
        image: the film (1, H, W).
        box: x0, y0, x1, y1 as shares of the film.
        source_shape: the rows and columns of the film in its file, before any reduction.

    Example:
        >>> picture_problem(torch.zeros(1, 100, 100), (0, 0, 1, 1), (100, 100))
        'is nearly black, white or blank'
    """
    width = round((box[2] - box[0]) * source_shape[1])
    height = round((box[3] - box[1]) * source_shape[0])
    if min(width, height) < LEAST_PIXELS:
        return f"is only {width} x {height} pixels, and needs {LEAST_PIXELS} each way"
    part = _visible(image, box)
    small = _reduced(part)
    darkest, brightest = np.percentile(small, [1, 99])
    if brightest - darkest < LEAST_CONTRAST or len(np.unique(coarse(part[0].numpy()))) < LEAST_GREYS:
        return "is nearly black, white or blank"
    if sharpness(small) < LEAST_SHARPNESS:
        return "is too blurred, or was enlarged from too few pixels"
    return None


def joint_problem(image: torch.Tensor, box: Box, source_shape: tuple[int, int], *, tight: bool) -> str | None:
    """As :func:`picture_problem`, for a box that is centred on a knee joint, all of which must show.

    Args:
        image: the film (1, H, W).
        box: x0, y0, x1, y1 as shares of the film. It may reach past the film.
        source_shape: the rows and columns of the film in its file, before any reduction.
        tight: the box frames the joint as the localiser does, so that bone crosses all its inner rows and columns.

    Example:
        >>> joint_problem(torch.zeros(1, 100, 100), (-0.4, 0, 0.6, 1), (100, 100), tight=True)
        "is cut off by the picture's edge"
    """
    x0, y0, x1, y1 = box
    cut_at_side = max(-x0, x1 - 1) > _MOST_BESIDE * (x1 - x0)
    cut_at_end = max(-y0, y1 - 1) > _MOST_ABOVE * (y1 - y0)
    if cut_at_side or cut_at_end:
        return "is cut off by the picture's edge"
    problem = picture_problem(image, box, source_shape)
    if problem:
        return problem
    inner = _reduced(_visible(image, box))[_RIM:-_RIM, _RIM:-_RIM]
    blank_columns = (np.ptp(inner, axis=0) < _BLANK).mean()
    blank_rows = (np.ptp(inner, axis=1) < _BLANK).mean()
    most_blank = _MOST_BLANK if tight else _MOST_BLANK_IF_LOOSE
    if max(blank_columns, blank_rows) > most_blank:
        return "is partly covered or cut off"
    return None


def sharpness(small: np.ndarray) -> float:
    """The amplitude of one octave of detail in a picture (96, 96), over that of the next coarser octave.

    Contrast and polarity leave it alone, and noise at a film's own resolution is averaged away before it.

    Args:
        small: the picture, reduced to (96, 96).
    """
    inner = np.s_[_RIM:-_RIM, _RIM:-_RIM]
    fine = ndimage.gaussian_filter(small, 0.7)[inner]
    medium = ndimage.gaussian_filter(small, 1.4)[inner]
    broad = ndimage.gaussian_filter(small, 2.8)[inner]
    return float((fine - medium).std() / max((medium - broad).std(), 1e-9))


def _visible(image: torch.Tensor, box: Box) -> torch.Tensor:
    return cut_out(image, (max(box[0], 0), max(box[1], 0), min(box[2], 1), min(box[3], 1)))


def _reduced(part: torch.Tensor) -> np.ndarray:
    return square_thumbnail(part, _SIDE)[0].numpy()

"""Small copies of a film, from which it is judged."""

from __future__ import annotations

import torch

from monai_temporal.transforms.anatomy import resized

_ROWS_FOR_EACH = 7
"""Rows of the film that are left for each row of the thumbnail, before it is filtered."""


def square_thumbnail(image: torch.Tensor, side: int) -> torch.Tensor:
    """A picture (1, H, W) squeezed into a square (1, side, side), antialiased.

    A full-size film's rows are first averaged in groups, which is three times as fast and looks the same.

    Args:
        image: the picture, in floats.
        side: of the square, in pixels.

    Example:
        >>> square_thumbnail(torch.ones(1, 2000, 1500), 64).shape
        torch.Size([1, 64, 64])
    """
    group = image.shape[1] // (_ROWS_FOR_EACH * side)
    if group > 1:
        groups, spare = divmod(image.shape[1], group)
        rows = image.narrow(1, spare // 2, groups * group)
        image = rows.unflatten(1, (groups, group)).mean(dim=2)
    return resized(image, side)

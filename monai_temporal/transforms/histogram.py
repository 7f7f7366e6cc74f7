"""Histogram matching to an average reference (Konwer et al., CVPR 2022, section 4.1)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from monai.transforms import Transform

from monai_temporal.transforms.twin import DictionaryTwin

_LEVELS = 1024


def _levels_and_ranks(image: torch.Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's grey level, each level's count, and the share of pixels below the middle of each level."""
    pixels = np.asarray(image.detach().cpu()).clip(0, 1)
    levels = np.rint(pixels * (_LEVELS - 1)).astype(np.intp)
    counts = np.bincount(levels.ravel(), minlength=_LEVELS)
    ranks = (counts.cumsum() - counts / 2) / levels.size
    return levels, counts, ranks


def average_reference(images: Iterable[torch.Tensor], quantiles: int = 65) -> list[float]:
    """The mean of the images' quantile functions, at evenly spaced quantiles from 0 to 1.

    Args:
        images: tensors in [0, 1], of any shapes.
        quantiles: how many values the reference has.

    Example:
        >>> average_reference([torch.zeros(1, 4, 4), torch.ones(1, 4, 4)], quantiles=3)
        [0.5, 0.5, 0.5]
    """
    curves = []
    for image in images:
        _, counts, ranks = _levels_and_ranks(image)
        used = np.flatnonzero(counts)
        curves.append(np.interp(np.linspace(0, 1, quantiles), ranks[used], used / (_LEVELS - 1)))
    if not curves:
        raise ValueError("expected at least one image for the reference")
    return np.mean(curves, axis=0).round(5).tolist()


class MatchHistogram(Transform):
    """Give an image in [0, 1], of any shape, the grey levels of a reference.

    Args:
        reference: grey levels at evenly spaced quantiles, from :func:`average_reference`.

    Example:
        >>> MatchHistogram([0.0, 1.0])(torch.tensor([[[0.1, 0.2]]]))
        tensor([[[0.2500, 0.7500]]])
    """

    def __init__(self, reference: Sequence[float]) -> None:
        self.reference = np.asarray(reference)

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        levels, _, ranks = _levels_and_ranks(image)
        table = np.interp(ranks, np.linspace(0, 1, len(self.reference)), self.reference).astype(np.float32)
        return torch.from_numpy(table[levels]).to(image.device)


class MatchHistogramd(DictionaryTwin):
    """Dictionary form of :class:`MatchHistogram`.

    Args:
        keys: the entries to transform.
        allow_missing_keys: skip a key that the data lacks.
        options: `reference`, as for :class:`MatchHistogram`.

    Example:
        >>> MatchHistogramd("image", reference=[0.0, 1.0])({"image": torch.tensor([[[0.1, 0.2]]])})
        {'image': tensor([[[0.2500, 0.7500]]])}
    """

    array_form = MatchHistogram

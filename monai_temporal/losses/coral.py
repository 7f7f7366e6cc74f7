"""Correlation alignment (Sun and Saenko, 2016)."""

from __future__ import annotations

import torch
from torch import nn

from monai_temporal.losses.mmd import as_sets


def _covariance(vectors: torch.Tensor) -> torch.Tensor:
    correction = 1 if len(vectors) > 1 else 0  # a single vector would divide by zero
    return torch.cov(vectors.T, correction=correction)


class CoralLoss(nn.Module):
    """The squared Frobenius distance between the covariances of `x` (N, C) and `y` (M, C), over 4 C^2.

    Example:
        >>> CoralLoss()(torch.tensor([[-1.0], [1.0]]), torch.zeros(3, 1))
        tensor(1.)
    """

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        x, y = as_sets(x, y)
        return (_covariance(x) - _covariance(y)).square().mean() / 4

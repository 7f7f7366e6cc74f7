"""The adjustable ordinal loss (Chen et al., Comput Med Imaging Graph 2019)."""

from __future__ import annotations

from typing import Literal

import torch
from torch import nn


class OrdinalLoss(nn.Module):
    """The sum over grades k of ``(W[y, k] * p[k])^2``, with ``W = 2|y - k| + 2`` off the diagonal and 0 on it.

    It distorts probabilities, so calibrate a network that it trained.

    Args:
        reduction: ``mean`` averages over the batch, and ``none`` gives each sample's loss.

    Shapes:
        Logits (B, K) and grades (B,) or (B, 1) to a scalar, or to (B,) with ``reduction="none"``.

    Example:
        >>> OrdinalLoss()(torch.zeros(1, 5), torch.tensor([2]))
        tensor(4.1600)
    """

    def __init__(self, *, reduction: Literal["mean", "none"] = "mean") -> None:
        super().__init__()
        self.reduction = reduction

    def forward(self, logits: torch.Tensor, grades: torch.Tensor) -> torch.Tensor:
        if logits.ndim != 2 or grades.numel() != len(logits):
            raise ValueError(
                f"expected logits (B, K) and B grades, got {tuple(logits.shape)} and {tuple(grades.shape)}"
            )
        classes = logits.shape[1]
        if grades.device.type == "cpu" and not torch.isin(grades, torch.arange(classes)).all():
            raise ValueError(f"expected grades from 0 to {classes - 1}, got {grades.unique().tolist()}")
        distance = (torch.arange(classes, device=logits.device) - grades.reshape(-1, 1)).abs()
        p = logits.softmax(dim=1, dtype=torch.promote_types(logits.dtype, torch.float32))
        penalties = (2 * distance + 2) * (distance > 0)
        losses = (penalties * p).square().sum(dim=1)
        return losses.mean() if self.reduction == "mean" else losses

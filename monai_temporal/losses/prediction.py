"""The supervised part of a classifier's loss."""

from __future__ import annotations

import torch
from torch import nn

from monai_temporal.losses.ordinal import OrdinalLoss


class PredictionLoss(nn.Module):
    """Weighted cross-entropy plus weighted :class:`OrdinalLoss`, for each sample: (B, K) and (B,) to (B,).

    Args:
        cross_entropy: the weight of the cross-entropy.
        ordinal: the weight of the ordinal loss.
        softness: the cross-entropy's target falls by this factor with each grade away from the label.

    Example:
        >>> PredictionLoss()(torch.zeros(2, 2), torch.tensor([0, 1]))
        tensor([0.6931, 0.6931])
    """

    def __init__(self, *, cross_entropy: float = 1.0, ordinal: float = 0.0, softness: float = 0.0) -> None:
        super().__init__()
        self.cross_entropy = cross_entropy
        self.ordinal = ordinal
        self.softness = softness
        self.ordinal_loss = OrdinalLoss(reduction="none")

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        logits = logits.float()
        grades = torch.arange(logits.shape[1], device=logits.device)
        targets = self.softness ** (grades - labels[:, None]).abs()
        log_likelihood = (targets * logits.log_softmax(dim=1)).sum(dim=1)
        losses = -self.cross_entropy * log_likelihood / targets.sum(dim=1)
        if self.ordinal:
            losses = losses + self.ordinal * self.ordinal_loss(logits, labels)
        return losses

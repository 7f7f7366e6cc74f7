"""The lung segmenter's loss: soft Dice (Milletari et al., 3DV 2016) plus cross-entropy."""

from __future__ import annotations

import torch
from monai.losses import DiceLoss
from torch import nn
from torch.nn import functional


class LungLoss(nn.Module):
    """The two lungs' Dice loss plus the cross-entropy. Unlike MONAI's ``DiceCELoss``, its Dice takes soft labels.

    Example:
        >>> target = torch.eye(3).view(1, 3, 1, 3)
        >>> round(LungLoss()(100 * target, target).item(), 4)
        0.0
    """

    def __init__(self) -> None:
        super().__init__()
        self.dice = DiceLoss(softmax=True, include_background=False, soft_label=True)

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """One number for the batch.

        Args:
            logits: of the background, the right lung and the left lung, (B, 3, H, W).
            target: each pixel's share of the three, (B, 3, H, W).
        """
        return self.dice(logits, target) + functional.cross_entropy(logits, target)

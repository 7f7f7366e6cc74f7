"""The probability-level alignments that Konwer et al. (CVPR 2022, table 4) compare with MMD.

The paper doesn't say how an unpaired set of embeddings becomes a distribution. Here each vector's softmax over its
channels is averaged over the set.
"""

from __future__ import annotations

import math

import torch
from torch import nn

from monai_temporal.losses.mmd import as_sets


def _log_distribution(vectors: torch.Tensor) -> torch.Tensor:
    return vectors.log_softmax(dim=1).logsumexp(dim=0) - math.log(len(vectors))


class KLAlignmentLoss(nn.Module):
    """KL(q || p), with p the distribution of `x` (N, C) and q that of `y` (M, C).

    Example:
        >>> KLAlignmentLoss()(torch.tensor([[0.2, 0.8]]).log(), torch.zeros(3, 2))
        tensor(0.2231)
    """

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        x, y = as_sets(x, y)
        log_p = _log_distribution(x)
        log_q = _log_distribution(y)
        return (log_q.exp() * (log_q - log_p)).sum()


class BhattacharyyaLoss(nn.Module):
    """-log of the sum of sqrt(p q), with p the distribution of `x` (N, C) and q that of `y` (M, C).

    Example:
        >>> BhattacharyyaLoss()(torch.tensor([[0.2, 0.8]]).log(), torch.zeros(3, 2))
        tensor(0.0527)
    """

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        x, y = as_sets(x, y)
        log_p = _log_distribution(x)
        log_q = _log_distribution(y)
        return -((log_p + log_q) / 2).logsumexp(dim=0)

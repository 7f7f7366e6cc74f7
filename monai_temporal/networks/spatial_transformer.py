"""Learned alignment of a later visit to the first (Jaderberg et al., Spatial Transformer Networks, NeurIPS 2015)."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from monai_temporal.utils.errors import InputError


class SpatialTransformer(nn.Module):
    """Move a later picture onto the first by an affine map, which a small network reads off the pair.

    It starts as the identity and is differentiable, so it can sit before the encoder and learn from the temporal
    network's loss. Each pair is treated alone, so padded visits in a batch change nothing.

    Args:
        size: the side of the square at which the pair is compared, in pixels.
        limit: the most that an entry of the matrix may differ from the identity's, the picture spanning -1 to 1.
            Below 0.5 no picture can be mirrored or collapsed.

    Example:
        >>> later = torch.eye(16)[None, None]
        >>> aligned = SpatialTransformer()(torch.zeros(1, 1, 16, 16), later)
        >>> torch.allclose(aligned, later, atol=1e-5)
        True
    """

    def __init__(self, *, size: int = 64, limit: float = 0.3) -> None:
        super().__init__()
        self.size = size
        self.limit = limit
        blocks = [
            nn.Sequential(nn.Conv2d(before, after, 3, stride=2, padding=1), nn.GroupNorm(4, after), nn.ReLU())
            for before, after in pairwise((2, 16, 32, 32))
        ]
        self.features = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(512, 64), nn.Tanh())
        self.head = nn.Linear(64, 6)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def matrix(self, first: torch.Tensor, later: torch.Tensor) -> torch.Tensor:
        """The map (B, 2, 3) from a place in `first` to the same place in `later`, as `affine_grid` takes it.

        Args:
            first: pictures (B, 1, H, W) of the first visit.
            later: pictures of a later visit, of the same shape.
        """
        if first.ndim != 4 or first.shape[1] != 1 or first.shape != later.shape:
            raise InputError(f"expected two batches (B, 1, H, W), got {tuple(first.shape)} and {tuple(later.shape)}")
        pair = functional.adaptive_avg_pool2d(torch.cat([first, later], dim=1), self.size)
        change = self.head(self.features(pair)).float().tanh().view(-1, 2, 3)
        return torch.eye(2, 3, device=change.device) + self.limit * change

    def forward(self, first: torch.Tensor, later: torch.Tensor) -> torch.Tensor:
        """Pictures (B, 1, H, W) of the first and of a later visit, to the later ones aligned (B, 1, H, W)."""
        matrix = self.matrix(first, later)
        with torch.autocast(later.device.type, enabled=False):  # 16 bits can't place a sample within a pixel
            grid = functional.affine_grid(matrix, list(later.shape), align_corners=False)
            aligned = functional.grid_sample(later.float(), grid, padding_mode="border", align_corners=False)
        return aligned.to(later.dtype)

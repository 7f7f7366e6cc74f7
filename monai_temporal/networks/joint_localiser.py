"""A small detector of knee joints, after Zhou et al., "Objects as Points" (2019)."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import nn

from monai_temporal.networks.layers import conv_block, local_contrast


class JointLocaliser(nn.Module):
    """Map pictures (B, 1, H, W) to a vote from each cell of 8 x 8 pixels, (B, 5, H / 8, W / 8).

    A vote is the logit that a joint is centred in the cell, then that joint's centre x and y in pixels and the
    logarithms of its box's width and height. The network is trained on boxes of about 20 to 70 pixels.

    Example:
        >>> JointLocaliser()(torch.zeros(2, 1, 64, 32)).shape
        torch.Size([2, 5, 8, 4])
    """

    stride = 8
    window = 64
    """The side of a training picture."""
    best_size = 44
    """The box size, in the middle of a `window`, that is measured most exactly."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv_block(1, 16, stride=2),
            conv_block(16, 32, stride=2),
            conv_block(32, 32),
            conv_block(32, 64, stride=2),
            conv_block(64, 64),
            conv_block(64, 64, dilation=2),
            conv_block(64, 64),
            nn.Conv2d(64, 5, 1),
        )

    @classmethod
    def cell_centres(cls, votes: torch.Tensor) -> torch.Tensor:
        """Where each cell of `votes` (B, C, rows, columns) looks, as (2, rows, columns) of x and y."""
        rows, columns = votes.shape[-2:]
        ys = torch.arange(rows, device=votes.device) * cls.stride + 0.5
        xs = torch.arange(columns, device=votes.device) * cls.stride + 0.5
        return torch.stack(torch.meshgrid(xs, ys, indexing="xy"))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        detail = local_contrast(images).contiguous(memory_format=torch.channels_last)
        logit, offset, size = self.layers(detail).float().split([1, 2, 2], dim=1)
        centre = self.cell_centres(logit) + self.stride * offset
        log_size = size / 4 + torch.tensor(self.best_size).log()
        return torch.cat([logit - 3, centre, log_size], dim=1)


def pool_votes(votes: torch.Tensor) -> torch.Tensor:
    """Average each cell's box with its neighbours', weighted by their confidence. The logits stay.

    Args:
        votes: (B, 5, rows, columns), from :class:`JointLocaliser`.
    """
    logits = votes[:, :1]
    boxes = votes[:, 1:]
    weights = logits.sigmoid() + 1e-6
    pooled = _neighbourhood_mean(boxes * weights) / _neighbourhood_mean(weights)
    return torch.cat([logits, pooled], dim=1)


def _neighbourhood_mean(cells: torch.Tensor) -> torch.Tensor:
    padded = F.pad(cells, [1, 1, 1, 1])
    return F.avg_pool2d(padded, kernel_size=3, stride=1)

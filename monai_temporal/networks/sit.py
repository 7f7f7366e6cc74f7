"""The self-supervised image transformer (Atito et al., 2021) without its rotation task, as Konwer et al. use it."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional as F

from monai_temporal.networks.encoder import Encoder
from monai_temporal.networks.wrapped_encoder import WrappedEncoder

MAX_TILE = 32
"""The most pixels a side that one cell of a wrapped network's grid restores. Its cell can be the whole image."""


class SiT(nn.Module):
    """An encoder with a head that restores the image from its grid, and a contrastive head on its summary.

    Each cell of the grid restores a square tile. Where the tiles don't fit the image, they are resized to it.

    Args:
        encoder: the encoder to pretrain.
        projection: the length of the contrastive head's output.

    Shapes:
        Corrupted images (B, 1, H, W) to restored images of the same shape and projections (B, `projection`).

    Example:
        >>> from monai_temporal.networks import load_encoder
        >>> encoder, _ = load_encoder("tiny-vit", (16, 16))
        >>> restored, projections = SiT(encoder, projection=8)(torch.zeros(2, 1, 16, 16))
        >>> restored.shape, projections.shape
        (torch.Size([2, 1, 16, 16]), torch.Size([2, 8]))
    """

    def __init__(self, encoder: Encoder, *, projection: int = 512) -> None:
        super().__init__()
        self.encoder = encoder
        self.tile = encoder.stride
        if isinstance(encoder, WrappedEncoder):
            self.tile = min(self.tile, MAX_TILE)
        channels = encoder.channels
        self.restore = nn.Sequential(nn.Conv2d(channels, self.tile**2, 1), nn.PixelShuffle(self.tile))
        self.contrast = nn.Sequential(nn.Linear(channels, channels), nn.GELU(), nn.Linear(channels, projection))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        summary, grid = self.encoder(images)
        restored = self._fit(self.restore(grid), images.shape[2], images.shape[3])
        return restored, self.contrast(summary)

    def _fit(self, tiles: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
        spare_rows = tiles.shape[2] - rows
        spare_columns = tiles.shape[3] - columns
        if min(spare_rows, spare_columns) >= 0 and max(spare_rows, spare_columns) < self.tile:
            return tiles[:, :, :rows, :columns]  # the encoder padded the image to whole cells
        return F.interpolate(tiles, [rows, columns], mode="bilinear")

"""What the networks over a series of visits have in common."""

from __future__ import annotations

import torch
from torch import nn


class SeriesEncoder(nn.Module):
    """Maps visits' features (B, T, features) and a mask (B, T) to one embedding (B, width) for each series.

    The mask is True for a real visit and is padded on the right. Neither what the padding holds nor the other series
    in the batch change an embedding. A subclass writes `pool`.

    Args:
        features: the length of a visit's feature vector.
        width: the embedding's length. Features of another length are projected to it.
        timed: also take `times` (B, T), in days, and see each visit's distance from the first and from the one before.

    Example:
        >>> from monai_temporal.networks import AttentionTCN
        >>> embeddings, weights = AttentionTCN(8, 8).attend(torch.zeros(2, 3, 8))
        >>> embeddings.shape, weights.shape
        (torch.Size([2, 8]), torch.Size([2, 3]))
    """

    def __init__(self, features: int, width: int, timed: bool) -> None:
        super().__init__()
        self.width = width
        self.project = nn.Identity() if features == width else nn.Linear(features, width)
        self.clock = nn.Linear(2, width) if timed else None

    def forward(
        self, features: torch.Tensor, mask: torch.Tensor | None = None, times: torch.Tensor | None = None
    ) -> torch.Tensor:
        embeddings, _ = self.attend(features, mask, times)
        return embeddings

    def attend(
        self, features: torch.Tensor, mask: torch.Tensor | None = None, times: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The embeddings (B, width), and each visit's weight (B, T) in them.

        Args:
            features: (B, T, features), with the oldest visit first.
            mask: (B, T), True for a real visit. By default all are real.
            times: (B, T), in days. Only a network that is `timed` reads them.
        """
        if mask is None:
            mask = torch.ones(features.shape[:2], dtype=torch.bool, device=features.device)
        _check_series(features, mask)
        padding = ~mask[..., None]
        x = self.project(features.masked_fill(padding, 0))
        if self.clock is not None:
            if times is None:
                raise ValueError("this network was built with timed=True, and needs `times`")
            since_first = times - times[:, :1]
            since_previous = times.diff(dim=1, prepend=times[:, :1])
            spans = torch.stack([since_first, since_previous], dim=-1)
            spans = spans.masked_fill(padding, 0).to(x.dtype)
            x = x + self.clock(spans.log1p() / 4)
        return self.pool(x, mask)

    def pool(self, x: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From the visits' states `x` (B, T, width) and their `mask` (B, T) to what :meth:`attend` returns."""
        raise NotImplementedError


def _check_series(features: torch.Tensor, mask: torch.Tensor) -> None:
    if features.ndim != 3 or mask.shape != features.shape[:2] or mask.dtype != torch.bool:
        raise ValueError(
            "expected features (B, T, C) and a boolean mask (B, T), "
            f"got {tuple(features.shape)} and {mask.dtype} {tuple(mask.shape)}"
        )
    if mask.device.type != "cpu":  # reading the mask's values would make a GPU wait
        return
    all_have_a_visit = mask[:, 0].all()
    visit_follows_padding = (mask[:, 1:] > mask[:, :-1]).any()
    if not all_have_a_visit or visit_follows_padding:
        raise ValueError("expected each series to have at least one visit and to be padded on the right")

"""A transformer over visits, which Konwer et al. name as future work."""

from __future__ import annotations

import torch
from torch import nn

from monai_temporal.networks.series_encoder import SeriesEncoder
from monai_temporal.utils.masking import masked_softmax, weighted_sum


class TemporalTransformer(SeriesEncoder):
    """Transformer layers over visits that carry a sinusoidal code of their rank, pooled by a learned query.

    Args:
        features: the length of a visit's feature vector.
        width: the embedding's length, an even number.
        heads: the number of attention heads, which divides `width`.
        layers: the number of transformer layers.
        timed: also take `times` (B, T), in days.
        dropout: the rate of dropout in each layer.

    Shapes:
        Features (B, T, features) and a mask (B, T), True for a real visit, to embeddings (B, width).

    Example:
        >>> TemporalTransformer(8, 16)(torch.zeros(2, 3, 8)).shape
        torch.Size([2, 16])
    """

    def __init__(
        self,
        features: int = 512,
        width: int = 512,
        *,
        heads: int = 8,
        layers: int = 2,
        timed: bool = False,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(features, width, timed)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 2 * width, dropout, batch_first=True) for _ in range(layers)
        )
        self.query = nn.Linear(width, 1, bias=False)

    def pool(self, x: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        frequencies = 1000 ** -torch.linspace(0, 1, self.width // 2, device=x.device)
        ranks = torch.arange(x.shape[1], device=x.device)
        angles = ranks[:, None] * frequencies
        x = x + torch.cat([angles.sin(), angles.cos()], dim=1)
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=~mask)
        weights = masked_softmax(self.query(x).squeeze(-1), mask)
        return weighted_sum(x, weights), weights

"""The temporal convolutional network with hierarchical attention (Konwer et al., CVPR 2022, section 3.2)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import torch
from torch import nn
from torch.nn import functional as F

from monai_temporal.networks.series_encoder import SeriesEncoder
from monai_temporal.utils.masking import last_visit_weights, masked_softmax, uniform_weights, weighted_sum


class CausalConvolution(nn.Conv1d):
    """Equation 4: a dilated convolution over the present and the past. (B, T, C) to (B, T, C).

    Args:
        width: C, the length of a visit's state.
        kernel: how many visits it reads.
        dilation: the step between those visits.

    Example:
        >>> CausalConvolution(8, kernel=3, dilation=2)(torch.zeros(2, 5, 8)).shape
        torch.Size([2, 5, 8])
    """

    def __init__(self, width: int, kernel: int, dilation: int) -> None:
        super().__init__(width, width, kernel, dilation=dilation)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        history = (self.kernel_size[0] - 1) * self.dilation[0]
        padded = F.pad(x.transpose(1, 2), (history, 0))
        return super().forward(padded).transpose(1, 2)


class VisitAttention(nn.Module):
    """Equations 5 and 6: residual multi-head self-attention.

    Args:
        width: C, the length of a visit's state.
        heads: the number of attention heads, which divides `width`.
        causal: hide later visits from each visit.

    Shapes:
        States (B, T, C) and a mask (B, T), True for a real visit, to states (B, T, C) and weights (B, query, key).

    Example:
        >>> states, weights = VisitAttention(8, heads=2)(torch.zeros(1, 3, 8), torch.ones(1, 3, dtype=torch.bool))
        >>> weights.shape
        torch.Size([1, 3, 3])
    """

    def __init__(self, width: int, heads: int, causal: bool = False) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.causal = causal

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        visits = x.shape[1]
        future = mask.new_ones(visits, visits).triu(1) if self.causal else None
        attended, weights = self.attention(x, x, x, key_padding_mask=~mask, attn_mask=future)
        return x + attended, weights


class AttentionTCN(SeriesEncoder):
    """Causal dilated convolutions with self-attention after each, pooled by the attention that each visit receives.

    Args:
        features: the length of a visit's feature vector.
        width: the embedding's length.
        heads: the number of attention heads, which divides `width`.
        kernel: how many visits each convolution reads.
        dilations: the step between those visits, for each layer.
        attention: after ``all`` layers, after the ``last`` only, or ``none``, which pools by the mean.
        causal: also hide later visits from the attention. Received attention would then favour the oldest visit, so
            the last visit's state is the embedding.
        timed: also take `times` (B, T), in days.
        dropout: the share of each convolution's outputs that is dropped in training.

    Shapes:
        Features (B, T, features) and a mask (B, T), True for a real visit, to embeddings (B, width).

    Example:
        >>> mask = torch.tensor([[True, True, True], [True, False, False]])
        >>> AttentionTCN()(torch.zeros(2, 3, 512), mask).shape
        torch.Size([2, 512])
    """

    def __init__(
        self,
        features: int = 512,
        width: int = 512,
        *,
        heads: int = 8,
        kernel: int = 3,
        dilations: Sequence[int] = (1, 2, 4),
        attention: Literal["all", "last", "none"] = "all",
        causal: bool = False,
        timed: bool = False,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(features, width, timed)
        self.causal = causal
        self.dropout = nn.Dropout(dropout)
        self.convolutions = nn.ModuleList(CausalConvolution(width, kernel, dilation) for dilation in dilations)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in dilations)
        depths = range(len(dilations))
        depths_with_attention = {"all": depths, "last": depths[-1:], "none": range(0)}
        self.attentions = nn.ModuleDict()
        for depth in depths_with_attention[attention]:
            self.attentions[str(depth)] = VisitAttention(width, heads, causal)

    def pool(self, x: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        attention = None
        for depth, (convolution, norm) in enumerate(zip(self.convolutions, self.norms, strict=True)):
            change = self.dropout(F.relu(convolution(x)))
            x = norm(x + change)
            if str(depth) in self.attentions:
                x, attention = self.attentions[str(depth)](x, mask)
        if self.causal:
            weights = last_visit_weights(mask)
        elif attention is None:
            weights = uniform_weights(mask)
        else:  # the paper's A is the transpose of PyTorch's weights, so its row sum runs over the real queries
            received = (attention * mask[..., None]).sum(dim=-2)
            weights = masked_softmax(received, mask)
        return weighted_sum(x, weights), weights

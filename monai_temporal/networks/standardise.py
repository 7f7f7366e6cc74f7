"""Fixed standardisation of features."""

# No `from __future__ import annotations`: TorchScript can't read a buffer's annotation as text.
import torch
from torch import nn


class Standardise(nn.Module):
    """Subtracts a mean and divides by a spread. The identity until it is fitted.

    Args:
        shape: the trailing dimensions of the features. Each entry has a mean and a spread of its own.

    Example:
        >>> standardise = Standardise(1)
        >>> standardise.fit(torch.tensor([[1.0], [3.0]]))
        >>> standardise(torch.tensor([[2.0]]))
        tensor([[0.]])
    """

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("spread", torch.ones(shape))

    def fit(self, features: torch.Tensor) -> None:
        """Take the statistics of `features` (N, *shape). A floor on the spread keeps near-constant ones quiet."""
        spread, mean = torch.std_mean(features.float(), dim=0, correction=0)
        self.mean.copy_(mean)
        self.spread.copy_(spread + 0.1 * spread.mean() + 1e-6)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self.mean) / self.spread

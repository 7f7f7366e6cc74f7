"""Maximum mean discrepancy: the paper's form (Konwer et al., CVPR 2022, section 3.1) and two that carry more."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F


def as_sets(x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Check two sets of vectors, and widen 16-bit ones.

    Args:
        x: (N, C), with N at least 1.
        y: (M, C), with M at least 1.
    """
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1] or not len(x) or not len(y):
        raise ValueError(f"expected non-empty sets (N, C) and (M, C), got {tuple(x.shape)} and {tuple(y.shape)}")
    dtype = torch.promote_types(torch.promote_types(x.dtype, y.dtype), torch.float32)
    return x.to(dtype), y.to(dtype)


class MMDLoss(nn.Module):
    """The squared distance between the means of `x` (N, C) and `y` (M, C).

    Example:
        >>> MMDLoss()(torch.zeros(4, 2), torch.tensor([[3.0, 4.0]]))
        tensor(25.)
    """

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        x, y = as_sets(x, y)
        return (x.mean(dim=0) - y.mean(dim=0)).square().sum()


class KernelMMDLoss(nn.Module):
    """The biased estimate of squared MMD (Gretton et al., 2012) under a mean of Gaussian kernels.

    Args:
        scales: each kernel is ``exp(-d^2 / (scale * s))``, with s the mean squared distance over both sets.

    Example:
        >>> KernelMMDLoss(scales=[1.0])(torch.zeros(2, 1), torch.ones(2, 1))  # 2 - 2 exp(-2)
        tensor(1.7293)
    """

    def __init__(self, scales: Sequence[float] = (0.25, 0.5, 1.0, 2.0)) -> None:
        super().__init__()
        self.scales = scales

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Compare two sets of vectors.

        Args:
            x: (N, C).
            y: (M, C).
        """
        both = torch.cat(as_sets(x, y))
        squared_norms = both.square().sum(dim=1)
        distances = (squared_norms[:, None] + squared_norms - 2 * both @ both.T).clamp(min=0)
        distances = distances / distances.detach().mean().clamp(min=1e-12)
        kernels = [(-distances / scale).exp() for scale in self.scales]
        kernel = torch.stack(kernels).mean(dim=0)
        n = len(x)
        within_x = kernel[:n, :n].mean()
        within_y = kernel[n:, n:].mean()
        between = kernel[:n, n:].mean()
        return within_x + within_y - 2 * between


class ConditionalMMDLoss(nn.Module):
    """:class:`MMDLoss` within each class, averaged over the classes that both sets hold. A label of -1 is unknown.

    Args:
        classes: how many there are. Labels run from 0 to one less than this.

    Example:
        >>> x = torch.tensor([[0.0], [1.0]])
        >>> ConditionalMMDLoss(classes=2)(x, x, torch.tensor([0, 1]), torch.tensor([1, 0]))
        tensor(1.)
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, x: torch.Tensor, y: torch.Tensor, x_labels: torch.Tensor, y_labels: torch.Tensor) -> torch.Tensor:
        """Compare two labelled sets of vectors.

        Args:
            x: (N, C).
            y: (M, C).
            x_labels: integers (N,).
            y_labels: integers (M,).
        """
        x, y = as_sets(x, y)
        x_means, in_x = self._means(x, x_labels)
        y_means, in_y = self._means(y, y_labels)
        shared = in_x & in_y
        distances = (x_means - y_means).square().sum(dim=1)
        return (distances * shared).sum() / shared.sum().clamp(min=1)

    def _means(self, vectors: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each class's mean (K, C), and whether it has a member (K,)."""
        one_hot = F.one_hot(labels + 1, self.classes + 1)[:, 1:]  # the column that is cut off is the unknown label's
        members = one_hot.T.to(vectors.dtype)
        counts = members.sum(dim=1)
        means = members @ vectors / counts.clamp(min=1)[:, None]
        return means, counts > 0

"""Reductions over padded series. A mask (B, T) is True for a real visit, and is padded on the right."""

from __future__ import annotations

import torch


def masked_softmax(scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Weights (B, T) that sum to one over the real visits.

    Args:
        scores: (B, T).
        mask: (B, T), True for a real visit.

    Example:
        >>> masked_softmax(torch.zeros(1, 3), torch.tensor([[True, True, False]]))
        tensor([[0.5000, 0.5000, 0.0000]])
    """
    return scores.masked_fill(~mask, -torch.inf).softmax(dim=-1)


def uniform_weights(mask: torch.Tensor) -> torch.Tensor:
    """Equal weights (B, T) that sum to one over the real visits.

    Args:
        mask: (B, T), True for a real visit.

    Example:
        >>> uniform_weights(torch.tensor([[True, True, False]]))
        tensor([[0.5000, 0.5000, 0.0000]])
    """
    return mask / mask.sum(dim=-1, keepdim=True)


def last_visit_weights(mask: torch.Tensor) -> torch.Tensor:
    """One on each series' last real visit, and zero elsewhere.

    Args:
        mask: (B, T), True for a real visit.

    Example:
        >>> last_visit_weights(torch.tensor([[True, True, False]]))
        tensor([[0., 1., 0.]])
    """
    visits_so_far = mask.cumsum(dim=-1)
    visits = mask.sum(dim=-1, keepdim=True)
    return (mask & (visits_so_far == visits)).float()


def weighted_sum(states: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Pool each series into one vector, (B, C).

    Args:
        states: (B, T, C).
        weights: (B, T).

    Example:
        >>> weighted_sum(torch.tensor([[[2.0], [4.0]]]), torch.tensor([[0.5, 0.5]]))
        tensor([[3.]])
    """
    return (states * weights[..., None]).sum(dim=1)

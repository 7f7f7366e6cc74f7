"""Loaders that fetch a whole batch at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

Batch = dict[str, Any]


def batch_loader(
    count: int, fetch: Callable[[np.ndarray], Batch], *, batch_size: int, training: bool = False, pin: bool = False
) -> DataLoader:
    """Batches of `count` samples, each made by one call of `fetch` on their indices.

    Samples are decoded already and are augmented a batch at a time, so worker processes would only add copies.
    A training loader shuffles, drops a short last batch, and shares each batch out among the ranks of ``torchrun``.

    Args:
        count: the number of samples.
        fetch: makes a batch from the indices (B,) of its samples.
        batch_size: the most samples in a batch, over all ranks.
        training: whether it is a training loader.
        pin: whether to put batches in pinned memory, for a quicker copy to a GPU.

    Example:
        >>> [batch["index"].tolist() for batch in batch_loader(3, lambda index: {"index": index}, batch_size=2)]
        [[0, 1], [2]]
    """
    indices: Any = range(count)
    batch_size = min(batch_size, max(count, 1))
    sampler: DistributedSampler[int] | None = None
    if training and torch.distributed.is_initialized():
        sampler = DistributedSampler(indices)
        batch_size = max(batch_size // sampler.num_replicas, 1)
    return DataLoader(
        indices,
        batch_size=batch_size,
        shuffle=training and sampler is None,
        sampler=sampler,
        drop_last=training,
        collate_fn=lambda batch: fetch(np.asarray(batch)),
        pin_memory=pin,
    )

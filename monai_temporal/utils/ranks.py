"""What the processes of ``torchrun`` share. With one process each function does the obvious thing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import ignite.distributed as idist
import torch


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the other processes that ``torchrun`` started, if any, and give this one's own device.

    Args:
        device: the kind to run on. With CUDA each process gets a GPU of its own.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield device
        return
    # The others wait while the writer decodes a cohort or computes its features, which can take hours.
    idist.initialize("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=1))
    yield idist.device() if device.type == "cuda" else device
    idist.barrier()
    idist.finalize()


@contextmanager
def writer_first() -> Iterator[None]:
    """Let the writer run a block before the others do, so that they find its files."""
    if not is_writer():
        idist.barrier()
    yield
    if is_writer():
        idist.barrier()


def is_writer() -> bool:
    """Whether this process is the one that writes files and messages."""
    return int(os.environ.get("WORLD_SIZE", 1)) == 1 or int(os.environ.get("RANK", 0)) == 0


def whole_batch(part: torch.Tensor) -> torch.Tensor:
    """Every rank's equally long part of a batch, joined in rank order, for a loss that every rank computes.

    The gradient reaches this rank's own part, times the number of ranks, by which DDP then divides. PyTorch's
    differentiable ``all_gather`` would send it round as well, and on gloo scrambles one that is not contiguous.

    Args:
        part: this rank's rows (B, ...). The result has B times the number of ranks.
    """
    ranks = idist.get_world_size()
    if ranks == 1:
        return part
    own = part.detach().contiguous()
    parts = [torch.empty_like(own) for _ in range(ranks)]
    torch.distributed.all_gather(parts, own)
    if part.requires_grad:
        parts[idist.get_rank()] = own + ranks * (part - own)
    return torch.cat(parts)

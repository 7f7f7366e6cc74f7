"""What the processes of ``torchrun`` share. With one process each function does the obvious thing."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ignite.distributed as idist
import torch

from monai_temporal.utils.errors import InputError

_LONGEST_SHARE = timedelta(days=20)
"""A fast machine waits for a slow one's whole share. A process that has died ends the wait at once."""
_JOBS = itertools.count()


@dataclass(frozen=True)
class Ranks:
    """Processes that divide a job among them, and exchange no tensors.

    Args:
        rank: this one's number, from 0.
        count: how many there are.

    Example:
        >>> Ranks().from_first("a list of films")
        'a list of films'
    """

    rank: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        """Whether this is the one that does what can't be divided."""
        return self.rank == 0

    def from_first(self, value: Any) -> Any:
        """Wait for the first process, and give its `value`."""
        values = [value]
        if self.count > 1:
            with self._explaining_loss():
                torch.distributed.broadcast_object_list(values, device=torch.device("cpu"))
        return values[0]

    def check_same(self, value: Any, name: str) -> None:
        """Wait for the first process, and refuse to work beside it with another `value`, which has this `name`."""
        if self.from_first(value) != value:
            raise InputError(
                f"process {self.rank} has another {name} than the first process. Give every machine the same command."
            )

    def wait(self) -> None:
        """Go on once every process has come here."""
        if self.count > 1:
            with self._explaining_loss():
                torch.distributed.barrier()

    @contextmanager
    def _explaining_loss(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError:  # gloo's, for a connection that was closed
            raise InputError(
                f"process {self.rank} stops, since another has. Mend any error there, and run the same command again."
            ) from None


@contextmanager
def sharing() -> Iterator[Ranks]:
    """Join the other processes that ``torchrun`` started, if any. They end the block together."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks()
        return
    store, rank, count = next(torch.distributed.rendezvous("env://"))
    # The store outlives a restart and a job, and under an old name it would give the addresses of closed connections.
    name = f"sharing/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_JOBS)}"
    store = torch.distributed.PrefixStore(name, store)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=count, timeout=_LONGEST_SHARE)
    try:
        ranks = Ranks(rank, count)
        yield ranks
        ranks.wait()
    finally:
        torch.distributed.destroy_process_group()


def own_device(device: torch.device) -> torch.device:
    """Under ``torchrun`` a machine's processes take its GPUs in turn, unless the `device` has a number.

    Example:
        >>> own_device(torch.device("cuda:1"))
        device(type='cuda', index=1)
    """
    if device.type != "cuda" or device.index is not None or "LOCAL_RANK" not in os.environ:
        return device
    return torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())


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

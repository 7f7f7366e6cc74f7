"""The device to run on, and the precision and memory layout that it gains from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import nn

from monai_temporal.utils.errors import InputError

Network = TypeVar("Network", bound=nn.Module)


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """The device to run on.

    Args:
        name: ``cpu``, ``cuda``, ``cuda:N``, or ``auto`` for a CUDA device where there is one.

    Example:
        >>> pick_device("cpu")
        device(type='cpu')
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"--device: expected auto, cpu, cuda or cuda:N, got {name!r}") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: PyTorch sees {torch.cuda.device_count()} CUDA devices here")
    return device


def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest floating type that `device` computes in natively. An emulated one is slower than fp32.

    Args:
        device: where the network runs.
    """
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def place_network(network: Network, device: torch.device) -> Network:
    """Move `network` to `device`, with its 2-D convolutions in the faster channels-last layout.

    ``network.to(memory_format=torch.channels_last)`` would raise on a 3-D convolution.

    Args:
        network: any module. It is changed in place.
        device: where it will run.
    """
    return nn.utils.convert_conv2d_weight_memory_format(network.to(device), torch.channels_last)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """A block that computes in mixed precision.

    Args:
        device: where the network runs.
        dtype: the narrow type, such as :func:`fast_dtype` gives. With float32, mixed precision is off.
    """
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


@contextmanager
def suggesting_smaller_batch(task: str, size: int) -> Iterator[None]:
    """Turn a GPU's lack of memory into a message.

    Args:
        task: what is running, to start the message with.
        size: the batch size in use.
    """
    try:
        yield
    except torch.OutOfMemoryError:
        advice = f"Try {size // 2}." if size > 1 else "Try --device cpu."
        raise InputError(f"{task}: the GPU ran out of memory with a batch_size of {size}. {advice}") from None


def to_device(batch: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """Move a batch's tensors without waiting for the device.

    Args:
        batch: tensors, and other values, which stay as they are.
        device: where the tensors go.
    """
    moved = dict(batch)
    for key, value in batch.items():
        if isinstance(value, torch.Tensor):
            moved[key] = value.to(device, non_blocking=True)
    return moved

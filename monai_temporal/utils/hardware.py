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
    """The named device; ``auto`` is a CUDA device where there is one."""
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
    """The narrowest floating type that `device` computes in natively. An emulated one is slower than fp32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def place_network(network: Network, device: torch.device) -> Network:
    """Move `network` to `device`, with its 2-D convolutions in the faster channels-last layout.

    ``network.to(memory_format=torch.channels_last)`` would raise on a 3-D convolution.
    """
    return nn.utils.convert_conv2d_weight_memory_format(network.to(device), torch.channels_last)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


@contextmanager
def suggesting_smaller_batch(task: str, size: int) -> Iterator[None]:
    """Turn a GPU's lack of memory into a message."""
    try:
        yield
    except torch.OutOfMemoryError:
        advice = f"Try {size // 2}." if size > 1 else "Try --device cpu."
        raise InputError(f"{task}: the GPU ran out of memory with a batch_size of {size}. {advice}") from None


def to_device(batch: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """Move a batch's tensors without waiting for the device."""
    return {k: v.to(device, non_blocking=True) if isinstance(v, torch.Tensor) else v for k, v in batch.items()}

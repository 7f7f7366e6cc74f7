"""Faster linear layers on processors with AVX-512.

PyTorch hands fp32 matrix products to MKL, which uses those instructions only on Intel's processors. oneDNN, which
PyTorch also holds and uses for convolutions, uses them wherever they are. On an AMD Zen 5 that halves a ViT's time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

HAS_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_FEWEST_WEIGHTS = 2**15
"""A smaller layer takes less time than oneDNN needs to set it up."""


@contextmanager
def predicting(device: torch.device) -> Iterator[None]:
    """A block in which this thread keeps no gradients, and linear layers take the fastest way. Results stay in fp32.

    Args:
        device: where the network runs.

    Example:
        >>> with predicting(torch.device("cpu")):
        ...     torch.nn.Linear(256, 256)(torch.ones(3, 256)).requires_grad
        False
    """
    gains = device.type == "cpu" and HAS_AVX512
    with torch.no_grad(), _LinearInOneDnn() if gains else nullcontext():
        yield


class _LinearInOneDnn(TorchFunctionMode):
    """Leaves the network itself as it is, so that any module gains, and each can still be exported."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function is F.linear and not kwargs and len(args) == 3 and _suits_one_dnn(*args):
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return function(*args, **(kwargs or {}))


def _suits_one_dnn(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> bool:
    """Its linear layer has no gradient, which a heat map needs in the last layers. Mixed precision has its own way."""
    tensors = [inputs, weight] if bias is None else [inputs, weight, bias]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return False
    if torch.is_autocast_enabled("cpu") or not all(
        tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors
    ):
        return False
    is_batch = type(inputs) is torch.Tensor and inputs.ndim > 1 and not inputs.is_nested and inputs.numel() > 0
    return is_batch and weight.ndim == 2 and weight.is_contiguous() and weight.numel() >= _FEWEST_WEIGHTS

"""Any torch module as an encoder."""

# No `from __future__ import annotations`: TorchScript reads a hook's annotations.
import copy
from collections.abc import Sequence

import torch
from torch import nn

from monai_temporal.networks.wrapped_encoder import WrappedEncoder, trial_images
from monai_temporal.utils.errors import InputError


class ModuleEncoder(WrappedEncoder):
    """An encoder around a module from (B, 1, H, W) in [0, 1] to (B, C) or (B, C, h, w). Its summary is the grid's mean.

    Args:
        network: the module. The encoder holds it, and not a copy.
        size: the images' rows and columns.

    Example:
        >>> encoder = ModuleEncoder(nn.Conv2d(1, 8, 4, stride=4), (16, 16))
        >>> encoder.channels, encoder.stride
        (8, 4)
    """

    def __init__(self, network: nn.Module, size: Sequence[int]) -> None:
        super().__init__(network, mean=[0.0], std=[1.0])
        _check_shapes(network.eval(), size)
        if not _takes_channels_last(network, size):
            for layer in network.modules():
                if isinstance(layer, nn.Conv2d):
                    layer.register_forward_hook(_make_contiguous)
        self.measure(size)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.network(images.clone())  # the module may work in place
        if features.dim() == 2:
            return features, features[:, :, None, None]
        return features.mean(dim=(2, 3)), features


@torch.no_grad()
def _check_shapes(network: nn.Module, size: Sequence[int]) -> None:
    name = type(network).__name__
    images = trial_images(size)
    try:
        features = network(images)
    except Exception as error:  # a user's code can raise anything
        if _runs(network, trial_images(size, channels=3)):
            raise InputError(
                f"the encoder {name} takes three channels, and a film has one. Build it with one input channel, "
                "or repeat the film in its forward: images.repeat(1, 3, 1, 1)."
            ) from None
        raise InputError(f"the encoder {name} fails on images of shape {tuple(images.shape)}: {error}") from error

    expected = f"expected the encoder {name} to give one tensor (B, C) or (B, C, h, w)"
    if not isinstance(features, torch.Tensor):
        raise InputError(f"{expected}, got a {type(features).__name__}")
    if features.ndim not in (2, 4) or len(features) != len(images) or features.numel() == 0:
        raise InputError(f"{expected}, got {tuple(features.shape)} from images of shape {tuple(images.shape)}")


def _takes_channels_last(network: nn.Module, size: Sequence[int]) -> bool:
    """Training stores kernels with the channels last, for speed. A module that flattens with `view` fails on that."""
    converted = nn.utils.convert_conv2d_weight_memory_format(copy.deepcopy(network), torch.channels_last)
    return _runs(converted, trial_images(size))


@torch.no_grad()
def _runs(network: nn.Module, images: torch.Tensor) -> bool:
    try:
        network(images)
    except Exception:  # a user's code can raise anything
        return False
    return True


# TorchScript gives `layer` a type of its own, and refuses any annotation.
def _make_contiguous(layer, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:  # type: ignore[no-untyped-def]
    return output.contiguous()

"""What the image encoders have in common."""

# No `from __future__ import annotations`: TorchScript can't read a buffer's annotation as text.
from collections.abc import Iterator, Sequence
from typing import Self

import torch
from torch import nn

from monai_temporal.utils.errors import InputError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Encoder(nn.Module):
    """Maps grey images (B, 1, H, W) in [0, 1] to a summary (B, C) and a grid of features (B, C, h, w).

    Args:
        channels: C, the length of the summary and of each cell's features.
        stride: the side of one cell of the grid, in pixels.
        mean: what :meth:`normalise` subtracts, for each channel that the network takes.
        std: what it then divides by.

    Attributes:
        has_grid: False if the network gives one vector for the whole image. The grid is then that vector, (B, C, 1, 1).

    Example:
        >>> from monai_temporal.networks import load_encoder
        >>> encoder, _ = load_encoder("tiny-vit", (16, 32))
        >>> summary, grid = encoder(torch.zeros(2, 1, 16, 32))
        >>> summary.shape, grid.shape
        (torch.Size([2, 48]), torch.Size([2, 48, 2, 4]))
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, channels: int, stride: int, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.channels = channels
        self.stride = stride
        self.has_grid = True
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, -1, 1, 1), persistent=False)

    def normalise(self, images: torch.Tensor) -> torch.Tensor:
        """Turn grey `images` (B, 1, H, W) into the channels and the range that the network was trained on."""
        normalised = (images - self.mean) / self.std
        return normalised.contiguous(memory_format=torch.channels_last)

    def stages(self) -> list[nn.Module]:
        """The stem, then each block. Together they hold every parameter."""
        raise NotImplementedError

    def train_last(self, blocks: int | None) -> None:
        """Freeze all but the last stages.

        Args:
            blocks: how many stages stay trainable. None trains everything.
        """
        for depth, stage in enumerate(reversed(self.stages())):
            stage.requires_grad_(blocks is None or depth < blocks)

    def rates(self, scale: float, decay: float) -> Iterator[tuple[nn.Parameter, float]]:
        """The trainable parameters, each with its multiple of the learning rate.

        Args:
            scale: the last stage's multiple.
            decay: the factor by which the multiple falls with each stage towards the input.
        """
        for depth, stage in enumerate(reversed(self.stages())):
            for parameter in stage.parameters():
                if parameter.requires_grad:
                    yield parameter, scale * decay**depth

    def train(self, mode: bool = True) -> Self:
        """Set the training `mode`, except in frozen stages, whose batch statistics would drift."""
        super().train(mode)
        for stage in self.stages():
            if not any(parameter.requires_grad for parameter in stage.parameters()):
                stage.eval()
        return self


def check_whole_patches(size: Sequence[int], patch: int) -> None:
    """Refuse a size at which a vision transformer would leave out the image's edge.

    Args:
        size: the image's rows and columns.
        patch: the side of a patch, in pixels.
    """
    if any(side % patch for side in size):
        raise InputError(f"--encoder#size: expected multiples of {patch}, got {tuple(size)}")

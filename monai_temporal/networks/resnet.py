"""MONAI's ResNet as an encoder."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from monai.networks.nets import ResNet
from torch import nn

from monai_temporal.networks.encoder import IMAGENET_MEAN, IMAGENET_STD, Encoder


class ResNetEncoder(Encoder):
    """A ResNet of four stages. A cell of its grid is 32 pixels wide, and its summary is the grid's mean.

    Args:
        depths: the number of blocks in each stage.
        widths: each stage's output channels.
        block: ``basic`` or ``bottleneck``.
        mean: what is subtracted from an image in [0, 1], for red, green and blue.
        std: what it is then divided by.

    Example:
        >>> summary, grid = ResNetEncoder(depths=[1, 1, 1, 1], widths=[4, 4, 8, 8])(torch.zeros(2, 1, 64, 96))
        >>> grid.shape
        torch.Size([2, 8, 2, 3])
    """

    def __init__(
        self,
        *,
        depths: Sequence[int],
        widths: Sequence[int],
        block: str = "basic",
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
    ) -> None:
        super().__init__(channels=widths[-1], stride=32, mean=mean, std=std)
        expansion = 4 if block == "bottleneck" else 1
        planes = [width // expansion for width in widths]
        net = ResNet(
            block, list(depths), planes, spatial_dims=2, conv1_t_stride=2, feed_forward=False, bias_downsample=False
        )
        self.stem = nn.Sequential(net.conv1, net.bn1, net.act, net.maxpool)
        self.blocks = nn.Sequential(net.layer1, net.layer2, net.layer3, net.layer4)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        grid = self.blocks(self.stem(self.normalise(images)))
        return grid.mean(dim=(2, 3)), grid

    def stages(self) -> list[nn.Module]:
        return [self.stem, *self.blocks]

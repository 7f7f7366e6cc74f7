"""Frozen features of a film's zones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from monai_temporal.networks.architecture import build_encoder
from monai_temporal.networks.pretrained import load_encoder


class ZoneFeatures(nn.Module):
    """A frozen encoder that maps zones (..., 1, size, size) to features (..., channels).

    Args:
        architecture: the encoder, as :func:`load_encoder` or :func:`wrap_encoder` describes it. It starts untrained.
        size: the side of a zone, in pixels.

    Example:
        >>> ZoneFeatures.pretrained("tiny-vit", size=16)(torch.zeros(2, 6, 1, 16, 16)).shape
        torch.Size([2, 6, 48])
    """

    def __init__(self, architecture: Mapping[str, Any], size: int = 128) -> None:
        super().__init__()
        self.architecture = dict(architecture)
        self.size = size
        self.encoder = build_encoder(architecture, (size, size)).requires_grad_(False)
        self.eval()

    @classmethod
    def pretrained(cls, name: str = "microsoft/resnet-18", size: int = 128) -> ZoneFeatures:
        """The network with an encoder's published weights.

        Args:
            name: as for :func:`load_encoder`. By default the paper's: ResNet-18 from ImageNet, with 512 features.
            size: the side of a zone, in pixels.
        """
        encoder, architecture = load_encoder(name, (size, size))
        network = cls(architecture, size)
        network.encoder.load_state_dict(encoder.state_dict())
        return network

    def forward(self, zones: torch.Tensor) -> torch.Tensor:
        summary, _ = self.encoder(zones.flatten(0, -4))
        return summary.unflatten(0, zones.shape[:-3])

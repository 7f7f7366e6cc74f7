"""Frozen features of a film's zones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from monai_temporal.networks.architecture import build_encoder
from monai_temporal.networks.pretrained import load_encoder


class ZoneFeatures(nn.Module):
    """A frozen encoder that maps zones (..., 1, size, size) to features (..., channels)."""

    def __init__(self, architecture: Mapping[str, Any], size: int = 128) -> None:
        super().__init__()
        self.architecture, self.size = dict(architecture), size
        self.encoder = build_encoder(architecture, (size, size)).requires_grad_(False)
        self.eval()

    @classmethod
    def pretrained(cls, name: str = "microsoft/resnet-18", size: int = 128) -> ZoneFeatures:
        """By default the paper's: ResNet-18 trained on ImageNet, which gives 512 features."""
        encoder, architecture = load_encoder(name, (size, size))
        network = cls(architecture, size)
        network.encoder.load_state_dict(encoder.state_dict())
        return network

    def forward(self, zones: torch.Tensor) -> torch.Tensor:
        return self.encoder(zones.flatten(0, -4))[0].unflatten(0, zones.shape[:-3])

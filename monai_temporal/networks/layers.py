"""Layers that the small networks over thumbnails share."""

from __future__ import annotations

from functools import lru_cache

import torch
from torch import nn


def conv_block(channels: int, features: int, *, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """A 3 x 3 convolution, batch norm and ReLU: (B, channels, H, W) to (B, features, H / stride, W / stride).

    Args:
        channels: the input's channels.
        features: the output's channels.
        stride: the convolution's step, in pixels.
        dilation: the distance between its taps, in pixels.
    """
    convolution = nn.Conv2d(channels, features, 3, stride, padding=dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(features), nn.ReLU(inplace=True))


def standardise(images: torch.Tensor) -> torch.Tensor:
    """Give each picture zero mean and unit variance.

    Args:
        images: (B, 1, H, W), in any range.
    """
    centred = images - images.mean(dim=(2, 3), keepdim=True)
    spread = centred.square().mean(dim=(2, 3), keepdim=True).sqrt()
    return centred / (spread + 1e-3)


def local_contrast(images: torch.Tensor) -> torch.Tensor:
    """Fine detail over its local strength, (B, 1, H, W): much the same under any exposure or window.

    Args:
        images: (B, 1, H, W), in any range.
    """
    with torch.autocast(images.device.type, enabled=False):
        images = standardise(images.float())
        detail = images - _blur(images, 2.0)
        strength = _blur(detail.abs(), 3.0)
        return detail / (strength + 0.02)


def _blur(images: torch.Tensor, sigma: float) -> torch.Tensor:
    """A Gaussian blur as two matrix products, which on small pictures is much faster than a convolution."""
    down = _gaussian_matrix(images.shape[-2], sigma, images.device)
    across = _gaussian_matrix(images.shape[-1], sigma, images.device)
    return down @ images @ across.T


@lru_cache(maxsize=64)
@torch.inference_mode(False)  # a training may use it later
def _gaussian_matrix(length: int, sigma: float, device: torch.device) -> torch.Tensor:
    positions = torch.arange(length, device=device, dtype=torch.float32)
    distances = (positions[:, None] - positions) / sigma
    weights = (-(distances**2) / 2).clamp_min(-30).exp()
    return weights / weights.sum(dim=1, keepdim=True)

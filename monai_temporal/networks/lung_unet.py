"""The residual U-Net that finds the lungs (Kerfoot et al., STACOM 2018, as built in MONAI)."""

from __future__ import annotations

import torch
from monai.networks.nets import UNet
from torch.nn import functional

FILM_SIZE = 192
"""The side of the square that a film is squeezed to, in training and in use."""


def squeeze_films(films: torch.Tensor) -> torch.Tensor:
    """Resize films to the square that the network is trained on, (B, C, `FILM_SIZE`, `FILM_SIZE`).

    Args:
        films: (B, C, H, W).
    """
    return functional.interpolate(films.float(), (FILM_SIZE, FILM_SIZE), mode="bilinear", antialias=True)


class LungUNet(UNet):
    """Films (B, 1, H, W) to logits (B, 3, H, W): background, the patient's right lung, the left lung.

    H and W are multiples of 32. Each film is standardised first, so its brightness and contrast don't matter. With
    five halvings the deepest layer sees the whole chest, and so can outline an opaque lung from the ribs around it.

    Example:
        >>> LungUNet()(torch.zeros(2, 1, 32, 32)).shape
        torch.Size([2, 3, 32, 32])
    """

    def __init__(self) -> None:
        super().__init__(
            spatial_dims=2,
            in_channels=1,
            out_channels=3,
            channels=(16, 32, 64, 96, 128, 192),
            strides=(2, 2, 2, 2, 2),
            num_res_units=2,
            act="RELU",
            norm="BATCH",
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        centred = x - x.mean(dim=(2, 3), keepdim=True)
        spread = centred.square().mean(dim=(2, 3), keepdim=True).sqrt()
        return self.model(centred / (spread + 1e-4))

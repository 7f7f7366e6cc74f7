"""Random changes of framing and exposure for whole batches of small pictures, (B, 1, S, S) in [0, 1].

They work on a batch at once, since MONAI's transforms, a picture at a time, would cost more than the tiny networks
that they feed. All draw from torch's global generator.
"""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F


def uniform(count: int, low: float, high: float) -> torch.Tensor:
    """One value for each picture, (B, 1, 1, 1).

    Args:
        count: the number of pictures, B.
        low: the least value.
        high: the greatest.
    """
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def log_uniform(count: int, low: float, high: float) -> torch.Tensor:
    """One value for each picture, (B, 1, 1, 1), whose logarithm is uniform.

    Args:
        count: the number of pictures, B.
        low: the least value, above zero.
        high: the greatest.
    """
    return uniform(count, math.log(low), math.log(high)).exp()


def chance(count: int, probability: float) -> torch.Tensor:
    """Whether each picture gets an effect, (B, 1, 1, 1).

    Args:
        count: the number of pictures, B.
        probability: that of True.
    """
    return torch.rand(count, 1, 1, 1) < probability


def pick(pool: torch.Tensor, count: int) -> torch.Tensor:
    """Draw pictures (count, 1, S, S) in [0, 1], and mirror half of them.

    Args:
        pool: bytes (N, 1, S, S).
        count: how many to draw, with replacement.
    """
    pictures = pool[torch.randint(len(pool), (count,))] / 255
    return torch.where(chance(count, 0.5), pictures.flip(-1), pictures)


def axes(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The x and y of pixel centres, from -1 to 1, shaped to broadcast over a batch.

    Args:
        size: a picture's side in pixels.
    """
    at = (torch.arange(size) + 0.5) * 2 / size - 1
    return at.view(1, 1, 1, -1), at.view(1, 1, -1, 1)


def sample(pictures: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Read each picture at given coordinates. Beyond -1 and 1 its edge is repeated.

    Args:
        pictures: (B, 1, S, S).
        x: coordinates that broadcast to (B, 1, H, W).
        y: likewise.
    """
    grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), dim=-1)
    return F.grid_sample(pictures, grid, padding_mode="border", align_corners=False)


def smooth_noise(count: int, size: int, cells: int) -> torch.Tensor:
    """A smooth random field for each picture, (count, 1, size, size).

    Args:
        count: the number of pictures.
        size: their side in pixels.
        cells: the number of bumps across.
    """
    spread = F.interpolate(torch.eye(cells)[None, None], (size, cells), mode="bicubic")[0, 0]
    return spread @ torch.randn(count, 1, cells, cells) @ spread.T


def soften(pictures: torch.Tensor, amount: torch.Tensor) -> torch.Tensor:
    """Mix in a 3 x 3 mean.

    Args:
        pictures: (B, 1, S, S).
        amount: the mean's share, (B, 1, 1, 1). A negative one sharpens.
    """
    padded = F.pad(pictures, [1, 1, 1, 1], mode="replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    mean = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9
    return pictures.lerp(mean, amount)


def reframe(pictures: torch.Tensor, size: int, *, zoom: tuple[float, float], shift: float) -> torch.Tensor:
    """Turn, stretch and move each picture a little.

    Args:
        pictures: (B, 1, S, S).
        size: the result's side in pixels.
        zoom: the least and the greatest magnification.
        shift: the largest shift each way, in halves of the side.
    """
    count = len(pictures)
    x, y = axes(size)
    angle = 0.09 * torch.randn(count, 1, 1, 1)
    scale = log_uniform(count, *zoom)
    stretch = log_uniform(count, 0.87, 1.15)
    u = (x * angle.cos() - y * angle.sin()) / (scale * stretch) + uniform(count, -shift, shift)
    v = (x * angle.sin() + y * angle.cos()) / (scale / stretch) + uniform(count, -shift, shift)
    outside = (u.abs() > 1) | (v.abs() > 1)
    border = outside & chance(count, 0.6)
    grey = uniform(count, -2, 1.5).clamp(0, 1)
    return torch.where(border, grey, sample(pictures, u, v))


def expose(pictures: torch.Tensor) -> torch.Tensor:
    """Change the shading, window, gamma, sharpness and noise.

    Args:
        pictures: (B, 1, S, S) in [0, 1].
    """
    count = len(pictures)
    size = pictures.shape[-1]
    pictures = pictures * (1 + uniform(count, 0, 0.12) * smooth_noise(count, size, 3))
    low = pictures.amin(dim=(2, 3), keepdim=True)
    high = pictures.amax(dim=(2, 3), keepdim=True)
    pictures = (pictures - low) / (high - low + 1e-3)
    black = uniform(count, -0.3, 0.2)
    white = uniform(count, 0.9, 1.35)
    gamma = log_uniform(count, 0.5, 2.0)
    pictures = ((pictures - black) / (white - black)).clamp(1e-4, 1) ** gamma
    pictures = soften(pictures, uniform(count, -1.2, 1.0))
    return (pictures + log_uniform(count, 0.0005, 0.02) * torch.randn_like(pictures)).clamp(0, 1)


def add_clutter(pictures: torch.Tensor, markers: torch.Tensor) -> torch.Tensor:
    """Lay letters, rulers and arrows over some pictures.

    Args:
        pictures: (B, 1, S, S) in [0, 1].
        markers: bytes (N, 1, S, S) to draw from, white on black.
    """
    count = len(pictures)
    ink = chance(count, 0.8).float()
    return pictures.lerp(ink, pick(markers, count) * chance(count, 0.35))


def add_borders(pictures: torch.Tensor, *, widest: float) -> torch.Tensor:
    """Cover the edges of some pictures with black, white or grey.

    Args:
        pictures: (B, 1, S, S) in [0, 1].
        widest: the largest share of the side that one border covers.
    """
    count = len(pictures)
    x, y = axes(pictures.shape[-1])
    left = 1 - 2 * uniform(count, -widest / 2, widest)
    right = 1 - 2 * uniform(count, -widest / 2, widest)
    top = 1 - 2 * uniform(count, -widest / 2, widest)
    bottom = 1 - 2 * uniform(count, -widest / 2, widest)
    outside = (x < -left) | (x > right) | (y < -top) | (y > bottom)
    border = outside & chance(count, 0.25)
    grey = uniform(count, -1.5, 2).clamp(0, 1)
    return torch.where(border, grey, pictures)

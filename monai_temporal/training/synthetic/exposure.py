"""Random changes of framing and exposure for whole batches of small pictures, (B, 1, S, S) in [0, 1].

They work on a batch at once, since MONAI's transforms, a picture at a time, would cost more than the tiny networks
that they feed. All draw from torch's global generator.
"""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F


def uniform(count: int, low: float, high: float) -> torch.Tensor:
    """One value for each picture, (B, 1, 1, 1)."""
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def log_uniform(count: int, low: float, high: float) -> torch.Tensor:
    return uniform(count, math.log(low), math.log(high)).exp()


def chance(count: int, probability: float) -> torch.Tensor:
    return torch.rand(count, 1, 1, 1) < probability


def pick(pool: torch.Tensor, count: int) -> torch.Tensor:
    """Draw pictures from a pool of bytes, and mirror half of them."""
    pictures = pool[torch.randint(len(pool), (count,))] / 255
    return torch.where(chance(count, 0.5), pictures.flip(-1), pictures)


def axes(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The x and y of pixel centres, from -1 to 1, shaped to broadcast over a batch."""
    at = (torch.arange(size) + 0.5) * 2 / size - 1
    return at.view(1, 1, 1, -1), at.view(1, 1, -1, 1)


def sample(pictures: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), dim=-1)
    return F.grid_sample(pictures, grid, padding_mode="border", align_corners=False)


def smooth_noise(count: int, size: int, cells: int) -> torch.Tensor:
    spread = F.interpolate(torch.eye(cells)[None, None], (size, cells), mode="bicubic")[0, 0]
    return spread @ torch.randn(count, 1, cells, cells) @ spread.T


def soften(pictures: torch.Tensor, amount: torch.Tensor) -> torch.Tensor:
    """Mix in a 3 x 3 mean. A negative `amount` sharpens."""
    padded = F.pad(pictures, [1] * 4, mode="replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return pictures.lerp((rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9, amount)


def reframe(pictures: torch.Tensor, size: int, *, zoom: tuple[float, float], shift: float) -> torch.Tensor:
    """Turn, stretch and move each picture a little."""
    count, (x, y) = len(pictures), axes(size)
    angle, scale, stretch = (
        0.09 * torch.randn(count, 1, 1, 1),
        log_uniform(count, *zoom),
        log_uniform(count, 0.87, 1.15),
    )
    u = (x * angle.cos() - y * angle.sin()) / (scale * stretch) + uniform(count, -shift, shift)
    v = (x * angle.sin() + y * angle.cos()) / (scale / stretch) + uniform(count, -shift, shift)
    outside = (u.abs() > 1) | (v.abs() > 1)
    return torch.where(outside & chance(count, 0.6), uniform(count, -2, 1.5).clamp(0, 1), sample(pictures, u, v))


def expose(pictures: torch.Tensor) -> torch.Tensor:
    """Change the shading, window, gamma, sharpness and noise."""
    count, size = len(pictures), pictures.shape[-1]
    pictures = pictures * (1 + uniform(count, 0, 0.12) * smooth_noise(count, size, 3))
    low, high = pictures.amin(dim=(2, 3), keepdim=True), pictures.amax(dim=(2, 3), keepdim=True)
    pictures = (pictures - low) / (high - low + 1e-3)
    black, white = uniform(count, -0.3, 0.2), uniform(count, 0.9, 1.35)
    pictures = ((pictures - black) / (white - black)).clamp(1e-4, 1) ** log_uniform(count, 0.5, 2.0)
    pictures = soften(pictures, uniform(count, -1.2, 1.0))
    return (pictures + log_uniform(count, 0.0005, 0.02) * torch.randn_like(pictures)).clamp(0, 1)


def add_clutter(pictures: torch.Tensor, markers: torch.Tensor) -> torch.Tensor:
    """Lay letters, rulers and arrows from the pool `markers` over some pictures."""
    count = len(pictures)
    ink = chance(count, 0.8).float()
    return pictures.lerp(ink, pick(markers, count) * chance(count, 0.35))


def add_borders(pictures: torch.Tensor, *, widest: float) -> torch.Tensor:
    """Cover the edges of some pictures with black, white or grey, each by up to `widest` of the side."""
    count, (x, y) = len(pictures), axes(pictures.shape[-1])
    left, right, top, bottom = (1 - 2 * uniform(count, -widest / 2, widest) for _ in range(4))
    outside = (x < -left) | (x > right) | (y < -top) | (y > bottom)
    return torch.where(outside & chance(count, 0.25), uniform(count, -1.5, 2).clamp(0, 1), pictures)

"""Wider views of one or two legs, grown from joint crops, so that each joint's box is known.

A box here is (centre x, centre y, half width, half height), where the picture runs from -1 to 1 on both axes.
"""

from __future__ import annotations

import torch

from monai_temporal.training.synthetic.exposure import (
    axes,
    chance,
    log_uniform,
    pick,
    sample,
    smooth_noise,
    soften,
    uniform,
)

NO_JOINT = 100.0
"""The centre x of a joint that isn't there."""


def _extend(crops: torch.Tensor, u: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Sample crops at (u, v), carrying the bones on as narrowing shafts above and below.

    The real rows end at a random height, so that the seam says nothing about the box.
    """
    count = len(crops)
    real = v.clamp(-uniform(count, 0.7, 1.0), uniform(count, 0.7, 1.0))
    beyond = (v - real).abs()
    shaft = uniform(count, 0.45, 0.85)
    narrowing = shaft + (1 - shaft) / (1 + beyond * uniform(count, 1.0, 3.0))
    return sample(crops, (u + beyond * uniform(count, -0.12, 0.12)) / narrowing, real)


def _thickness(u: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """1 over the bones, falling through the soft tissue to 0 at a wavy skin line."""
    count = len(u)

    def skin() -> torch.Tensor:
        wave = uniform(count, 0, 0.2) * (v * uniform(count, 0.5, 1.6) + uniform(count, 0, 6.3)).sin()
        half_width = log_uniform(count, 1.0, 2.2)
        taper = uniform(count, -0.05, 0.15) * v.clamp(-3, 3)
        return (half_width + wave - taper).clamp_min(0.95)

    inner = uniform(count, 0.7, 0.9)
    left_skin = skin()
    right_skin = skin()
    outer = torch.where(u < 0, left_skin, right_skin)
    depth = ((u.abs() - inner) / (outer - inner)).clamp(0, 1)
    rounded = uniform(count, 0, 1)
    return (1 - depth).lerp((1 - depth.square()).sqrt(), rounded)


def draw_leg(crops: torch.Tensor, boxes: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Draw joint crops as legs on black.

    Args:
        crops: (B, 1, S, S) in [0, 1].
        boxes: (B, 4), where each goes.
        x: the picture's coordinates, which broadcast to (B, 1, size, size).
        y: likewise.
    """
    count = len(crops)
    size = x.shape[-1]
    centre_x, centre_y, half_width, half_height = boxes.view(count, 4, 1, 1).split(1, dim=1)
    shrinkage = crops.shape[-1] / (size * (half_width * half_height).sqrt())
    crops = soften(crops, (shrinkage - 1.2).clamp(0, 1))  # against aliasing
    low = crops.amin(dim=(2, 3), keepdim=True)
    high = crops.amax(dim=(2, 3), keepdim=True)
    darkest = uniform(count, -0.1, 0.55).clamp_min(0)
    stretched = (crops - low) / (high - low + 1e-3)
    crops = darkest.lerp(torch.ones(1), stretched)
    across = (x - centre_x) / half_width
    down = (y - centre_y) / half_height
    angle = 0.09 * torch.randn(count, 1, 1, 1)
    u = across * angle.cos() - down * angle.sin()
    v = across * angle.sin() + down * angle.cos()
    texture = 1 + uniform(count, 0, 0.03) * smooth_noise(count, size, 14)
    return _extend(crops, u, v) * _thickness(u, v) * texture


def draw_legs(pool: torch.Tensor, boxes: torch.Tensor, size: int, *, cut: float = 0.0) -> torch.Tensor:
    """Pictures (B, 1, size, size) of one or two legs.

    Args:
        pool: joint crops to draw from, as bytes (N, 1, S, S).
        boxes: (B, 2, 4), where the joints go. The second may be `NO_JOINT`.
        size: the pictures' side in pixels.
        cut: the share of films that end near the first joint. Their last row or column is repeated from there on, as
            when a window reaches past a film's edge, or a plain border follows, as after collimation.
    """
    count = len(boxes)
    x, y = axes(size)
    centre_x, centre_y, half_width, half_height = boxes[:, 0].reshape(count, 4, 1, 1).split(1, dim=1)
    is_cut = chance(count, cut)
    paired = boxes[:, 1, 0] != NO_JOINT
    is_crop = chance(count, 0.3)
    is_whole = ~is_cut | paired.view(-1, 1, 1, 1)
    room = torch.where(is_whole, 1e3, 0.0)  # puts a whole film's edges far outside the picture

    def reach(low: float, high: float) -> torch.Tensor:
        return torch.where(is_crop, 1.0, uniform(count, low, high)) + room

    left = centre_x - half_width * reach(0.8, 2.0)
    right = centre_x + half_width * reach(0.8, 2.0)
    top = centre_y - half_height * reach(0.15, 1.3)
    bottom = centre_y + half_height * reach(0.35, 1.4)
    film_x = x.clamp(left, right)
    film_y = y.clamp(top, bottom)
    pictures = draw_leg(pick(pool, count), boxes[:, 0], film_x, film_y)
    if paired.any():
        second = draw_leg(pick(pool, int(paired.sum())), boxes[paired, 1], film_x[paired], film_y[paired])
        pictures[paired] = pictures[paired].maximum(second)
    if not cut:
        return pictures
    border = ((film_x != x) | (film_y != y)) & chance(count, 0.3)
    return torch.where(border, uniform(count, -1.5, 2).clamp(0, 1), pictures)


def _stack(*values: torch.Tensor) -> torch.Tensor:
    return torch.cat(values, dim=1).flatten(1)


def window_boxes(count: int, best: float) -> torch.Tensor:
    """Boxes (B, 2, 4) as a detector meets them: half anywhere at any size, half near the middle at the size `best`.

    Args:
        count: the number of pictures, B.
        best: a joint's side as a share of the picture's.
    """
    near = chance(count, 0.5)
    size = torch.where(near, best * log_uniform(count, 0.8, 1.25), best * log_uniform(count, 0.45, 1.6))
    stretch = torch.where(near, log_uniform(count, 0.85, 1.18), log_uniform(count, 0.72, 1.35))
    x = uniform(count, -1, 1) * torch.where(near, 0.18, 0.6)
    y = uniform(count, -1, 1) * torch.where(near, 0.18, 0.85)
    width = size * stretch
    height = size / stretch
    paired = chance(count, 0.3) & ~near
    beside = torch.where(paired, x - x.sign() * width * uniform(count, 2.1, 3.6), NO_JOINT)
    second = _stack(beside, y + height * uniform(count, -0.3, 0.3), width, height)
    return torch.stack([_stack(x, y, width, height), second], dim=1)


def film_boxes(count: int) -> torch.Tensor:
    """Boxes (B, 2, 4) as on a film squeezed into a square: a band, a whole knee or a whole leg, or two of them.

    Args:
        count: the number of pictures, B.
    """
    paired = chance(count, 0.4)
    width = torch.where(paired, log_uniform(count, 0.17, 0.48), log_uniform(count, 0.28, 1.1))
    height = torch.where(chance(count, 0.55), log_uniform(count, 0.7, 2.0), log_uniform(count, 0.1, 0.8))
    y = uniform(count, -1, 1) * (0.25 + 0.3 * height.clamp_max(1))
    paired_x = -width.lerp(1 - width, uniform(count, 0.15, 1))
    single_x = uniform(count, -0.8, 0.8) * (1.1 - width)
    x = torch.where(paired, paired_x, single_x)
    beside = torch.where(paired, -x + uniform(count, -0.08, 0.08), NO_JOINT)
    second = _stack(beside, y + height * uniform(count, -0.2, 0.2), width, height)
    return torch.stack([_stack(x, y, width, height), second], dim=1)

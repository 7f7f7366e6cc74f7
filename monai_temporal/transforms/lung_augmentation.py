"""Augmentation for the lung segmenter: what a ward does to a chest film, drawn for a whole batch on its device."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.transforms import MapTransform, Randomizable, Transform
from torch.nn import functional

from monai_temporal.utils.errors import InputError


class _Draws:
    """Random numbers for each film of a batch (B, 1, H, W), shaped to broadcast against it."""

    def __init__(self, films: torch.Tensor, seed: int, strength: float) -> None:
        self.count = len(films)
        self.size = films.shape[2:]
        self.strength = strength
        self.options: dict[str, Any] = {
            "device": films.device,
            "generator": torch.Generator(films.device).manual_seed(seed),
        }
        self.y = torch.linspace(-1, 1, self.size[0], device=films.device)[:, None]
        self.x = torch.linspace(-1, 1, self.size[1], device=films.device)[None, :]

    def between(self, low: float, high: float) -> torch.Tensor:
        empty = torch.empty(self.count, 1, 1, 1, device=self.options["device"])
        return empty.uniform_(low, high, generator=self.options["generator"])

    def chance(self, probability: float) -> torch.Tensor:
        """Whether each film gets an effect. `strength` scales the probability."""
        return self.between(0, 1) < probability * self.strength

    def field(self, cells: int, channels: int = 1) -> torch.Tensor:
        """Smooth noise with about `cells` bumps across, and a spread of about one."""
        knots = torch.randn(self.count, channels, cells, cells, **self.options)
        return functional.interpolate(knots, self.size, mode="bilinear", align_corners=True)

    def box(self, width: torch.Tensor, height: torch.Tensor) -> torch.Tensor:
        """True within a box at a random place, with these half sides."""
        in_columns = (self.x - self.between(-1, 1)).abs() < width
        in_rows = (self.y - self.between(-1, 1)).abs() < height
        return in_columns & in_rows


def _blur(films: torch.Tensor, factor: int) -> torch.Tensor:
    small = functional.avg_pool2d(films, factor, ceil_mode=True)
    small = functional.avg_pool2d(small, 3, stride=1, padding=1, count_include_pad=False)
    return functional.interpolate(small, films.shape[2:], mode="bilinear")


def _opacify(films: torch.Tensor, lungs: torch.Tensor, draw: _Draws) -> torch.Tensor:
    """Raise patches of lung towards the brightness of soft tissue. Ribs stay faintly visible, as in consolidation."""
    spread, mean = torch.std_mean(films, dim=(2, 3), keepdim=True)
    tissue = mean + spread * draw.between(0.3, 1.2)
    where = draw.field(4) + 0.5 * draw.field(12) + 0.3 * draw.field(40) + draw.y * draw.between(0, 2)
    near_lungs = (2 * _blur(lungs.sum(dim=1, keepdim=True), 8)).clamp(max=1)
    patches = (1.5 * where + draw.between(-2, 3)).sigmoid()
    density = patches * near_lungs * draw.between(0.4, 1) * draw.chance(0.45)
    smooth = _blur(films, 2)
    brightening = (tissue - smooth).clamp(min=0)
    lost_detail = (films - smooth) * draw.between(0, 0.7)
    return films + density * (brightening - lost_detail)


def _move(films: torch.Tensor, lungs: torch.Tensor, draw: _Draws) -> tuple[torch.Tensor, torch.Tensor]:
    """Mirror, turn, scale, shift and bend. A mirrored film swaps its lungs, so the label follows the picture's side."""
    mirrored = draw.between(0, 1) < 0.25
    wide = draw.chance(0.15)
    angle = draw.between(-1, 1) * math.radians(10) * (1 + 2 * draw.chance(0.15))
    zoom = draw.between(-0.22, 0.2) + wide * draw.between(0, 0.4)
    aspect = draw.between(-0.12, 0.12) * (1 + 1.5 * wide)
    x = (draw.x + draw.between(-0.14, 0.14)) * (zoom + aspect).exp() * (1 - 2 * mirrored)
    y = (draw.y + draw.between(-0.14, 0.14)) * (zoom - aspect).exp()
    grid = torch.cat([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()], dim=1)
    grid = grid + _blur(draw.field(5, channels=2), 8) * draw.between(0, 0.06)
    layers = torch.cat([films, torch.where(mirrored, lungs.flip(1), lungs)], dim=1)
    moved = functional.grid_sample(layers, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=True)
    outside = grid.abs().amax(dim=1, keepdim=True) > 1
    has_border = draw.between(0, 1) < 0.7
    border_grey = draw.between(0, 1) * draw.chance(0.3)
    framed = torch.where(outside & has_border, border_grey, moved[:, :1])
    return framed, moved[:, 1:] * ~outside


def _add_devices(films: torch.Tensor, draw: _Draws) -> torch.Tensor:
    """Tubes and leads, which are the contour lines of a smooth field, and a dense box such as a pacemaker."""
    for _ in range(2):
        field = _blur(draw.field(4), 16)
        thickness = draw.between(0.01, 0.04)
        line = (1 - (field / thickness).square()).clamp(min=0)
        films = films + line * draw.between(0.05, 0.35) * draw.chance(0.25)
    box = draw.box(draw.between(0.04, 0.16), draw.between(0.04, 0.16))
    return films + box * draw.between(0.1, 0.6) * draw.chance(0.25)


def _expose(films: torch.Tensor, draw: _Draws) -> torch.Tensor:
    """Another maker's processing: local contrast, shading, tone curve, window, sharpness and noise."""
    detail = films - _blur(films, 8)
    films = films + detail * draw.between(-0.4, 1.5) * draw.chance(0.4)
    films = films - (_blur(films, 24) - 0.5) * draw.between(0, 0.6) * draw.chance(0.25)
    shading = 1 + draw.field(3) * draw.between(0, 0.2) * draw.chance(0.6)
    films = (films * shading).clamp(0, 1)
    gamma = (draw.between(-0.7, 0.7) * draw.chance(0.8)).exp()
    films = films**gamma
    films = films + (2 * math.pi * films).sin() * draw.between(-0.12, 0.15) * draw.chance(0.5)
    black = draw.between(0, 0.25) * draw.chance(0.25)
    white = 1 - draw.between(0, 0.3) * draw.chance(0.25)
    films = ((films - black) / (white - black)).clamp(0, 1)
    films = torch.where(draw.chance(0.15), _blur(films, 1), films)
    return films + torch.randn(films.shape, **draw.options) * draw.between(0, 0.03) * draw.chance(0.3)


def _annotate(films: torch.Tensor, draw: _Draws) -> torch.Tensor:
    """Burnt-in lettering, as a box of strokes, and a black or white label over part of the film."""
    strokes = draw.box(draw.between(0.04, 0.3), draw.between(0.02, 0.08)) & (draw.field(80) > 0.2)
    label = draw.box(draw.between(0.04, 0.25), draw.between(0.03, 0.15))
    films = torch.where(strokes & draw.chance(0.3), draw.between(-0.5, 3), films)
    return torch.where(label & draw.chance(0.15), draw.between(-1, 2), films).clamp(0, 1)


class RandWardFilms(Randomizable, Transform):
    """Make a batch of chest films look like a ward's: opaque, askew, cluttered and exposed in another way.

    Args:
        strength: scales the probability of each effect. At zero only moderate movement is left.

    Example:
        >>> augment = RandWardFilms().set_random_state(0)
        >>> films, lungs = augment(torch.full((2, 1, 96, 96), 0.5), torch.zeros(2, 2, 96, 96))
        >>> films.shape, lungs.shape
        (torch.Size([2, 1, 96, 96]), torch.Size([2, 2, 96, 96]))
    """

    def __init__(self, strength: float = 1.0) -> None:
        if strength < 0:
            raise InputError(f"strength can't be negative, got {strength}")
        self.strength = strength

    def __call__(self, films: torch.Tensor, lungs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:  # type: ignore[override]
        """Augment a batch, and move its lungs with it.

        Args:
            films: (B, 1, H, W) in [0, 1].
            lungs: each pixel's share of right and left lung, (B, 2, H, W) in [0, 1].
        """
        draw = _Draws(films, self.R.randint(2**31), self.strength)
        films = _opacify(films, lungs, draw)
        films, lungs = _move(films, lungs, draw)
        films = _add_devices(films, draw)
        films = _expose(films, draw)
        films = _annotate(films, draw)
        return films, lungs


class RandWardFilmsd(Randomizable, MapTransform):
    """Dictionary form of `RandWardFilms`, for a batch.

    Args:
        image_key: the films (B, 1, H, W).
        lungs_key: each pixel's share of right and left lung (B, 2, H, W).
        strength: scales the probability of each effect.

    Example:
        >>> batch = {"image": torch.full((2, 1, 96, 96), 0.5), "lungs": torch.zeros(2, 2, 96, 96)}
        >>> RandWardFilmsd().set_random_state(0)(batch)["image"].shape
        torch.Size([2, 1, 96, 96])
    """

    def __init__(self, image_key: str = "image", *, lungs_key: str = "lungs", strength: float = 1.0) -> None:
        MapTransform.__init__(self, (image_key, lungs_key))
        self.augment = RandWardFilms(strength)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.augment.set_random_state(state=self.R)
        image_key, lungs_key = self.keys
        films, lungs = self.augment(data[image_key], data[lungs_key])
        return {**data, image_key: films, lungs_key: lungs}

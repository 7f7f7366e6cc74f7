"""Drawn pictures that are no radiographs, and the markers that radiographs carry."""

from __future__ import annotations

import string
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIDE = 128


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _words(rng: Generator, length: int) -> str:
    return "".join(rng.choice(list(string.ascii_letters + string.digits + " " * 12), length))


def _picture(values: np.ndarray) -> Image.Image:
    greys = 255 * (values - values.min()) / (np.ptp(values) + 1e-9)
    return Image.fromarray(greys.astype(np.uint8))


def _plain(rng: Generator) -> Image.Image:
    return Image.new("L", (SIDE, SIDE), int(np.clip(rng.integers(-150, 400), 0, 255)))


def _corners(rng: Generator, radius: float) -> list[float]:
    centre = rng.uniform(0, SIDE, 2)
    half = radius * np.exp(rng.normal(0, 0.45, 2))
    return [*(centre - half), *(centre + half)]


def _clouds(rng: Generator) -> Image.Image:
    """Noise with a power-law spectrum, from white to smooth, sometimes streaked or folded into ridges."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE) * np.exp(rng.normal(0, 0.8)))
    spectrum = np.fft.rfft2(rng.normal(size=(SIDE, SIDE))) / (frequency + 1 / SIDE) ** rng.uniform(0, 3.2)
    values = np.fft.irfft2(spectrum)
    values = (values - values.mean()) / values.std()
    variants = [values, values, np.abs(values), np.tanh(4 * values)]
    return _picture(variants[rng.integers(4)])


def _waves(rng: Generator) -> Image.Image:
    """A ramp, a glow, rings, stripes or a grid."""
    x, y = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j] + rng.normal(0, 0.3, (2, 1, 1))
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.integers(2) * np.pi / 2
    u = x * np.cos(angle) + y * np.sin(angle)
    v = y * np.cos(angle) - x * np.sin(angle)
    rate = np.exp(rng.uniform(-0.5, 3.8))
    stripes = np.sin(rate * u)
    rings = np.cos(rate * np.hypot(u, v))
    grid = stripes * np.sin(rate * v)
    patterns = [stripes, rings, grid]
    values = patterns[rng.integers(3)]
    return _picture(np.tanh(values * rng.choice([0.5, 8])))


def _shapes(rng: Generator) -> Image.Image:
    """Overlapping shaded shapes of all sizes, whose statistics are near those of photographs ("dead leaves")."""
    picture = _clouds(rng) if rng.random() < 0.5 else _plain(rng)
    draw = ImageDraw.Draw(picture)
    count = int(np.exp(rng.uniform(0, 5)))
    log_radii = rng.uniform(0.5, 3.9, count) if count > 8 else rng.uniform(2.5, 4, count)
    largest_first = np.sort(np.exp(log_radii))[::-1]
    for radius in largest_first:
        box = _corners(rng, radius)
        grey = int(rng.integers(256))
        shape = rng.integers(4)
        if shape == 0:
            draw.ellipse(box, fill=grey)
        elif shape == 1:
            draw.rectangle(box, fill=grey)
        elif shape == 2:
            vertices = box[:2] + rng.uniform(0, 2.5 * radius, (5, 2))
            draw.polygon(vertices.ravel().tolist(), fill=grey)
        else:
            draw.line(rng.uniform(0, SIDE, 4).tolist(), fill=grey, width=int(1 + radius / 4))
    picture = picture.filter(ImageFilter.GaussianBlur(float(np.exp(rng.uniform(-2, 1.5)))))
    return Image.blend(picture, _clouds(rng), rng.uniform(0, 0.6))


def _object(rng: Generator) -> Image.Image:
    """A textured thing on a plain ground, often symmetrical: as near to a scan of something else as a drawing gets."""
    mask = Image.new("L", (SIDE, SIDE))
    for _ in range(rng.integers(1, 4)):
        centre = rng.normal(SIDE / 2, 12, 2)
        half = rng.uniform(15, 62, 2)
        ImageDraw.Draw(mask).ellipse([*(centre - half), *(centre + half)], fill=255)
    foreground = _shapes(rng)
    background = _plain(rng)
    mask = mask.filter(ImageFilter.BoxBlur(rng.uniform(0, 4)))
    values = np.array(Image.composite(foreground, background, mask))
    if rng.random() < 0.5:
        values[:, SIDE // 2 :] = values[:, : SIDE // 2][:, ::-1]
    return Image.fromarray(values)


def _page(rng: Generator) -> Image.Image:
    """Lines of text, with or without panels."""
    picture = _plain(rng)
    draw = ImageDraw.Draw(picture)
    size = int(np.exp(rng.uniform(1.6, 3.4)))
    ink = 0 if np.asarray(picture).mean() > 128 else 255
    for _ in range(rng.integers(6) * rng.integers(2)):
        draw.rectangle(_corners(rng, rng.uniform(5, 40)), fill=int(rng.integers(256)), outline=ink)
    left = rng.uniform(0, 25)
    first_line = rng.uniform(0, 30)
    last_line = rng.uniform(60, SIDE)
    line_spacing = size * rng.uniform(1.1, 2.5)
    for top in np.arange(first_line, last_line, line_spacing):
        draw.text((left, top), _words(rng, int(rng.integers(1, 220 // size))), fill=ink, font=_font(size))
    return picture


def _curves(rng: Generator) -> Image.Image:
    """Wandering lines or bars in a frame."""
    picture = _plain(rng)
    draw = ImageDraw.Draw(picture)
    xs = np.linspace(14, SIDE - 10, rng.integers(4, 40))
    draw.rectangle([12, 10, SIDE - 8, SIDE - 14], outline=int(rng.integers(256)))
    for _ in range(rng.integers(1, 4)):
        ys = np.clip(rng.uniform(30, 100) + rng.normal(0, 8, len(xs)).cumsum(), 10, 110)
        grey = int(rng.integers(256))
        if rng.random() < 0.6:
            draw.line(list(zip(xs, ys, strict=True)), fill=grey, width=int(rng.integers(1, 4)))
        else:
            for x, y in zip(xs, ys, strict=True):
                draw.rectangle([x, y, x + 70 / len(xs), SIDE - 14], fill=grey)
    return picture


def draw_other(rng: Generator) -> Image.Image:
    """A grey picture, 128 pixels square, that is no radiograph: clouds, waves, shapes, an object, a page or a chart.

    Args:
        rng: draws it.
    """
    painters = [_clouds, _waves, _shapes, _object, _page, _curves]
    chosen = rng.choice(len(painters), p=[0.15, 0.08, 0.4, 0.22, 0.08, 0.07])
    return painters[chosen](rng)


def draw_markers(rng: Generator) -> Image.Image:
    """Letters near the edges, and perhaps a line, a row of beads or a label's patch: white on black.

    Args:
        rng: draws them.
    """
    picture = Image.new("L", (SIDE, SIDE))
    draw = ImageDraw.Draw(picture)
    for _ in range(rng.integers(1, 4)):
        size = int(rng.integers(5, 16))
        at = rng.uniform(0, SIDE - 10), rng.choice([rng.uniform(0, 20), rng.uniform(95, SIDE - 8)])
        draw.text(at, _words(rng, int(rng.integers(1, 60 // size))), fill=255, font=_font(size))
    if rng.random() < 0.3:
        draw.line(rng.uniform(0, SIDE, 4).tolist(), fill=int(rng.integers(80, 256)))
    if rng.random() < 0.2:
        x = rng.uniform(0, SIDE)
        for y in range(0, SIDE, rng.integers(5, 14)):
            draw.ellipse([x, y, x + 2, y + 2], fill=255)
    if rng.random() < 0.25:
        draw.rectangle(_corners(rng, 4), fill=255)
    return picture


def draw_pool(painter: Callable[[Generator], Image.Image], count: int, size: int, rng: Generator) -> torch.Tensor:
    """Draw pictures as bytes (count, 1, size, size).

    Args:
        painter: :func:`draw_other` or :func:`draw_markers`.
        count: how many to draw.
        size: their side in pixels.
        rng: is passed to `painter`.

    Example:
        >>> draw_pool(draw_other, 3, 32, np.random.default_rng(0)).shape
        torch.Size([3, 1, 32, 32])
    """
    pictures = [np.asarray(painter(rng).resize((size, size), Image.Resampling.BILINEAR)) for _ in range(count)]
    return torch.from_numpy(np.stack(pictures))[:, None]

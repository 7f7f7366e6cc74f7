"""Soft shapes on a grid, from which the phantoms are drawn."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, special


def grid(rows: int, columns: int, half_width: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates (x, y) of the pixel centres: the origin in the middle, x within `half_width`, y downwards.

    Args:
        rows: the picture's height in pixels.
        columns: its width in pixels.
        half_width: the x of its right edge. Pixels are square.
    """
    y, x = np.indices((rows, columns), dtype=np.float32)
    step = 2 * half_width / columns
    return (x - (columns - 1) / 2) * step, (y - (rows - 1) / 2) * step


def posed(
    x: np.ndarray, y: np.ndarray, rng: np.random.Generator, *, shift: float, degrees: float, zoom: float
) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates in a body that stands a little off centre, turned, and nearer or farther.

    Args:
        x: the picture's coordinates (H, W), from :func:`grid`.
        y: likewise.
        rng: draws the pose.
        shift: the largest shift each way, in the unit of `x`.
        degrees: the largest turn each way.
        zoom: the largest change of scale, as a share.
    """
    angle = np.radians(rng.uniform(-degrees, degrees))
    scale = 1 + rng.uniform(-zoom, zoom)
    cos = float(np.cos(angle) / scale)
    sin = float(np.sin(angle) / scale)
    x = x - rng.uniform(-shift, shift)
    y = y - rng.uniform(-shift, shift)
    return cos * x + sin * y, cos * y - sin * x


def inside(depth: np.ndarray, softness: float) -> np.ndarray:
    """One where `depth` is positive and zero where it is negative, with an edge `softness` wide.

    Args:
        depth: the signed distance into a shape, at each pixel.
        softness: in the unit of `depth`.
    """
    return special.expit(depth / softness)


def ellipse(x: np.ndarray, y: np.ndarray, width: float, height: float, softness: float = 0.03) -> np.ndarray:
    """One within an ellipse about the origin, and zero outside it.

    Args:
        x: coordinates (H, W).
        y: likewise.
        width: the half axis along x.
        height: the half axis along y.
        softness: the width of the edge, as a share of a half axis.
    """
    return inside(1 - np.hypot(x / width, y / height), softness)


def texture(rng: np.random.Generator, x: np.ndarray, y: np.ndarray, cells: int) -> np.ndarray:
    """A smooth random field of about unit spread that moves with the coordinates.

    Args:
        rng: draws the field.
        x: coordinates (H, W).
        y: likewise.
        cells: the number of blobs from -1 to 1.
    """
    field = rng.standard_normal((cells, cells), dtype=np.float32)
    return 1.5 * ndimage.map_coordinates(field, [(y + 1) * cells / 2, (x + 1) * cells / 2], order=1, mode="mirror")


def expose(density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A float32 film in [0, 1], with one exposure's gain, contrast and noise.

    Args:
        density: how much the body absorbs (H, W), from 0 to about 1.
        rng: draws the exposure.
    """
    gain = rng.uniform(0.85, 1.05)
    gamma = rng.uniform(0.85, 1.2)
    film = gain * density.clip(0, None) ** gamma
    noise = 0.012 * rng.standard_normal(film.shape, dtype=np.float32)
    return (film + noise).clip(0, 1).astype(np.float32)

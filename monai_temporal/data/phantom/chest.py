"""A drawn frontal chest film."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from monai_temporal.data.phantom.shapes import ellipse, expose, grid, inside, posed, texture


@dataclass(frozen=True)
class ChestFilm:
    """What :func:`draw_chest` gives.

    Args:
        pixels: (size, size) in [0, 1], bone bright.
        mask: (size, size): 0 for the background, 1 for the patient's right lung, 2 for the left.

    Example:
        >>> np.unique(draw_chest(0).mask).tolist()
        [0, 1, 2]
    """

    pixels: np.ndarray
    mask: np.ndarray


def draw_chest(patient: int, visit: int = 0, *, severity: float = 0.0, haze: float = 0.0, size: int = 128) -> ChestFilm:
    """Draw one visit's chest film.

    Args:
        patient: seeds the anatomy.
        visit: seeds the pose and the exposure.
        severity: from 0 to 1, how far consolidation has risen from the lung bases.
        haze: the density of a veil over the outer rim of the lungs. About 0.15 is plain to see.
        size: the film's side in pixels.

    Example:
        >>> clear = draw_chest(0, size=64)
        >>> ill = draw_chest(0, severity=0.8, size=64)
        >>> lungs = clear.mask > 0
        >>> bool(ill.pixels[lungs].mean() > clear.pixels[lungs].mean())
        True
    """
    body = np.random.default_rng([patient, 0])
    film = np.random.default_rng([patient, 1, visit])
    x, y = grid(size, size)
    x, y = posed(x, y, film, shift=0.04, degrees=3, zoom=0.04)
    x = x / body.uniform(0.9, 1.08)
    y = y / body.uniform(0.9, 1.08)

    right = _lung(-x, y, base=body.uniform(0.48, 0.6))
    left = _lung(x, y, base=body.uniform(0.48, 0.6))
    lungs = right + left
    density = _trunk(x, y, body)
    heart = ellipse(x - 0.1, y - 0.3, body.uniform(0.26, 0.36), 0.3, 0.06)
    aeration = 0.38 - 0.025 * texture(body, x, y, 40)
    density -= lungs * (1 - 0.8 * heart) * aeration
    density += _bones(x, y, body)

    scars = inside(texture(body, x, y, 9) - body.uniform(1.2, 2.6), 0.35)
    consolidation_top = 0.75 - 1.5 * severity
    consolidation = inside(y - consolidation_top + 0.12 * texture(body, x, y, 12), 0.08)
    rim = inside(np.hypot(x / 0.72, (y - 0.15) / 1.2) - 0.72, 0.08)
    opacity = 0.3 * np.maximum(consolidation, 0.6 * scars)
    veil = haze * rim * (1 - consolidation)
    density += lungs * (1 - heart) * (opacity + veil)

    mask = (right > 0.5) + 2 * (left > 0.5)
    return ChestFilm(expose(density, film), mask.astype(np.uint8))


def _lung(x: np.ndarray, y: np.ndarray, base: float) -> np.ndarray:
    """The lung on the side of positive x, down to a diaphragm whose dome is at `base`."""
    cage = ellipse(x - 0.27, y - 0.42, 0.47, 1.18, 0.02)
    return cage * inside(x - 0.1, 0.015) * inside(base + 1.1 * (x - 0.33) ** 2 - y, 0.012)


def _trunk(x: np.ndarray, y: np.ndarray, body: np.random.Generator) -> np.ndarray:
    shoulders = inside(y + 0.95 - 0.22 * np.abs(x), 0.03)
    flanks = inside(body.uniform(0.86, 0.96) + 0.4 * inside(-0.45 - y, 0.08) - np.abs(x), 0.025)
    trunk = np.maximum(shoulders * flanks, inside(0.25 - np.abs(x), 0.03))
    tissue = body.uniform(0.46, 0.56) + 0.1 * y + 0.1 * (1 - x**2) + 0.015 * texture(body, x, y, 5)
    return 0.05 + trunk * tissue


def _bones(x: np.ndarray, y: np.ndarray, body: np.random.Generator) -> np.ndarray:
    spine = inside(0.085 - np.abs(x), 0.015) * (0.11 + 0.025 * np.cos(42 * y))
    arcs = np.cos(body.uniform(32, 38) * (y - 0.55 * (np.abs(x) - 0.25) ** 2) + body.uniform(0, 6))
    ribs = 0.07 * inside(arcs - 0.35, 0.2) * ellipse(x, y - 0.25, 0.8, 1.12) * inside(0.65 - y, 0.08)
    clavicles = 0.1 * inside(0.025 - np.abs(y + 0.52 + 0.25 * np.abs(x)), 0.008) * inside(np.abs(x) - 0.1, 0.02)
    return spine + ribs + clavicles

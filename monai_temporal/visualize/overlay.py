"""Heat maps drawn over films."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image

from monai_temporal.transforms.crops import Crop


def heat_on_film(shape: Sequence[int], crops: Sequence[Crop], maps: np.ndarray) -> np.ndarray:
    """Put each crop's map (S, S) back where the crop lies on a film of `shape` (rows, columns)."""
    canvas = np.zeros(shape, np.float32)
    for crop, heat in zip(crops, maps, strict=True):
        x0, y0, x1, y1 = crop.box
        extent = len(heat) * np.array([-x0 / (x1 - x0), -y0 / (y1 - y0), (1 - x0) / (x1 - x0), (1 - y0) / (y1 - y0)])
        upright = Image.fromarray(np.ascontiguousarray(heat[:, ::-1] if crop.side == "L" else heat, np.float32))
        placed = upright.transform(
            (shape[1], shape[0]), Image.Transform.EXTENT, extent.tolist(), Image.Resampling.BILINEAR
        )
        canvas = np.maximum(canvas, np.asarray(placed))
    return canvas


def heat_colours(heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The colour (H, W, 3) of a `heat` map (H, W), from red to yellow, and how much (H, W, 1) it covers the film."""
    colour = np.stack([np.ones_like(heat), (2 * heat - 1).clip(0, 0.9), np.zeros_like(heat)], axis=-1)
    return colour, 0.55 * heat[..., None]


def colour_overlay(image: np.ndarray, heat: np.ndarray) -> Image.Image:
    """A grey film (H, W) in [0, 1] under a map (H, W) that runs from clear through red to yellow."""
    colour, cover = heat_colours(heat)
    return Image.fromarray(np.rint(255 * ((1 - cover) * image[..., None] + cover * colour)).astype(np.uint8))

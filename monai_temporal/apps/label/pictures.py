"""A film's pixels for the page, which sets the window itself."""

from __future__ import annotations

import copy
import io
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from monai_temporal.data.readers import ReadOptions
from monai_temporal.data.readers.dicom import decode_dicom
from monai_temporal.data.readers.formats import Format, format_of
from monai_temporal.data.readers.guard import guarded
from monai_temporal.data.readers.outliers import sample
from monai_temporal.transforms.prepare import PrepareFilm
from monai_temporal.visualize.overlay import heat_colours

_TOP = 2**16 - 1
_FURTHEST = 7
"""Values are kept up to this many widths of the file's window beyond it, which leaves that window 12 bits or more."""
_CLIPPED = 0.001
"""Where fewer of the pixels than this are pure black or white, the file's window has cut nothing off."""


class DeepFilm(NamedTuple):
    """A film at its own resolution and depth."""

    values: np.ndarray
    """uint16 (H, W), upright, with bone high."""
    black: float
    """The value that the file's own window shows as black."""
    white: float
    """The value that it shows as white."""


def deep_film(row: Mapping[str, Any], prepare: PrepareFilm) -> DeepFilm:
    """A film as it is meant to be seen, with the values that a DICOM file's window cuts off still there.

    Args:
        row: the manifest's.
        prepare: the bundle's, which turns negatives back.
    """
    whole = copy.copy(prepare)
    whole.exact = True
    shown = whole.read(row).image[0].numpy()
    some = sample(shown.ravel())
    if np.mean((some <= 0) | (some >= 1)) > _CLIPPED:
        stored = guarded(row["image"], lambda file: _stored_values(file, prepare.reader))
        if stored is not None and stored.shape == shown.shape:
            shown = _continued(shown, stored)
    low = min(float(shown.min()), 0.0)
    step = _TOP / (max(float(shown.max()), 1.0) - low)
    values = ((shown - np.float32(low)) * np.float32(step)).round().clip(0, _TOP).astype("<u2")
    return DeepFilm(values, -low * step, (1 - low) * step)


def _stored_values(file: BinaryIO, options: ReadOptions) -> np.ndarray | None:
    if format_of(file) != Format.DICOM:
        return None
    picture = decode_dicom(file, options)
    return picture.turn.apply(picture.values)


def _continued(shown: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Brightness (H, W) that goes on below 0 and above 1, at the slope that it has within the window."""
    some_shown = sample(shown.ravel())
    some_stored = sample(stored.ravel())
    within = (some_shown > 0) & (some_shown < 1)
    if len(np.unique(some_stored[within])) < 2:
        return shown
    slope, intercept = np.polyfit(some_stored[within], some_shown[within], 1)
    line = stored.astype(np.float32) * np.float32(slope) + np.float32(intercept)
    continued = np.where(shown <= 0, line.clip(-_FURTHEST, 0), shown)
    return np.where(shown >= 1, line.clip(1, 1 + _FURTHEST), continued)


def thumbnail(row: Mapping[str, Any], prepare: PrepareFilm, size: int) -> bytes:
    """The film of a manifest's `row`, as `prepare` reads it, as a PNG whose longer side is `size` pixels at most."""
    pixels = prepare.read(row).image[0].numpy()
    picture = Image.fromarray(np.rint(255 * pixels).astype(np.uint8))
    picture.thumbnail((size, size))
    return _png(picture)


def heat_layer(heat: np.ndarray) -> bytes:
    """A `heat` map (H, W) in [0, 1] as a PNG that is clear where there is no heat."""
    colour, cover = heat_colours(heat)
    return _png(Image.fromarray(np.rint(255 * np.concatenate([colour, cover], axis=-1)).astype(np.uint8)))


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()

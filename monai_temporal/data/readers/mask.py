"""Read a label mask, oriented as its film is."""

from __future__ import annotations

from functools import partial
from typing import BinaryIO

import numpy as np
from PIL import Image

from monai_temporal.data.readers.dicom import decode_dicom
from monai_temporal.data.readers.formats import Format, format_of
from monai_temporal.data.readers.guard import Refusal, guarded
from monai_temporal.data.readers.nifti import decode_nifti
from monai_temporal.data.readers.options import DEFAULT_OPTIONS, ReadOptions
from monai_temporal.data.readers.picture import Picture
from monai_temporal.data.readers.png import without_large_metadata
from monai_temporal.data.readers.raster import decode_raster, exif_turn, open_raster
from monai_temporal.utils.files import StrPath

MAX_LABELS = 16
_MAX_EDGE_SHARE = 0.2  # Of a soft binary mask's foreground, the share that may be neither dark nor bright.


def read_mask(path: StrPath, *, options: ReadOptions = DEFAULT_OPTIONS) -> np.ndarray:
    """uint8 (H, W) labels, upright. A binary mask is 0 and 1 however it was saved; other labels are kept.

    Args:
        path: a DICOM, NIfTI or ordinary picture file.
        options: the choices that settle what the header leaves open.

    Raises:
        UnusableImageError: for a file that can't be read, or that holds a picture and not labels.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Image.fromarray(np.array([[0, 255], [255, 255]], np.uint8)).save(f"{folder}/mask.png")
        ...     read_mask(f"{folder}/mask.png").tolist()
        [[0, 1], [1, 1]]
    """
    return guarded(path, partial(_read, options=options))


def _read(file: BinaryIO, options: ReadOptions) -> np.ndarray:
    match format_of(file):
        case Format.DICOM:
            picture = decode_dicom(file, options)
        case Format.NIFTI:
            picture = decode_nifti(file, options)
        case Format.RASTER:
            picture = _decode_raster(without_large_metadata(file))
    return picture.turn.apply(_labels(picture.values))


def _decode_raster(file: BinaryIO) -> Picture:
    image = open_raster(file)
    if image.mode == "P" and _indices_are_labels(image):
        return Picture(np.asarray(image), (image.height, image.width), turn=exif_turn(image))
    picture = decode_raster(file)
    if image.format == "JPEG" and 0 < picture.values.max() < 2 * MAX_LABELS:
        raise Refusal("JPEG compression blurs labels as small as these into each other: save the mask as PNG")
    return picture


def _indices_are_labels(image: Image.Image) -> bool:
    """They aren't in a black and white or soft-edged picture, whose palette an optimiser may put in any order."""
    colours = {colour for _, colour in image.convert("RGB").getcolors() or []}
    return len(colours) <= MAX_LABELS and colours != {(0, 0, 0), (255, 255, 255)}


def _labels(values: np.ndarray) -> np.ndarray:
    levels = np.unique(values)
    if not np.isfinite(levels).all():
        raise Refusal("some pixels are NaN or infinite")
    top = float(levels[-1])
    nearest = np.rint(levels)
    whole = len(levels) <= MAX_LABELS and np.allclose(levels, nearest, atol=0.01) and nearest[0] >= 0
    if whole and top <= 2.01:
        return np.rint(values).astype(np.uint8)
    several_labels = whole and top < MAX_LABELS and len(levels) > 2
    if not several_labels and top > 0 and _is_binary(values, top, exact=whole):
        return (values > top / 2).astype(np.uint8)
    if whole and top <= 255:
        return np.rint(values).astype(np.uint8)
    raise Refusal(f"it isn't a mask: it has {len(levels)} grey levels, which are neither binary nor a few labels")


def _is_binary(values: np.ndarray, top: float, *, exact: bool) -> bool:
    """Whether all lies near 0 or near `top`, but for the thin edge that JPEG or resampling leaves."""
    between = np.count_nonzero((values > 0.2 * top) & (values < 0.8 * top))
    allowed_share = 0.05 if exact else _MAX_EDGE_SHARE
    return bool(between <= allowed_share * np.count_nonzero(values > top / 2))

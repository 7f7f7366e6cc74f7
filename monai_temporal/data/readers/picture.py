"""What every format's reader hands back, and the geometry and grey scale that they share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from monai_temporal.data.readers.outliers import own_range

Shape = tuple[int, int]


class Turn(NamedTuple):
    """The steps, in order, that set a stored array upright."""

    transpose: bool = False
    upside_down: bool = False
    mirrored: bool = False

    def apply(self, array: np.ndarray) -> np.ndarray:
        array = array.T if self.transpose else array
        return np.ascontiguousarray(array[:: -1 if self.upside_down else 1, :: -1 if self.mirrored else 1])


@dataclass(frozen=True)
class Picture:
    """A 2D array in the file's own orientation, perhaps decoded at a lower resolution.

    Args:
        values: (h, w), stored values or brightness.
        shape: the rows and columns at full resolution.
        step: how many full-resolution pixels lie between two neighbours in `values`.
        offset: where the picture's edge lies in `values`, in its pixels. Wavelet levels are off centre.
        aspect: a pixel's height over its width.
        spacing: a pixel's width in millimetres.
    """

    values: np.ndarray
    shape: Shape
    step: int = 1
    offset: float = 0.0
    aspect: float = 1.0
    spacing: float | None = None
    turn: Turn = Turn()  # noqa: RUF009
    side: str = ""
    view: str = ""
    body_part: str = ""


def square_shape(shape: Shape, aspect: float) -> Shape:
    """The size with square pixels. The finer axis shrinks, so no file can ask for more memory than it declares."""
    return round(shape[0] * min(aspect, 1)), round(shape[1] / max(aspect, 1))


def reduction(shape: Shape, aspect: float, min_size: int | None) -> int:
    """The largest whole factor that leaves the shorter side, with square pixels, at least `min_size` long."""
    return max(1, min(square_shape(shape, aspect)) // min_size) if min_size else 1


def resample(picture: Picture, min_size: int | None) -> np.ndarray:
    """Brightness with square pixels that covers exactly the stored picture, however it was decoded."""
    factor = reduction(picture.shape, picture.aspect, min_size)
    rows, columns = (side // factor for side in square_shape(picture.shape, picture.aspect))
    if (rows, columns) == picture.shape:
        return picture.values
    values = np.pad(picture.values, (0, 1), mode="edge") if picture.offset else picture.values
    bottom, right = (picture.offset + side / picture.step for side in picture.shape)
    box = (picture.offset, picture.offset, right, bottom)
    image = Image.fromarray(values).resize((columns, rows), Image.Resampling.LANCZOS, box, reducing_gap=1.0)
    return np.asarray(image).clip(0, 1)


def stretch(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 1, as float32. Either may be the larger."""
    wide = np.result_type(values.dtype, np.float32)
    scaled = np.subtract(values, low, dtype=wide)
    scaled /= high - low
    return scaled.clip(0, 1, out=scaled).astype(np.float32, copy=False)


def brightness(values: np.ndarray, *, invert: bool) -> np.ndarray:
    """The grey scale of a file that states none: bytes are shown as they are, and deeper values fill the range."""
    low, high = (0.0, 255.0) if values.dtype == np.uint8 else own_range(values)
    return stretch(values, high, low) if invert else stretch(values, low, high)


def luma(rgb: np.ndarray) -> np.ndarray:
    """(H, W, 3) to (H, W) of the same type, by the BT.601 weights. Grey stays exactly as it is."""
    weights = np.array([0.299, 0.587, 0.114], np.result_type(rgb.dtype, np.float32))
    grey = sum(weight * rgb[..., band] for band, weight in enumerate(weights))
    return np.rint(grey).astype(rgb.dtype)

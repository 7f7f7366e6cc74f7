"""From stored values to brightness: modality LUT, VOI, one inversion, then padding (PS3.3 C.11, C.7.5.1.1.2)."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from monai_temporal.data.readers.dicom_file import Attributes
from monai_temporal.data.readers.dicom_pixels import GREY, PALETTE, PixelData
from monai_temporal.data.readers.guard import Refusal, check_values
from monai_temporal.data.readers.options import ReadOptions
from monai_temporal.data.readers.outliers import own_range, sample
from monai_temporal.data.readers.picture import stretch

Curve = Callable[[np.ndarray], np.ndarray]

_ROWS_AT_ONCE = 32  # Few enough for the temporary arrays to stay in the cache.
_SATURATED = 0.99  # A VOI that makes this share of the film all black, or all white, wasn't made for it.


@dataclass(frozen=True)
class Lut:
    """A lookup table. Inputs outside it take its first or last entry (C.11.1.1, C.11.2.1.1).

    Args:
        first: the input that the first entry is for.
        entries: the outputs, float64 (N,).
    """

    first: int
    entries: np.ndarray

    @classmethod
    def read(cls, tags: Attributes, prefix: str, *, signed: bool) -> Lut:
        """Read a table. Some devices leave out the last few entries, which then repeat the one before.

        Args:
            tags: the data set or item that holds it.
            prefix: its keywords without "Descriptor" and "Data".
            signed: whether its first input is signed.
        """
        descriptor = tags.words(f"{prefix}Descriptor")
        data = tags.raw(f"{prefix}Data")
        count = 0
        if len(descriptor) == 3:
            count = int(descriptor[0]) or 2**16  # The standard writes 65,536 as 0.
        fewest = count - count // 100
        if count and len(data) >= 2 * fewest:
            entries = tags.words(f"{prefix}Data")[:count]
        elif count and len(data) >= fewest and descriptor[2] == 8:
            entries = tags.words(f"{prefix}Data").astype("<u2").view("u1")[:count]
        else:
            raise Refusal("one of its lookup tables is incomplete")
        entries = np.pad(entries, (0, count - len(entries)), mode="edge")
        first = int(descriptor[1])
        if signed:
            first = _as_signed(first)
        return cls(first, entries.astype(np.float64))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        positions = (np.rint(values) - self.first).clip(0, len(self.entries) - 1)
        return self.entries[positions.astype(np.intp)]

    def to_unit_range(self) -> Lut:
        """The depth comes from the entries: devices declare 16 bits and use 12, and the other way round."""
        bits = max(1, int(self.entries.max()).bit_length())
        return Lut(self.first, self.entries / (2**bits - 1))


class Display:
    """The brightness that a viewer gives each stored value of one picture.

    Args:
        pixels: the picture's layout and attributes.
        values: its stored values, (h, w).
        options: the choices that settle what the header leaves open.
    """

    def __init__(self, pixels: PixelData, values: np.ndarray, options: ReadOptions) -> None:
        tags = pixels.file
        grey = pixels.photometric in GREY
        # INVERSE restates MONOCHROME1. Where the two disagree, the one that asks for an inversion was set on purpose.
        negative = pixels.photometric == GREY[0] or (grey and tags.text("PresentationLUTShape") == "INVERSE")
        self._invert = options.inverts(header_says=negative)
        self._padding = _padding(pixels) if grey else None
        self._modality = _modality(pixels)
        inside = ~self._is_padding(values) if self._padding else None
        film = values.ravel() if inside is None else values[inside]
        if not film.size:
            raise Refusal("the picture is blank: every pixel is padding")
        check_values(film)
        voi = _voi(pixels) if grey else _colour_range(pixels)
        if voi and not _saturates(voi(self._modality(sample(film)))):
            self._voi = voi
            self.range_leaves_out_pixels = False
        else:  # With no VOI, bytes are shown as they are, as in a PNG, and deeper values fill the range.
            low = 0.0
            high = 255.0
            if pixels.bits != 8 or film.dtype != np.uint8:
                low, high = own_range(values, inside)
            self._voi = self._stretch(low, high)
            self.range_leaves_out_pixels = film.size < values.size or low > film.min() or high < film.max()

    def __call__(self, values: np.ndarray, factor: int = 1) -> np.ndarray:
        """Stored values (h, w) to float32 in [0, 1].

        Args:
            values: the stored values.
            factor: average the brightness in squares of this side, so that the full-size picture is never held.
        """
        show: Curve = self._show
        if values.itemsize <= 2:  # Work out each possible value once.
            every_value = np.arange(256**values.itemsize, dtype=f"u{values.itemsize}")
            show = partial(self._show(every_value.view(values.dtype)).take, mode="clip")
            values = values.view(every_value.dtype)
        shown = np.empty([math.ceil(side / factor) for side in values.shape], np.float32)
        at_once = math.ceil(_ROWS_AT_ONCE / factor)
        for row in range(0, len(shown), at_once):
            band = show(values[row * factor : (row + at_once) * factor])
            if factor > 1:
                band = np.asarray(Image.fromarray(band).reduce(factor))
            shown[row : row + at_once] = band
        return shown

    def _show(self, values: np.ndarray) -> np.ndarray:
        shown = self._voi(self._modality(values.astype(np.float64)))
        if self._invert:
            shown = 1 - shown
        return np.where(self._is_padding(values), 0, shown).astype(np.float32)

    def _is_padding(self, values: np.ndarray) -> np.ndarray:
        if not self._padding:
            return np.zeros(values.shape, bool)
        return (values >= min(self._padding)) & (values <= max(self._padding))

    def _stretch(self, low: float, high: float) -> Curve:
        """The VOI that spreads the stored values from `low` to `high` over [0, 1]."""
        levels = self._modality(np.linspace(low, high, 1 << 16))
        check_values(levels)
        return partial(stretch, low=levels.min(), high=levels.max())


def _as_signed(word: int) -> int:
    return word - 2**16 if word >= 2**15 else word


def _saturates(shown: np.ndarray) -> bool:
    return bool(max(np.mean(shown < 1 / 512), np.mean(shown > 1 - 1 / 512)) >= _SATURATED)


def _padding(pixels: PixelData) -> list[int] | None:
    """The padding value, and the other end of its range if it has one."""
    tags = pixels.file
    if pixels.floating or not tags.raw("PixelPaddingValue"):
        return None
    words = [tags.word("PixelPaddingValue"), *map(int, tags.words("PixelPaddingRangeLimit")[:1])]
    return [_as_signed(word) for word in words] if tags.signed else words


def _rescale(tags: Attributes) -> tuple[float, float]:
    return tags.number("RescaleSlope", 1) or 1, tags.number("RescaleIntercept", 0)


def _modality(pixels: PixelData) -> Curve:
    tags = pixels.file
    if pixels.photometric == PALETTE:
        red = Lut.read(tags, "RedPaletteColorLookupTable", signed=tags.signed)
        green = Lut.read(tags, "GreenPaletteColorLookupTable", signed=tags.signed)
        blue = Lut.read(tags, "BluePaletteColorLookupTable", signed=tags.signed)
        return Lut(red.first, 0.299 * red.entries + 0.587 * green.entries + 0.114 * blue.entries).to_unit_range()
    if pixels.photometric not in GREY:
        return lambda values: values
    if item := tags.first_item("ModalityLUTSequence"):
        return Lut.read(item, "LUT", signed=tags.signed)
    slope, intercept = _rescale(tags)
    return lambda values: values * slope + intercept


def _colour_range(pixels: PixelData) -> Curve | None:
    """Colour takes no VOI (C.11.2.1.2.2)."""
    if pixels.photometric == PALETTE:
        return partial(stretch, low=0, high=1)
    return partial(stretch, low=16, high=235) if "PARTIAL" in pixels.photometric else None


def _voi(pixels: PixelData) -> Curve | None:
    """The first table if it is usable, or else the first window. The others are alternative views."""
    tags = pixels.file
    if item := tags.first_item("VOILUTSequence"):
        with suppress(Refusal):
            return Lut.read(item, "LUT", signed=_modality_can_be_negative(pixels)).to_unit_range()
    centres = tags.numbers("WindowCenter")
    width = tags.number("WindowWidth", 0)
    if not centres or width <= 0:
        return None
    centre = centres[0]
    function = tags.text("VOILUTFunction")
    if function == "SIGMOID":
        return lambda values: 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function == "LINEAR_EXACT" or width <= 1:  # A LINEAR window this narrow is meant for fractional values.
        return partial(stretch, low=centre - width / 2, high=centre + width / 2)
    return partial(stretch, low=centre - width / 2, high=centre + width / 2 - 1)


def _modality_can_be_negative(pixels: PixelData) -> bool:
    """This decides whether a VOI table's first input is signed (C.11.2.1.1)."""
    if pixels.file.first_item("ModalityLUTSequence"):
        return False
    slope, intercept = _rescale(pixels.file)
    low = -(1 << (pixels.bits - 1)) if pixels.file.signed else 0
    high = low + (1 << pixels.bits) - 1
    return min(low * slope, high * slope) + intercept < 0

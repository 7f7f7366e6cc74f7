"""PNG, JPEG, TIFF and the other ordinary picture formats, through Pillow."""

from __future__ import annotations

import ctypes
import io
import math
import re
import struct
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from monai_temporal.data.readers.formats import RASTERS
from monai_temporal.data.readers.guard import DAMAGED, TOO_LARGE, Refusal, check_size, check_values
from monai_temporal.data.readers.options import ReadOptions
from monai_temporal.data.readers.picture import Picture, Turn, brightness, luma, reduction
from monai_temporal.data.readers.png import without_large_metadata

MAX_TILES = 4096
JPEG2000_START = b"\xff\x4f\xff\x51"

_EXIF_TURNS = {
    2: Turn(mirrored=True),
    3: Turn(upside_down=True, mirrored=True),
    4: Turn(upside_down=True),
    5: Turn(transpose=True),
    6: Turn(transpose=True, mirrored=True),
    7: Turn(transpose=True, upside_down=True, mirrored=True),
    8: Turn(transpose=True, upside_down=True),
}
_WHITE_IS_ZERO = 0
_OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B"}

# libtiff prints its errors, which Pillow raises as well. Pillow turns off its warnings but offers no way to do this.
with suppress(OSError, AttributeError):
    ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


def read_raster(file: BinaryIO, options: ReadOptions, min_size: int | None) -> Picture:
    """The picture as brightness in [0, 1].

    Args:
        file: the open file, at its start.
        options: the choices that settle what the header leaves open.
        min_size: allows a smaller picture whose shorter side has at least this many pixels. None for the full size.
    """
    file = without_large_metadata(file)
    image = open_raster(file)
    picture = decode_raster(file, reduction((image.height, image.width), 1.0, min_size))
    check_values(picture.values)
    # Pillow itself inverts a white-is-zero TIFF of up to 8 bits.
    tags = getattr(image, "tag_v2", {})
    negative = tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO and _is_deep(image)
    return replace(picture, values=brightness(picture.values, invert=options.inverts(header_says=negative)))


def open_raster(file: BinaryIO) -> Image.Image:
    """Open and check a file without decoding it.

    Args:
        file: the open file, at its start.
    """
    try:
        image = Image.open(file, formats=list(RASTERS))
    except Image.DecompressionBombError:
        raise Refusal(f"the picture is {TOO_LARGE}") from None
    check_size(image.height, image.width)
    if _has_more_pages(image):
        raise Refusal("it holds several pages or frames, not one radiograph")
    if image.format == "PNG":  # Decoding alone doesn't test the pixels' checksums.
        image.verify()
    if image.format == "JPEG2000":
        file.seek(0)
        check_jpeg2000_tiles(file.read())
    return Image.open(file, formats=list(RASTERS))


def decode_raster(file: BinaryIO, factor: int = 1) -> Picture:
    """Grey values, at the file's own depth.

    Args:
        file: an open file that :func:`open_raster` has checked.
        factor: how many times shorter a JPEG's sides may come out.
    """
    image = Image.open(file, formats=list(RASTERS))
    shape = image.height, image.width
    draft = image.draft("L", (image.width // factor, image.height // factor))
    step = round(shape[1] / draft[1][2]) if draft else 1
    values = _deep_colour(file, image) if _is_deep_colour(image) else _grey(image)
    if _ends_early(file, image, values[-1]):
        raise Refusal(DAMAGED)
    if step == 1:  # Pillow turns a TIFF upright as it loads it.
        shape = values.shape[0], values.shape[1]
    return Picture(values, shape, step=step, turn=exif_turn(image))


def check_jpeg2000_tiles(data: bytes) -> None:
    """A decoder sets memory aside for every declared tile, and leaves a missing one black.

    Args:
        data: a codestream, or a file that holds one.
    """
    right, bottom, width, height, left, top = struct.unpack_from(">2I8x4I", data, data.index(JPEG2000_START) + 8)
    count = math.ceil((right - left) / width) * math.ceil((bottom - top) / height)
    if count > MAX_TILES:
        raise Refusal(f"its JPEG 2000 data is over the limit of {MAX_TILES} tiles")
    if len({tile[1] for tile in re.finditer(rb"\xff\x90\0\x0a(..)", data, re.DOTALL)}) < count:
        raise Refusal(DAMAGED)


def exif_turn(image: Image.Image) -> Turn:
    """What is left to do to a loaded image to show it upright.

    Args:
        image: as Pillow loaded it.
    """
    return _EXIF_TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), Turn())


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _raw_mode(args: str | tuple | None) -> str:
    return str(args[0] if isinstance(args, tuple) else args)


def _is_deep_colour(image: Image.Image) -> bool:
    tiles = getattr(image, "tile", None)
    return bool(tiles and re.fullmatch("RGB[AX]?;16[BLN]", _raw_mode(tiles[0].args)))


def _deep_colour(file: BinaryIO, image: Image.Image) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour, 16 greys of a 12-bit film. Swapping the order gives the low one."""
    high = np.asarray(image).astype(np.uint16)
    again = Image.open(file, formats=list(RASTERS))
    for index, tile in enumerate(again.tile):
        bands, _, byte_order = _raw_mode(tile.args).partition(";")
        mode = f"{bands};{_OTHER_BYTE[byte_order]}"
        args = (mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode
        again.tile[index] = tile._replace(args=args)
    return luma(high << 8 | np.asarray(again))


def _ends_early(file: BinaryIO, image: Image.Image, last_row: np.ndarray) -> bool:
    """Where data is properly closed but too short, the decoders say nothing and leave the rest grey or black."""
    if image.format == "PNG":
        return image.mode != "P" and not last_row.any() and not image.has_transparency_data and _png_ends_early(file)
    return image.format in ("JPEG", "MPO") and bool((last_row[-8:] == 128).all()) and _jpeg_ends_early(file)


def _png_ends_early(file: BinaryIO) -> bool:
    """Decoded over white, a black last row stays white only if nothing was written to it."""
    image = Image.open(file, formats=["PNG"])
    image.im = Image.new(image.mode, image.size, "white").im
    return bool(np.asarray(image.crop((0, image.height - 1, image.width, image.height))).all())


def _jpeg_ends_early(file: BinaryIO) -> bool:
    """Only if a scan ran out of data does more data change the picture."""
    file.seek(0)
    body, end, _ = file.read().rpartition(b"\xff\xd9")
    as_stored = Image.open(io.BytesIO(body + end), formats=["JPEG"]).tobytes()
    extended = Image.open(io.BytesIO(body + b"\x55" * 256 + end), formats=["JPEG"]).tobytes()
    return as_stored != extended


def _grey(image: Image.Image) -> np.ndarray:
    if _is_deep(image):
        return np.asarray(image)
    if not image.has_transparency_data:
        return np.asarray(image.convert("L"))
    grey, alpha = image.convert("RGBA").convert("LA").split()
    return np.asarray(Image.composite(grey, Image.new("L", image.size), alpha))


def _has_more_pages(image: Image.Image) -> bool:
    """Thumbnails, which scanners and cameras add, aren't pages."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    width = image.width
    image.seek(1)
    subfile_type = getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0)
    is_thumbnail = bool(subfile_type & 1) and image.width < width
    return not is_thumbnail

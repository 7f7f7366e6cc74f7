"""Decoders for the compressed transfer syntaxes. A codestream's own header is checked before it is decoded."""

from __future__ import annotations

import io
import itertools
import math
import re
import struct
from contextlib import suppress

import numpy as np
from PIL import Image

from monai_temporal.data.readers.codec_process import decode_wavelet_level, decode_with_gdcm
from monai_temporal.data.readers.guard import Refusal
from monai_temporal.data.readers.picture import Picture, Shape
from monai_temporal.data.readers.raster import JPEG2000_START, check_jpeg2000_tiles, decode_raster

CORRUPT = "its compressed pixel data is damaged or cut short"

_JPEG_START = b"\xff\xd8"
_END = b"\xff\xd9"
# The transfer syntax that each kind of start-of-frame marker belongs to. Files are often labelled with another.
_JPEG_SYNTAXES = {0xC0: "50", 0xC1: "51", 0xC2: "55", 0xC3: "57", 0xF7: "81"}
_DCT_FRAMES = (0xC0, 0xC1, 0xC2)


def decode_rle(stream: bytes, shape: Shape, samples: int, sample_bytes: int) -> np.ndarray:
    """(H, W, samples). Each byte of each sample is one PackBits segment, the highest first (PS3.5 annex G).

    Args:
        stream: the codestream of one frame.
        shape: the rows and columns that the header declares.
        samples: 1 for grey, 3 for colour.
        sample_bytes: the bytes allocated to a sample.
    """
    count, *starts = struct.unpack_from("<16I", stream)
    if count != samples * sample_bytes:
        raise Refusal(CORRUPT)
    planes = []
    for start, end in itertools.pairwise([*starts[:count], len(stream)]):
        plane = Image.frombytes("L", (shape[0] * shape[1], 1), stream[start:end], "packbits", "L")
        planes.append(np.asarray(plane))
    big_endian = np.stack(planes, -1).view(f">u{sample_bytes}")
    return big_endian.astype(f"u{sample_bytes}").reshape(*shape, samples)


def decode_jpeg_family(stream: bytes, shape: Shape, factor: int, *, signed: bool) -> Picture:
    """JPEG, JPEG-LS or JPEG 2000, told apart by content. The values are (h, w) or (h, w, 3).


    Args:
        stream: the codestream of one frame.
        shape: the rows and columns that the header declares.
        factor: how many times shorter the sides may come out.
        signed: whether the header calls the values signed. If the codestream doesn't, the caller extends the sign.
    """
    if stream.startswith(_JPEG_START):
        return _decode_jpeg(stream, shape, 1 if signed else factor)
    start = stream.find(JPEG2000_START, 0, 1 << 16)  # Some writers wrap it in a JP2 file.
    if start >= 0:
        return _decode_jpeg2000(stream[start:], shape, factor, signed)
    raise Refusal("its pixel data is damaged, or compressed with none of JPEG, JPEG-LS, JPEG 2000 and RLE")


def _check_frame(found: Shape, expected: Shape, samples: int) -> None:
    if found != expected:
        sizes = f"{found[1]} x {found[0]} pixels, but its header says {expected[1]} x {expected[0]}"
        raise Refusal(f"its compressed picture is {sizes}")
    if samples not in (1, 3):
        raise Refusal(f"its compressed picture has {samples} samples a pixel, not 1 or 3")


def _decode_jpeg(stream: bytes, shape: Shape, factor: int) -> Picture:
    marker, position = _find_frame(stream)
    bits, rows, columns, samples = struct.unpack_from(">BHHB", stream, position)
    _check_frame((rows, columns), shape, samples)
    if stream.rfind(_END) < position:
        raise Refusal(CORRUPT)
    if marker in _DCT_FRAMES and bits == 8:
        # This decodes the luminance alone, which is right for a grey film even if its colour space is mislabelled.
        return decode_raster(io.BytesIO(stream), factor)
    data = decode_with_gdcm(stream, f"1.2.840.10008.1.2.4.{_JPEG_SYNTAXES[marker]}", shape, samples, bits)
    if not data:
        raise Refusal(CORRUPT)
    return Picture(_values(data, shape, samples, bits), shape)


def _find_frame(stream: bytes) -> tuple[int, int]:
    """The start-of-frame marker, and where its parameters begin."""
    segment = re.compile(rb"\xff+(.)(..)", re.DOTALL)
    position = len(_JPEG_START)
    for _ in range(1000):
        found = segment.match(stream, position)
        if not found:
            break
        marker = ord(found[1])
        if marker in _JPEG_SYNTAXES:
            return marker, found.end()
        position = found.start(2) + int.from_bytes(found[2])
    raise Refusal("its JPEG data is damaged, or uses a retired process")


def _decode_jpeg2000(stream: bytes, shape: Shape, factor: int, header_signed: bool) -> Picture:
    right, bottom, left, top, samples, depth = struct.unpack_from(">4I16xHB", stream, 8)
    _check_frame((bottom - top, right - left), shape, samples)
    check_jpeg2000_tiles(stream)
    bits = (depth & 0x7F) + 1
    signed = depth > 0x7F
    # Where the two disagree on the sign, the header is right, and the codestream's values wrap around.
    top_level = 0 if left or top or signed != header_signed else factor.bit_length() - 1
    pillow_keeps_all_bits = bits <= (16 if samples == 1 else 8)
    if pillow_keeps_all_bits:
        for level in range(top_level, -1, -1):
            values = _wavelet_level(stream, shape, samples, bits, level)
            if values is not None:
                step = 1 << level
                return Picture(_unshift(values, bits, signed, header_signed), shape, step=step, offset=0.5 - 0.5 / step)
    return Picture(_decode_with_openjpeg(stream, samples, depth), shape)


def _unshift(values: np.ndarray, bits: int, signed: bool, header_signed: bool) -> np.ndarray:
    """Pillow makes samples unsigned and moves them to the top of their cell."""
    values = values >> (8 * values.itemsize - bits)
    half = 1 << (bits - 1)
    if signed and header_signed:
        return (values.astype(np.int32) - half).astype(np.int16)
    return values ^ half if signed else values


def _decode_with_openjpeg(stream: bytes, samples: int, depth: int) -> np.ndarray:
    """This reads any depth, and the miscounted tile parts that some encoders write, but only at full size."""
    import openjpeg

    components_alike = stream[42 : 42 + 3 * samples] == bytes([depth, 1, 1]) * samples
    if components_alike and _END in stream[-16:]:
        with suppress(RuntimeError):
            return openjpeg.decode(stream)
    raise Refusal(CORRUPT)


def _wavelet_level(stream: bytes, shape: Shape, samples: int, bits: int, level: int) -> np.ndarray | None:
    """The picture at 1 / 2**level of its size; None if the codestream has no such level, or is damaged."""
    reduced = (math.ceil(shape[0] / 2**level), math.ceil(shape[1] / 2**level))
    data = decode_wavelet_level(stream, reduced, level)
    return _values(data, reduced, samples, bits) if data else None


def _values(data: bytes, shape: Shape, samples: int, bits: int) -> np.ndarray:
    values = np.frombuffer(data, "u1" if bits <= 8 else "u2").reshape(*shape, samples)
    return values[..., 0] if samples == 1 else values

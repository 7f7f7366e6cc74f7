"""Let Pillow open a PNG whose colour profile or comments are over its limit."""

from __future__ import annotations

import io
import re
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

from PIL import PngImagePlugin

from monai_temporal.data.readers.formats import RASTERS

# What comes before the deflated data in each kind of chunk (PNG specification, 11.3).
_PREAMBLES = {b"iCCP": rb"[^\0]*\0\0", b"zTXt": rb"[^\0]*\0\0", b"iTXt": rb"[^\0]*\0\x01\0[^\0]*\0[^\0]*\0"}
_MAX_INSPECTED = 16
_FRAME = 12  # A chunk's length, name and checksum, in bytes.


def without_large_metadata(file: BinaryIO) -> BinaryIO:
    """The file without the compressed profile or text that Pillow refuses to inflate. They hold no pixels.

    Pillow's limit stays in force, and any other file is handed back as it is.

    Args:
        file: an open picture file of any format.
    """
    large = []
    for name, start, length in islice(_compressed_chunks(file), _MAX_INSPECTED):
        data = file.read(min(length, 2 * PngImagePlugin.MAX_TEXT_CHUNK))
        if _is_large(name, data):
            large.append((start, length))
    file.seek(0)
    if not large:
        return file
    kept = []
    for start, length in large:
        kept.append(file.read(start - file.tell()))
        file.seek(start + length + _FRAME)
    return io.BytesIO(b"".join([*kept, file.read()]))


def _compressed_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Each one's name, start and length of data. The file is left at that data."""
    file.seek(0)
    if not re.match(RASTERS["PNG"], file.read(8)):
        return
    start = file.tell()
    while True:
        head = file.read(8)
        if len(head) < 8 or not head[4:].isalpha():
            return
        length, name = struct.unpack(">I4s", head)
        if name in _PREAMBLES:
            yield name, start, length
        start = file.seek(start + length + _FRAME)


def _is_large(name: bytes, data: bytes) -> bool:
    preamble = re.match(_PREAMBLES[name], data)
    if not preamble:
        return False
    limit = PngImagePlugin.MAX_TEXT_CHUNK
    try:
        return len(zlib.decompressobj().decompress(data[preamble.end() :], limit)) == limit
    except zlib.error:  # Pillow passes over these itself.
        return False

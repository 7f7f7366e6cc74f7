"""Tell a file's format from its first bytes."""

from __future__ import annotations

import re
import zlib
from enum import Enum, auto
from typing import BinaryIO

from monai_temporal.data.readers.guard import Refusal

HEAD_BYTES = 1024
GZIP = b"\x1f\x8b"

# Pillow's names for the formats that it may open here.
RASTERS = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF.{4}WEBP",
    "PPM": rb"P[2356]\s+[#\d]",
}
# With no preamble, a data set opens with an early element of group 2 or 8, then a VR or a short length.
_BARE_DICOM = rb"([\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20])([A-Z]{2}|.\0\0\0)"


class Format(Enum):
    """The families of files, each with its own reader."""

    DICOM = auto()
    NIFTI = auto()
    RASTER = auto()


def sniff(head: bytes) -> Format | None:
    """A file's format, or None. DICOM comes first, since its preamble may be a TIFF header.

    Args:
        head: the file's first `HEAD_BYTES` bytes.
    """
    if head[128:132] == b"DICM":
        return Format.DICOM
    if any(re.match(magic, head, re.DOTALL) for magic in RASTERS.values()):
        return Format.RASTER
    if nifti_version(_inflate(head) if head.startswith(GZIP) else head):
        return Format.NIFTI
    if head.startswith(b"DICM") or re.match(_BARE_DICOM, head, re.DOTALL):
        return Format.DICOM
    return None


def format_of(file: BinaryIO) -> Format:
    """The format of an open file, which is left at its start.

    Args:
        file: the open file, at its start.
    """
    head = file.read(HEAD_BYTES)
    file.seek(0)
    if not head:
        raise Refusal("the file is empty")
    if found := sniff(head):
        return found
    raise Refusal("not an image in a known format (DICOM, NIfTI, PNG, JPEG, JPEG 2000, TIFF, BMP, GIF, WebP or PNM)")


def nifti_version(head: bytes) -> int | None:
    """1 or 2, or None if the file isn't NIfTI.

    Args:
        head: the file's first bytes, inflated.
    """
    if head[344:348] == b"n+1\0":
        return 1
    if head[4:8] == b"n+2\0":
        return 2
    return None


def _inflate(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
    except zlib.error:
        return b""

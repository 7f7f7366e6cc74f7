"""Parse a DICOM file within fixed limits, and read its attributes as leniently as viewers do."""

from __future__ import annotations

import io
import math
import zlib
from functools import cached_property
from typing import Any, BinaryIO, cast

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset

from monai_temporal.data.readers.guard import DAMAGED, Refusal

MAX_HEADER_BYTES = 64 << 20
MAX_READS = 100_000  # An attribute or a fragment takes two or three. A radiograph has a few hundred.
MAX_VALUE_BYTES = 4096
MAX_TABLE_BYTES = 1 << 20
MAX_ITEMS = 1000

PIXEL_DATA = 0x7FE00010
FLOAT_PIXEL_DATA = 0x7FE00008
DOUBLE_PIXEL_DATA = 0x7FE00009
_CHARACTER_SET = 0x00080005
_OVERSIZED = "its header is damaged, or over the limit: it declares far more than a radiograph's holds"
_UNDEFINED_LENGTH = 0xFFFFFFFF
_NATIVE_SYNTAXES = ("", *uid.UncompressedTransferSyntaxes)
_ITEM = b"\xfe\xff\x00\xe0"
_BIG_ENDIAN_ITEM = b"\xff\xfe\xe0\x00"
_SEQUENCE_END = b"\xfe\xff\xdd\xe0"


class Attributes:
    """A data set or one item of a sequence. What is absent, empty or malformed reads as empty.

    Args:
        dataset: as pydicom parsed it, with its values still as bytes.
        byte_order: "<" for little endian, ">" for big endian.
    """

    def __init__(self, dataset: Dataset, byte_order: str) -> None:
        self.dataset = dataset
        self.byte_order = byte_order

    def raw(self, keyword: str, limit: int = MAX_TABLE_BYTES) -> bytes:
        """The value's bytes.

        Args:
            keyword: the attribute's DICOM keyword.
            limit: a value of more bytes reads as empty.
        """
        value = getattr(self.dataset.get_item(keyword), "value", None)
        return value if isinstance(value, bytes) and len(value) <= limit else b""

    def texts(self, keyword: str) -> list[str]:
        """The values of a string, trimmed and in capitals.

        Args:
            keyword: the attribute's DICOM keyword.
        """
        text = self.raw(keyword, MAX_VALUE_BYTES).decode("latin-1")
        return [part.strip(" \0").upper() for part in text.split("\\")]

    def text(self, keyword: str) -> str:
        """The first of :meth:`texts`.

        Args:
            keyword: the attribute's DICOM keyword.
        """
        return self.texts(keyword)[0]

    def numbers(self, keyword: str) -> list[float]:
        """The values of a decimal or integer string.

        Args:
            keyword: the attribute's DICOM keyword.
        """
        try:
            numbers = [float(text.replace(",", ".")) for text in self.texts(keyword) if text]
        except ValueError:
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def number(self, keyword: str, default: float) -> float:
        """The first of :meth:`numbers`.

        Args:
            keyword: the attribute's DICOM keyword.
            default: the result if there is none.
        """
        numbers = self.numbers(keyword)
        return numbers[0] if numbers else default

    def words(self, keyword: str) -> np.ndarray:
        """16-bit values, unsigned. Implicit VR doesn't say whether they are signed, so the caller decides.

        Args:
            keyword: the attribute's DICOM keyword.
        """
        raw = self.raw(keyword)
        return np.frombuffer(raw, f"{self.byte_order}u2", len(raw) // 2)

    def word(self, keyword: str, default: int = 0) -> int:
        """The first of :meth:`words`.

        Args:
            keyword: the attribute's DICOM keyword.
            default: the result if there is none.
        """
        words = self.words(keyword)
        return int(words[0]) if len(words) else default

    def first_item(self, keyword: str) -> Attributes | None:
        """The first item of a sequence, or None.

        Args:
            keyword: the attribute's DICOM keyword.
        """
        element = self.dataset.get_item(keyword)
        if element is None:
            return None
        unparsed = element.value if isinstance(element.value, bytes) else b""
        if len(unparsed) > MAX_TABLE_BYTES or unparsed.count(_ITEM) + unparsed.count(_BIG_ENDIAN_ITEM) > MAX_ITEMS:
            raise Refusal(_OVERSIZED)
        items = self.dataset[keyword].value
        return Attributes(items[0], self.byte_order) if items and isinstance(items[0], Dataset) else None


class DicomFile(Attributes):
    """The attributes that come before the pixels. The pixels stay in the file until they are asked for.

    Args:
        file: the open file, at its start.
    """

    def __init__(self, file: BinaryIO) -> None:
        head = file.read(132)
        if head[128:] == b"DICM":
            file.seek(132)
        elif head.startswith(b"DICM"):  # no preamble
            file.seek(4)
        else:
            file.seek(0)
        self._source = _Metered(file)
        meta = Attributes(self._parse(False, "<", lambda tag, vr, length: tag >> 16 != 2), "<")
        self.syntax = meta.text("TransferSyntaxUID")
        if self.syntax == uid.DeflatedExplicitVRLittleEndian:
            self._source = _Metered(cast(BinaryIO, _Inflated(file)))
        big_endian = self.syntax == uid.ExplicitVRBigEndian or (not self.syntax and head.startswith(b"\0\x08"))
        order = ">" if big_endian else "<"
        self.pixel_tag = 0
        self.pixel_length = 0
        self.pixel_vr = ""
        super().__init__(self._parse(self.syntax == uid.ImplicitVRLittleEndian, order, self._at_pixels), order)
        # Converting one attribute can make pydicom convert others, and then their bytes are gone.
        self.signed = self.word("PixelRepresentation") == 1
        self._pixels_at = self._source.tell() + (12 if self.pixel_vr else 8)

    @cached_property
    def encapsulated(self) -> bool:
        """Whether the pixels are in fragments. Some writers state their length, which the standard leaves undefined."""
        if self.pixel_length == _UNDEFINED_LENGTH:
            return True
        return self.syntax not in _NATIVE_SYNTAXES and self.native_pixels(len(_ITEM)) == _ITEM

    def native_pixels(self, size: int) -> bytes:
        """The start of uncompressed pixel data.

        Args:
            size: how many bytes.
        """
        self._source.seek(self._pixels_at)
        self._source.allowance = size
        return self._source.read_exactly(size)

    def codestream(self, limit: int) -> bytes:
        """The fragments of a single compressed frame, joined (PS3.5 A.4).

        Args:
            limit: the most bytes that may be read.
        """
        self._source.seek(self._pixels_at)
        self._source.allowance = limit
        items = []
        end = self._pixels_at + self.pixel_length
        while self._source.tell() != end:
            tag = self._source.read(4)
            if tag == _SEQUENCE_END:
                break
            if tag != _ITEM:
                raise Refusal(DAMAGED)
            length = int.from_bytes(self._source.read_exactly(4), "little")
            items.append(self._source.read_exactly(length))
        if len(items) < 2:
            raise Refusal(DAMAGED)
        return b"".join(items[1:])  # The first item is the offset table.

    def _parse(self, implicit: bool, order: str, stop_when: Any) -> Dataset:
        return read_dataset(cast(BinaryIO, self._source), implicit, order == "<", stop_when=stop_when)

    def _at_pixels(self, tag: int, vr: str | None, length: int) -> bool:
        if tag in (PIXEL_DATA, FLOAT_PIXEL_DATA, DOUBLE_PIXEL_DATA):
            self.pixel_tag = int(tag)
            self.pixel_length = length
            self.pixel_vr = vr or ""
        elif tag == _CHARACTER_SET and length > MAX_VALUE_BYTES:  # The one value that pydicom converts as it parses.
            raise Refusal(_OVERSIZED)
        return bool(self.pixel_tag)


class _Metered:
    """A file that refuses to hand out more bytes, or more pieces, than any radiograph has."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.seek = file.seek
        self.tell = file.tell
        self.allowance = MAX_HEADER_BYTES
        self._reads = 0

    def read(self, size: int) -> bytes:
        self.allowance -= size
        self._reads += 1
        if self.allowance < 0 or self._reads > MAX_READS:
            raise Refusal(_OVERSIZED)
        return self._file.read(size)

    def read_exactly(self, size: int) -> bytes:
        data = self.read(size)
        if len(data) < size:
            raise Refusal(DAMAGED)
        return data


class _Inflated(io.BytesIO):
    """A deflated data set, inflated only as far as it is read. pydicom would inflate all of it at once."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._file = file
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)

    def read(self, size: int | None = 0, /) -> bytes:
        position = self.tell()
        end = position + (size or 0)
        if position > 2 * MAX_HEADER_BYTES:
            raise Refusal(DAMAGED)
        while self.seek(0, io.SEEK_END) < end and not self._inflater.eof:
            block = self._file.read(1 << 14)
            if not block:
                break
            self.write(self._inflater.decompress(block))
        self.seek(position)
        return super().read(size)

"""From a DICOM file's pixel data to one plane of stored values (PS3.3 C.7.6.3, PS3.5 section 8)."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from pydicom import uid

from monai_temporal.data.readers import decoders
from monai_temporal.data.readers.dicom_file import DOUBLE_PIXEL_DATA, MAX_HEADER_BYTES, PIXEL_DATA, DicomFile
from monai_temporal.data.readers.guard import Refusal, check_size
from monai_temporal.data.readers.picture import Picture, Shape, luma

GREY = ("MONOCHROME1", "MONOCHROME2")
PALETTE = "PALETTE COLOR"
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422", "YBR_PARTIAL_420", "YBR_ICT", "YBR_RCT")
# Lossless JPEG and JPEG-LS, which can carry a cell's unused bits too. The first has another name in pydicom 2.
_WHOLE_CELLS = ("1.2.840.10008.1.2.4.57", uid.JPEGLosslessSV1, uid.JPEGLSLossless)
_ENCAPSULATED_UNCOMPRESSED = "1.2.840.10008.1.2.1.98"


class PixelData:
    """The checked layout of a single frame, and its decoding.

    Args:
        file: a parsed file that has pixel data.
    """

    def __init__(self, file: DicomFile) -> None:
        self.file = file
        self.shape: Shape = file.word("Rows"), file.word("Columns")
        self.samples = file.word("SamplesPerPixel", 1)
        self.photometric = file.text("PhotometricInterpretation") or GREY[1]
        self.allocated = file.word("BitsAllocated")
        self.bits = file.word("BitsStored") or self.allocated
        self.floating = file.pixel_tag != PIXEL_DATA
        self._check()

    def decode(self, factor: int = 1) -> Picture:
        """Stored values, or their luminance for colour.

        Args:
            factor: how many times shorter the sides of JPEG and JPEG 2000 may come out.
        """
        if not self.file.encapsulated:
            return self._plane(self._native())
        stream = self.file.codestream(2 * self._size(self.samples) + MAX_HEADER_BYTES)
        if self.file.syntax == _ENCAPSULATED_UNCOMPRESSED:
            return self._plane(self._unpack(stream))
        if self.file.syntax == uid.RLELossless:
            return self._plane(decoders.decode_rle(stream, self.shape, self.samples, self.allocated // 8))
        factor = 1 if self.photometric == PALETTE else factor  # Indices can't be averaged.
        picture = decoders.decode_jpeg_family(stream, self.shape, factor, signed=self.file.signed)
        if picture.values.ndim == 3:
            return replace(picture, values=self._luminance(picture.values))
        if self.file.syntax in _WHOLE_CELLS or (self.file.signed and picture.values.dtype.kind == "u"):
            return replace(picture, values=self._stored_bits(picture.values))
        return picture  # A lossy codec may overshoot Bits Stored, and masking would turn its white to black.

    def _check(self) -> None:
        frames = self.file.number("NumberOfFrames", 1)
        if frames > 1:
            raise Refusal(f"it holds {frames:.0f} frames, not one radiograph")
        check_size(*self.shape)
        if self.photometric not in (*GREY, PALETTE, *_COLOUR):
            raise Refusal("its photometric interpretation is retired or unknown")
        if self.samples != (3 if self.photometric in _COLOUR else 1):
            raise Refusal(f"its header is inconsistent: {self.photometric} with {self.samples} samples a pixel")
        if self.allocated not in (1, 8, 16, 32, 64) or self.bits > self.allocated:
            raise Refusal(f"its header is inconsistent: {self.bits} bits stored in {self.allocated}")

    def _native(self) -> np.ndarray:
        # Tools that decompress a JPEG often keep the 422 label on pixels that are no longer subsampled.
        subsampled = self.photometric.endswith("_422") and self.file.pixel_length < self._size(3)
        size = self._size(2 if subsampled else self.samples)
        spare = self.file.pixel_length - size
        # Some devices pad the data. Whole spare columns, though, mean that the picture would come out sheared.
        sheared = spare * self.shape[1] % size == 0 and spare * self.shape[0] % size != 0
        if spare < 0 or (spare > 1 and (spare >= size or sheared)):
            raise Refusal("the amount of pixel data doesn't match the rows and columns in its header")
        if self.file.byte_order == ">" and self.file.pixel_vr == "OW" and self.allocated <= 8:
            words = np.frombuffer(self.file.native_pixels(size + size % 2), "u2")
            return self._unpack(words.byteswap().tobytes())
        return self._unpack(self.file.native_pixels(size))

    def _size(self, samples: int) -> int:
        """The bytes of an uncompressed frame."""
        return math.ceil(self.shape[0] * self.shape[1] * samples * self.allocated / 8)

    def _unpack(self, data: bytes) -> np.ndarray:
        """(H, W, samples)."""
        count = self.shape[0] * self.shape[1]
        if self.allocated == 1:
            return np.unpackbits(np.frombuffer(data, "u1"), count=count, bitorder="little").reshape(*self.shape, 1)
        kind = f"u{self.allocated // 8}"
        if self.floating:
            kind = "f8" if self.file.pixel_tag == DOUBLE_PIXEL_DATA else "f4"
        if self.photometric.endswith("_422") and len(data) < self._size(3):
            # Each pair of pixels is stored as Y Y Cb Cr.
            pairs = np.frombuffer(data, self.file.byte_order + kind, 2 * count).reshape(-1, 4)
            return pairs[:, :2].reshape(*self.shape, 1)
        values = np.frombuffer(data, self.file.byte_order + kind, count * self.samples).astype(kind, copy=False)
        if self.file.word("PlanarConfiguration") == 1:
            return np.moveaxis(values.reshape(self.samples, *self.shape), 0, -1)
        return values.reshape(*self.shape, self.samples)

    def _plane(self, samples: np.ndarray) -> Picture:
        values = self._luminance(samples)
        if self.floating:
            return Picture(values, self.shape)
        # Older editions let the stored bits lie anywhere in the cell.
        shift = self.file.word("HighBit") + 1 - self.bits
        if 0 < shift <= self.allocated - self.bits:
            values = values >> shift
        return Picture(self._stored_bits(values), self.shape)

    def _luminance(self, samples: np.ndarray) -> np.ndarray:
        is_rgb = self.photometric in ("RGB", "YBR_ICT", "YBR_RCT")  # A JPEG 2000 decoder undoes ICT and RCT.
        return luma(samples) if is_rgb else samples[..., 0]

    def _stored_bits(self, values: np.ndarray) -> np.ndarray:
        """Drop the bits above Bits Stored, which may hold anything, and extend the sign."""
        spare = max(0, 8 * values.itemsize - self.bits)
        if self.file.signed:
            return (values << spare).view(f"i{values.itemsize}") >> spare
        highest = (1 << self.bits) - 1
        return values & highest if spare and values.max() > highest else values  # looking is quicker than copying

"""One DICOM file as a picture: what is refused, and the order of the steps."""

from __future__ import annotations

from dataclasses import replace
from typing import BinaryIO

import numpy as np

from monai_temporal.data.readers.body_parts import body_part_term
from monai_temporal.data.readers.dicom_display import Display
from monai_temporal.data.readers.dicom_file import DicomFile
from monai_temporal.data.readers.dicom_geometry import close_shutter, patient_turn, pixel_size
from monai_temporal.data.readers.dicom_header import age_of, is_raw, side_of, view_of
from monai_temporal.data.readers.dicom_pixels import PixelData
from monai_temporal.data.readers.guard import Refusal
from monai_temporal.data.readers.options import ReadOptions
from monai_temporal.data.readers.picture import Picture, Turn, reduction
from monai_temporal.data.readers.views import refused_view

RAW = "it is a raw image (FOR PROCESSING), not yet made fit to view: use the FOR PRESENTATION image of the exposure"
_OTHER_MODALITIES = {
    "CT": "a CT image",
    "MR": "an MR image",
    "US": "an ultrasound image",
    "PT": "a PET image",
    "NM": "a nuclear medicine image",
    "MG": "a mammogram",
    "ES": "an endoscopic image",
    "SM": "a microscope slide",
    "OP": "an eye photograph",
    "ECG": "an electrocardiogram",
    "SR": "a structured report",
    "DOC": "a document",
    "PR": "a presentation state",
    "KO": "a key object selection",
    "SEG": "a segmentation",
    "RTDOSE": "a dose map",
}
# The mean change in brightness that averaging before the grey scale, in place of after it, may cause.
_REDUCTION_TOLERANCE = 0.004


def read_dicom(file: BinaryIO, options: ReadOptions, min_size: int | None) -> Picture:
    """The picture as brightness in [0, 1].

    Args:
        file: the open file, at its start.
        options: the choices that settle what the header leaves open.
        min_size: allows a smaller picture whose shorter side has at least this many pixels. None for the full size.
    """
    tags = DicomFile(file)
    if kind := _OTHER_MODALITIES.get(tags.text("Modality")):
        raise Refusal(f"it is {kind}, not a radiograph")
    view = view_of(tags)
    if kind := refused_view(view):
        raise Refusal(f"it is {kind}, and only frontal films can be used")
    if is_raw(tags):
        raise Refusal(RAW)
    pixels = _pixel_data(tags)
    aspect, spacing = pixel_size(tags)
    picture = _shown(pixels, options, reduction(pixels.shape, aspect, min_size))
    picture = replace(picture, aspect=aspect, spacing=spacing, turn=_turn(tags, options))
    close_shutter(picture, tags)
    body_part = body_part_term(tags.text("BodyPartExamined"))
    return replace(picture, side=side_of(tags), view=view, body_part=body_part, age=age_of(tags))


def decode_dicom(file: BinaryIO, options: ReadOptions) -> Picture:
    """The stored values, as a mask needs them.

    Args:
        file: the open file, at its start.
        options: the choices that settle what the header leaves open.
    """
    tags = DicomFile(file)
    return replace(_pixel_data(tags).decode(), turn=_turn(tags, options))


def _pixel_data(tags: DicomFile) -> PixelData:
    if not tags.pixel_tag:
        raise Refusal("it has no pixel data: it is cut short, or is not an image")
    return PixelData(tags)


def _turn(tags: DicomFile, options: ReadOptions) -> Turn:
    return patient_turn(tags) if options.orientation == "header" else Turn()


def _shown(pixels: PixelData, options: ReadOptions, factor: int) -> Picture:
    """A codec averages stored values. Where that would change what is seen, the picture is decoded again in full."""
    picture = pixels.decode(factor)
    display = Display(pixels, picture.values, options)
    if picture.step == 1:
        return replace(picture, values=display(picture.values, factor), step=factor)
    shown = display(picture.values)
    if display.range_leaves_out_pixels or _averaging_shows(display, picture.values, shown):
        return _shown(pixels, options, 1)
    return replace(picture, values=shown)


def _averaging_shows(display: Display, values: np.ndarray, shown: np.ndarray) -> bool:
    """Try it on diagonal neighbours. Padding, and values far outside the window, bleed into what lies beside them."""
    mean = (values[1:, 1:].astype(np.float32) + values[:-1, :-1]) / 2
    change = display(mean) - (shown[1:, 1:] + shown[:-1, :-1]) / 2
    return bool(np.abs(change).mean() > _REDUCTION_TOLERANCE)

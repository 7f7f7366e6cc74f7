"""Where a DICOM picture's pixels lie: their spacing, the patient's orientation, and the display shutter."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

from monai_temporal.data.readers.dicom_file import Attributes
from monai_temporal.data.readers.picture import Picture, Turn


def pixel_size(tags: Attributes) -> tuple[float, float | None]:
    """A pixel's height over its width, and its width in millimetres (PS3.3 10.7.1, C.7.6.3.1.7).

    Converters write 1 by 1 where they know no better, so any other statement comes before that one.

    Args:
        tags: the file's attributes.
    """
    keywords = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
    for keyword in sorted(keywords, key=lambda keyword: set(tags.numbers(keyword)) == {1}):
        sizes = tags.numbers(keyword)
        if len(sizes) in (1, 2) and min(sizes) > 0:
            width = None if keyword == "PixelAspectRatio" else sizes[-1]
            return sizes[0] / sizes[-1], width
    return 1.0, None


def patient_turn(tags: Attributes) -> Turn:
    """Turn the film so that rows run to the patient's left and columns to the feet (C.7.6.1.1.1).

    Args:
        tags: the file's attributes.
    """
    directions = [text[:1] for text in tags.texts("PatientOrientation")]
    if len(directions) != 2:
        return Turn()
    transpose = directions[0] in ("H", "F")
    if transpose:
        directions.reverse()
    across = directions[0]
    down = directions[1]
    if across not in ("L", "R") or down not in ("H", "F"):
        return Turn()
    return Turn(transpose, upside_down=down == "H", mirrored=across == "R")


def close_shutter(picture: Picture, tags: Attributes) -> None:
    """Blacken, in place, what lies outside the display shutter (C.7.6.11). One that hides everything is ignored.

    Args:
        picture: brightness, in the file's own orientation.
        tags: the file's attributes.
    """
    shapes = {"RECTANGULAR", "CIRCULAR", "POLYGONAL"}.intersection(tags.texts("ShutterShape"))
    for shape in sorted(shapes):
        outline = _outline(tags, shape, picture.aspect)
        if len(outline) < 3:
            continue
        opening = Image.new("1", picture.values.shape[::-1])
        corners = np.rint((outline - 1) / picture.step).clip(-1e6, 1e6)  # The header counts from 1.
        ImageDraw.Draw(opening).polygon([(column, row) for row, column in corners], fill=1)
        if opening.getbbox():
            picture.values[~np.asarray(opening)] = 0


def _outline(tags: Attributes, shape: str, aspect: float) -> np.ndarray:
    """(N, 2) rows and columns; empty where the header is incomplete."""
    if shape == "RECTANGULAR":
        left = tags.number("ShutterLeftVerticalEdge", np.nan)
        right = tags.number("ShutterRightVerticalEdge", np.nan)
        top = tags.number("ShutterUpperHorizontalEdge", np.nan)
        bottom = tags.number("ShutterLowerHorizontalEdge", np.nan)
        corners = np.array([(top, left), (top, right), (bottom, right), (bottom, left)])
        return corners if left < right and top < bottom else np.empty((0, 2))
    if shape == "CIRCULAR":
        centre = tags.numbers("CenterOfCircularShutter")
        radius = tags.number("RadiusOfCircularShutter", 0)
        angles = np.linspace(0, 2 * np.pi, 720)
        circle = radius * np.stack([np.sin(angles) / aspect, np.cos(angles)], axis=1)
        return circle + centre if len(centre) == 2 and radius > 0 else np.empty((0, 2))
    vertices = tags.numbers("VerticesOfThePolygonalShutter")
    return np.reshape(vertices[: len(vertices) // 2 * 2], (-1, 2))

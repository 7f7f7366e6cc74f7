"""Find a small film in the blank field that a collimator, a scanner or an export left round it.

A film is a float tensor (1, H, W) in [0, 1]. A box is x0, y0, x1, y1 as shares of its width and height.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from scipy import ndimage

from monai_temporal.data.readers import Radiograph, ReadOptions, read_radiograph
from monai_temporal.transforms.joints import Box
from monai_temporal.transforms.lung_masks import coarse, plain
from monai_temporal.utils.files import StrPath

WHOLE: Box = (0.0, 0.0, 1.0, 1.0)

_FLAT = 0.02  # how far a blank field's grey strays, with noise and compression
_LABEL = 0.1  # a piece under this share of the largest one is a letter or a ruler
_FRAMED = 0.85  # a film that spans less than this of both the width and the height lies in a field
_FILLED = 0.6  # and so does one that covers less than this of the area
_OBLONG = 1.6  # what is longer than this, against its breadth, is a part of a chest and not a small one


def read_exposed(path: StrPath, options: ReadOptions, min_size: int | None, *, bars: bool) -> tuple[Radiograph, Box]:
    """Read a film and find its :func:`exposed_part`.

    Args:
        path: the film's file.
        options: settle what a header leaves open.
        min_size: the pixels that the exposed part's shorter side must keep. None reads the film at full size.
        bars: as for :func:`exposed_part`.
    """
    film = read_radiograph(path, options=options, min_size=min_size)
    part = exposed_part(torch.from_numpy(film.pixels)[None], bars=bars)
    if min_size and part != WHOLE:
        share = min(part[2] - part[0], part[3] - part[1])
        film = read_radiograph(path, options=options, min_size=math.ceil(min_size / share))
    return film, part


def exposed_part(image: torch.Tensor, *, bars: bool = True) -> Box:
    """The film within a wide field of one grey, such as black or white. `WHOLE` where the border is thin or absent.

    Args:
        image: the film (1, H, W).
        bars: also count a field that lies only beside the film, or only above and below it. Beside a leg that is air.

    Example:
        >>> image = torch.zeros(1, 100, 100)
        >>> image[:, 20:60, 30:70] = 0.5
        >>> exposed_part(image)
        (0.3, 0.2, 0.7, 0.6)
    """
    grey = coarse(plain(image)[0].cpu().numpy())
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    pieces, count = ndimage.label(np.abs(grey - np.median(rim)) > _FLAT)
    if count == 0:
        return WHOLE
    areas = np.bincount(pieces.ravel())
    areas[0] = 0
    exposed = (areas >= _LABEL * areas.max())[pieces]
    rows = np.flatnonzero(exposed.any(axis=1))
    columns = np.flatnonzero(exposed.any(axis=0))
    height, width = grey.shape
    corners = np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]) / [width, height, width, height]
    x0, y0, x1, y1 = corners.tolist()
    framed = max(x1 - x0, y1 - y0) < _FRAMED
    aspect = (x1 - x0) * image.shape[2] / ((y1 - y0) * image.shape[1])
    barred = bars and (x1 - x0) * (y1 - y0) < _FILLED and 1 / _OBLONG < aspect < _OBLONG
    return (x0, y0, x1, y1) if framed or barred else WHOLE


def cut_out(image: torch.Tensor, box: Box) -> torch.Tensor:
    """The pixels (1, h, w) in a box that lies within the film, without resampling. There is at least one.

    Args:
        image: the film (1, H, W).
        box: x0, y0, x1, y1 as shares of the film.
    """
    height, width = image.shape[1:]
    left = min(round(box[0] * width), width - 1)
    top = min(round(box[1] * height), height - 1)
    right = max(round(box[2] * width), left + 1)
    bottom = max(round(box[3] * height), top + 1)
    return image[:, top:bottom, left:right]


def on_whole_film(box: Box, part: Box) -> Box:
    """Express a box in shares of the whole film.

    Args:
        box: x0, y0, x1, y1 as shares of `part`.
        part: x0, y0, x1, y1 as shares of the whole film.
    """
    width = part[2] - part[0]
    height = part[3] - part[1]
    return part[0] + box[0] * width, part[1] + box[1] * height, part[0] + box[2] * width, part[1] + box[3] * height

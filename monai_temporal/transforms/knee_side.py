"""Tell which knee a film's only joint is, from the table, the header and the joint's place.

A side is the patient's: ``R``, ``L``, or empty where it is unknown. A box is x0, y0, x1, y1 as shares of the film.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from monai_temporal.transforms.joint_crop import CropJoint
from monai_temporal.transforms.joints import Box
from monai_temporal.utils.errors import UnusableImageError

SIDE_NAMES = {"R": "right", "L": "left"}

_WIDE = 1.1  # a film's width over its height
_EMPTY = 0.2  # a place with under this share of the joint's contrast holds no bone
_EDGE = 0.25  # the strip at a film's edge in which a second leg is sought, in widths of the joint
_GAP = 0.1  # of the grey scale: the air between two legs is at least this much darker than the joint


def lone_side(image: torch.Tensor, box: Box, header: str, row: Mapping[str, Any]) -> str:
    """The side of the only joint on a film (1, H, W).

    Args:
        image: the film.
        box: the joint's, as shares of the film.
        header: the side that the file names.
        row: the table's row, with `image`, and perhaps `side` and `both_sides`.

    Raises:
        UnusableImageError: where the row asks for the other knee, or the film is listed for both and nothing tells
            which this one is.
    """
    asked = row.get("side") or ""
    alone = bool(side_by_place(image, box)) and _nothing_beside(image, box)  # it matters only for a joint off centre
    placed = side_by_place(image, box, alone=alone)
    # A bilateral film's header often names one side, so the place comes first. But beside other bone, such as a
    # lateral view on the same plate, the place may mean nothing.
    evident = placed if placed and alone else header
    beside = _side_by_other_leg(image, box)
    if beside and (asked or evident) not in ("", beside):
        raise UnusableImageError(
            row["image"],
            f"it is given as the {SIDE_NAMES[asked or evident]} knee, but its only joint is the {SIDE_NAMES[beside]} "
            "one by the second leg at the film's edge. Correct `side`, or give this knee's `box` in a table",
        )
    if not asked:
        return evident
    shown = beside or evident or placed
    if shown and shown != asked:
        source = "its header" if shown == header else "its place on the film"
        raise UnusableImageError(
            row["image"],
            f"it is listed as the {SIDE_NAMES[asked]} knee, but its only joint is the {SIDE_NAMES[shown]} one by "
            f"{source}. Correct `side`, or give this knee's `box` in a table",
        )
    if row.get("both_sides") and (not shown or placed not in ("", shown)):
        raise UnusableImageError(
            row["image"],
            "it is listed as R and as L, but shows one joint, and nothing tells which. Keep the row of the knee that "
            "it shows, or give each row its `box`",
        )
    return asked


def side_by_place(image: torch.Tensor, box: Box, *, alone: bool = True) -> str:
    """The knee that lies at `box` on a bilateral film (1, H, W), or nothing where a single knee might lie there.

    Args:
        image: the film.
        box: the joint's, as shares of the film.
        alone: no bone lies where the other knee would.

    Example:
        >>> side_by_place(torch.zeros(1, 100, 200), (0.1, 0.3, 0.35, 0.8))
        'R'
    """
    offset = ((box[0] + box[2]) / 2 - 0.5) / (box[2] - box[0])  # from the film's middle, in widths of the joint
    wide = image.shape[2] > _WIDE * image.shape[1]
    least = 0.5 if wide else 1.0  # a single knee often lies well to one side of an upright cassette
    if abs(offset) <= least or not (wide or alone):
        return ""
    return "R" if offset < 0 else "L"


def _side_by_other_leg(image: torch.Tensor, box: Box) -> str:
    """The knee at `box` if a second leg runs off one edge of the film (1, H, W), or nothing."""
    x0, y0, x1, y1 = (np.clip(box, 0, 1) * np.tile(image.shape[:0:-1], 2)).round().astype(int)
    if x1 - x0 == image.shape[2]:
        return ""
    greys = np.median(image[0, y0:y1].numpy(), axis=0)
    joint = np.median(greys[x0:x1])
    edge = max(round(_EDGE * (x1 - x0)), 1)
    sides = []
    for side, outwards in (("R", greys[x1:]), ("L", greys[:x0][::-1])):
        gap = joint - np.minimum.accumulate(outwards)
        bone = (gap > _GAP) & (np.abs(outwards - joint) < gap / 2)  # past the air, and about as bright as the joint
        if bone[-edge:].sum() > edge / 2:
            sides.append(side)
    return sides[0] if len(sides) == 1 else ""


def _nothing_beside(image: torch.Tensor, box: Box) -> bool:
    mirrored = (1 - box[2], box[1], 1 - box[0], box[3])
    return _contrast(image, mirrored) < _EMPTY * _contrast(image, box)


def _contrast(image: torch.Tensor, box: Box) -> float:
    """The spread of the greys in the middle of a box, at too coarse a scale for noise to count."""
    height, width = image.shape[1:]
    in_pixels = np.array(box) * [width, height, width, height]
    small = CropJoint(16)(image, in_pixels.tolist())
    return small[:, 2:-2, 2:-2].std().item()

"""A contact sheet: films with what was found on them, each beside what the network is given."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from monai_temporal.transforms.anatomy import Anatomy
from monai_temporal.transforms.crops import Crop

SIDE = 200
"""Of each of a tile's two pictures, in pixels."""
RIGHT_COLOUR = (86, 180, 233)
LEFT_COLOUR = (230, 159, 0)
BOX_COLOUR = (240, 228, 66)
NOTE_COLOUR = (255, 130, 110)
_BACKGROUND = (32, 32, 36)
_TEXT = (230, 230, 230)
_COLUMNS = 4
_GAP = 14
_LINE = 15


@dataclass(frozen=True, eq=False)
class Tile:
    """One chest or knee on the sheet."""

    film: Image.Image
    """From :func:`thumbnail`."""
    crop: Crop
    seen: np.ndarray
    """The finished crop, uint8 (S, S)."""
    caption: str


def thumbnail(film: np.ndarray) -> Image.Image:
    """A film (H, W) in [0, 1], at the size of a tile."""
    return ImageOps.contain(Image.fromarray(np.rint(film * 255).astype(np.uint8)), (SIDE, SIDE))


def contact_sheet(tiles: Sequence[Tile], *, anatomy: Anatomy, title: str, field: float = 1.0) -> Image.Image:
    """Lay out films on one picture.

    Args:
        tiles: the films.
        anatomy: draws what was found on each.
        title: stands at the top.
        field: the central share of a crop's height that the encoder sees.
    """
    width = 2 * SIDE + 2 + _GAP
    height = SIDE + 3 * _LINE + _GAP
    top = 2 * _GAP + 3 * _LINE
    columns = max(2, min(_COLUMNS, len(tiles)))
    rows = math.ceil(len(tiles) / columns)
    sheet = Image.new("RGB", (_GAP + columns * width, top + rows * height), _BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    font = _font(11)
    draw.text((_GAP, _GAP), title, _TEXT, _font(17))
    draw.text((_GAP, _GAP + 1.8 * _LINE), f"{anatomy.legend} Right: the network's input.", _TEXT, font)
    for number, tile in enumerate(tiles):
        x = _GAP + number % columns * width
        y = top + number // columns * height
        pictures = {x: anatomy.outline(tile.film, tile.crop), x + SIDE + 2: _within(tile.seen, field)}
        for left, picture in pictures.items():
            sheet.paste(picture, (left + (SIDE - picture.width) // 2, y + (SIDE - picture.height) // 2))
        for line, (text, colour) in enumerate(_caption(tile)):
            draw.text((x, y + SIDE + 3 + line * _LINE), _fitted(text, font, 2 * SIDE), colour, font)
    return sheet


def _caption(tile: Tile) -> list[tuple[str, tuple[int, int, int]]]:
    """The lines under a tile, each with its colour."""
    caption = " ".join(tile.caption.split())
    if tile.crop.found_by == "supplied":
        caption += " (supplied box)" if tile.crop.mask is None else " (supplied mask)"
    notes = textwrap.wrap(tile.crop.note, 66, max_lines=2)
    return [(caption, _TEXT), *((line, NOTE_COLOUR) for line in notes)]


def _within(seen: np.ndarray, field: float) -> Image.Image:
    margin = round(len(seen) * (1 - field) / 2)
    return ImageOps.contain(Image.fromarray(seen[margin : len(seen) - margin]), (SIDE, SIDE))


def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's font, which has the accents and alphabets that Pillow's own lacks."""
    return ImageFont.truetype(str(resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), size)


def _fitted(text: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    text = text[:200]
    while font.getlength(text) > width:
        text = text[:-2] + "…"
    return text

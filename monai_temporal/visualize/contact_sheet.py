"""A contact sheet: films with what was found on them, each beside what the network is given."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage

from monai_temporal.transforms.lung_masks import LEFT, RIGHT
from monai_temporal.transforms.prepare import Anatomy, View
from monai_temporal.transforms.zones import zone_boxes

SIDE = 200
"""Of each of a panel's two pictures, in pixels."""
RIGHT_COLOUR, LEFT_COLOUR, BOX_COLOUR, NOTE_COLOUR = (86, 180, 233), (230, 159, 0), (240, 228, 66), (255, 130, 110)
_BACKGROUND, _TEXT = (32, 32, 36), (230, 230, 230)
_COLUMNS, _GAP, _LINE = 4, 14, 15
_LEGENDS = {
    "chest": "Left: the film, its right lung in blue, its left lung in orange, and the six zones in yellow.",
    "knee": "Left: the film, with the joint's box and its two halves in yellow. A left knee is then mirrored.",
}


@dataclass(frozen=True, eq=False)
class Panel:
    film: Image.Image
    """From :func:`thumbnail`."""
    view: View
    seen: np.ndarray
    """The finished view, uint8 (S, S)."""
    caption: str


def thumbnail(film: np.ndarray) -> Image.Image:
    """A film (H, W) in [0, 1], at the size of a panel."""
    return ImageOps.contain(Image.fromarray(np.rint(film * 255).astype(np.uint8)), (SIDE, SIDE))


def contact_sheet(panels: Sequence[Panel], *, anatomy: Anatomy, title: str, field: float = 1.0) -> Image.Image:
    """Lay out `panels`. `field` is the central share of a view's height that the encoder sees."""
    width, height, top = 2 * SIDE + 2 + _GAP, SIDE + 3 * _LINE + _GAP, 2 * _GAP + 3 * _LINE
    columns = max(2, min(_COLUMNS, len(panels)))
    sheet = Image.new("RGB", (_GAP + columns * width, top + -(-len(panels) // columns) * height), _BACKGROUND)
    draw, font = ImageDraw.Draw(sheet), _font(11)
    draw.text((_GAP, _GAP), title, _TEXT, _font(17))
    draw.text((_GAP, _GAP + 1.8 * _LINE), f"{_LEGENDS[anatomy]} Right: the network's input.", _TEXT, font)
    for number, panel in enumerate(panels):
        x, y = _GAP + number % columns * width, top + number // columns * height
        marked = _with_lungs(panel) if anatomy == "chest" else _with_joint(panel)
        for left, picture in ((x, marked), (x + SIDE + 2, _within(panel.seen, field))):
            sheet.paste(picture, (left + (SIDE - picture.width) // 2, y + (SIDE - picture.height) // 2))
        source = {"supplied": " (supplied mask)" if anatomy == "chest" else " (supplied box)"}
        caption = " ".join(panel.caption.split()) + source.get(panel.view.found_by, "")
        lines = [(caption, _TEXT), *((line, NOTE_COLOUR) for line in textwrap.wrap(panel.view.note, 66, max_lines=2))]
        for row, (text, colour) in enumerate(lines):
            draw.text((x, y + SIDE + 3 + row * _LINE), _fitted(text, font, 2 * SIDE), colour, font)
    return sheet


def _with_lungs(panel: Panel) -> Image.Image:
    """Without a mask, the zones are the fixed grid that the temporal network then gets."""
    view = panel.view
    picture = panel.film.convert("RGB")
    box = np.rint(np.tile(picture.size, 2) * view.box).astype(int).tolist()
    pixels = np.array(picture.crop(box))
    if view.mask is not None:
        labels = np.asarray(Image.fromarray(view.mask).resize(pixels.shape[1::-1], Image.Resampling.NEAREST))
        for lung, colour in ((RIGHT, RIGHT_COLOUR), (LEFT, LEFT_COLOUR)):
            pixels[(labels == lung) & ~ndimage.binary_erosion(labels == lung, iterations=2)] = colour
    chest = Image.fromarray(pixels)
    scale = np.tile(np.divide(chest.size, len(view.pixels)), 2)
    for zone in zone_boxes(view.pixels.shape, view.labels):
        ImageDraw.Draw(chest).rectangle((scale * zone).tolist(), outline=BOX_COLOUR)
    picture.paste(chest, box[:2])
    return picture


def _with_joint(panel: Panel) -> Image.Image:
    picture = panel.film.convert("RGB")
    limits = np.tile(np.subtract(picture.size, 1), 2)
    x0, y0, x1, y1 = (limits * panel.view.box).tolist()
    draw = ImageDraw.Draw(picture)
    draw.rectangle(np.clip([x0, y0, x1, y1], 0, limits).tolist(), outline=BOX_COLOUR, width=2)
    draw.line([(x0 + x1) / 2, y0, (x0 + x1) / 2, y1], BOX_COLOUR)
    return picture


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

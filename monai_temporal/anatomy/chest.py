"""A frontal chest film: the whole picture, with a mask of the lungs and six zones."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy import ndimage
from torch.nn import functional as F

from monai_temporal.data.readers import body_part_doubt, read_mask
from monai_temporal.transforms.anatomy import UNREADABLE, Anatomy, Row, resized
from monai_temporal.transforms.crops import Crop, Film, as_bytes
from monai_temporal.transforms.field import cut_out
from monai_temporal.transforms.lung_masks import LEFT, RIGHT, label_lungs, mask_problem
from monai_temporal.transforms.lungs import SegmentLungs
from monai_temporal.transforms.quality import picture_problem
from monai_temporal.transforms.zones import LUNG_ZONES, LungZones, zone_boxes
from monai_temporal.utils.errors import UnusableImageError
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.visualize.contact_sheet import BOX_COLOUR, LEFT_COLOUR, RIGHT_COLOUR


class Chest(Anatomy):
    """The anatomy ``chest``. A label is the patient's.

    Example:
        >>> len(Chest().zones)
        6
    """

    name = "chest"
    zones = LUNG_ZONES
    film_kind = "chest"
    site = ("816094009", "Chest")
    finder_name = "lung segmenter"
    finder_file = "lung_segmenter.pt"
    crops_name = "Lung zones"
    sources = MappingProxyType({"supplied": "supplied masks", "model": "the lung segmenter", "none": "a fixed grid"})
    legend = "Left: the film, its right lung in blue, its left lung in orange, and the six zones in yellow."

    @property
    def finds_only_a_mask(self) -> bool:
        return type(self) is Chest  # a subclass may cut the film to its lungs

    def shipped_finder(self) -> Path:
        return shipped_bundle("lung_segmentation") / "models" / "model.pt"

    def finder(self, weights: Path) -> SegmentLungs:
        return SegmentLungs(weights)

    def crops(self, film: Film, row: Row, size: int, *, finder: SegmentLungs | None, check: bool) -> list[Crop]:
        if check and (problem := picture_problem(film.image, film.part, film.source.source_shape)):
            raise UnusableImageError(row["image"], f"{UNREADABLE} the chest {problem}")
        square = resized(film.exposed, size)
        crop = Crop(as_bytes(square), film.part)
        if row.get("mask"):
            labels = _supplied_mask(film, row, size)
            found_by = "supplied"
        elif finder:
            labels = finder(square)
            found_by = "model"
        else:
            return [crop]
        if problem := mask_problem(labels):
            whose = "supplied" if found_by == "supplied" else "segmenter's"
            return [crop.with_note(f"the {whose} lung mask is implausible ({problem}), so none was used")]
        return [replace(crop, mask=labels[0].numpy(), found_by=found_by)]

    def header_doubt(self, body_part: str) -> str:
        return body_part_doubt(body_part, "chest")

    def cut_zones(self, image: torch.Tensor, labels: torch.Tensor, size: int) -> torch.Tensor:
        return LungZones(size)(image, labels)

    def outline(self, film: Image.Image, crop: Crop) -> Image.Image:
        """Without a mask, the zones are the fixed grid that the temporal network then gets."""
        picture = film.convert("RGB")
        box = np.rint(np.tile(picture.size, 2) * crop.box).astype(int).tolist()
        pixels = np.array(picture.crop(box))
        if crop.mask is not None:
            labels = np.asarray(Image.fromarray(crop.mask).resize(pixels.shape[1::-1], Image.Resampling.NEAREST))
            for lung, colour in ((RIGHT, RIGHT_COLOUR), (LEFT, LEFT_COLOUR)):
                pixels[(labels == lung) & ~ndimage.binary_erosion(labels == lung, iterations=2)] = colour
        chest = Image.fromarray(pixels)
        scale = np.tile(np.divide(chest.size, len(crop.pixels)), 2)
        for zone in zone_boxes(crop.pixels.shape, crop.labels):
            ImageDraw.Draw(chest).rectangle((scale * zone).tolist(), outline=BOX_COLOUR)
        picture.paste(chest, box[:2])
        return picture


def _supplied_mask(film: Film, row: Row, size: int) -> torch.Tensor:
    """The labels (1, size, size) from the file that the row's `mask` names."""
    try:
        mask = read_mask(row["mask"], options=film.options)
    except UnusableImageError as error:
        raise UnusableImageError(row["image"], f"its mask can't be used: {error.cause}") from None
    rows, columns = mask.shape
    height, width = film.source.source_shape
    if rows != columns and abs(np.log(rows * width / (columns * height))) > 0.05:
        raise UnusableImageError(row["image"], f"its mask is {columns} x {rows}, and the film {width} x {height}")
    exposed = cut_out(torch.tensor(mask)[None], film.part)
    return label_lungs(F.interpolate(exposed[None], (size, size), mode="nearest-exact")[0])

"""What :class:`PrepareFilm` and the rest of the product need to know of a part of the body."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from monai_temporal.transforms.crops import Crop, Film, as_bytes
from monai_temporal.utils.registry import Registry

Row = Mapping[str, Any]
"""A manifest's row. It has `image`, and may have `mask`, `box`, `side`, `both_sides` and `view`."""

UNRECOGNISED = "not recognised as"
UNREADABLE = "too poor to read:"
REPLACED = "replaced:"
"""How the causes begin for which the film check refuses a film."""


def resized(image: torch.Tensor, size: int) -> torch.Tensor:
    """A picture (1, H, W) squeezed into a square (1, size, size)."""
    return F.interpolate(image[None], (size, size), mode="bilinear", antialias=True)[0]


class Anatomy:
    """How a film becomes what networks see, its zones, and what is refused.

    As it stands, it takes the whole film as one crop with one zone. A new anatomy is a subclass that sets `name`, and
    overrides whatever else differs. A bundle's configs name it by its dotted name.
    """

    name: str = ""
    """Such as ``hand``, for messages."""
    task: str = "binary"
    """What is predicted where a bundle doesn't say."""
    per_patient: bool = True
    """Whether a label belongs to the patient, who is scored once, or to each crop, where ``--level`` doesn't say."""
    sided: bool = False
    """Whether a crop has a side, so that predictions have a `side` column."""
    zones: Sequence[str] = ("whole",)
    """The names of the zones that the series network follows over time."""
    film_kind: str = "other"
    """What the film check must take a film for: ``chest``, ``knee`` or ``other``."""
    resolution: int = 2
    """How many times the side of a crop a large film is decoded at."""
    fills_film: bool = True
    """Whether it reaches the film's sides, so that blank bars beside it are no part of the film."""
    site: tuple[str, str] = ("123037004", "Body structure")
    """Its SNOMED CT code and meaning, for a Structured Report."""
    finder_name: str = ""
    """The network that finds it, in words. Empty where there is none."""
    finder_file: str = ""
    """The name of that network's weights in a trained bundle."""
    check_file: str = ""
    """The name of the shipped weights of a network that checks each crop. Empty where there is none."""
    not_found: tuple[str, ...] = ()
    """How the causes begin for which a film is refused because that network finds nothing."""
    crops_name: str = "Crops"
    sources: Mapping[str, str] = {"none": "the whole picture"}
    """What is found, and each value of a crop's `found_by`, in words."""
    legend: str = "Left: the film."
    """What :meth:`outline` draws, in words."""

    @property
    def key(self) -> str:
        """Tells it from any anatomy that gives other crops."""
        return self.name

    @property
    def finds_only_a_mask(self) -> bool:
        """Whether a crop has the same pixels without the finding network, so that a model with no mask can skip it."""
        return False

    def shipped_finder(self) -> Path:
        """The weights of the finding network that are installed with the package."""
        raise NotImplementedError

    def finder(self, weights: Path) -> Any:
        """The transform that finds the anatomy with these `weights`. It is handed back to :meth:`crops`."""
        raise NotImplementedError

    def with_check(self, weights: Path) -> Anatomy:
        """A copy whose :meth:`crops` also asks the network with these `weights`, which `check_file` names."""
        raise NotImplementedError

    def checked_part(self, film: Film, row: Row, size: int) -> torch.Tensor:
        """The picture (1, h, w) that the film check judges."""
        return film.exposed

    def crops(self, film: Film, row: Row, size: int, *, finder: Any, check: bool) -> list[Crop]:
        """The film's squares. Raises :class:`UnusableImageError` for a film that has none.

        Args:
            film: as it was read.
            row: its row in the manifest.
            size: the side of a crop.
            finder: what :meth:`finder` gave, or None where nothing is to be sought.
            check: refuse what nobody could read.
        """
        return [Crop(as_bytes(resized(film.exposed, size)), film.part)]

    def header_doubt(self, body_part: str) -> str:
        """A note if a DICOM header's Body Part Examined names another part of the body."""
        return ""

    def cut_zones(self, image: torch.Tensor, labels: torch.Tensor, size: int) -> torch.Tensor:
        """A crop (1, S, S) with its mask's `labels` (1, S, S) as zones (zones, 1, size, size)."""
        return resized(image, size)[None]

    def confined(self, heat: np.ndarray, crop: Crop) -> np.ndarray:
        """What is shown of a `crop`'s `heat` map (S, S) in [0, 1]."""
        return heat

    def outline(self, film: Image.Image, crop: Crop) -> Image.Image:
        """A small picture of the whole `film`, with what was found drawn on it."""
        return film.convert("RGB")


# These are dotted names because stored bundles give PrepareFilm their anatomy as text, and the classes stand on it.
ANATOMIES = Registry(
    "--anatomy",
    Anatomy,
    chest="monai_temporal.anatomy.chest.Chest",
    knee="monai_temporal.anatomy.knee.Knee",
    lungs="monai_temporal.anatomy.lungs.Lungs",
)

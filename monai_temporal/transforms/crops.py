"""A film at each step on its way from a file to the square pictures that the networks see."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from monai_temporal.data.readers import Radiograph, ReadOptions
from monai_temporal.transforms.field import cut_out

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1 as shares of a picture's width and height."""
_ROWS_AT_ONCE = 64  # few enough for a full-size film's temporary values to stay in the cache


@dataclass(frozen=True)
class Film:
    """A file as it was read."""

    source: Radiograph
    image: torch.Tensor
    """Its whole picture (1, H, W) in [0, 1], with bone bright."""
    part: Box
    """The part of it that is no blank field."""
    options: ReadOptions
    """How it was read, which holds for its mask too."""
    kind: str = ""
    """What the film check takes the exposed part for. Empty where it wasn't asked."""

    @cached_property
    def exposed(self) -> torch.Tensor:
        """The picture (1, h, w) within that part."""
        return cut_out(self.image, self.part)

    @property
    def pixel_digest(self) -> str:
        """Equal for films that were decoded to identical pixels."""
        return hashlib.sha256(as_bytes(self.image).data).hexdigest()[:24]


@dataclass(frozen=True)
class Crop:
    """A chest, or one knee, as a square."""

    pixels: np.ndarray
    """uint8 (S, S). A left knee is mirrored."""
    box: Box
    """What it shows of the whole film."""
    mask: np.ndarray | None = None
    """The lungs' labels, uint8 (S, S)."""
    side: str = ""
    found_by: str = "none"
    """Where the mask or box came from: ``supplied``, ``model`` or ``none``."""
    note: str = ""
    """Doubts about it, such as why it has no mask."""
    paired: bool = False
    """Whether its row stands for the other knee too, so that one label can't be told to be this one's."""

    @property
    def image(self) -> torch.Tensor:
        """The pixels (1, S, S) in [0, 1]."""
        return torch.from_numpy(self.pixels)[None] / 255

    @property
    def labels(self) -> torch.Tensor | None:
        """The mask (1, S, S)."""
        return None if self.mask is None else torch.from_numpy(self.mask)[None]

    def with_note(self, note: str) -> Crop:
        return replace(self, note=join_notes(self.note, note))


@dataclass(frozen=True)
class Prepared:
    """What :class:`PrepareFilm` makes of a file."""

    views: list[Crop]
    """One crop, or two for a film of both knees."""
    source_shape: tuple[int, int]
    """The rows and columns of the picture in the file."""
    pixel_digest: str = ""
    """Equal for files with identical pixels."""
    fingerprint: str = ""
    """Of the whole film, where a crop is a small part of it, which a copy may show too poorly to be recognised."""
    picture: np.ndarray | None = None
    """The whole film as it was read, uint8 (H, W) with bone bright, if it was asked for."""


def as_bytes(image: torch.Tensor) -> np.ndarray:
    """An image (1, H, W) in [0, 1] as uint8 (H, W)."""
    pixels = torch.empty(image.shape[1:], dtype=torch.uint8)
    for target, rows in zip(pixels.split(_ROWS_AT_ONCE), image[0].split(_ROWS_AT_ONCE), strict=True):
        target.copy_((rows * 255).round_().clamp_(0, 255))
    return pixels.numpy()


def join_notes(*notes: str) -> str:
    """Several doubts as one `note`."""
    return "; ".join(filter(None, notes))

"""From a file to the square picture of a chest or a knee joint. Nothing here is fitted to a cohort."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from monai.transforms import Transform
from torch.nn import functional as F

from monai_temporal.data.fingerprints import fingerprint
from monai_temporal.data.readers import (
    Radiograph,
    ReadOptions,
    body_part_doubt,
    read_mask,
    read_radiograph,
    refused_view,
)
from monai_temporal.transforms.field import WHOLE, cut_out, on_whole_film, read_exposed
from monai_temporal.transforms.film_check import CorrectPolarity, RecogniseFilm
from monai_temporal.transforms.joint_crop import CropJoint
from monai_temporal.transforms.joints import LocateJoints
from monai_temporal.transforms.knee import MirrorKnee, NormaliseKnee
from monai_temporal.transforms.knee_side import SIDE_NAMES, lone_side, side_by_place
from monai_temporal.transforms.lung_masks import label_lungs, mask_problem
from monai_temporal.transforms.lungs import SegmentLungs
from monai_temporal.transforms.quality import joint_problem, picture_problem
from monai_temporal.utils.errors import InputError, UnusableImageError, suggestion
from monai_temporal.utils.files import StrPath, file_digest, shipped_bundle, shipped_weights

Anatomy = Literal["chest", "knee"]
Box = tuple[float, float, float, float]

REVISION = 2
"""Raise it with any change to the reader or the preparation that could alter a result, so that caches prepare again."""
UNRECOGNISED = "not recognised as"
UNREADABLE = "too poor to read:"
NO_JOINT = "no knee joint was found"
"""How the causes begin for which the film check and the localiser refuse a film."""


@dataclass(frozen=True)
class View:
    """A chest, or one knee, as a square."""

    pixels: np.ndarray
    """uint8 (S, S). A left knee is mirrored."""
    box: Box
    """What it shows, as shares of the film's width and height."""
    mask: np.ndarray | None = None
    """The lungs' labels, uint8 (S, S)."""
    side: str = ""
    found_by: str = "none"
    """Where the mask or box came from: ``supplied``, ``model`` or ``none``."""
    note: str = ""
    """Doubts about it, such as why it has no mask, joined with "; "."""

    @property
    def image(self) -> torch.Tensor:
        return torch.from_numpy(self.pixels)[None] / 255

    @property
    def labels(self) -> torch.Tensor | None:
        return None if self.mask is None else torch.from_numpy(self.mask)[None]


@dataclass(frozen=True)
class Prepared:
    views: list[View]
    """One, or two for a bilateral knee film."""
    source_shape: tuple[int, int]
    pixel_digest: str
    """Equal for files with identical pixels."""
    fingerprint: str = ""
    """Of a whole knee film. Its joint is a small part of it, which a copy may show too poorly to be recognised."""


@dataclass(frozen=True)
class _Film:
    """A file as read; its picture (1, H, W) with bone bright; and the `part` of it that is no blank field."""

    source: Radiograph
    image: torch.Tensor
    part: Box

    @property
    def exposed(self) -> torch.Tensor:
        return cut_out(self.image, self.part)


def as_bytes(image: torch.Tensor) -> np.ndarray:
    """An image (1, H, W) in [0, 1] as uint8 (H, W)."""
    return (image[0] * 255).round().clamp(0, 255).to(torch.uint8).numpy()


class PrepareFilm(Transform):
    """Read a manifest row's film, turn a negative back, check its kind, and find its lungs or joints.

    Args:
        size: the side of a view.
        polarity: turn negatives back.
        film_check: refuse pictures that are not frontal films of `anatomy`, or that nobody could read.
        find_anatomy: segment the lungs or locate the joints where the row has no `mask` or `box`.
        reader: the fields of :class:`ReadOptions`.
        models: a trained bundle's folder of weights. None takes the shipped anatomy models.
        exact: decode every pixel. Otherwise a large film is decoded at a lower resolution, which is faster.
    """

    def __init__(
        self,
        anatomy: Anatomy,
        size: int = 224,
        *,
        polarity: bool = True,
        film_check: bool = True,
        find_anatomy: bool = True,
        reader: Mapping[str, str] | None = None,
        models: StrPath | None = None,
        exact: bool = False,
    ) -> None:
        self.anatomy, self.size, self.exact, self.reader = anatomy, size, exact, read_options(reader)
        self.settings = {"polarity": polarity, "film_check": film_check, "find_anatomy": find_anatomy}
        finder = "lung_segmenter.pt" if anatomy == "chest" else "joint_localiser.pt"
        needed = ["film_check.pt"] * (polarity or film_check) + [finder] * find_anatomy
        self.weights = {name: Path(models, name) if models else _shipped(name) for name in needed}

    @cached_property
    def correct(self) -> CorrectPolarity | None:
        return CorrectPolarity(self.weights["film_check.pt"]) if self.settings["polarity"] else None

    @cached_property
    def recognise(self) -> RecogniseFilm | None:
        return RecogniseFilm(self.weights["film_check.pt"]) if self.settings["film_check"] else None

    @cached_property
    def segment(self) -> SegmentLungs | None:
        return SegmentLungs(path) if (path := self.weights.get("lung_segmenter.pt")) else None

    @cached_property
    def locate(self) -> LocateJoints | None:
        return LocateJoints(path) if (path := self.weights.get("joint_localiser.pt")) else None

    def identity(self) -> list[Any]:
        """Everything but the row that a result depends on."""
        weights = {name: file_digest(path) for name, path in self.weights.items()}
        return [self.anatomy, self.size, self.exact, self.settings, asdict(self.reader), weights]

    def __call__(self, row: Mapping[str, Any]) -> Prepared:
        """`row` has `image`, and may have `mask`, `box`, `side`, `both_sides` and `view`.

        `both_sides` says that the file is listed as R and as L. It can only lead to a refusal, never to other views.

        Raises:
            UnusableImageError: with the cause.
        """
        path = row["image"]
        if cause := refused_view(row.get("view") or ""):
            raise UnusableImageError(path, cause)
        film = self._read(row)
        if self.recognise and (kind := self.recognise(self._checked_part(film, row))) != self.anatomy:
            looks = "" if kind == "other" else f" (it looks like a {kind})"
            raise UnusableImageError(path, f"{UNRECOGNISED} an upright frontal {self.anatomy} film{looks}")
        views = [self._chest(film, row)] if self.anatomy == "chest" else self._knees(film, row)
        doubt = body_part_doubt(film.source.body_part, self.anatomy)
        views = [_noted(view, doubt) for view in views]
        if not self.exact:
            return Prepared(views, film.source.source_shape, "")
        digest = hashlib.sha256(as_bytes(film.image).tobytes()).hexdigest()[:24]
        wider_than_joint = self.anatomy == "knee" and views[0].box != film.part
        whole = fingerprint(as_bytes(film.exposed)) if wider_than_joint else ""
        return Prepared(views, film.source.source_shape, digest, whole)

    def read(self, row: Mapping[str, Any]) -> tuple[Radiograph, torch.Tensor]:
        """The file as read, and its whole picture (1, H, W) with bone bright."""
        film = self._read(row)
        return film.source, film.image

    def _read(self, row: Mapping[str, Any]) -> _Film:
        least = None if self.exact or row.get("box") else self.size * (2 if self.anatomy == "chest" else 4)
        if self.settings["film_check"] or self.settings["find_anatomy"]:
            source, part = read_exposed(row["image"], self.reader, least, bars=self.anatomy == "chest")
        else:  # it may be any kind of picture
            source = read_radiograph(row["image"], options=self.reader, min_size=least)
            part = WHOLE
        image = torch.from_numpy(source.pixels)[None]
        negative = self.correct and self.correct.score(cut_out(image, part)) < 0
        return _Film(source, 1 - image if negative else image, part)

    def _checked_part(self, film: _Film, row: Mapping[str, Any]) -> torch.Tensor:
        boxed = self.anatomy == "knee" and row.get("box")
        return self._crop(film.image, _supplied_box(row, film.source)) if boxed else film.exposed

    def _chest(self, film: _Film, row: Mapping[str, Any]) -> View:
        if self.recognise and (problem := picture_problem(film.image, film.part, film.source.source_shape)):
            raise UnusableImageError(row["image"], f"{UNREADABLE} the chest {problem}")
        square = F.interpolate(film.exposed[None], (self.size, self.size), mode="bilinear", antialias=True)[0]
        view = View(as_bytes(square), film.part)
        if row.get("mask"):
            labels = self._supplied_mask(row, film)
            found_by = "supplied"
        elif self.segment:
            labels = self.segment(square)
            found_by = "model"
        else:
            return view
        if problem := mask_problem(labels):
            whose = "supplied" if found_by == "supplied" else "segmenter's"
            return _noted(view, f"the {whose} lung mask is implausible ({problem}), so none was used")
        return replace(view, mask=labels[0].numpy(), found_by=found_by)

    def _supplied_mask(self, row: Mapping[str, Any], film: _Film) -> torch.Tensor:
        try:
            mask = read_mask(row["mask"], options=self.reader)
        except UnusableImageError as error:
            raise UnusableImageError(row["image"], f"its mask can't be used: {error.cause}") from None
        rows, columns = mask.shape
        height, width = film.source.source_shape
        if rows != columns and abs(np.log(rows * width / (columns * height))) > 0.05:
            raise UnusableImageError(row["image"], f"its mask is {columns} x {rows}, and the film {width} x {height}")
        exposed = cut_out(torch.tensor(mask)[None], film.part)
        return label_lungs(F.interpolate(exposed[None], (self.size,) * 2, mode="nearest-exact")[0])

    def _knees(self, film: _Film, row: Mapping[str, Any]) -> list[View]:
        asked = row.get("side") or ""
        header = film.source.side
        if row.get("box"):
            box = _supplied_box(row, film.source)
            other_knee = side_by_place(film.image, box) not in ("", header)  # a bilateral header may name one side
            side = asked or ("" if other_knee else header)
            return [self._knee(replace(film, part=WHOLE), box, side, "supplied", row)]
        if not self.locate:
            return [self._knee(film, WHOLE, lone_side(film.image, WHOLE, header, row), "none", row)]
        joints = self.locate(film.exposed, film.source.spacing)
        height, width = film.exposed.shape[1:]
        boxes = {joint.side: _shares(joint.box, width, height) for joint in joints}
        if not boxes:
            raise UnusableImageError(row["image"], f"{NO_JOINT}. If it shows one, give its `box` in a table")
        if len(boxes) == 1:
            side = lone_side(film.exposed, boxes[""], header, row)
            return [self._knee(film, boxes[""], side, "model", row)]
        return [self._knee(film, box, side, "model", row) for side, box in boxes.items() if asked in ("", side)]

    def _knee(self, film: _Film, box: Box, side: str, found_by: str, row: Mapping[str, Any]) -> View:
        """`box` is in shares of the film's exposed part."""
        height, width = film.source.source_shape
        x0, y0, x1, y1 = film.part
        exposed_shape = (round((y1 - y0) * height), round((x1 - x0) * width))
        tight = found_by == "model"
        if self.recognise and (problem := joint_problem(film.exposed, box, exposed_shape, tight=tight)):
            joint = f"{SIDE_NAMES[side]} joint" if side else "joint"
            raise UnusableImageError(row["image"], f"{UNREADABLE} the {joint} {problem}")
        pixels = as_bytes(MirrorKnee()(NormaliseKnee()(self._crop(film.exposed, box)), side))
        return View(pixels, on_whole_film(box, film.part), side=side, found_by=found_by)

    def _crop(self, image: torch.Tensor, box: Box) -> torch.Tensor:
        return CropJoint(self.size)(image, (np.array(box) * np.tile(image.shape[:0:-1], 2)).tolist())


def read_options(values: Mapping[str, str] | None) -> ReadOptions:
    """The reader's options from ``--reader#NAME VALUE``."""
    valid = [f"--reader#{name}" for name in asdict(ReadOptions())]
    for option in (f"--reader#{name}" for name in values or {}):
        if option not in valid:
            raise InputError(f"unknown option {option}. {suggestion(option, valid)}")
    return ReadOptions(**(values or {}))


def _noted(view: View, note: str) -> View:
    return replace(view, note="; ".join(filter(None, [view.note, note])))


def _shipped(name: str) -> Path:
    lungs = shipped_bundle("lung_segmentation") / "models" / "model.pt"
    return lungs if name == "lung_segmenter.pt" else shipped_weights(name)


def _shares(box: Box, width: int, height: int) -> Box:
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height


def _supplied_box(row: Mapping[str, Any], film: Radiograph) -> Box:
    height, width = film.source_shape
    box = _shares(row["box"], width, height)
    if not (0 < box[0] + box[2] < 2 and 0 < box[1] + box[3] < 2):
        raise UnusableImageError(row["image"], f"its box is centred outside the {width} x {height} picture")
    return box

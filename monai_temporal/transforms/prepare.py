"""From a file to the square picture of a chest or a knee joint. Nothing here is fitted to a cohort."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from monai.transforms import Transform

from monai_temporal.data.fingerprints import fingerprint
from monai_temporal.data.readers import ReadOptions, read_radiograph, refused_view
from monai_temporal.transforms.anatomy import ANATOMIES, UNRECOGNISED, Anatomy, Row
from monai_temporal.transforms.crops import Film, Prepared, as_bytes
from monai_temporal.transforms.field import WHOLE, cut_out, read_exposed
from monai_temporal.transforms.film_check import FilmCheck
from monai_temporal.utils.errors import InputError, UnusableImageError, suggestion
from monai_temporal.utils.files import StrPath, file_digest, first_release_weights, shipped_weights
from monai_temporal.utils.settings import as_switch

REVISION = 3
"""Raise it with any change to the reader or the preparation that could alter a result, so that caches prepare again."""
_FILM_CHECK = "film_check.pt"
_SHIPPED = "shipped"


class PrepareFilm(Transform):
    """Read a manifest row's film, turn a negative back, check its kind, and find its lungs or joints.

    Args:
        anatomy: ``chest``, ``knee``, or another :class:`Anatomy` or its dotted name.
        size: the side of a crop, in pixels.
        polarity: turn negatives back.
        film_check: refuse pictures that are not frontal films of `anatomy`, that nobody could read, or whose knee was
            replaced.
        find_anatomy: segment the lungs or locate the joints where the row has no `mask` or `box`.
        reader: the fields of :class:`ReadOptions`.
        models: a trained bundle's folder of weights, or ``shipped``. None takes those of the first release, with
            which the bundles that name no folder were made.
        exact: decode every pixel. Otherwise a large film is decoded at a lower resolution, which is faster.

    Example:
        >>> import tempfile
        >>> from monai_temporal.data import Phantom
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     manifest = Phantom(patients=1).write(folder)
        ...     prepared = PrepareFilm("chest", size=64)({"image": manifest.parent / "images/P0-0000_0.png"})
        >>> prepared.views[0].pixels.shape, prepared.views[0].found_by
        ((64, 64), 'model')
    """

    def __init__(
        self,
        anatomy: Anatomy | str,
        size: int = 224,
        *,
        polarity: bool = True,
        film_check: bool = True,
        find_anatomy: bool = True,
        reader: Mapping[str, str] | None = None,
        models: StrPath | None = _SHIPPED,
        exact: bool = False,
    ) -> None:
        self.anatomy = ANATOMIES.build(anatomy)
        self.size = size
        self.exact = as_switch("--preprocessing#exact", exact)
        self.reader = read_options(reader)
        switches = {"polarity": polarity, "film_check": film_check, "find_anatomy": find_anatomy}
        self.settings = {name: as_switch(f"--preprocessing#{name}", value) for name, value in switches.items()}
        self.weights: dict[str, Path] = {}
        if self.settings["polarity"] or self.settings["film_check"]:
            self.weights[_FILM_CHECK] = shipped_weights(_FILM_CHECK)
        if self.settings["find_anatomy"] and self.anatomy.finder_file:
            self.weights[self.anatomy.finder_file] = self.anatomy.shipped_finder()
        if self.settings["film_check"] and self.anatomy.check_file:
            self.weights[self.anatomy.check_file] = shipped_weights(self.anatomy.check_file)
        if not models:
            self.weights = self._first_weights()
        elif models != _SHIPPED:
            self.weights = self._weights_in(Path(models))

    def _weights_in(self, folder: Path) -> dict[str, Path]:
        """A bundle's own files. One that was made before its anatomy had a check of each crop goes without."""
        weights = {name: folder / name for name in self.weights}
        return {name: path for name, path in weights.items() if name != self.anatomy.check_file or path.exists()}

    def _first_weights(self) -> dict[str, Path]:
        """The files as the first release had them."""
        first = self._weights_in(first_release_weights())
        return {name: path if path.exists() else self.weights[name] for name, path in first.items()}

    @cached_property
    def film_check(self) -> FilmCheck | None:
        """The network that judges a film's polarity and its kind, or None."""
        weights = self.weights.get(_FILM_CHECK)
        return FilmCheck(weights) if weights else None

    @cached_property
    def finder(self) -> Any:
        """The lung segmenter or the joint localiser, or None."""
        weights = self.weights.get(self.anatomy.finder_file)
        return self.anatomy.finder(weights) if weights else None

    @cached_property
    def checked_anatomy(self) -> Anatomy:
        """The anatomy, with the network that checks each crop if it has one."""
        weights = self.weights.get(self.anatomy.check_file)
        return self.anatomy.with_check(weights) if weights else self.anatomy

    def load(self) -> Self:
        """Load every network now, so that a wrong file is refused before any film is read."""
        for name in ("film_check", "finder", "checked_anatomy"):
            getattr(self, name)
        return self

    def identity(self) -> list[Any]:
        """Everything but the row that a result depends on."""
        return self._identity(self.weights)

    def lasting_identity(self) -> list[Any]:
        """As :meth:`identity`, but it stays the same when the film check or the joint localiser is retrained."""
        return self._identity(self._first_weights())

    def _identity(self, weights: Mapping[str, Path]) -> list[Any]:
        digests = {name: file_digest(path) for name, path in weights.items()}
        return [self.anatomy.key, self.size, self.exact, self.settings, asdict(self.reader), digests]

    def __call__(self, row: Row, *, with_picture: bool = False, with_mask: bool = True) -> Prepared:
        """`row` has `image`, and may have `mask`, `box`, `side`, `both_sides` and `view`.

        `both_sides` says that the file is listed as R and as L. It can only lead to a refusal, never to other crops.
        `with_picture`, the result keeps the whole film, so that a heat map can be drawn without reading it again.
        Without `with_mask`, the lungs are found only if the crop depends on them.

        Raises:
            UnusableImageError: with the cause.
        """
        return self.prepared(row, marked=self.exact, with_picture=with_picture, with_mask=with_mask)

    def prepared(self, row: Row, *, marked: bool, with_picture: bool = False, with_mask: bool = True) -> Prepared:
        """As a call. If it is `marked`, the result has the digest and the fingerprint by which copies are found."""
        if cause := refused_view(row.get("view") or ""):
            raise UnusableImageError(row["image"], cause)
        film = self.read(row)
        self._check_kind(film, row)
        check = self.settings["film_check"]
        finder = None if self.anatomy.finds_only_a_mask and not with_mask else self.finder
        crops = self.checked_anatomy.crops(film, row, self.size, finder=finder, check=check)
        doubt = self.anatomy.header_doubt(film.source.body_part)
        crops = [crop.with_note(doubt) for crop in crops]
        picture = as_bytes(film.image) if with_picture else None
        if not marked:
            return Prepared(crops, film.source.source_shape, picture=picture)
        shows_more = crops[0].box != film.part
        whole = fingerprint(as_bytes(film.exposed)) if shows_more else ""
        return Prepared(crops, film.source.source_shape, film.pixel_digest, whole, picture)

    def read(self, row: Row) -> Film:
        """The row's file, with bone bright."""
        least = None if self.exact or row.get("box") else self.size * self.anatomy.resolution
        if self.settings["film_check"] or self.settings["find_anatomy"]:
            source, part = read_exposed(row["image"], self.reader, least, bars=self.anatomy.fills_film)
        else:  # it may be any kind of picture
            source = read_radiograph(row["image"], options=self.reader, min_size=least)
            part = WHOLE
        image = torch.from_numpy(source.pixels)[None]
        if self.film_check is None:
            return Film(source, image, part, self.reader)
        verdict = self.film_check.judge(cut_out(image, part))
        if self.settings["polarity"] and verdict.polarity < 0:
            image = 1 - image
        return Film(source, image, part, self.reader, verdict.kind)

    def _check_kind(self, film: Film, row: Row) -> None:
        if self.film_check is None or not self.settings["film_check"]:
            return
        part = self.anatomy.checked_part(film, row, self.size)
        kind = film.kind if part is film.exposed else self.film_check.judge(part).kind
        if kind != self.anatomy.film_kind:
            looks = "" if kind == "other" else f" (it looks like a {kind})"
            raise UnusableImageError(row["image"], f"{UNRECOGNISED} an upright frontal {self.anatomy.name} film{looks}")


def read_options(values: Mapping[str, str] | None) -> ReadOptions:
    """The reader's options from ``--reader#NAME VALUE``."""
    valid = [f"--reader#{name}" for name in asdict(ReadOptions())]
    for name in values or {}:
        option = f"--reader#{name}"
        if option not in valid:
            raise InputError(f"unknown option {option}. {suggestion(option, valid)}")
    return ReadOptions(**(values or {}))

"""The files that a prediction writes for each film, and how a later prediction takes them over."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from monai_temporal.data.readers.own_output import save_own_picture
from monai_temporal.prediction.folder import DICOM_RESULTS, HEATMAPS, LINKS, TIMELINE_PICTURES
from monai_temporal.prediction.journal import Entry, Journal, content
from monai_temporal.prediction.recorder import Recorder, Row, packed, unpacked
from monai_temporal.prediction.thumbnails import PICTURE_COLUMNS, save_thumbnails
from monai_temporal.transforms.crops import Prepared, join_notes
from monai_temporal.utils.files import atomic_path
from monai_temporal.visualize.overlay import colour_overlay, heat_on_film

ResultWriter = Callable[[Path, Row, pd.DataFrame, Image.Image], dict[str, str]]
"""Writes files for one film's predictions and picture, and gives their paths by column, or a ``note``."""
_FILE_COLUMNS = (*LINKS, *PICTURE_COLUMNS)


@dataclass(frozen=True)
class Pictures:
    """What is written for each film.

    Args:
        heatmaps: a heat map over the film.
        dicom: writes its results as DICOM objects.
        timeline: the small pictures of a timeline, if it has a patient.
    """

    heatmaps: bool
    dicom: ResultWriter | None
    timeline: bool

    @property
    def links(self) -> list[str]:
        """The columns of ``predictions.csv`` that name the files."""
        is_wanted = {DICOM_RESULTS: bool(self.dicom), HEATMAPS: self.heatmaps}
        return [column for column, folder in LINKS.items() if is_wanted[folder]]


class FolderRecorder(Recorder):
    """Draws each film's pictures, and enters its records in the journal. They name the files within the folder.

    Args:
        journal: the output folder's.
        pictures: those that are wanted.
        tabulate: gives the rows of ``predictions.csv`` for one film's records and its row in the manifest.
    """

    def __init__(
        self, journal: Journal, pictures: Pictures, tabulate: Callable[[list[Row], int], pd.DataFrame]
    ) -> None:
        self.journal = journal
        self.folder = journal.folder
        self.pictures = pictures
        self.tabulate = tabulate
        self.wants_picture = bool(pictures.links)
        self.wants_heat = self.wants_picture or pictures.timeline
        self._keys: dict[int, str] = {}
        self._files: dict[int, Mapping[str, str]] = {}

    def finished(self, number: int, row: Row) -> list[Row] | None:
        self._keys[number] = self.journal.key(row)  # before the film is read, so that a change meanwhile is noticed
        entry = self.journal.find(self._keys[number])
        if entry is None:
            return None
        if not all(self._restore(path, _renumbered(path, number), digest) for path, digest in entry.files.items()):
            return None
        self._files[number] = {_renumbered(path, number): digest for path, digest in entry.files.items()}
        for record in entry.result:
            record.update({column: _renumbered(path, number) for column, path in _files_of(record).items()})
        return list(map(unpacked, entry.result))

    def record(self, number: int, row: Row, film: Prepared, records: list[Row], heat: np.ndarray) -> list[Row]:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", Path(row["image"]).stem)
        stem = _prefix(number) + name[:60]
        if self.wants_picture:
            links = self._draw(stem, number, row, film, records, heat)
            note = links.pop("note", "")
            records = [record | links | {"note": join_notes(record["note"], note)} for record in records]
        if self.pictures.timeline and row["patient_id"]:
            for record, crop, own_heat in zip(records, film.views, heat, strict=True):
                place = f"{TIMELINE_PICTURES}/{stem}_{record['crop']}"
                record.update(save_thumbnails(crop, own_heat, film.source_shape, self.folder, place))
        paths = {path for record in records for path in _files_of(record).values()}
        self._files[number] = {path: content(self.folder / path) for path in paths}
        return records

    def enter(self, films: Mapping[int, list[Row]]) -> None:
        """Enter a batch's `films` in the journal, by their places in the manifest. An error will be tried again."""
        for number, records in films.items():
            key = self._keys.pop(number)
            if records[0]["error"]:
                self.journal.add(None, Entry(records, {}), number)
            else:
                self.journal.add(key, Entry(list(map(packed, records)), self._files.pop(number)), number)
        self.journal.flush()

    def _draw(
        self, stem: str, number: int, row: Row, film: Prepared, records: list[Row], heat: np.ndarray
    ) -> dict[str, str]:
        """Write what was asked for beside the table, and give the columns that name the files."""
        image = film.picture / np.float32(255)  # type: ignore[operator]
        picture = colour_overlay(image, heat_on_film(image.shape, film.views, heat))
        links = {}
        if self.pictures.dicom:
            links = self.pictures.dicom(
                self.folder / DICOM_RESULTS / stem, row, self.tabulate(records, number), picture
            )
            links |= {column: f"{DICOM_RESULTS}/{Path(path).name}" for column, path in _files_of(links).items()}
        if self.pictures.heatmaps:
            links["heatmap"] = f"{HEATMAPS}/{stem}.png"
            save_own_picture(picture, self.folder / links["heatmap"])
        return links

    @cached_property
    def _places(self) -> Sequence[Path]:
        """Where an earlier prediction's pictures may lie, with the likeliest first."""
        shelves = sorted(self.folder.glob("earlier/*"), key=lambda shelf: shelf.lstat().st_mtime, reverse=True)
        return [self.folder, *shelves]

    def _restore(self, old: str, new: str, digest: str) -> bool:
        """Give the file that had the path `old` and this `digest` the path `new`. False if it is nowhere."""
        for place in self._places:
            try:
                picture = (place / old).read_bytes()
            except OSError:
                continue
            if hashlib.sha256(picture).hexdigest() != digest:
                continue
            if place / old != self.folder / new:
                with atomic_path(self.folder / new) as partial:
                    partial.write_bytes(picture)
            return True
        return False


def _files_of(record: Mapping[str, str]) -> dict[str, str]:
    return {column: record[column] for column in _FILE_COLUMNS if record.get(column)}


def _prefix(number: int) -> str:
    """How the names of a film's files begin."""
    return f"{number + 1:05d}_"


def _renumbered(path: str, number: int) -> str:
    """The `path` of a film's file, now that the film has another `number`."""
    return re.sub(r"/\d+_", f"/{_prefix(number)}", path, count=1)

"""The films that a server offers. Nothing here needs MONAI Label."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from monai_temporal.apps.check_input import CheckOptions, FolderInput
from monai_temporal.apps.label.folder_table import FOLDERS_TABLE, moved_files, passed_over
from monai_temporal.data.readers import refused_view
from monai_temporal.data.readers.folder import walk_files, without_extension
from monai_temporal.data.tables import Manifest, is_table
from monai_temporal.data.tables.headers import TIME_COLUMNS
from monai_temporal.prediction.listing import named_table, read_despite_labels
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.wording import counted

logger = logging.getLogger(__name__)
UNGRADABLE = "ungradable"
"""The export's column for films that a reader couldn't grade. Such a row is excluded from training, but not here."""


class UnknownImageError(InputError):
    """No film has the id that was asked for."""


class Stamp(NamedTuple):
    """What changes when a file does."""

    size: int
    modified: int
    changed: int


def stamp_of(path: str | Path) -> Stamp | None:
    """That of the file at `path`, or None if there is none."""
    try:
        status = os.stat(path)  # noqa: PTH116 (three times as fast, and every file is asked often)
    except OSError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_address(studies: str | Path) -> bool:
    """Whether the `studies` are those of a DICOMweb server."""
    return str(studies).startswith(("http://", "https://"))


def default_work_dir(studies: str | Path) -> Path:
    """A hidden folder in the `studies`, or beside them if they are a manifest."""
    if is_address(studies):
        raise InputError("studies from a DICOMweb server need --work_dir, for the grades and the copies of the films")
    folder = Path(studies) if Path(studies).is_dir() else Path(studies).parent
    return folder / ".monai_temporal"


@dataclass(frozen=True)
class ListedFilm:
    """One file of the studies.

    Args:
        id: its path from the folder, or as it is typed in the table.
        path: its absolute path.
        stamp: the file's, when it was listed.
        rows: its rows of the manifest. A table may give one for each knee.
        cells: the same rows as text, with the user's other columns.
    """

    id: str
    path: str
    stamp: Stamp | None
    rows: list[dict[str, Any]]
    cells: list[dict[str, str]]

    @property
    def patient_id(self) -> str:
        """Empty if it isn't known."""
        return self.rows[0]["patient_id"]

    @cached_property
    def is_excluded(self) -> bool:
        """Whether the table marks all its rows in `exclude`."""
        return all(row["exclude"] for row in self.rows)

    @cached_property
    def sides(self) -> list[str]:
        """The knees that the table asks for, the right first. An empty text stands for whatever the film shows."""
        return sorted({row["side"] for row in self.rows if not row["exclude"]}, reverse=True)

    @cached_property
    def preparation(self) -> str:
        """Those of its cells that decide how it is prepared for the model, as one text."""
        return str([(row["side"], row["box"], row["view"], row["exclude"], bool(row["mask"])) for row in self.rows])

    @cached_property
    def when(self) -> str:
        """Its date, or words such as ``day 3``. Empty if it has no time."""
        for column in TIME_COLUMNS:
            cell = self.cells[0].get(column)
            if cell:
                return cell.replace("T", " ") if column == "date" else f"{column} {round(float(cell), 1):.10g}"
        return ""


class Studies:
    """The frontal films of a folder or of a manifest, as they were when this was made.

    A folder's own ``manifest.csv`` is followed, since only DICOM files name their patient and date themselves.
    Films that have arrived since it was written are listed too.

    Args:
        source: the folder or the manifest.
        work: the server's own folder, which holds no films and remembers which files are new.
        reading: how the served model and the user have a manifest read: arguments of :func:`read_manifest`.

    Attributes:
        rows: the manifest's rows of all files, whose `name` is the film's id.
        cells: the same rows as text, with the user's other columns.
        films: the frontal ones, by id.
        warnings: what a reader should know about the listing.

    Example:
        >>> import tempfile
        >>> from monai_temporal.data import Phantom
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     studies = Studies(Phantom(patients=1, visits=(2, 2), size=32).write(folder))
        >>> studies.earlier("images/P0-0000_1.png")["name"].tolist()
        ['images/P0-0000_0.png']
    """

    def __init__(self, source: Path, work: Path | None = None, **reading: Any) -> None:
        if not source.exists():
            raise InputError(f"--studies {source}: no such folder")
        self.source = source.absolute()
        self.work = work
        self.reading = reading
        self.warnings: list[str] = []
        self._files = self._present_files()
        rows, self.cells, time_unit = self._read()
        self._aliases = dict(zip(rows["name"], self._ids(rows), strict=True))
        self.rows = self._as_served(rows.assign(name=self._ids(rows)))
        self.rows.attrs["time_unit"] = time_unit
        frontal = self.rows[self.rows["view"].map(refused_view) == ""]
        self._places = {name: frontal.index[at] for name, at in frontal.groupby("name", sort=False).indices.items()}
        self.films = self._films()
        self._of_patient = defaultdict(list)
        for film in self.films.values():
            self._of_patient[film.patient_id].append(film)

    @property
    def ids(self) -> list[str]:
        """Those of the frontal films."""
        return list(self.films)

    def has_changed(self) -> bool:
        """Whether a file has come, gone or changed since the films were listed."""
        if self._present_files() != self._files:
            return True
        others = [film for film in self.films.values() if film.path not in self._files]
        return any(stamp_of(film.path) != film.stamp for film in others)

    def film(self, image: str) -> ListedFilm:
        """The film whose id, or whose cell in the table, is `image`."""
        film = self.films.get(image) or self.films.get(self._aliases.get(image, ""))
        if film is None:
            raise UnknownImageError(f"there is no image {image!r} in the studies")
        return film

    def of(self, image: str) -> pd.DataFrame:
        """The rows of the film whose id is `image`."""
        return self.rows.loc[self._places[self.film(image).id]]

    def visits(self, image: str) -> list[ListedFilm]:
        """The dated films of the same chest or knees as the film `image`, in order, with that film among them."""
        film = self.film(image)
        if not film.patient_id or np.isnan(film.rows[0]["time"]):
            return [film]
        dated = [other for other in self._of_patient[film.patient_id] if not np.isnan(other.rows[0]["time"])]
        alike = [other for other in dated if other is film or _may_show_the_same(other, film)]
        return sorted(alike, key=lambda other: other.rows[0]["time"])

    def earlier(self, image: str) -> pd.DataFrame:
        """The rows of those :meth:`visits` that come before the film whose id is `image`."""
        now = self.film(image).rows[0]["time"]
        before = [film for film in self.visits(image) if film.rows[0]["time"] < now]
        return self.rows.loc[[place for film in before for place in self._places[film.id]]]

    def _present_files(self) -> dict[str, Stamp | None]:
        paths = list(walk_files(self.source)) if self.source.is_dir() else [str(self.source)]
        paths += [str(table) for table in self.reading.get("join") or () if isinstance(table, Path)]
        return {path: stamp_of(path) for path in paths if not self._is_own(path)}

    def _is_own(self, path: str) -> bool:
        """Whether a file is the server's. The copies of a DICOMweb server's films are studies all the same."""
        own = f"{self.work}{os.sep}"
        return self.work is not None and path.startswith(own) and not self.source.is_relative_to(self.work)

    def _read(self) -> tuple[pd.DataFrame, pd.DataFrame, str | None]:
        """The rows, their cells, and the unit of their times."""
        own_table = self.source / FOLDERS_TABLE
        named = named_table(self.source, self.reading)
        if named is not None:
            manifest = self._table(named)
        elif own_table.is_file() and is_table(own_table):
            return self._with_arrivals(self._table(own_table))
        else:
            manifest = self._headers()
            self._passed_over(set(self._files))
        wanted = ~manifest.rows["image"].map(self._is_own).astype(bool)
        rows = manifest.rows[wanted].reset_index(drop=True)
        return rows, manifest.understood[wanted].reset_index(drop=True), manifest.time_unit

    def _table(self, table: Any) -> Manifest:
        manifest = read_despite_labels(table, **self.reading)
        for line in (*manifest.assumptions, *manifest.unmatched):
            logger.warning("%s", line)
        target = self.reading.get("target")
        has_cells = target in manifest.understood and manifest.understood[target].ne("").any()
        if has_cells and manifest.rows["label"].isna().all():
            self.warnings.append(
                f"The manifest's {target} can't be read, so it isn't shown. The export keeps it. The log says why."
            )
        return manifest

    def _headers(self) -> Manifest:
        return FolderInput(CheckOptions(source=self.source), skip=self.source / FOLDERS_TABLE).listing()

    def _with_arrivals(self, manifest: Manifest) -> tuple[pd.DataFrame, pd.DataFrame, str | None]:
        rows = manifest.rows
        cells = manifest.understood
        typed_in_full = rows["image"][rows["name"].map(os.path.isabs).astype(bool)]
        moved = moved_files([*typed_in_full, *rows["mask"]], self.source)
        for column in ("image", "mask"):
            rows[column] = pd.Series([moved.get(path, path) for path in rows[column]], dtype=object)
        listed = {*rows["image"], *rows["mask"], str(self.source / FOLDERS_TABLE)}
        unwanted = self._passed_over(listed)
        pictures = [path for path in unwanted if without_extension(path) != path]
        if pictures:
            self.warnings.append(
                f"Not offered, since {FOLDERS_TABLE} leaves them out: {counted(len(pictures), 'file')}."
            )
        arrived = set(self._files) - listed - unwanted
        if not arrived:
            return rows, cells, manifest.time_unit
        headers = self._headers()
        is_new = headers.rows["image"].isin(arrived)
        new_rows = headers.rows[is_new]
        new_cells = headers.understood[is_new]
        if manifest.time_column not in ("", "date"):
            new_rows = new_rows.assign(time=np.nan)
            new_cells = new_cells.assign(date="")
        splits = dict(zip(rows["patient_id"], rows["split"], strict=True)) | {"": ""}
        new_rows = new_rows.assign(split=[splits.get(patient, "") for patient in new_rows["patient_id"]])
        rows = pd.concat([rows, new_rows], ignore_index=True)
        cells = pd.concat([cells, new_cells], ignore_index=True).fillna("")
        return rows, cells, manifest.time_unit or headers.time_unit

    def _passed_over(self, listed: set[str]) -> set[str]:
        """As :func:`passed_over`, with absolute paths."""
        if not self.source.is_dir():
            return set()
        prefix = f"{self.source}{os.sep}"
        present = [path.removeprefix(prefix) for path in self._files]
        memory = self.work / "folder.json" if self.work else None
        unwanted = passed_over(self.source, present, {path.removeprefix(prefix) for path in listed}, memory)
        return {prefix + path for path in unwanted}

    def _ids(self, rows: pd.DataFrame) -> pd.Series:
        """A folder's film keeps its id when an export, whose paths are absolute, becomes the folder's table."""
        prefix = f"{self.source}{os.sep}"
        ids = [
            path.removeprefix(prefix) if path.startswith(prefix) and Path(name).is_absolute() else name
            for name, path in zip(rows["name"], rows["image"], strict=True)
        ]
        return pd.Series([name.encode(errors="backslashreplace").decode() for name in ids], dtype=object)

    def _as_served(self, rows: pd.DataFrame) -> pd.DataFrame:
        question = self.reading.get("question")
        if question and question.kind != "survival":  # a prediction must not depend on the label
            rows["event_time"] = np.nan
        if UNGRADABLE in self.cells:
            rows["exclude"] &= self.cells[UNGRADABLE] != "1"
        if not self.reading.get("sided"):
            return rows.assign(side="")
        unsided = rows[rows["box"].notna() & (rows["side"] == "")]
        for _, pair in unsided[unsided.duplicated("name", keep=False)].groupby("name"):
            if len(pair) == 2:  # the patient's right is on the picture's left
                rows.loc[pair["box"].sort_values().index, "side"] = ["R", "L"]
        return rows

    def _films(self) -> dict[str, ListedFilm]:
        rows = self.rows.to_dict("records")
        cells = self.cells.to_dict("records")
        films = {}
        for name, places in sorted(self._places.items(), key=lambda item: item[1][0]):
            path = rows[places[0]]["image"]
            stamp = self._files.get(path) or stamp_of(path)
            films[name] = ListedFilm(name, path, stamp, [rows[at] for at in places], [cells[at] for at in places])
        return films


def _may_show_the_same(one: ListedFilm, other: ListedFilm) -> bool:
    if one.is_excluded:
        return False
    return "" in (*one.sides, *other.sides) or not set(one.sides).isdisjoint(other.sides)

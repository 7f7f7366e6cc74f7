"""What ``check`` is given, a table or a folder, as manifest rows. No film is decoded here, and MONAI isn't loaded."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from monai_temporal.data.readers import read_headers, refused_view, scan_folder
from monai_temporal.data.readers.dicom import RAW
from monai_temporal.data.tables import Manifest, empty_rows, headers, read_manifest, values
from monai_temporal.data.tables.dates import DateOrder
from monai_temporal.data.tables.events import event_columns
from monai_temporal.data.tables.grid import read_grid
from monai_temporal.data.tables.paths import read_paths
from monai_temporal.data.tables.problems import Problems
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.settings import Settings

Anatomy = Literal["chest", "knee"]
DEFAULT_TARGETS: dict[Anatomy, str] = {"chest": "ventilation", "knee": "kl_grade"}
CLASSES: dict[Anatomy, int] = {"chest": 2, "knee": 5}
_PERSONAL = re.compile(r"birth|born|dob|geburt|naissance|nacimiento|name")
_WORDS = values.YES_NO | values.ROMAN


class CheckOptions(Settings):
    """The options of ``monai-temporal check``, which its help explains."""

    source: Path
    target: str | None = None
    anatomy: Anatomy | None = None
    columns: str | None = None
    date_order: DateOrder | None = None
    preset: str = "default"
    table_only: bool = False
    reader: dict[str, str] = Field(default_factory=dict)
    preparation: dict[str, str] = Field(default_factory=dict)

    def target_for(self, anatomy: Anatomy) -> str:
        return self.target or DEFAULT_TARGETS[anatomy]


class TableInput:
    """A manifest. Its labels are read by the anatomy, which may not be known until some films have been seen."""

    def __init__(self, options: CheckOptions) -> None:
        self.options = options
        self._read: dict[Anatomy, Manifest] = {}
        known, problems = headers.known_names([options.target] if options.target else []), Problems(options.source)
        pairs = headers.parse_pairs(options.columns)
        grid = read_grid(options.source, known=known, pairs=pairs, optional=[], problems=problems)
        self._cells, self._grid = grid[0], None if problems.count else grid
        if sure := options.anatomy or self._named_by_target:
            self.manifest(sure)  # a faulty table is refused before any network is loaded

    @property
    def _named_by_target(self) -> Anatomy | None:
        names = {headers.key(name) for name in ([self.options.target] if self.options.target else self._cells)}
        named = [anatomy for anatomy, target in DEFAULT_TARGETS.items() if headers.key(target) in names]
        return named[0] if len(named) == 1 else None

    @property
    def hint(self) -> Anatomy | None:
        """What the columns suggest."""
        knees = any(self._cells[name].any() for name in ("side", "box") if name in self._cells)
        return self._named_by_target or ("knee" if knees else None)

    def sample(self, count: int) -> list[str]:
        """Paths of films from all over the table."""
        if "image" not in self._cells:
            return []
        cells = self._cells["image"].iloc[spread(len(self._cells), count)]
        folder = self.options.source.parent.resolve()
        return read_paths(cells, folder=folder, must_exist=False, problems=Problems(folder)).tolist()

    def manifest(self, anatomy: Anatomy) -> Manifest:
        """The table as a run reads it. It need not have the default target."""
        if anatomy not in self._read:
            options, target = self.options, self.options.target_for(anatomy)
            self._read[anatomy] = read_manifest(
                options.source, target=target, classes=CLASSES[anatomy], target_per_patient=anatomy == "chest",
                columns=options.columns, date_order=options.date_order, grid=self._grid,
                require_target=bool(options.target) or target in self._cells,
            )  # fmt: skip
        return self._read[anatomy]


class FolderInput:
    """A folder of films, or one film. All that is known of them comes from their DICOM headers."""

    hint = None

    def __init__(self, options: CheckOptions, *, skip: Path) -> None:
        self.options, path = options, options.source.resolve()
        if options.columns or options.date_order:
            raise InputError("--columns and --date_order are for a table, and this is a folder or a film")
        self._root = path if path.is_dir() else path.parent
        self._files = [file for file in (scan_folder(path) if path.is_dir() else [path]) if file != skip.resolve()]
        if not self._files:
            raise InputError(f"{options.source} holds no images")

    @cached_property
    def _headers(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, read_headers(self._files))).astype({"age": float})

    @property
    def refusals(self) -> pd.Series:
        """For each file, the reason that its header gives against using it, or empty text."""
        return self._headers["view"].map(refused_view).mask(self._headers["raw"], RAW)

    def sample(self, count: int) -> list[str]:
        frontal = [file for file, refusal in zip(self._files, self.refusals, strict=True) if not refusal]
        return [str(frontal[place]) for place in spread(len(frontal), count)]

    def manifest(self, anatomy: Anatomy) -> Manifest:
        """A row for each file, with an empty column for the labels."""
        facts = self._headers.drop(columns="raw")
        # A film of both knees often names one side. So where films are decoded, the joints found decide, as in a run.
        if anatomy == "chest" or not self.options.table_only:
            facts = facts.assign(side="")
        days = facts["date"].to_numpy(object).astype("datetime64[s]") - np.datetime64(0, "s")
        rows = empty_rows([str(file) for file in self._files]).assign(
            name=[str(file.relative_to(self._root)) for file in self._files],
            time=days / np.timedelta64(1, "D"),
            **facts.drop(columns="date"),
        )
        text = facts.assign(age=facts["age"].map(values.number_text)).drop(columns=["side"] * (anatomy == "chest"))
        text.insert(0, "image", rows["image"])
        if (target := self.options.target_for(anatomy)) not in text:
            text[target] = ""
        return Manifest(self.options.source, "day" if rows["time"].notna().any() else None, rows, text)


def spread(length: int, count: int) -> np.ndarray:
    """Up to `count` places below `length`, sorted. A fixed stride could fall in step with a folder's layout."""
    return np.sort(np.random.default_rng(0).permutation(length)[:count])


def without_free_text(manifest: Manifest, target: str) -> tuple[Manifest, list[str]]:
    """Keep the columns that a run can use, in a standard order, and name the others, which may identify patients.

    A column of yes and no or of small numbers is kept, since it may be a later run's target. So is its event's time,
    under any heading.
    """
    table = manifest.understood
    known = [headers.key(name) for name in headers.known_names([target])]
    labels = {headers.key(name) for name in table if _may_be_labels(table[name])}
    usable = dict.fromkeys(known + [label + ending for label in sorted(labels) for ending in ("", "day", "date")])
    for name in (name for name in table if headers.key(name) in labels and name not in headers.FIXED_COLUMNS):
        label = values.each(table[name], lambda text: values.YES_NO.get(values.plain(text), np.nan), float)
        if label.notna().equals(table[name] != "") and label.eq(1).any():
            usable |= dict.fromkeys(map(headers.key, event_columns(table, name, label=label)))
    rank = {key: place for place, key in enumerate(usable)}
    kept = sorted((name for name in table if headers.key(name) in rank), key=lambda name: rank[headers.key(name)])
    return replace(manifest, understood=table[kept]), [name for name in table if headers.key(name) not in rank]


def _may_be_labels(cells: pd.Series) -> bool:
    words = filter(None, map(values.plain, cells.unique()))
    small = all(word in _WORDS or abs(values.number(word)) < 1000 for word in words)
    return small and not _PERSONAL.search(headers.key(str(cells.name)))

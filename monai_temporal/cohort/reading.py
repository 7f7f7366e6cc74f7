"""The one way from tables to a cohort. Training, evaluation, calibration and ``check`` all take it."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field

from monai_temporal.cohort.cache import FilmCache
from monai_temporal.cohort.cohort import MAIN, Cohort, build_cohort, join_tables
from monai_temporal.cohort.copies import FINGERPRINTS, exact_digests, marks
from monai_temporal.data.tables import LayoutOptions, Manifest, read_manifest
from monai_temporal.data.tables.options import ABOUT_FILES
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.targets import Target
from monai_temporal.transforms.anatomy import Anatomy
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.parallel import ordered_map
from monai_temporal.utils.ranks import is_writer, writer_first
from monai_temporal.utils.settings import as_path

logger = logging.getLogger(__name__)


def _require_table(value: Any) -> Any:
    if value is None or (not isinstance(value, pd.DataFrame) and not hasattr(value, "__fspath__")):
        raise ValueError(f"expected a table's path or a DataFrame, got {value!r}")
    return value


Table = Annotated[Any, BeforeValidator(as_path), AfterValidator(_require_table)]
"""A table's path, a DataFrame, or a folder of films."""


class TableOptions(LayoutOptions):
    """How a table and its films are read. ``docs/inputs.md`` explains each option."""

    reader: dict[str, str] = Field(default_factory=dict)

    def read(self, table: Any, target: str, task: Target, anatomy: Anatomy, **options: Any) -> Manifest:
        """A `table` whose column `target` holds the labels of `task`. `options` are for :func:`read_manifest`."""
        options = self.layout_options() | options
        manifest = read_manifest(table, target=target, question=task.question, sided=anatomy.sided, **options)
        if is_writer():
            for line in manifest.unmatched:
                logger.info("%s", line)
        return manifest

    def read_further(self, table: Any, target: str, task: Target, anatomy: Anatomy, **options: Any) -> Manifest:
        """As :meth:`read`, for a table that only teaches. The options about the main table's files don't hold."""
        return self.read(table, target, task, anatomy, **dict.fromkeys(ABOUT_FILES), **options)


class NoUsableFilmError(InputError):
    """Every film of a cohort was refused. `unusable` has their rows, each with its `reason`."""

    def __init__(self, unusable: pd.DataFrame) -> None:
        super().__init__(f"none of the {len(unusable)} images can be used: {unusable['reason'].iloc[0]}")
        self.unusable = unusable


def read_cohort(tables: Mapping[str, Manifest], cache: FilmCache, task: Target) -> Cohort:
    """Prepare every film of the tables, and settle who is who and what each film is for.

    Args:
        tables: by their role, which is the name of their option.
        cache: prepares the films, and keeps them.
        task: what the tables were read for.

    Raises:
        NoUsableFilmError: if no film can be used.
    """
    rows = join_tables(tables, task.question, sided=cache.prepare.anatomy.sided)
    with writer_first():
        usable, unusable = _prepare_rows(rows, cache)
    if usable.empty:
        raise NoUsableFilmError(unusable)
    if not cache.prepare.exact:
        usable["pixels"] = exact_digests(usable, cache.prepare)
    cohort = build_cohort(usable, unusable, tables, task)
    further = [f"--{name}: {note}" for name, table in tables.items() if name != MAIN for note in table.assumptions]
    return replace(cohort, notes=[*cohort.notes, *further])


def _prepare_rows(rows: pd.DataFrame, cache: FilmCache) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each crop, with `film`, its marks, `found_by` and `note`; and the other rows, with `reason`."""
    labelled = rows[["label", "temporal_label"]].notna().any(axis=1)
    records = rows[["image", "mask", "box", "side", "both_sides", "view"]].assign(labelled=labelled).to_dict("records")
    results = ordered_map(lambda row: _prepare_row(row, cache), records, spare=1)
    crops = []
    causes = {}
    with progress_bar("reading films", len(rows)) as bar:
        for index, result in zip(rows.index, results, strict=True):
            if isinstance(result, str):
                causes[index] = result
            else:
                crops += [crop | {"source": index} for crop in result]
            bar.update()
    found = pd.DataFrame(crops, columns=["source", "film", "pixels", *FINGERPRINTS, "side", "found_by", "note"])
    listed = rows.drop(columns="side").loc[found.pop("source")].reset_index(drop=True)
    unusable = rows.loc[list(causes)].assign(reason=list(causes.values()))
    return pd.concat([listed, found], axis=1), unusable


def _prepare_row(row: dict[str, Any], cache: FilmCache) -> list[dict[str, Any]] | str:
    """The cells of each of a row's crops, or the reason why it has none."""
    try:
        key, film = cache.add(row)
    except UnusableImageError as error:
        return error.cause
    if film.views[0].paired and row["labelled"]:
        return "the film shows both knees, and its label has no `side`. Give each knee a row with its `side`"
    return [
        {"film": f"{key}/{number}", "side": crop.side, "found_by": crop.found_by, "note": crop.note} | marks(film, crop)
        for number, crop in enumerate(film.views)
    ]

"""Predict a folder, a table or one film with a trained bundle."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from monai.data import Dataset

from monai_temporal.data.readers.own_output import save_own_picture
from monai_temporal.data.tables import write_table
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.transforms.prepare import Prepared, PrepareFilm, View
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.files import StrPath
from monai_temporal.utils.hardware import suggesting_smaller_batch
from monai_temporal.utils.parallel import chunks, ordered_map
from monai_temporal.utils.settings import as_switch
from monai_temporal.visualize.overlay import colour_overlay, heat_on_film
from monai_temporal.workflows.film_model import FilmModel, join_notes, prediction_columns
from monai_temporal.workflows.forecast import HistoryModel
from monai_temporal.workflows.inputs import check_wanted, inference_rows
from monai_temporal.workflows.journal import Journal
from monai_temporal.workflows.prediction_folder import (
    LINKS,
    TABLE,
    archive_results,
    prediction_folder,
    remove_unlinked_pictures,
    report_outcome,
)
from monai_temporal.workflows.run_folder import locked

logger = logging.getLogger(__name__)
Row = dict[str, Any]
Film = tuple[Row, Prepared | str]
"""A manifest's row with its prepared film, or with the reason why there is none."""
ResultWriter = Callable[[Path, Row, pd.DataFrame, Any], dict[str, str]]
"""Writes files for one film's predictions and picture, and gives their paths by column, or a ``note``."""


class FilmDataset(Dataset):
    """The films that `source` names.

    Args:
        skip: has no effect. Bundles of format version 1 pass it.
        options: for :func:`read_manifest`, such as `columns` and `date_order`.
    """

    transform: Any

    def __init__(
        self, source: StrPath | None, transform: PrepareFilm, *, skip: StrPath | None = None, **options: Any
    ) -> None:
        self.source = source
        self.transform = transform
        self.options = options

    @cached_property
    def rows(self) -> pd.DataFrame:
        return inference_rows(self.source, **self.options)

    @cached_property
    def data(self) -> list[Row]:  # type: ignore[override]
        return self.rows.to_dict("records")

    def _transform(self, index: int) -> Film:
        return try_to_prepare(self.transform, self.data[index])


def try_to_prepare(prepare: PrepareFilm, row: Row) -> Film:
    try:
        check_wanted(row)
        return row, prepare(row)
    except UnusableImageError as error:
        return row, error.cause


def predict_films(model: FilmModel, films: Iterable[tuple[int, Film]]) -> pd.DataFrame:
    """The rows of ``predictions.csv`` for numbered films, with the numbers of their `film` and `view`."""
    records, views = [], []
    for number, (row, film) in films:
        known = {"film": number, "view": 0, "image": row["name"], "patient_id": row["patient_id"], "side": row["side"]}
        if isinstance(film, str):
            records.append(known | {"error": film, "note": ""})
            continue
        for place, view in enumerate(film.views):
            records.append(known | {"view": place, "side": view.side, "error": "", "note": model.note(view)})
        views += film.views
    facts = pd.DataFrame(records)
    logits = model.logits(views) if views else np.zeros((0, len(model.calibration.bias)))
    found = prediction_columns(logits, model.calibration).set_axis(facts.index[facts["error"] == ""])
    return pd.concat([facts.drop(columns=["error", "note"]), found, facts[["error", "note"]]], axis=1)


class BatchPredictor:
    """Writes ``predictions.csv``. Films are decoded in threads while the network runs, and a bad one costs one row.

    Each finished film is recorded at once, so after an interruption the same command does only the rest.

    Args:
        history: also predict from earlier visits, where a table has them.
        heatmaps: write a heat map over each film.
        dicom: writes each film's results as DICOM objects.
    """

    def __init__(
        self,
        model: FilmModel,
        dataset: FilmDataset,
        output_dir: StrPath | None,
        *,
        batch_size: int = 16,
        history: HistoryModel | None = None,
        heatmaps: bool = False,
        dicom: ResultWriter | None = None,
    ) -> None:
        if not isinstance(batch_size, int) or batch_size < 1:
            raise InputError(f"--batch_size: expected a whole number from 1, got {batch_size!r}")
        self.model, self.dataset, self.output_dir = model, dataset, output_dir
        self.batch_size, self.history, self.dicom = batch_size, history, dicom
        self.heatmaps = as_switch("--heatmaps", heatmaps)

    def run(self) -> pd.DataFrame:
        self.model.load()
        images = (row["image"] for row in self.dataset.data)
        self.output = prediction_folder(self.output_dir, self.dataset.source, images)
        logger.info("%s", self.model.standing.summary)
        with locked(self.output):
            pictures = [self.heatmaps, bool(self.dicom), str(self.output), str(self.output.resolve())]
            self.journal = Journal(self.output, [self.model.identity(), pictures])
            archive_results(self.output, resumed=self.journal.resumed)
            self.journal.start()
            table = self._single_films()
            if self.history:
                table, attention = self.history.extend(table, self.dataset.rows, self.journal)
                if len(attention):
                    write_table(attention, self.output / "attention.csv")
            table = table.drop(columns=["film", "view"] + ["side"] * (self.model.prepare.anatomy == "chest"))
            remove_unlinked_pictures(self.output, table)
            write_table(table, self.output / TABLE)
            self.journal.finish()
        report_outcome(table, self.output, "prediction")
        return table

    def _single_films(self) -> pd.DataFrame:
        """Every film's rows of the result, from the journal or else from the network."""
        found: dict[int, list[Row]] = {}
        with progress_bar("predicting", len(self.dataset)) as bar:
            for batch in chunks(ordered_map(self._fetch, range(len(self.dataset))), self.batch_size):
                found |= {number: kept for number, _, kept in batch if isinstance(kept, list)}
                if new := [(number, key, film) for number, key, film in batch if not isinstance(film, list)]:
                    with suggesting_smaller_batch("predicting", self.batch_size):
                        found |= self._predict(new)
                bar.update(len(batch))
        records = [record | {"film": number} for number in sorted(found) for record in found[number]]
        return pd.DataFrame(records).astype({"prediction": "Int64"})

    def _fetch(self, number: int) -> tuple[int, str, list[Row] | Film]:
        """A film's number, its key in the journal, and its finished rows or else the film itself."""
        key = self.journal.key(self.dataset.data[number], self._stem(number) if self.heatmaps or self.dicom else "")
        return number, key, self.journal.find(key) or self.dataset[number]

    def _predict(self, batch: list[tuple[int, str, Film]]) -> dict[int, list[Row]]:
        """Each film's rows, with the pictures that were asked for. An error isn't recorded, since it may pass."""
        predicted = self._rows((number, film) for number, _, film in batch)
        found = {}
        for number, key, (row, film) in batch:
            records = [record for record in predicted if record["film"] == number]
            if not isinstance(film, str):
                try:
                    records = self._with_pictures(number, row, film.views, records)
                    self.journal.add(key, records, filter(None, map(records[0].get, LINKS)))
                except UnusableImageError as error:  # the file went or changed after it was prepared
                    records = self._rows([(number, (row, error.cause))])
            found[number] = records
        return found

    def _rows(self, films: Iterable[tuple[int, Film]]) -> list[Row]:
        return predict_films(self.model, films).to_dict("records")

    def _with_pictures(self, number: int, row: Row, views: list[View], records: list[Row]) -> list[Row]:
        """Write what was asked for beside the table, and add the columns that name the files."""
        if not (self.heatmaps or self.dicom):
            return records
        image = self.model.prepare.read(row)[1][0].numpy()
        picture = colour_overlay(image, heat_on_film(image.shape, views, self.model.heat_maps(views)))
        stem = self._stem(number)
        written = {}
        if self.dicom:
            written = self.dicom(self.output / "dicom_results" / stem, row, pd.DataFrame(records), picture)
        if self.heatmaps:
            written["heatmap"] = str(self.output / "heatmaps" / f"{stem}.png")
            save_own_picture(picture, written["heatmap"])
        note = written.pop("note", "")
        return [record | written | {"note": join_notes(record["note"], note)} for record in records]

    def _stem(self, number: int) -> str:
        name = Path(self.dataset.data[number]["image"]).stem
        return f"{number + 1:05d}_{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:60]}"

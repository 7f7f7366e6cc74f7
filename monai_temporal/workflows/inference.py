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

from monai_temporal.data.tables import write_table
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.transforms.prepare import Prepared, PrepareFilm, View
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.files import StrPath, atomic_path
from monai_temporal.utils.hardware import suggesting_smaller_batch
from monai_temporal.utils.parallel import chunks, ordered_map
from monai_temporal.utils.settings import as_switch
from monai_temporal.visualize.overlay import colour_overlay, heat_on_film
from monai_temporal.workflows.film_model import FilmModel, prediction_columns
from monai_temporal.workflows.forecast import HistoryModel
from monai_temporal.workflows.inputs import inference_rows
from monai_temporal.workflows.run_folder import keep_earlier, locked

logger = logging.getLogger(__name__)
Row = dict[str, Any]
Film = tuple[Row, Prepared | str]
"""A manifest's row with its prepared film, or with the reason why there is none."""
ResultWriter = Callable[[Path, Row, pd.DataFrame, Any], dict[str, str]]
"""Writes files for one film's predictions and picture, and gives their paths by column, or a ``note``."""
RESULTS = ("predictions.csv", "attention.csv", "heatmaps", "dicom_results")


class FilmDataset(Dataset):
    """The films that `source` names."""

    transform: Any

    def __init__(self, source: StrPath | None, transform: PrepareFilm, **options: Any) -> None:
        self.source, self.transform, self.options = source, transform, options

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
        records += [known | {"view": n, "side": v.side, "error": "", "note": v.note} for n, v in enumerate(film.views)]
        views += film.views
    facts = pd.DataFrame(records)
    logits = model.logits(views) if views else np.zeros((0, len(model.calibration.bias)))
    found = prediction_columns(logits, model.calibration).set_axis(facts.index[facts["error"] == ""])
    return pd.concat([facts.drop(columns=["error", "note"]), found, facts[["error", "note"]]], axis=1)


def prediction_folder(output_dir: StrPath | None) -> Path:
    if output_dir is None:
        raise InputError("--output_dir is required")
    if ((folder := Path(str(output_dir)).expanduser()) / "run.json").exists():
        raise InputError(f"{folder} holds a training run's results. Choose another --output_dir.")
    return folder


class BatchPredictor:
    """Writes ``predictions.csv``. Films are decoded in threads while the network runs, and a bad one costs one row.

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
        self.output = prediction_folder(self.output_dir)
        self.model.load()
        count, parts = len(self.dataset), []
        self._check_films_stay()
        with locked(self.output), progress_bar("predicting", count) as bar:
            keep_earlier(self.output, RESULTS)
            for batch in chunks(enumerate(ordered_map(self.dataset.__getitem__, range(count))), self.batch_size):
                with suggesting_smaller_batch("predicting", self.batch_size):
                    parts.append(self._predict(batch))
                bar.update(len(batch))
            table = pd.concat(parts, ignore_index=True).astype({"prediction": "Int64"})
            if self.history:
                table, attention = self.history.extend(table, self.dataset.rows)
                if len(attention):
                    write_table(attention, self.output / "attention.csv")
            table = table.drop(columns=["film", "view"] + ["side"] * (self.model.prepare.anatomy == "chest"))
            write_table(table, self.output / "predictions.csv")
        failed = (table["error"] != "").sum()
        logger.info(
            "%d predictions, %d files not used: %s", len(table) - failed, failed, self.output / "predictions.csv"
        )
        return table

    def _check_films_stay(self) -> None:
        """Earlier results are moved aside, and no film may go with them."""
        for folder in (path.resolve() for name in RESULTS if (path := self.output / name).is_dir()):
            if any(Path(row["image"]).resolve().is_relative_to(folder) for row in self.dataset.data):
                raise InputError(f"{folder} holds films to predict, and results go there. Choose another --output_dir.")

    def _predict(self, batch: list[tuple[int, Film]]) -> pd.DataFrame:
        """The batch's rows of the result, after writing the pictures that were asked for."""
        table = predict_films(self.model, batch)
        for number, (row, film) in batch if self.heatmaps or self.dicom else []:
            if not isinstance(film, str):
                own = table["film"] == number
                written = self._pictures(number, row, film.views, table[own])
                if note := written.pop("note", ""):
                    table.loc[own, "note"] = (table["note"][own] + "; " + note).str.removeprefix("; ")
                for column, path in written.items():
                    table.loc[own, column] = path
        return table

    def _pictures(self, number: int, row: Row, views: list[View], predictions: pd.DataFrame) -> dict[str, str]:
        """Write what was asked for beside the table, and give the columns that name the files."""
        image = self.model.prepare.read(row)[1][0].numpy()
        picture = colour_overlay(image, heat_on_film(image.shape, views, self.model.heat_maps(views)))
        stem = f"{number + 1:05d}_{re.sub(r'[^A-Za-z0-9_-]', '_', Path(row['image']).stem)[:60]}"
        written = self.dicom(self.output / "dicom_results" / stem, row, predictions, picture) if self.dicom else {}
        if self.heatmaps:
            written["heatmap"] = str(self.output / "heatmaps" / f"{stem}.png")
            with atomic_path(written["heatmap"]) as partial:
                picture.save(partial)
        return written

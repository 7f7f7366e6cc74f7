"""Predict a folder, a table or one film with a trained bundle, into an output folder."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from monai.data import Dataset
from pydantic import PositiveInt

from monai_temporal.handlers.progress import progress_bar
from monai_temporal.prediction.events import dated_events
from monai_temporal.prediction.folder import ATTENTION, TIMELINE, gather_shares, journalled, prediction_folder
from monai_temporal.prediction.journal import Journal
from monai_temporal.prediction.listing import FilmSource, list_films
from monai_temporal.prediction.notice import Likeness
from monai_temporal.prediction.pictures import FolderRecorder, Pictures, ResultWriter
from monai_temporal.prediction.recorder import NETWORK_COLUMNS, Row, unpacked
from monai_temporal.prediction.shares import own_films, patient_groups
from monai_temporal.prediction.sorted_table import SortedTable
from monai_temporal.prediction.table import PredictionTable
from monai_temporal.prediction.thumbnails import PICTURE_COLUMNS
from monai_temporal.reporting.timeline import Timeline, has_several_visits
from monai_temporal.utils.files import StrPath
from monai_temporal.utils.ranks import Ranks, sharing
from monai_temporal.utils.settings import Settings
from monai_temporal.workflows.film_model import FilmModel, History

logger = logging.getLogger(__name__)


class FilmDataset(Dataset):
    """The manifest rows of the films that `source` names. They are listed on first use.

    Args:
        source: a table, a DataFrame, a folder, a file or a list of files.
        transform: is applied to a row that is asked for by its index.
        skip: has no effect. Bundles of format version 1 pass it.
        options: for :func:`read_manifest`, such as `columns` and `date_order`.
    """

    def __init__(
        self, source: FilmSource | None, transform: Callable[..., Any], *, skip: StrPath | None = None, **options: Any
    ) -> None:
        self.source = source
        self.transform = transform  # type: ignore[assignment]
        self.options = options

    def rows(self, **reading: Any) -> pd.DataFrame:
        """The manifest's rows. `reading` holds further arguments of :func:`read_manifest`."""
        return list_films(self.source, **self.options, **reading)

    @cached_property
    def data(self) -> list[Row]:  # type: ignore[override]
        return self.rows().to_dict("records")


class FolderJob(ABC):
    """Writes a row for each film to an output folder. Finished films are not done again by a later command.

    Args:
        dataset: the films.
        output_dir: takes the results.
    """

    def __init__(self, dataset: FilmDataset, output_dir: StrPath | None) -> None:
        self.dataset = dataset
        self.output_dir = output_dir

    def run(self) -> None:
        """Write the results, with few of them in memory at a time. Under ``torchrun`` the processes share the films."""
        with sharing() as ranks:
            self._write(ranks, keep=False)

    def table(self) -> pd.DataFrame:
        """Write the results in this process alone, and give the rows of ``predictions.csv``."""
        return self._write(Ranks(), keep=True).whole

    @abstractmethod
    def _write(self, ranks: Ranks, *, keep: bool) -> PredictionTable:
        """Do this process's share. The first one then writes the table, whose rows it may `keep`."""

    def _listed(self, ranks: Ranks, **reading: Any) -> tuple[pd.DataFrame, Path]:
        """The manifest's rows and the output folder. One process lists the films, since a folder may be growing."""
        if not ranks.is_first:
            return ranks.from_first(None)
        rows = self.dataset.rows(**reading)
        return ranks.from_first((rows, prediction_folder(self.output_dir, self.dataset.source, rows["image"])))


class _Options(Settings):
    batch_size: PositiveInt
    heatmaps: bool
    timeline: bool


class BatchPredictor(FolderJob):
    """Writes ``predictions.csv``, with any pictures, ``attention.csv`` and the timeline.

    Args:
        model: predicts.
        dataset: the films.
        output_dir: takes the results.
        batch_size: the films that the network takes at a time.
        history: also predict from earlier visits, where a patient has any.
        heatmaps: write a heat map over each film.
        dicom: writes each film's results as DICOM objects.
        timeline: write ``timeline.html`` if any patient has several visits.
    """

    def __init__(
        self,
        model: FilmModel,
        dataset: FilmDataset,
        output_dir: StrPath | None,
        *,
        batch_size: int = 16,
        history: History | None = None,
        heatmaps: bool = False,
        dicom: ResultWriter | None = None,
        timeline: bool = True,
    ) -> None:
        super().__init__(dataset, output_dir)
        self.model = model
        self.history = history
        self.dicom = dicom
        self.given = {"batch_size": batch_size, "heatmaps": heatmaps, "timeline": timeline}

    def _write(self, ranks: Ranks, *, keep: bool) -> PredictionTable:
        options = _Options.parse(self.given)
        ranks.check_same(options.batch_size, "--batch_size")  # the shares are made of batches
        model = self.model.load()
        rows, folder = self._listed(ranks, **model.reading)
        model.calibration_for(rows)  # refuses a table that lacks a covariate, before any film is read
        if ranks.is_first:
            logger.info("%s", model.standing.summary)
        pictures = Pictures(options.heatmaps, self.dicom, options.timeline and has_several_visits(rows))

        def tabulate(records: list[Row], number: int) -> pd.DataFrame:
            return model.tabulate([records], rows.iloc[[number]]).drop(columns=list(NETWORK_COLUMNS))

        table = PredictionTable(folder, keep=keep)
        with journalled(folder, [model.key(), pictures.links, pictures.timeline], ranks) as journal:
            recorder = FolderRecorder(journal, pictures, tabulate)
            numbers = own_films(len(rows), options.batch_size, ranks)
            for batch in model.record_batches(rows, numbers, options.batch_size, recorder):
                recorder.enter(batch)
            gather_shares(journal, len(rows), ranks)
            if not ranks.is_first:
                return table
            with table:
                self._merge(journal, rows, pictures, table)
                table.write()
        table.report("prediction")
        return table

    def _merge(self, journal: Journal, rows: pd.DataFrame, pictures: Pictures, table: PredictionTable) -> None:
        """Fill the `table` from the journal, some patients at a time, and write what goes beside it."""
        folder = table.folder
        groups = patient_groups(rows)
        history = self.history
        if not (history and has_several_visits(rows) and history.applies(self._parts(journal, rows, groups))):
            history = None
        timeline = self._timeline(rows, history, table.scratch) if pictures.timeline else None
        events = self._events(rows) if timeline else rows[[]]
        likeness = Likeness(self.model.summary)
        with closing(SortedTable(table.scratch / ATTENTION)) as attention, progress_bar("merging", len(rows)) as bar:
            for group, (part, own_rows) in zip(groups, self._parts(journal, rows, groups), strict=True):
                likeness.add(part)
                part = _with_links(part, pictures.links, folder)
                if history:
                    part, shares = history.with_columns(part, own_rows, journal)
                    attention.add(shares, [0] * len(shares))
                if timeline:
                    timeline.add(part, own_rows, events.iloc[group])
                shown = self.model.tidy(part.drop(columns=list(PICTURE_COLUMNS), errors="ignore"))
                table.add(shown, group[part["film"]])
                bar.update(len(group))
            if history:
                attention.write(folder / ATTENTION)
        likeness.warn()
        if timeline and timeline.has_predictions:
            timeline.write(folder / TIMELINE)
            logger.info("Each patient's course: %s", folder / TIMELINE)

    def _parts(
        self, journal: Journal, rows: pd.DataFrame, groups: list[np.ndarray]
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """For each of the `groups` of places in the manifest, the predictions and the manifest's rows."""
        for group in groups:
            films = [list(map(unpacked, records)) for records in journal.results(group)]
            own_rows = rows.iloc[group]
            yield self.model.tabulate(films, own_rows), own_rows

    def _timeline(self, rows: pd.DataFrame, history: History | None, scratch: Path) -> Timeline:
        model = self.model
        return Timeline(
            scratch / "patients.jsonl",
            task=model.task,
            target=model.bundle.metadata.get("target", ""),
            sided=model.prepare.anatomy.sided,
            calibration=model.calibration_for(rows),
            standing=model.standing_for(rows),
            history=history.standing if history else None,
        )

    def _events(self, rows: pd.DataFrame) -> pd.DataFrame:
        model = self.model
        target = model.bundle.metadata.get("target", "")
        reading = {"sided": model.prepare.anatomy.sided, **self.dataset.options}
        return dated_events(self.dataset.source, rows, target, model.task.question, **reading)


def _with_links(part: pd.DataFrame, columns: list[str], folder: Path) -> pd.DataFrame:
    """A `part` of the table whose last `columns` give their files' paths from where the command was run."""
    paths = part.reindex(columns=columns).map(lambda path: str(folder / path) if path else "", na_action="ignore")
    return part.drop(columns=columns, errors="ignore").join(paths)

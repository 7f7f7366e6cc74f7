"""Prediction from a patient's history so far."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from monai_temporal.bundle.history import FittedHistory, in_usual_gaps
from monai_temporal.bundle.reader import HISTORY
from monai_temporal.data.series import find_series
from monai_temporal.metrics.standing import Standing
from monai_temporal.prediction.journal import Journal
from monai_temporal.prediction.recorder import Row
from monai_temporal.targets.base import AnyCalibration
from monai_temporal.transforms.crops import join_notes
from monai_temporal.workflows.film_model import FilmModel

logger = logging.getLogger(__name__)
_USUAL_GAPS = "the visits have no dates, so the history took each gap to be a usual one"


class Forecast(NamedTuple):
    """What a history model says of a series of T visits."""

    logits: np.ndarray
    """(T - 1, outputs), uncalibrated, at each visit after the first."""
    attention: Sequence[np.ndarray]
    """At each of those visits, (zones, visits so far)."""
    notes: Sequence[str]
    """For each of those visits."""


class BaseHistory(ABC):
    """Adds a history model's columns to a table of predictions. Its weights are loaded when it is first used.

    Args:
        model: the bundle's single-film model.
    """

    zones: Sequence[str] = ("all",)
    """The parts of a film that it weighs apart."""

    def __init__(self, model: FilmModel) -> None:
        self.model = model

    @cached_property
    def standing(self) -> Standing:
        """On whom it was measured, how well it did, and whether it is calibrated."""
        return self.model.bundle.standing(HISTORY)

    @cached_property
    def calibration(self) -> AnyCalibration:
        """That of its logits, of the task's own kind."""
        return self.model.bundle.calibration(self.model.task, HISTORY)

    def applies(self, parts: Iterable[tuple[pd.DataFrame, pd.DataFrame]]) -> bool:
        """Whether any patient has a series that it can read.

        Args:
            parts: each a table and its rows, as :meth:`extend` takes them. They are read only until one has a series.
        """
        for table, rows in parts:
            _, series = _series_of(table, rows)
            if series:
                if lack := self._lacks(rows):
                    logger.warning("No predictions from history: the model needs %s.", lack)
                return not lack
        return False

    def extend(self, table: pd.DataFrame, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Add `history_visits`, and the task's columns with ``history_`` in front, if it :meth:`applies`.

        At a first or an undated visit the history is that film alone.

        Args:
            table: what :meth:`FilmModel.predict_rows` gave for the `rows`.
            rows: a manifest's.

        Returns:
            The wider table, and the rows of ``attention.csv``.
        """
        return self.with_columns(table, rows) if self.applies([(table, rows)]) else (table, pd.DataFrame())

    def with_columns(
        self, table: pd.DataFrame, rows: pd.DataFrame, journal: Journal | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """As :meth:`extend`, for a part of a table to which it applies. That part need have no series.

        Args:
            table: what :meth:`FilmModel.predict_rows` gave for the `rows`.
            rows: a manifest's. They hold every film of their patients.
            journal: keeps whatever is slow to compute.
        """
        visits, series = _series_of(table, rows)
        records = table.to_dict("index")
        single = list(self._columns(np.zeros(0)))
        for at in visits.index:
            records[at] |= {"history_visits": 1} | {f"history_{name}": records[at][name] for name in single}
        later: list[Row] = []
        logits = [np.zeros(0)]
        attention: list[tuple[Any, ...]] = []
        for index in series:
            forecast = self._forecast([records[at] for at in index], visits.loc[index], journal)
            seen = [records[at] for at in index if not records[at]["error"]]
            for earlier, (record, note) in enumerate(zip(seen[1:], forecast.notes, strict=True), start=1):
                record["history_visits"] = earlier + 1
                record["note"] = join_notes(record["note"], note, self.standing.history_note)
            later += seen[1:]
            logits.append(forecast.logits.ravel())
            attention += self._attention(seen, forecast)
        answers = self._columns(np.concatenate(logits)).add_prefix("history_")
        for record, answer in zip(later, answers.to_dict("records"), strict=True):
            record.update(answer)
        extended = pd.DataFrame(list(records.values()), table.index, [*table, "history_visits", *answers])
        types = self.model.task.column_types
        types |= {f"history_{name}": kind for name, kind in types.items()}
        return (
            extended.astype(types | {"history_visits": "Int64"}),
            pd.DataFrame(attention, columns=["image", "side", "visit", "zone", "attention"]),
        )

    @abstractmethod
    def _lacks(self, rows: pd.DataFrame) -> str:
        """What it needs and a manifest's `rows` don't have, if anything."""

    @abstractmethod
    def _forecast(self, records: list[Row], visits: pd.DataFrame, journal: Journal | None) -> Forecast:
        """The answers for a series, from its `records` of the table and its `visits` in the manifest.

        It may put an `error` into a record, which then counts as no visit.
        """

    def _columns(self, logits: np.ndarray) -> pd.DataFrame:
        task = self.model.task
        return task.columns(logits.astype(np.float32).reshape(-1, task.outputs), self.calibration)

    def _attention(self, records: list[Row], forecast: Forecast) -> Iterator[tuple[Any, ...]]:
        for record, weights in zip(records[1:], forecast.attention, strict=True):
            for zone, own_weights in zip(self.zones, weights, strict=True):
                for visit, weight in zip(records, own_weights, strict=False):
                    yield record["image"], record["side"], visit["image"], zone, weight


class CorrectedHistory(BaseHistory):
    """A trained bundle's history model. It corrects the single film's logits, so no film is read or encoded again.

    Args:
        model: the bundle's single-film model.
    """

    @cached_property
    def fitted(self) -> FittedHistory:
        """Its weights, with those of its control."""
        return FittedHistory.load(self.model.models, self.model.task)

    def _lacks(self, rows: pd.DataFrame) -> str:
        covariates = self.model.covariates
        return "its covariates" if covariates and not covariates.is_given(rows) else ""

    def _forecast(self, records: list[Row], visits: pd.DataFrame, journal: Journal | None) -> Forecast:
        logits = np.stack([record["logits"] for record in records])
        features = np.stack([record["features"] for record in records])
        if self.model.covariates:
            logits = self.model.covariates.logits(visits, logits)
        usual_gap = self.fitted.usual_gap
        is_dated = visits.attrs["time_unit"] == "day"
        times = in_usual_gaps(visits["time"].to_numpy(), usual_gap if is_dated else None)
        shares = self.fitted.model.network.shares(times).numpy()
        return Forecast(
            logits=self.fitted.model(logits, features, times)[1:],
            attention=[shares[None, visit, : visit + 1] for visit in range(1, len(records))],
            notes=[_USUAL_GAPS if usual_gap and not is_dated else ""] * (len(records) - 1),
        )


def _series_of(table: pd.DataFrame, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The manifest's row for each prediction of a `table`, under that prediction's label; and each series' labels."""
    good = table[table["error"] == ""]
    visits = rows.iloc[good["film"]].set_axis(good.index).assign(side=good["side"])
    return visits, find_series(visits[visits["patient_id"] != ""], by=["patient_id", "side"])

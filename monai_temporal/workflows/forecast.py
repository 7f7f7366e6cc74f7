"""Prediction from a patient's history so far."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from monai_temporal.data.series import find_series
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.standing import Standing
from monai_temporal.networks.series_classifier import SeriesClassifier
from monai_temporal.networks.zone_features import ZoneFeatures
from monai_temporal.transforms.finish import ZONES, Registration, SeriesZones
from monai_temporal.transforms.prepare import View
from monai_temporal.utils.errors import UnusableImageError
from monai_temporal.utils.files import digest
from monai_temporal.utils.weights import load_weights
from monai_temporal.workflows.bundle_standing import read_history_standing
from monai_temporal.workflows.film_model import FilmModel, join_notes
from monai_temporal.workflows.journal import Journal

logger = logging.getLogger(__name__)
_UNREGISTERED = "registration failed, so the history saw this film as it is"


class HistoryModel:
    """The series network of a trained bundle. Its weights are loaded when it is first used.

    Args:
        network: the arguments of :class:`SeriesClassifier`.
        zones: the arguments of :class:`ZoneFeatures`.
    """

    def __init__(
        self, model: FilmModel, network: Mapping[str, Any], zones: Mapping[str, Any], registration: Registration
    ) -> None:
        self.model, self.spec, self.zone_spec = model, network, zones
        self.timed, self.zone_names = network["timed"], ZONES[model.prepare.anatomy]
        self.cut = SeriesZones(model.prepare.anatomy, model.finish, zones["size"], registration)
        self.registration = registration

    @cached_property
    def standing(self) -> Standing:
        return read_history_standing(self.model.models)

    @cached_property
    def _parts(self) -> tuple[ZoneFeatures, SeriesClassifier, Calibration]:
        models: Path = self.model.models
        encoder, network = ZoneFeatures(**self.zone_spec), SeriesClassifier(**self.spec)
        load_weights(encoder, models / "zone_encoder.pt")
        load_weights(network, models / "history.pt")
        device = self.model.device
        return encoder.to(device), network.eval().to(device), Calibration.load(models / "history_calibration.json")

    @torch.no_grad()
    def __call__(
        self, views: Sequence[View], times: Sequence[float]
    ) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """Predict at each of T visits after the first, from that visit and earlier ones alone.

        Returns:
            Probabilities (T - 1, classes); for each of these the attention (zones, visits so far); and for each of the
            T visits whether its registration failed.
        """
        (encoder, network, calibration), device = self._parts, self.model.device
        zones, failed = self.cut(views)
        features = torch.stack([encoder(visit.to(device)) for visit in zones])[None]
        days = torch.tensor(np.subtract(times, times[0]), dtype=torch.float32, device=device)[None]
        mask = torch.ones_like(days, dtype=torch.bool)
        outputs = [network(features[:, :n], mask[:, :n], days[:, :n]) for n in range(2, len(views) + 1)]
        logits = torch.cat([output.logits.mean(dim=1) for output in outputs]).cpu().numpy()
        return (
            calibration.probabilities(logits),
            [output.attention[0].cpu().numpy() for output in outputs],
            failed.numpy(),
        )

    def extend(
        self, table: pd.DataFrame, rows: pd.DataFrame, journal: Journal | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Add `history_visits` and `history_p_*` to predictions whose `film` numbers the manifest's `rows`.

        At a first or an undated visit the history is that film alone. Also returns each visit's and zone's attention.
        """
        good = table[table["error"] == ""]
        visits = rows.iloc[good["film"]].set_axis(good.index).assign(side=good["side"])
        series = find_series(visits[visits["patient_id"] != ""], by=["patient_id", "side"])
        if series and self.timed and rows.attrs["time_unit"] != "day":
            logger.warning("No predictions from history: the model needs dates, days or months, and not visit ranks.")
            series = []
        if not series:
            return table, pd.DataFrame()
        films = rows.to_dict("records")
        records = table.to_dict("index")
        single = list(table.filter(regex=r"^p_\d+$"))
        history = [f"history_{name}" for name in single]
        for at in good.index:
            records[at] |= {"history_visits": 1} | {f"history_{name}": records[at][name] for name in single}
        attention: list[tuple[Any, ...]] = []
        for index in series:
            own = [records[at] for at in index]
            found = self._series([(films[record["film"]], record["view"]) for record in own], journal)
            for at, error in zip(index, found["errors"], strict=True):
                if error:
                    known = ("film", "view", "image", "patient_id", "side")
                    records[at] = {name: records[at][name] for name in known} | {"error": error, "note": ""}
            seen = [record for record, error in zip(own, found["errors"], strict=True) if not error]
            attention += self._fill_in(seen, found, history)
        extended = pd.DataFrame(list(records.values()), table.index, [*table, "history_visits", *history])
        return (
            extended.astype({"prediction": "Int64", "history_visits": "Int64"}),
            pd.DataFrame(attention, columns=["image", "side", "visit", "zone", "attention"]),
        )

    def _series(self, visits: list[tuple[dict[str, Any], int]], journal: Journal | None) -> dict[str, list[Any]]:
        """What a call gives for the visits (a row and its view's number) whose `errors` are empty, as plain lists."""
        key = ""
        if journal:
            options = [dict(self.spec), dict(self.zone_spec), self.registration]
            key = digest(repr(options), [journal.key(row, view) for row, view in visits])
            if kept := journal.find(key):
                return kept
        found: dict[str, list[Any]] = {"errors": [], "probabilities": [], "attention": [], "failed": []}
        views = []
        times = []
        for row, view in visits:
            try:
                views.append(self.model.prepare(row).views[view])
                times.append(row["time"])
                found["errors"].append("")
            except UnusableImageError as error:  # the file went or changed after its own prediction
                found["errors"].append(error.cause)
        if len(views) > 1:
            probabilities, attention, failed = self(views, times)
            found["probabilities"] = probabilities.tolist()
            found["attention"] = [grid.tolist() for grid in attention]
            found["failed"] = failed.tolist()
        if journal and not any(found["errors"]):
            journal.add(key, found)
        return found

    def _fill_in(
        self, records: list[dict[str, Any]], found: dict[str, list[Any]], columns: list[str]
    ) -> list[tuple[Any, ...]]:
        """Write a series' results into its visits' `records`, and give its rows of ``attention.csv``."""
        attention = []
        for now, record in enumerate(records[1:], start=1):
            record.update(zip(columns, found["probabilities"][now - 1], strict=True))
            record["history_visits"] = now + 1
            record["note"] = join_notes(
                record["note"], _UNREGISTERED * found["failed"][now], self.standing.history_note
            )
            attention += [
                (record["image"], record["side"], records[visit]["image"], self.zone_names[zone], weight)
                for (zone, visit), weight in np.ndenumerate(np.float32(found["attention"][now - 1]))
            ]
        return attention

"""The history model of a bundle of format version 1: a network over the zones of every visit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from monai_temporal.networks.series_classifier import SeriesClassifier
from monai_temporal.networks.zone_features import ZoneFeatures
from monai_temporal.prediction.journal import Entry, Journal
from monai_temporal.prediction.recorder import Row
from monai_temporal.transforms.crops import Crop
from monai_temporal.transforms.finish import Registration, SeriesZones
from monai_temporal.utils.files import digest
from monai_temporal.utils.weights import load_weights
from monai_temporal.workflows.film_model import FilmModel
from monai_temporal.workflows.history import BaseHistory, Forecast

_UNREGISTERED = "registration failed, so the history saw this film as it is"


class ZoneOutputs(NamedTuple):
    """For a series of T visits:"""

    logits: np.ndarray
    """(T - 1, outputs), uncalibrated, at each visit after the first."""
    attention: list[np.ndarray]
    """At each of those visits, (zones, visits so far)."""
    failed: np.ndarray
    """(T,): whether each visit's registration failed."""


class HistoryModel(BaseHistory):
    """The series network of a trained bundle. Its weights are loaded when it is first used.

    Args:
        model: the bundle's single-film model, which prepares the films.
        network: the arguments of :class:`SeriesClassifier`.
        zones: the arguments of :class:`ZoneFeatures`.
        registration: how later visits are moved onto the first.
    """

    def __init__(
        self, model: FilmModel, network: Mapping[str, Any], zones: Mapping[str, Any], registration: Registration
    ) -> None:
        super().__init__(model)
        self.spec = network
        self.zone_spec = zones
        self.timed = network["timed"]
        self.cut = SeriesZones(model.prepare.anatomy, model.finish, zones["size"], registration)
        self.zones = self.cut.anatomy.zones

    @cached_property
    def _encoder(self) -> ZoneFeatures:
        encoder = ZoneFeatures(**self.zone_spec)
        load_weights(encoder, self.model.models / "zone_encoder.pt")
        return encoder.to(self.model.device)

    @cached_property
    def _network(self) -> SeriesClassifier:
        network = SeriesClassifier(**self.spec)
        load_weights(network, self.model.models / "history.pt")
        return network.eval().to(self.model.device)

    @torch.no_grad()
    def __call__(self, crops: Sequence[Crop], times: Sequence[float]) -> ZoneOutputs:
        """Predict at each visit after the first, from that visit and earlier ones alone.

        Args:
            crops: one for each visit, in order.
            times: each visit's, in days or as a rank.
        """
        device = self.model.device
        zones, failed = self.cut(crops)
        features = torch.stack([self._encoder(visit.to(device)) for visit in zones])[None]
        days = torch.tensor(np.subtract(times, times[0]), dtype=torch.float32, device=device)[None]
        mask = torch.ones_like(days, dtype=torch.bool)
        outputs = [self._network(features[:, :n], mask[:, :n], days[:, :n]) for n in range(2, len(crops) + 1)]
        logits = torch.cat([output.logits.mean(dim=1) for output in outputs]).cpu().numpy()
        attention = [output.attention[0].cpu().numpy() for output in outputs]
        return ZoneOutputs(logits, attention, failed.numpy())

    def _lacks(self, rows: pd.DataFrame) -> str:
        return "dates, days or months, and not visit ranks" if self.timed and rows.attrs["time_unit"] != "day" else ""

    def _forecast(self, records: list[Row], visits: pd.DataFrame, journal: Journal | None) -> Forecast:
        crops = [record["crop"] for record in records]
        found = self._series(list(zip(visits.to_dict("records"), crops, strict=True)), journal)
        for record, error in zip(records, found["errors"], strict=True):
            if error:
                known = {name: record[name] for name in ("film", "crop", "image", "patient_id", "side")}
                record.clear()
                record.update(known, error=error, note="")
        notes = [_UNREGISTERED if failed else "" for failed in found["failed"][1:]]
        return Forecast(np.array(found["logits"]), [np.array(own, np.float32) for own in found["attention"]], notes)

    def _series(self, visits: list[tuple[dict[str, Any], int]], journal: Journal | None) -> dict[str, list[Any]]:
        """What a call gives for the visits (a row and its crop's number) whose `errors` are empty, as plain lists."""
        if journal is None:
            return self._computed(visits)
        options = [dict(self.spec), dict(self.zone_spec), self.cut.registration]
        key = digest(repr(options), [journal.key(row, crop) for row, crop in visits])
        kept = journal.find(key)
        found = kept.result if kept else self._computed(visits)
        if not any(found["errors"]):
            journal.add(key, Entry(found, {}))
            journal.flush()
        return found

    def _computed(self, visits: list[tuple[dict[str, Any], int]]) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {"errors": [], "logits": [], "attention": [], "failed": []}
        crops = []
        times = []
        for row, crop in visits:
            film = self.model.prepared(row)  # the file may have gone or changed since its own prediction
            found["errors"].append(film if isinstance(film, str) else "")
            if not isinstance(film, str):
                crops.append(film.views[crop])
                times.append(row["time"])
        if len(crops) > 1:
            logits, attention, failed = self(crops, times)
            found["logits"] = logits.tolist()
            found["attention"] = [grid.tolist() for grid in attention]
            found["failed"] = failed.tolist()
        return found

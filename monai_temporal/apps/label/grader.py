"""A trained bundle as a server uses it: the form of it that is in use, asked from several threads."""

from __future__ import annotations

import json
import logging
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_temporal.apps.label.studies import stamp_of
from monai_temporal.apps.label.tuned_bundles import TunedBundles
from monai_temporal.metrics.training_summary import MOST_PATIENTS
from monai_temporal.prediction.notice import notice
from monai_temporal.prediction.recorder import NETWORK_COLUMNS, Recorder, Row
from monai_temporal.reporting.timeline import history_course
from monai_temporal.targets import Target
from monai_temporal.transforms.crops import Prepared, join_notes
from monai_temporal.utils.errors import UnusableImageError
from monai_temporal.visualize.overlay import heat_on_film
from monai_temporal.workflows.film_model import FilmModel

logger = logging.getLogger(__name__)
_REMEMBERED = 10_000
"""The films whose predictions stay in memory, at a few kilobytes each."""


class _Memory(Recorder):
    """Spares a film a second pass through the network, and adds each crop's `box` to its prediction."""

    def __init__(self) -> None:
        self.kept: dict[str, list[Row]] = {}

    def finished(self, number: int, row: Row) -> list[Row] | None:
        return self.kept.get(_key(row))

    def record(self, number: int, row: Row, film: Prepared, predictions: list[Row], heat: np.ndarray) -> list[Row]:
        boxes = [[float(edge) for edge in crop.box] for crop in film.views]
        placed = [one | {"box": box} for one, box in zip(predictions, boxes, strict=True)]
        _keep(self.kept, _key(row), placed)
        return placed


class Grader:
    """Predicts with the form of a bundle that is in use.

    Args:
        bundle_root: a trained bundle's folder. It is never changed.
        work: the server's folder, which holds the fine-tuned bundles.
        device: as ``--device`` takes it.
    """

    def __init__(self, bundle_root: Path, work: Path, device: str) -> None:
        self.bundles = TunedBundles(bundle_root, work)
        self.device = device
        self._lock = threading.RLock()
        self._load(self.bundles.in_use)

    @property
    def model(self) -> FilmModel:
        """That of the bundle in use."""
        if self.bundles.in_use != self._number:
            with self._lock:
                if self.bundles.in_use != self._number:
                    self._load(self.bundles.in_use)
        return self._model

    def _load(self, number: int) -> None:
        self._model = FilmModel.from_bundle(self.bundles.root(number), device=self.device)
        self._memory = _Memory()
        self._answers: dict[str, list[dict[str, Any]]] = {}
        self._shown: dict[str, list[Row]] = {}
        self._judged = 0
        self._notice = ""
        self._number = number

    def notice(self) -> str:
        """That the films which it has predicted or ranked so far are unlike its training films, if they are.

        It is logged once, and stands until another bundle is in use.
        """
        summary = self.model.summary
        shown = list(self._shown.values())
        if len(shown) > self._judged and not self._notice:
            self._judged = len(shown)
            self._notice = notice(summary, pd.DataFrame([row for rows in shown for row in rows]))
            if self._notice:
                logger.warning("%s", self._notice)
        return self._notice

    def examine(self, rows: pd.DataFrame) -> dict[str, Any]:
        """A film's `uncertainty`, which is its less certain knee's, and its `sides`; or else its `refusal`.

        Args:
            rows: the film's rows in the manifest. A table may give one for each knee, and one usable row is enough.
        """
        with self._lock:
            table = self._predicted(rows)
            usable = table[table["error"] == ""]
            if usable.empty:
                return {"uncertainty": None, "sides": [], "refusal": table["error"].iloc[0]}
            uncertainty = float(np.nan_to_num(self._model.task.uncertainty(usable)).max())
        return {"uncertainty": uncertainty, "sides": list(dict.fromkeys(usable["side"])), "refusal": ""}

    def predict(self, rows: pd.DataFrame, earlier: pd.DataFrame) -> list[dict[str, Any]]:
        """A film's rows of ``predictions.csv``, with the columns from its history where there is one.

        Each also has its crop's `box`, as shares of the film, and its `words`: the `answer`, further `facts`, the
        answer from its `history`, and the `value` that a course over time plots.

        Args:
            rows: the film's rows in the manifest.
            earlier: those of the patient's earlier visits.
        """
        model = self.model
        gives_changes = type(model.task).changes is not Target.changes
        visits = rows
        if len(earlier) and (model.history or gives_changes):
            visits = pd.concat([rows, earlier], ignore_index=True)
            visits.attrs = rows.attrs
        key = " ".join(_key(row) for row in visits.to_dict("records"))
        answers = self._answers.get(key)
        if answers is None:
            with self._lock:
                answers = self._answered(visits, len(rows))
                _keep(self._answers, key, answers)
        return answers

    def heat(self, rows: pd.DataFrame, shape: tuple[int, ...]) -> np.ndarray:
        """The heat map of a film's `rows`, in [0, 1], over the whole film at this `shape` (H, W)."""
        with self._lock:
            films = [self.model.prepared(row) for row in rows.to_dict("records")]
            crops = [crop for film in films if not isinstance(film, str) for crop in film.views]
            if not crops:
                raise UnusableImageError(rows["image"].iloc[0], str(films[0]))
            return heat_on_film(shape, crops, self.model.heat_maps(crops))

    def _predicted(self, rows: pd.DataFrame) -> pd.DataFrame:
        model = self.model
        table = model.predict_rows(rows, recorder=self._memory)
        usable = table[table["error"] == ""]
        if len(usable) and len(self._shown) < MOST_PATIENTS:
            for image, own in usable.groupby("image"):
                self._shown[image] = own[["image", "patient_id", "features"]].to_dict("records")
        return table

    def _answered(self, visits: pd.DataFrame, own_rows: int) -> list[dict[str, Any]]:
        """The answers for the film whose rows come first among the `visits`."""
        table = self._predicted(visits)
        if self._model.history:
            table, _ = self._model.history.extend(table, visits)
        own = table[table["film"] < own_rows]
        errors = own["error"][own["error"] != ""]
        if len(errors) == len(own):
            raise UnusableImageError(visits["image"].iloc[0], errors.iloc[0])
        missing = [f"its other row has no prediction: {error}" for error in errors]
        own = own[own["error"] == ""].copy()
        own["note"] = [join_notes(note, *missing) for note in own["note"]]
        own["words"] = self._words(own.assign(not_at_risk=visits["not_at_risk"].to_numpy()[own["film"]]))
        answers = own.drop(columns=["film", "crop", "image", "patient_id", "error", *NETWORK_COLUMNS])
        return json.loads(answers.to_json(orient="records"))

    def _words(self, predicted: pd.DataFrame) -> list[dict[str, Any]]:
        course = self._model.task.course(predicted)
        from_history = history_course(self._model.task, predicted)
        facts = dict(course.facts) if course.trends is None else {**course.facts, "Trend": course.trends}
        values = np.asarray(course.lines[0].values, float)
        axis = {"name": course.lines[0].name, "limits": course.limits, "percent": course.percent}
        return [
            {
                "answer": course.answers[place],
                "facts": {name: texts[place] for name, texts in facts.items() if texts[place]},
                "history": from_history.answers[place] if from_history else "",
                "value": values[place] if course.ordered else None,
                "axis": axis,
            }
            for place in range(len(predicted))
        ]


def _key(row: Row) -> str:
    """Changes with a manifest's `row` and with its files."""
    return repr([list(row.values()), stamp_of(row["image"]), row["mask"] and stamp_of(row["mask"])])


def _keep(kept: dict[str, Any], key: str, value: Any) -> None:
    kept[key] = value
    if len(kept) > _REMEMBERED:
        del kept[next(iter(kept))]

"""A classifier bundle as a server uses it: its newest fine-tuned form, and what is done with saved grades."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from scipy.stats import entropy

from monai_temporal.apps.label.studies import Studies
from monai_temporal.bundle.reader import CALIBRATION, WEIGHTS
from monai_temporal.cohort.cache import FilmCache
from monai_temporal.cohort.copies import marks, same_patients
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.transforms.crops import Crop, join_notes
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.files import digest, file_digest, read_json, write_json
from monai_temporal.utils.output_folder import new_folder
from monai_temporal.utils.parallel import ordered_map
from monai_temporal.visualize.overlay import heat_on_film
from monai_temporal.workflows.film_model import FilmModel
from monai_temporal.workflows.fine_tuning import FineTuning, fine_tune

logger = logging.getLogger(__name__)


class Grader:
    """Predicts with the newest fine-tuned form of a bundle, and trains the next.

    Args:
        bundle_root: a trained classifier's folder. It is never changed.
        work: takes the fine-tuned bundles, which are numbered, and the caches.
        device: as ``--device`` takes it.
    """

    def __init__(self, bundle_root: Path, work: Path, device: str) -> None:
        self.base = bundle_root
        self.device = device
        self.work = work
        self._load(bundle_root)
        models = self._model.models
        self.tuned = work / "bundles" / digest(file_digest(models / WEIGHTS), file_digest(models / CALIBRATION))

    @property
    def root(self) -> Path:
        """The bundle in use. Training may run in another process, so the disk is asked each time."""
        return max(self.tuned.glob("[0-9]*"), key=lambda path: int(path.name), default=self.base)

    @property
    def model(self) -> FilmModel:
        """That of the bundle in use."""
        if self.root != self._root:
            self._load(self.root)
        return self._model

    def _load(self, root: Path) -> None:
        self._model = FilmModel.from_bundle(root, device=self.device)
        self._root = root

    def crops(self, rows: pd.DataFrame) -> list[Crop]:
        """The crops of a film's `rows`. A table may give a row for each knee, and one usable row is enough."""
        films = [self.model.prepared(row) for row in rows.to_dict("records")]
        crops = [crop for film in films if not isinstance(film, str) for crop in film.views]
        if not crops:
            raise UnusableImageError(rows["image"].iloc[0], str(films[0]))
        return crops

    def predict(self, rows: pd.DataFrame, earlier: pd.DataFrame) -> list[dict[str, Any]]:
        """A film's rows of ``predictions.csv``, with the columns from its history where there is one.

        Args:
            rows: the film's rows in the manifest.
            earlier: those of the patient's earlier visits.
        """
        model = self.model
        visits = pd.concat([rows, earlier], ignore_index=True) if model.history else rows
        visits.attrs = rows.attrs
        table = model.predict_rows(visits)
        if model.history:
            table, _ = model.history.extend(table, visits)
        own = table[table["film"] < len(rows)]
        errors = own["error"][own["error"] != ""]
        if len(errors) == len(own):
            raise UnusableImageError(rows["image"].iloc[0], errors.iloc[0])
        missing = [f"its other row has no prediction: {error}" for error in errors]
        own = own[own["error"] == ""].astype({"prediction": int})
        own["note"] = [join_notes(note, *missing) for note in own["note"]]
        answers = own.drop(columns=["film", "crop", "image", "patient_id", "error"])
        return json.loads(answers.to_json(orient="records"))

    def heat(self, rows: pd.DataFrame, shape: tuple[int, ...]) -> np.ndarray:
        """The heat map of a film's `rows`, in [0, 1], over the whole film at this `shape` (H, W)."""
        crops = self.crops(rows)
        return heat_on_film(shape, crops, self.model.heat_maps(crops))

    def checked(self, rows: pd.DataFrame, grade: Any) -> dict[str, int]:
        """A user's grades, by the sides of the film's own crops.

        Args:
            rows: the film's rows in the manifest.
            grade: one value, or a dictionary with one for each side.
        """
        sides = [crop.side for crop in self.crops(rows)]
        classes = range(self.model.task.classes)
        grades = grade if isinstance(grade, Mapping) else {sides[0]: grade}
        if set(grades) != set(sides):
            raise InputError(f"expected a grade for each of the sides {sides}, got {grade!r}")
        for value in grades.values():
            if str(value) not in map(str, classes):
                raise InputError(f"expected a grade from 0 to {classes[-1]}, got {value!r}")
        return {side: int(value) for side, value in grades.items()}

    def uncertainties(self, studies: Studies, images: list[str]) -> dict[str, float]:
        """The entropy of each usable film's prediction, or of its less certain knee's. It is kept for each model.

        Args:
            studies: all films.
            images: the ids of those to measure.
        """
        model = self.model
        path = self.work / "uncertainty" / f"{self.tuned.name}-{digest(str(self.root))}.json"
        known = read_json(path) if path.exists() else {}
        keys = {image: _stamp(studies.of(image)) for image in images}

        def measure(image: str) -> float | None:
            try:
                logits = model.logits(self.crops(studies.of(image)))
            except UnusableImageError as error:
                logger.warning("%s", error)
                return None
            return float(entropy(model.calibration.probabilities(logits), axis=1).max())

        new = [image for image in images if keys[image] not in known]
        if new:
            with progress_bar("ranking films", len(new)) as bar:
                for image, value in zip(new, ordered_map(measure, new), strict=True):
                    known[keys[image]] = value
                    bar.update()
            write_json(path, known)
        return {image: known[key] for image, key in keys.items() if known[key] is not None}

    def train(self, studies: Studies, grades: Mapping[str, Mapping[str, int]], schedule: FineTuning) -> dict[str, Any]:
        """Fine-tune the first bundle, never a tuned one, which may have trained on patients who are now held out.

        Args:
            studies: all films.
            grades: for each graded film's id, its grades by side.
            schedule: how to train.
        """
        model = FilmModel.from_bundle(self.base, device=self.device, **{"preprocessing#exact": True})
        cache = FilmCache(self.work / "films", model.prepare)
        crops = []
        records = []
        graded = studies.rows[studies.rows["name"].isin(grades) & ~studies.rows["exclude"]]
        for row in graded.to_dict("records"):
            _, film = cache.add(row)
            for crop in film.views:
                label = grades[row["name"]].get(crop.side)
                if label is not None:
                    crops.append(crop)
                    records.append({"patient_id": row["patient_id"], "label": label} | marks(film, crop))
        if not crops:
            raise InputError("no grade has been saved yet, so there is nothing to train on")
        rows = pd.DataFrame(records)
        rows["patient"] = same_patients(rows).where(rows["patient_id"] != "", "")
        self.tuned.mkdir(parents=True, exist_ok=True)
        with FileLock(self.tuned / ".lock"):
            number = 1 if self.root == self.base else int(self.root.name) + 1
            path = self.tuned / str(number)
            with new_folder(path) as folder:
                return fine_tune(model, crops, rows, schedule, folder) | {"bundle": str(path)}


def _stamp(rows: pd.DataFrame) -> str:
    """A key that changes with a film's file and with its `rows`."""
    file = Path(rows["image"].iloc[0])
    status = (file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else None
    return digest(rows[["name", "mask", "box", "side", "exclude"]].to_csv(index=False), status)

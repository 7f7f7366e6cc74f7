"""What the app offers, as MONAI Label's tasks."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask

from monai_temporal.apps.label.datastore import FilmStore
from monai_temporal.apps.label.grader import Grader
from monai_temporal.apps.label.volumes import write_slice
from monai_temporal.utils.files import read_json
from monai_temporal.workflows.fine_tuning import FineTuning

Request = dict[str, Any]
"""MONAI Label's, to which the app adds the film's manifest `rows` and the patient's `earlier` ones."""


class _Inference(InferTask):
    def is_valid(self) -> bool:
        return True


class Classify(_Inference):
    def __init__(self, grader: Grader, names: list[str], description: str) -> None:
        super().__init__(InferType.CLASSIFICATION, names, 2, description)
        self.grader = grader

    def __call__(self, request: Request) -> tuple[None, dict[str, Any]]:
        """The first knee's columns also stand at the top, for clients that expect one answer."""
        found = self.grader.predict(request["rows"], request["earlier"])
        model = self.grader.model
        about = {"calibrated": model.calibration.is_calibrated, "standing": model.standing.summary}
        return None, found[0] | {"predictions": found} | about


class Outline(_Inference):
    """A label map as a segmentation, which is what Slicer and OHIF list."""

    def __init__(self, draw: Callable[[pd.DataFrame], np.ndarray], names: list[str], description: str) -> None:
        super().__init__(InferType.SEGMENTATION, {name: n for n, name in enumerate(names, start=1)}, 2, description)
        self.draw = draw

    def __call__(self, request: Request) -> tuple[str, dict[str, Any]]:
        path = Path(tempfile.gettempdir(), f"{uuid.uuid4().hex}.nii.gz")  # the server deletes it once it is sent
        write_slice(self.draw(request["rows"]).astype(np.uint8), path)
        return str(path), {"label_names": self.labels}


class NextFilm(Strategy):
    """The most uncertain unlabelled film, or without a classifier the first. A request may list ids to `skip`."""

    def __init__(self, grader: Grader | None) -> None:
        super().__init__("The most uncertain unlabelled film" if grader else "The first unlabelled film")
        self.grader = grader

    def __call__(self, request: Request, datastore: FilmStore) -> dict[str, Any]:
        rows = datastore.studies.rows
        wanted = set(rows["name"][~rows["exclude"]]) - set(request.get("skip", ()))
        images = [image for image in datastore.get_unlabeled_images() if image in wanted]
        if not self.grader:
            return {"id": images[0]} if images else {}
        found = self.grader.uncertainties(datastore.studies, images)
        return {"id": (best := max(found, key=found.__getitem__)), "entropy": found[best]} if found else {}


class FineTune(TrainTask):
    def __init__(self, grader: Grader) -> None:
        super().__init__("Fine-tune the head on the saved grades")
        self.grader = grader

    def config(self) -> dict[str, Any]:
        return FineTuning().model_dump(include={"epochs", "batch_size", "learning_rate"})

    def stats(self) -> dict[str, Any]:
        path = self.grader.root / "docs" / "fine_tuning.json"
        return read_json(path) | {"bundle": str(self.grader.root)} if path.exists() else {}

    def __call__(self, request: Request, datastore: FilmStore) -> dict[str, Any]:
        given = {"epochs": request["max_epochs"]} if "max_epochs" in request else {}  # the name in MONAI Label's apps
        schedule = FineTuning.parse(given | {name: request[name] for name in self.config() if name in request})
        return self.grader.train(datastore.studies, datastore.labels.grades(), schedule)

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
from monailabel.utils.async_tasks.utils import processes

from monai_temporal.apps.label.datastore import FilmStore
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.tuning import TrainingProgress, tune
from monai_temporal.apps.label.volumes import write_nrrd_slice, write_slice
from monai_temporal.apps.label.worklist import Selection, Worklist
from monai_temporal.training.fine_tuning import FineTuning

Request = dict[str, Any]
"""MONAI Label's, to which the app adds the film's manifest `rows` and the patient's `earlier` ones."""
_FEWEST_RANKED = 32
"""A client that asks before the ranking has finished waits for this many films, and gets the most uncertain so far."""


class _Inference(InferTask):
    def is_valid(self) -> bool:
        return True


class Classify(_Inference):
    """A film's predictions.

    Args:
        room: has the model.
        names: those of the network's outputs, such as the classes.
        description: what a client shows.
    """

    def __init__(self, room: ReadingRoom, names: list[str], description: str) -> None:
        super().__init__(InferType.CLASSIFICATION, names, 2, description)
        self.room = room

    def __call__(self, request: Request) -> tuple[None, dict[str, Any]]:
        """The first knee's columns also stand at the top, for clients that expect one answer."""
        grader = self.room.grader
        found = grader.predict(request["rows"], request["earlier"])
        model = grader.model
        about = {"calibrated": model.calibration.is_calibrated, "standing": model.standing.summary}
        about["notice"] = grader.notice()
        return None, found[0] | {"predictions": found, "classes": self.room.scale.classes} | about


class Outline(_Inference):
    """A label map as a segmentation, which is what Slicer and OHIF list. It is NIfTI, or NRRD on request.

    Args:
        draw: gives the map (H, W) for a film's manifest rows.
        names: those of its labels, from 1.
        description: what a client shows.
    """

    def __init__(self, draw: Callable[[pd.DataFrame], np.ndarray], names: list[str], description: str) -> None:
        labels = {name: label for label, name in enumerate(names, start=1)}
        super().__init__(InferType.SEGMENTATION, labels, 2, description)
        self.draw = draw

    def __call__(self, request: Request) -> tuple[str, dict[str, Any]]:
        wants_nrrd = request.get("result_extension") == ".nrrd"
        write = write_nrrd_slice if wants_nrrd else write_slice
        name = uuid.uuid4().hex + (".nrrd" if wants_nrrd else ".nii.gz")
        path = Path(tempfile.gettempdir(), name)  # the server deletes it once it is sent
        write(self.draw(request["rows"]).astype(np.uint8), path)
        return str(path), {"label_names": self.labels}


class NextFilm(Strategy):
    """The next unlabelled film. A request may list ids to `skip`, and name a `reader`, who then gets their own next.

    A client isn't given a film again once it has saved a label map for it.

    Args:
        room: picks the film that its model is least certain of. None picks the first.
    """

    def __init__(self, room: ReadingRoom | None) -> None:
        super().__init__("The most uncertain unlabelled film" if room else "The first unlabelled film")
        self.room = room

    def __call__(self, request: Request, datastore: FilmStore) -> dict[str, Any]:
        skip = set(request.get("skip", ()))
        if request.get("client_id"):
            skip.update(datastore.outlined_by(request["client_id"]))
        if not self.room:
            images = [image for image in datastore.get_unlabeled_images() if image not in skip]
            return next(({"id": image} for image in images if not datastore.film(image).is_excluded), {})
        reader = str(request.get("reader") or "")
        worklist = Worklist(self.room, Selection(reader=reader))
        if not reader:
            skip.update(worklist.read_by_anybody())
        film = worklist.next(skip=skip, among=_FEWEST_RANKED)
        if film is None:
            return {}
        return {
            "id": film.id,
            "uncertainty": worklist.ranked[film.id]["uncertainty"],
            "ranked": len(worklist.ranked),
            "total": len(worklist.studies.films),
        }


class FineTune(TrainTask):
    """Training on the saved grades. A request may give `epochs`, `batch_size` and `learning_rate`.

    Args:
        room: has the bundle and the grades.
    """

    def __init__(self, room: ReadingRoom) -> None:
        super().__init__("Fine-tune on the saved grades, as finetune.yaml does")
        self.room = room

    def config(self) -> dict[str, Any]:
        return FineTuning().model_dump(include={"epochs", "batch_size", "learning_rate"})

    def stats(self) -> dict[str, Any]:
        """The latest fine-tuning's record, and while one runs its `epoch` and `total_epochs`, which Slicer shows."""
        bundles = self.room.grader.bundles
        return bundles.record(bundles.numbers[-1]) | self.progress()

    def progress(self) -> dict[str, Any]:
        """What the fine-tuning that is running has last said of itself. It is empty if there is none."""
        state = TrainingProgress(self.room.archive.work).read()
        running = [process.pid for process in list(processes("train").values())]
        return state if state.get("process") in running else {}

    def __call__(self, request: Request, datastore: FilmStore) -> dict[str, Any]:
        given = {name: request[name] for name in self.config() if name in request}
        if "max_epochs" in request:  # the name in MONAI Label's apps
            given.setdefault("epochs", request["max_epochs"])
        return tune(self.room, FineTuning.parse(given))

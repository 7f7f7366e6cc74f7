"""The MONAI Label app. An app folder's ``main.py`` need only import :class:`RadiographApp`."""

from __future__ import annotations

import logging
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from monailabel.config import settings
from monailabel.interfaces.app import MONAILabelApp

from monai_temporal.anatomy import Chest
from monai_temporal.apps.label.archive import Archive
from monai_temporal.apps.label.datastore import FilmStore
from monai_temporal.apps.label.dicomweb import DicomWebStudies
from monai_temporal.apps.label.grader import Grader
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.studies import default_work_dir, is_address
from monai_temporal.apps.label.tasks import Classify, FineTune, NextFilm, Outline
from monai_temporal.bundle.config import Config
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data.readers import read_radiograph
from monai_temporal.data.tables import LayoutOptions, empty_rows
from monai_temporal.utils.errors import InputError, exit_on_input_error, suggestion
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.utils.settings import Location
from monai_temporal.utils.version import VERSION
from monai_temporal.workflows.lung_inference import LungModel

logger = logging.getLogger(__name__)
# The seconds between two looks at the studies' folder, at the DICOMweb server, and for films to rank.
_LOOK_AGAIN = 2
_ASK_AGAIN = 30
_RANK_AGAIN = 1
_HEAT = {"some evidence": 0.25, "more evidence": 0.5, "most evidence": 0.75}


class AppOptions(LayoutOptions):
    """What ``--conf`` takes, beside the options of a table."""

    bundle_root: Location
    work_dir: Location | None = None
    """Holds the saved labels and the fine-tuned bundles. By default a hidden folder in the studies."""
    device: str = "auto"
    dicomweb_filter: str = ""
    """What a DICOMweb server's films must match, as in `BodyPartExamined=KNEE`."""
    remote: bool = False
    """Answer other machines. There is no login."""
    server_mode: Literal["true", "false"] = "false"
    """MONAI Label's own."""


class RadiographApp(MONAILabelApp):
    """Serves a classifier's predictions and heat maps, or the lung segmenter's masks.

    Args:
        app_dir: the folder with ``main.py``.
        studies: a folder of films, a manifest, or a DICOMweb server's address.
        conf: the :class:`AppOptions`.
    """

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.options = AppOptions.parse(conf)
        self.bundle = Bundle.open(self.options.bundle_root)
        self.metadata = self.bundle.metadata
        self.target = self.metadata["target"] if self.bundle.is_classifier else "lungs"
        work_dir = (self.options.work_dir or default_work_dir(studies)).resolve()
        self.dicomweb = self._dicomweb(studies, work_dir)
        source = self.dicomweb.folder if self.dicomweb else Path(studies)
        work = work_dir / re.sub(r"\W", "_", self.target)
        table_options = self.options.layout_options()
        self.room: ReadingRoom | None = None
        if self.bundle.is_classifier:
            self.room = ReadingRoom(self.bundle.root.resolve(), source, work, self.options.device, **table_options)
        self.grader = self.room.grader if self.room else None
        self.archive = self.room.archive if self.room else Archive(source, work, **table_options)
        self.store = FilmStore(self.archive, self.room, self.dicomweb)
        super().__init__(app_dir, studies, conf, self.metadata["name"], self.metadata["intended_use"], VERSION)
        outlines = [task for task in self._infers.values() if isinstance(task, Outline)]
        self.labels = [name for task in outlines for name in task.labels]  # Slicer makes a segment of each

    def _dicomweb(self, studies: str, work_dir: Path) -> DicomWebStudies | None:
        if not is_address(studies):
            if self.options.dicomweb_filter:
                raise InputError(f"--dicomweb_filter is for a DICOMweb server's address, and the studies are {studies}")
            return None
        login = (settings.MONAI_LABEL_DICOMWEB_USERNAME, settings.MONAI_LABEL_DICOMWEB_PASSWORD)
        dicomweb = DicomWebStudies(studies, work_dir, self.options.dicomweb_filter, login if all(login) else None)
        dicomweb.start()
        return dicomweb

    def init_datastore(self) -> FilmStore:
        return self.store

    def init_infers(self) -> dict[str, Any]:
        tasks: dict[str, Any] = {}
        if self.room:
            names = list(self.bundle.task.output_names)
            tasks["classification"] = Classify(self.room, names, self.metadata["task"])
            heat_levels = partial(_heat_levels, self.room.grader)
            tasks["heatmap"] = Outline(heat_levels, list(_HEAT), "Where the evidence of disease lies")
        if not self.grader or self.bundle.anatomy.finder_file == Chest.finder_file:
            lungs = self._lung_model()
            names = ["right lung", "left lung"]
            tasks["lungs"] = Outline(lambda rows: lungs(rows.iloc[0].to_dict()), names, "The right and left lung")
        return tasks

    def init_trainers(self) -> dict[str, Any]:
        return {"classification": FineTune(self.room)} if self.room else {}

    def init_strategies(self) -> dict[str, Any]:
        strategies = {}
        if self.room:
            strategies["uncertainty"] = NextFilm(self.room)
        strategies["first"] = NextFilm(None)
        return strategies

    def on_init_complete(self) -> None:
        """Only the server's process gets here, by whichever command it was started."""
        from monailabel.app import app

        from monai_temporal.apps.label.web import extend

        self.cleanup_sessions()
        extend(app, remote=self.options.remote)
        jobs = [partial(_repeat, self.archive.refresh, _LOOK_AGAIN)]
        if self.dicomweb:
            jobs.append(partial(_repeat, self.dicomweb.fetch, _ASK_AGAIN))
        if self.room:
            jobs.append(partial(_repeat, self.room.ranking.catch_up, _RANK_AGAIN))
        for job in jobs:
            threading.Thread(target=job, daemon=True).start()

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        task = _choose("model", request.get("model"), self._infers)
        image = str(request.get("image"))
        if self._is_upload(image):
            rows = empty_rows([image])
            rows.attrs["time_unit"] = None
            earlier = rows[:0]
        else:
            image = self.store.film(image).id
            rows = self.archive.studies.of(image)
            earlier = self.archive.studies.earlier(image)
        file, found = task({"rows": rows, "earlier": earlier, "result_extension": request.get("result_extension")})
        tag = request.get("label_tag", "original")
        if file and request.get("save_label") and not self._is_upload(image):
            self.store.save_label(image, file, tag, {"model": request["model"], "params": found})
        return {"label": file, "tag": tag, "file": file, "params": found}

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        strategy = _choose("strategy", request.get("strategy"), self._strategies)
        return strategy(request, self.store)

    def train(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._server_mode:
            return self._train(request)
        if hasattr(os, "nice"):  # a background training has a process of its own, which gives way to readers
            os.nice(10)
        with exit_on_input_error():
            return self._train(request)

    def _train(self, request: dict[str, Any]) -> dict[str, Any]:
        trainer = _choose("model", request.get("model"), self._trainers)
        return trainer(request, self.store)

    def _is_upload(self, image: str) -> bool:
        """MONAI Label's own `infer` would open any path of this machine that a request names."""
        path = Path(image).resolve()
        sessions = self.sessions()
        in_session = sessions and path.is_relative_to(Path(sessions.store_path).resolve())
        sent = path.parent == Path(tempfile.gettempdir()).resolve() and path.name.startswith(tempfile.gettempprefix())
        return image not in self.archive.studies.films and bool(sent or in_session) and path.is_file()

    def _lung_model(self) -> LungModel:
        """The served lung bundle, or the segmenter that the served chest bundle carries, or else the shipped one."""
        bundle = self.bundle
        changes: dict[str, Any] = {"device": self.options.device}
        if self.grader:
            prepare = self.grader.model.prepare
            bundle = Bundle(shipped_bundle("lung_segmentation"))
            changes["check_film"] = prepare.settings["film_check"]
            if Chest.finder_file in prepare.weights:
                changes["model#weights"] = prepare.weights[Chest.finder_file]
        return Config.of(bundle, "inference.json", changes).build("model").load()


def _repeat(job: Callable[[], Any], pause: float) -> None:
    """Do a `job` for as long as the server runs, with a `pause` in seconds after each time."""
    while True:
        try:
            job()
        except Exception:
            logger.exception("A job in the background failed, and will be tried again.")
        time.sleep(pause)


def _heat_levels(grader: Grader, rows: pd.DataFrame) -> np.ndarray:
    """A film's heat map as a label map (H, W) of its own size."""
    shape = read_radiograph(rows["image"].iloc[0], min_size=64).source_shape
    return np.digitize(grader.heat(rows, shape), list(_HEAT.values()))


def _choose(kind: str, name: Any, tasks: dict[str, Any]) -> Any:
    if name not in tasks:
        raise InputError(f"there is no {kind} {name!r}. {suggestion(str(name), tasks)}")
    return tasks[name]

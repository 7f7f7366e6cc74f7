"""Fine-tuning on the export, as ``monai-temporal finetune`` does it."""

from __future__ import annotations

import math
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from filelock import FileLock
from ignite.engine import Engine, Events

from monai_temporal.apps.label.export import NO_PATIENT
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.verdicts import State, Verdicts
from monai_temporal.cohort.cohort import Cohort
from monai_temporal.reporting.fine_tuning import FINE_TUNED, ORIGINAL
from monai_temporal.training.fine_tuning import FineTuning
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import read_json, write_json
from monai_temporal.utils.output_folder import new_folder
from monai_temporal.workflows.evaluation import Site, SiteOptions
from monai_temporal.workflows.fine_tuning import FOLDS, fine_tune, without_test_split

_NO_PATIENTS = (
    "Some films have no patient id, and each counted as a patient. If a patient has several, the figures flatter."
)
_TIE = 1e-6
_LATER_FILM = "not the patient's earliest eligible film"


class TrainingProgress:
    """Writes how far a fine-tuning has come, for the server to show. It is a handler of each copy's trainer.

    Args:
        work: the server's folder.
    """

    def __init__(self, work: Path) -> None:
        self.path = work / "training.json"
        self._epochs = 0

    def read(self) -> dict[str, Any]:
        """What was last written: the `process`, and its `stage`, `epoch` and `total_epochs`, or its `error`."""
        return read_json(self.path) if self.path.exists() else {}

    def write(self, **state: Any) -> None:
        """Say where this process stands, in the words of `state`."""
        write_json(self.path, {"process": os.getpid()} | state)

    def attach(self, engine: Engine) -> None:
        """Count the epochs of this `engine`."""
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._count)

    def _count(self, engine: Any) -> None:
        copies = math.comb(FOLDS, 2) if engine.name.startswith("fold") else 1
        total = copies * engine.state.max_epochs
        self._epochs += 1
        stage = "Training" if self._epochs < total else "Scoring and saving"
        self.write(stage=stage, epoch=self._epochs, total_epochs=total)


def tune(room: ReadingRoom, schedule: FineTuning) -> dict[str, Any]:
    """Fine-tune the served bundle, never a tuned one, which may have trained on patients who are now held out.

    The new bundle is put to use only if :func:`is_better` says so.

    Args:
        room: has the bundle and the labels.
        schedule: how to train.

    Returns:
        The bundle's ``docs/fine_tuning.json``, with its `number` and folder, the grades that were `left_out`, any
        `caveats`, and whether it was `adopted`.
    """
    bundles = room.grader.bundles
    progress = TrainingProgress(room.archive.work)
    bundles.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(bundles.folder / ".lock"), TemporaryDirectory(prefix=".copies-", dir=bundles.folder) as copies:
        for left_behind in set(bundles.folder.glob(".copies-*")) - {Path(copies)}:  # by one that was stopped
            shutil.rmtree(left_behind)
        progress.write(stage="Reading the films")
        try:
            verdicts = room.verdicts()
            site = _site(room, verdicts)
            left_out = _left_out(room, verdicts, site.cohort)
            if site.cohort.scored_labels.isna().all():
                raise InputError(f"no grade can be trained on. {left_out[0]['image']}: {left_out[0]['reason']}")
            bundles.use(bundles.in_use)  # or the newest would be in use as soon as it is there
            number = bundles.numbers[-1] + 1
            with new_folder(bundles.root(number)) as folder:
                record = fine_tune(site, schedule, Path(copies), folder, handlers=[progress])
                adopted = is_better(record, bundles.record(bundles.in_use), room.scale.task.metric)
                lacks_patients = site.cohort.rows["patient_id"].str.startswith(NO_PATIENT).any()
                caveats = [_NO_PATIENTS] if lacks_patients and record["held_out_patients"] else []
                write_json(bundles.remarks_file(number), {"adopted": adopted, "left_out": left_out, "caveats": caveats})
        except InputError as error:
            progress.write(error=str(error))
            raise
        if adopted:
            bundles.use(number)
    return bundles.record(number)


def is_better(record: dict[str, Any], in_use: dict[str, Any], metric: str) -> bool:
    """Whether a new bundle should take the place of the one in use.

    ``finetune`` goes by the main metric. A reader sees the answers, so those must not be right less often either.
    The bundle in use may have trained on the patients who are held out now, so it isn't scored again. Each bundle's
    gain over the served one is compared.

    Args:
        record: the new bundle's ``docs/fine_tuning.json``.
        in_use: that of the bundle in use. It is empty for the served one.
        metric: the key of the task's main metric.
    """
    if not record["held_out_patients"] or record["kept"] == ORIGINAL:
        return False
    for name in (metric, "accuracy" if "accuracy" in record["before"] else "mae"):
        if _gain(record, name) < max(_gain(in_use, name), 0) - _TIE:
            return False
    return True


def _gain(record: dict[str, Any], metric: str) -> float:
    """How much better than the served bundle a tuned one did on held-out patients. It is 0 where that isn't known."""
    if not record.get("held_out_patients") or record.get("kept", ORIGINAL) == ORIGINAL:
        return 0
    before = record["before"][metric]["value"]
    after = record["after" if record["kept"] == FINE_TUNED else "recalibrated"][metric]["value"]
    if before is None or after is None:
        return 0
    return before - after if metric == "mae" else after - before


def _site(room: ReadingRoom, verdicts: Verdicts) -> Site:
    """The export as ``finetune`` reads it, without the rows that can have no effect."""
    if not any(verdict.grade is not None for by_side in verdicts.values() for verdict in by_side.values()):
        if room.scale.kind == "none":
            room.scale.checked(None)
        raise InputError("no grade has been saved yet, so there is nothing to train on")
    table = room.export()
    matters = table[room.scale.target] != ""
    if "split" in table:  # a copy of a test film keeps its patient out of training too
        is_held_out = table["patient_id"].isin(table["patient_id"][table["split"] == "test"])
    else:
        is_held_out = pd.Series(False, table.index)
    if room.scale.task.question.per_patient:
        matters = table["patient_id"].isin(table["patient_id"][matters])
    options = SiteOptions(
        bundle_root=room.grader.bundles.base,
        manifest=table[matters | is_held_out],
        output_dir=room.archive.work / "fine_tuning",
        device=room.grader.device,
        layout="none",
        skip_missing=True,
    )
    return without_test_split(Site.read(options, options.model()))


def _left_out(room: ReadingRoom, verdicts: Verdicts, cohort: Cohort) -> list[dict[str, str]]:
    """Each graded chest or knee that teaches nothing, with the reason."""
    reasons: dict[str, dict[str, str]] = {}
    for rows in (cohort.unusable, cohort.rows):
        for path, side, reason in zip(rows["image"], rows["side"], rows["reason"], strict=True):
            reasons.setdefault(path, {})[side] = reason
    found = []
    for image, by_side in verdicts.items():
        of_film = reasons.get(room.archive.studies.film(image).path, {})
        for side, verdict in by_side.items():
            reason = of_film.get(side, next(iter(of_film.values()), "its file is missing"))
            if verdict.state == State.DISPUTED:
                reason = "its grades disagree" if verdict.readings else ""
            elif verdict.grade is None or reason == _LATER_FILM:  # the patient's label teaches from their first film
                reason = ""
            if reason:
                found.append({"image": image, "side": side, "reason": reason})
    return found

"""Every feature through every way in, on a small input and a large one."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from speed_commands import Job
from speed_inputs import Inputs
from speed_ratios import CHEST, KNEE, SEVERITY

SIZES = ("small", "large")
_TASKS = {
    "binary": {"target": "deterioration"},
    "multiclass": {"target": "pattern", "level": "image"},
    "ordinal": {"target": "grade", "level": "image"},
    "regression": {"target": "extent_score", "level": "image"},
    "survival": {"target": "deterioration", "competing": "death", "horizons": 7},
}


@dataclass(frozen=True)
class Feature:
    """Something that a user waits for.

    Args:
        name: for the table.
        unit: what its input is counted in.
        counts: the small input's and the large one's.
        job: gives the job for a count.
        repeated: it is timed the second time that it is run into one folder.
    """

    name: str
    unit: str
    counts: tuple[int, int]
    job: Callable[[int], Job]
    repeated: bool = False


def feature_rows(
    inputs: Inputs, scratch: Path, device: torch.device, *, sizes: Sequence[str], ways: Sequence[str], only: str
) -> Iterator[dict[str, Any]]:
    """A row for each feature and size, with the seconds for each way in and the largest peak of memory.

    Args:
        inputs: draws the films.
        scratch: takes the results.
        device: where to compute.
        sizes: any of :data:`SIZES`.
        ways: those to time. A feature that has none of them is timed in its own.
        only: words that a feature's name must hold.
    """
    for feature in _features(inputs, scratch):
        if only not in feature.name:
            continue
        for size in sizes:
            count = feature.counts[SIZES.index(size)]
            job = feature.job(count)
            if job.verb != "check":
                job = replace(job, options={"device": str(device), **job.options})
            costs = {}
            for way in [way for way in job.ways if way in ways] or job.ways:
                folder = Path(tempfile.mkdtemp(dir=scratch))
                if feature.repeated:
                    job.run(way, folder)
                costs[way] = job.run(way, folder)
                shutil.rmtree(folder)
            seconds = {way: round(cost.seconds, 1) for way, cost in costs.items()}
            peak = max(cost.megabytes for cost in costs.values())
            yield {"feature": feature.name, "input": f"{count} {feature.unit}", **seconds, "MB": round(peak)}


def _features(inputs: Inputs, scratch: Path) -> Iterator[Feature]:
    def crops(films: int, **options: Any) -> Job:
        return Job("predict", KNEE, inputs.knee_crops(films), options)

    def chest_dicom(bundle: str, films: int, **options: Any) -> Job:
        return Job("predict", bundle, inputs.dicom("chest", films, compressed=False), options)

    def series(bundle: str | Path, patients: int) -> Job:
        return Job("predict", bundle, inputs.chests(patients, (5, 5), new=True))

    def training(task: str, patients: int) -> Job:
        return Job("train", CHEST, inputs.chests(patients), {"task": task, **_TASKS[task]})

    def trained_bundle() -> Path:
        run = scratch / "history_run"
        if not run.exists():
            training("binary", 60).run("command", run)
        return run / "bundle"

    def check(films: int) -> Job:
        return Job("check", "", inputs.dicom("chest", films, compressed=False, distinct=True))

    def fine_tuning(patients: int) -> Job:
        return Job("finetune", KNEE, inputs.knees(patients), {"epochs": 1})

    yield Feature("`check`", "DICOM chests", (4, 200), check)
    yield Feature("Knee grades", "crops", (1, 250), crops)
    yield Feature("Knee grades with heat maps", "crops", (1, 250), lambda films: crops(films, heatmaps=True))
    yield Feature("Knee grades, repeated", "crops", (1, 250), crops, repeated=True)
    yield Feature("Severity scores", "DICOM chests", (1, 120), lambda films: chest_dicom(SEVERITY, films))
    yield Feature("Lung masks", "DICOM chests", (1, 120), lambda films: chest_dicom("lung_segmentation", films))
    yield Feature("DICOM results", "DICOM chests", (1, 40), lambda films: chest_dicom(SEVERITY, films, dicom=True))
    yield Feature("Severity trends and timeline", "patients", (1, 50), lambda count: series(SEVERITY, count))
    yield Feature("Histories and timeline", "patients", (1, 50), lambda count: series(trained_bundle(), count))
    yield Feature("`embed`", "crops", (1, 250), lambda films: Job("embed", KNEE, inputs.knee_crops(films)))
    yield Feature(
        "`evaluate`, with its report", "patients", (15, 125), lambda n: Job("evaluate", KNEE, inputs.knees(n))
    )
    yield Feature("`finetune`, one epoch", "patients", (15, 50), fine_tuning)
    for task in _TASKS:
        yield Feature(f"Training, {task}", "patients", (60, 160), lambda count, task=task: training(task, count))
    yield Feature(
        "Training, severity, one epoch",
        "patients",
        (30, 100),
        lambda n: Job("train", SEVERITY, inputs.chests(n), {"folds": 2, "recalibration#epochs": 1}),
    )
    yield Feature("A finished run's report", "patients", (60, 160), lambda n: training("binary", n), repeated=True)

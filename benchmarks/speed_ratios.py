"""The product beside the released commit, a stock MONAI script and torchxrayvision.

In each comparison the `monai-temporal` command goes first and last, and the mean of its two times counts.
"""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from speed_commands import RELEASE, Cost, Job, measure, released_tree
from speed_inputs import Inputs
from speed_training import training_rates

from monai_temporal.bundle.reader import Bundle
from monai_temporal.utils.hardware import fast_dtype

KNEE = "knee_kl_classification"
CHEST = "covid_outcome_classification"
SEVERITY = "covid_severity_scoring"
STOCK = "a stock MONAI script"
_HERE = Path(__file__).resolve().parent
Row = dict[str, Any]


@dataclass(frozen=True)
class Ratios:
    """Each public method gives the rows of one comparison.

    Args:
        inputs: draws the films.
        scratch: takes the results.
        device: where both sides compute.
        scale: multiplies the number of films.
    """

    inputs: Inputs
    scratch: Path
    device: torch.device
    scale: float

    def crops(self) -> Iterator[Row]:
        films = self._count(1000)
        job = self._prediction(KNEE, self.inputs.knee_crops(films))
        yield from self._compare(f"Grading {films} knee crops", job, {RELEASE: self._released(job)})

    def heat_maps(self) -> Iterator[Row]:
        films = self._count(250)
        job = self._prediction(KNEE, self.inputs.knee_crops(films), heatmaps=True)
        yield from self._compare(f"Grading {films} knee crops, with heat maps", job, {RELEASE: self._released(job)})

    def dicom(self) -> Iterator[Row]:
        network = self.scratch / "network.pt"
        torch.save(Bundle.open(KNEE).network(), network)
        for compressed in (True, False):
            films = self._count(240 if compressed else 400)
            folder = self.inputs.dicom("knee", films, compressed=compressed)
            job = self._prediction(KNEE, folder)
            stock = partial(
                measure, [str(_HERE / "speed_stock_script.py"), str(network), str(folder), str(self.device)]
            )
            rivals = {RELEASE: self._released(job), STOCK: stock}
            yield from self._compare(f"Grading {films} DICOM knees, {_storage(compressed)}", job, rivals)

    def severity(self) -> Iterator[Row]:
        for compressed in (True, False):
            films = self._count(120 if compressed else 300)
            folder = self.inputs.dicom("chest", films, compressed=compressed)
            rival = partial(measure, [str(_HERE / "speed_torchxrayvision_script.py"), str(folder), str(self.device)])
            name = f"Severity scores for {films} DICOM chests, {_storage(compressed)}"
            yield from self._compare(name, self._prediction(SEVERITY, folder), {"torchxrayvision": rival})

    def check(self) -> Iterator[Row]:
        for compressed in (True, False):
            films = self._count(200 if compressed else 2000)
            job = Job("check", "", self.inputs.dicom("chest", films, compressed=compressed, distinct=True))
            name = f"`check` on {films} DICOM chests, {_storage(compressed)}"
            yield from self._compare(name, job, {RELEASE: self._released(job)})

    def chests(self) -> Iterator[Row]:
        """Each side trains its default, and then predicts with the bundle that it trained."""
        patients = self._count(160, least=60)
        options = {"target": "deterioration", "device": str(self.device)}
        training = Job("train", CHEST, self.inputs.chests(patients), options)
        ours = self.scratch / "our_run"
        theirs = self.scratch / "released_run"
        rivals = {RELEASE: self._released(training, theirs)}
        yield from self._compare(f"Default chest training on {patients} patients", training, rivals, ours)

        patients = self._count(100)
        job = self._prediction(ours / "bundle", self.inputs.chests(patients, (20, 20), new=True))
        rivals = {RELEASE: self._released(replace(job, bundle=theirs / "bundle"))}
        yield from self._compare(f"Histories of {patients} patients with 20 visits each", job, rivals)

    def training_steps(self) -> Iterator[Row]:
        """ResNet-18 at 224 pixels. The times are for 1,000 images, after a warm-up."""
        rates = training_rates(self.scratch, "microsoft/resnet-18", self.device, batch=16, steps=6, rounds=3)
        name = f"Training ResNet-18 on 1,000 images, in {str(fast_dtype(self.device)).removeprefix('torch.')}"
        sides = {"stock": STOCK, "stock_cached": f"{STOCK} with `CacheDataset`", "bare": "the bare step, with no data"}
        for side, rival in sides.items():
            yield _row(name, rival, 1000 / rates["product"], 1000 / rates[side])

    def _count(self, films: int, least: int = 2) -> int:
        return max(least, round(films * self.scale))

    def _prediction(self, bundle: str | Path, films: Path, **options: Any) -> Job:
        return Job("predict", bundle, films, {"device": str(self.device), **options})

    def _released(self, job: Job, output_dir: Path | None = None) -> Callable[[], Cost]:
        way = "command" if job.verb == "check" else "bundle run"  # it has no other
        return partial(job.run, way, output_dir or self._new_folder(), released_tree(self.inputs.folder))

    def _compare(
        self, name: str, job: Job, rivals: dict[str, Callable[[], Cost]], output_dir: Path | None = None
    ) -> Iterator[Row]:
        first = job.run("command", output_dir or self._new_folder())
        theirs = {rival: run() for rival, run in rivals.items()}
        last = job.run("command", self._new_folder())
        seconds = statistics.mean([first.seconds, last.seconds])
        for rival, cost in theirs.items():
            memory = {"our MB": round(last.megabytes), "their MB": round(cost.megabytes)}
            yield _row(name, rival, seconds, cost.seconds) | memory

    def _new_folder(self) -> Path:
        """An empty one, so that nothing is reused."""
        return Path(tempfile.mkdtemp(dir=self.scratch))


COMPARISONS = ("crops", "heat_maps", "dicom", "severity", "check", "chests", "training_steps")


def _storage(compressed: bool) -> str:
    return "half of them JPEG 2000" if compressed else "uncompressed"


def _row(job: str, rival: str, ours: float, theirs: float) -> Row:
    return {
        "job": job,
        "against": rival,
        "ours": round(ours, 1),
        "theirs": round(theirs, 1),
        "ratio": round(theirs / ours, 2),
    }

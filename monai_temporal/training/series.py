"""Training and running a network over series of zone features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from monai_temporal.data.batches import Batch, batch_loader
from monai_temporal.data.collate import collate_series
from monai_temporal.engines.evaluator import CollectingEvaluator
from monai_temporal.engines.temporal import TemporalTrainer
from monai_temporal.metrics.calibration import fit_scaling
from monai_temporal.networks.series_classifier import SeriesClassifier
from monai_temporal.transforms.series import RandDropVisitsd, RandTruncateVisitsd
from monai_temporal.utils.files import digest
from monai_temporal.workflows.run import Run

_PER_VISIT = ("features", "times", "labels")
_MOST_VISITS = 8
"""Of one series, for the features' mean and spread, so that a long one can't outweigh the other patients."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A series, or some of its visits. Its label is that of its last visit."""

    patient: str
    rows: np.ndarray
    features: torch.Tensor
    """(T, zones, C)"""
    times: torch.Tensor
    labels: torch.Tensor
    """(T,): the label of the series up to each visit, or -1."""

    @property
    def label(self) -> int:
        return int(self.labels[-1])

    def only(self, visits: Any) -> Sample:
        return replace(self, rows=self.rows[visits], **{name: getattr(self, name)[visits] for name in _PER_VISIT})


def make_sample(run: Run, rows: np.ndarray, features: torch.Tensor, labels: np.ndarray) -> Sample:
    times = run.cohort.rows["time"].to_numpy()[rows]
    known = torch.from_numpy(np.nan_to_num(labels, nan=-1)).long()
    return Sample(
        run.cohort.rows["patient"].iat[rows[0]], rows, features, torch.tensor(times - times[0]).float(), known
    )


def samples_key(run: Run, samples: Sequence[Sample]) -> str:
    films = run.cohort.rows["film"].to_numpy()
    return digest([[films[s.rows].tolist(), s.times.tolist(), s.labels.tolist()] for s in samples])


def series_spec(run: Run, example: Sample, classes: int) -> dict[str, Any]:
    """The arguments of a :class:`SeriesClassifier`."""
    settings, (_, zones, features) = run.method.temporal, example.features.shape
    shape = {"zones": zones, "features": features, "classes": classes, "timed": settings.timed and run.cohort.timed}
    return shape | settings.model_dump(include={"network", "width", "dropout"})


def training_key(run: Run) -> list[Any]:
    return [run.method.temporal.model_dump(exclude={"history", "control", "pace"}), run.seed]


def train_series(
    run: Run,
    spec: dict[str, Any],
    train: Sequence[Sample],
    validation: Sequence[Sample],
    *,
    name: str,
    folder: Path,
    prefixes: bool = False,
) -> SeriesClassifier:
    """A trained network. With `prefixes` it learns from series cut off at a random visit."""
    settings = run.method.temporal
    torch.manual_seed(run.seed)
    network = SeriesClassifier(**spec)
    network.standardise.fit(torch.cat([sample.features[:_MOST_VISITS] for sample in train[:: 1 + len(train) // 2048]]))
    changes: list[Any] = [RandTruncateVisitsd(_PER_VISIT, fewest=2)] if prefixes else []
    changes.append(RandDropVisitsd(_PER_VISIT, prob=settings.drop_visits, most=settings.most_visits))

    def fetch(picked: np.ndarray) -> Batch:
        return _collate([train[index] for index in picked], changes)

    def validate(candidate: nn.Module) -> float:
        logits = series_outputs(run, candidate, validation)["logits"].numpy()
        return fit_scaling(logits, np.eye(spec["classes"])[[sample.label for sample in validation]])[1]

    TemporalTrainer(
        network, batch_loader(len(train), fetch, batch_size=settings.batch_size, training=True), settings,
        device=run.device, seed=run.seed, name=name, folder=folder, randomizables=changes, mixed=False,
        validate=validate if validation else None,
    ).run()  # fmt: skip
    return network


def series_outputs(run: Run, network: nn.Module, samples: Sequence[Sample]) -> dict[str, torch.Tensor]:
    """`logits` (N, classes), `embeddings` (N, zones, width), and the zones' mean `attention` (N, longest)."""
    order = np.argsort([len(sample.rows) for sample in samples], kind="stable")  # like lengths need little padding
    longest = len(samples[order[-1]].rows)

    def step(batch: Batch) -> dict[str, torch.Tensor]:
        output = network(batch["features"], batch["mask"], batch["times"])
        attention = F.pad(output.attention.mean(dim=1), (0, longest - batch["mask"].shape[1]))
        return {"logits": output.logits.mean(dim=1), "embeddings": output.embeddings, "attention": attention}

    batches = batch_loader(len(order), lambda picked: _collate([samples[i] for i in order[picked]]), batch_size=24)
    found = CollectingEvaluator(network, batches, step, device=run.device).collect()
    return {name: value[np.argsort(order)] for name, value in found.items()}


def _collate(samples: Sequence[Sample], changes: Sequence[Callable[[Any], Any]] = ()) -> Batch:
    items = []
    for sample in samples:
        item = {name: getattr(sample, name) for name in _PER_VISIT}
        for change in changes:
            item = change(item)
        items.append({"features": item["features"], "times": item["times"], "label": item["labels"][-1]})
    return collate_series(items, ("features", "times"))

"""Stage two of a fold: what the training patients' series have to teach."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from monai_temporal.data.folds import Fold, Patients, partition, strata
from monai_temporal.utils.files import digest
from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.weights import load_tensors, save_tensors
from monai_temporal.workflows.features import zone_features
from monai_temporal.workflows.panel import Judgement, judge
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.series_training import (
    Sample,
    make_sample,
    samples_key,
    series_outputs,
    series_spec,
    train_series,
    training_key,
)


@dataclass(frozen=True, eq=False)
class Teaching:
    """For each of a fold's N training series:"""

    leads: np.ndarray
    """The row of the film that the classifier sees of that patient or knee, or -1."""
    labels: np.ndarray
    """The temporal label, or -1."""
    embeddings: torch.Tensor
    """(N, zones, width): the bank."""
    attention: torch.Tensor
    """(N, longest), zero past each series' end."""
    judgement: Judgement | None
    """What the cross-fitted teacher makes of each. None if only the bank is needed."""
    unregistered: np.ndarray
    """The cohort's rows whose registration failed."""
    key: str


def teach(run: Run, fold: Fold) -> Teaching | None:
    """None where the method uses no series, or too few have labels."""
    settings, control = run.method.recalibration, run.method.temporal.control
    if not settings.uses_series or not run.cohort.series:
        return None
    zones = zone_features(run, fold)
    everybody = (_sample(run, *pair) for pair in zip(run.cohort.series, zones.series, strict=True))
    samples = [sample for sample in everybody if sample.patient in fold.train]
    labels = np.array([sample.label for sample in samples], int)
    patients = Counter(label for _, label in {(s.patient, s.label) for s in samples} if label >= 0)
    if sum(count >= 2 for count in patients.values()) < 2:
        return None
    known = pd.DataFrame({"patient": [sample.patient for sample in samples], "label": labels})[labels >= 0]
    parts = [part for part in partition(strata(known), settings.inner_folds, run.seed + 1) if part]
    cross_fitted = settings.distillation > 0 or settings.gate
    classes = max(run.options.classes, labels.max() + 1) if not run.options.temporal_target else labels.max() + 1
    if control == "untrained":
        run = run.using(run.method.changed(temporal={"epochs": 0}))
    numbers = range(len(parts) if cross_fitted else 1)
    folders = [_teacher(run, fold, samples, parts[n:] + parts[:n], int(classes), zones.key) for n in numbers]
    outputs = [load_tensors(folder / "outputs.pt") for folder in folders]
    judgement = _judgement(run, samples, parts, outputs) if cross_fitted else None
    leads = _leads(run, samples)
    key = digest([folder.name for folder in folders], control, run.method.temporal.pace, run.films(leads[leads >= 0]))
    bank, attention = outputs[0]["embeddings"], outputs[0]["attention"]
    teaching = Teaching(leads, labels, bank, attention, judgement, zones.unregistered, key)
    return _controlled(teaching, control, run.seed)


def _sample(run: Run, rows: np.ndarray, features: torch.Tensor) -> Sample:
    """The visits that the teacher sees, up to the last with a label. A knee's last grade is told from those before."""
    column = "temporal_label" if run.options.temporal_target else "label"
    values = run.cohort.rows[column].to_numpy()[rows]
    last = np.flatnonzero(~np.isnan(values) | np.isnan(values).all())[-1]
    seen = last if run.options.anatomy == "knee" and column == "label" else last + 1
    sample = make_sample(run, rows, features, np.full(len(rows), values[last] if seen else np.nan))
    return sample.only(slice(1 if run.method.temporal.control == "one_visit" else max(seen, 1)))


def _teacher(run: Run, fold: Fold, samples: list[Sample], parts: list[Patients], classes: int, recipe: str) -> Path:
    """The folder with the outputs, on all `samples`, of a network that was kept from the first of the `parts`.

    Stopping on the patients whom it judges would flatter it, so a network with patience stops on the next part.
    """
    spec, stops = series_spec(run, samples[0], classes), run.method.temporal.patience and fold.validation and parts[2:]
    watched = parts[1] if stops else frozenset()
    kept_from = parts[0] | watched

    def make(folder: Path) -> None:
        train = [sample for sample in samples if sample.label >= 0 and sample.patient not in kept_from]
        validation = [sample for sample in samples if sample.label >= 0 and sample.patient in watched]
        network = train_series(run, spec, train, validation, name=run.title("temporal", fold), folder=folder)
        if is_writer():
            save_tensors(series_outputs(run, network, samples), folder / "outputs.pt")

    roles = [(sample.patient in kept_from, sample.patient in watched) for sample in samples]
    inputs = [recipe, spec, training_key(run), samples_key(run, samples), roles]
    return run.stages.run("temporal", inputs, make, together=True)


def _judgement(
    run: Run, samples: list[Sample], parts: list[Patients], outputs: list[dict[str, torch.Tensor]]
) -> Judgement:
    settings, labels = run.method.temporal, np.array([sample.label for sample in samples])
    held = np.array([[sample.patient in part for sample in samples] for part in parts])
    logits = np.stack([output["logits"] for output in outputs])
    pace = settings.pace and settings.control != "untrained"
    return judge([sample.features for sample in samples], labels, held, logits, pace=pace)


def _leads(run: Run, samples: list[Sample]) -> np.ndarray:
    rows = run.cohort.rows
    owners = (rows["patient"] + "/" + rows["side"]).to_numpy()
    lead = {owners[row]: row for row in np.flatnonzero(rows["lead"])}
    return np.array([lead.get(owners[sample.rows[0]], -1) for sample in samples])


def _controlled(teaching: Teaching, control: str, seed: int) -> Teaching:
    if control == "zeros":
        return replace(teaching, embeddings=torch.zeros_like(teaching.embeddings))
    if control == "shuffled":
        rng, leads = np.random.default_rng(seed), teaching.leads.copy()
        for label in np.unique(teaching.labels):
            leads[teaching.labels == label] = rng.permutation(leads[teaching.labels == label])
        return replace(teaching, leads=leads)
    return teaching

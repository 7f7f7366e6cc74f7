"""Stage two of a fold: what the training patients' series have to teach."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from monai_temporal.data.folds import Fold, Patients, partition, strata
from monai_temporal.utils.files import digest
from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.weights import load_tensors, save_tensors
from monai_temporal.workflows.features import zone_features
from monai_temporal.workflows.panel import Judgement, Panel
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
    """How well the cross-fitted teacher does. None, like the advice, if only the bank is needed."""
    advice: torch.Tensor | None
    """(N, members, classes): the teacher's probabilities for each member of the classifier."""
    unregistered: np.ndarray
    """The cohort's rows whose registration failed."""
    key: str


class _Split(NamedTuple):
    """The patients whom one network doesn't train on."""

    judged: Patients
    watched: Patients = frozenset()
    """Those on whom it stops."""


def member_holds(run: Run, fold: Fold) -> tuple[Patients, ...]:
    """The patients on whom each member of the classifier validates. A fine-tuned encoder has one member."""
    return fold.validation[: None if run.method.recalibration.trainable_blocks == 0 else 1] or (frozenset(),)


def teach(run: Run, fold: Fold) -> Teaching | None:
    """None where the method uses no series, or too few have labels.

    A member's validation labels must not reach it through its teacher, so each member has networks of its own. Two
    members share the one that is kept from both of their parts.
    """
    settings, control = run.method.recalibration, run.method.temporal.control
    if not settings.uses_series or not run.cohort.series:
        return None
    zones, holds = zone_features(run, fold), member_holds(run, fold)
    everybody = (_sample(run, *pair) for pair in zip(run.cohort.series, zones.series, strict=True))
    samples = [sample for sample in everybody if sample.patient in fold.train]
    labels = np.array([sample.label for sample in samples], int)
    known = pd.DataFrame({"patient": [sample.patient for sample in samples], "label": labels})[labels >= 0]
    visible = [known[~known["patient"].isin(hold)] for hold in holds]
    if any((rows.groupby("label")["patient"].nunique() >= 2).sum() < 2 for rows in visible):
        return None
    classes = max(run.options.classes, labels.max() + 1) if not run.options.temporal_target else labels.max() + 1
    if control == "untrained":
        run = run.using(run.method.changed(temporal={"epochs": 0}))
    cross_fitted = settings.distillation > 0 or settings.gate
    members = [[_Split(holds[0])]]
    if cross_fitted:
        members = [_splits(run, fold, rows, hold) for rows, hold in zip(visible, holds, strict=True)]
    folders = {s: _teacher(run, fold, samples, s, int(classes), zones.key) for s in dict.fromkeys(chain(*members))}
    outputs = {split: load_tensors(folder / "outputs.pt", mapped=True) for split, folder in folders.items()}
    leads, names = _leads(run, samples), [[folders[split].name for split in own] for own in members]
    pace = run.method.temporal.pace and control != "untrained"
    judgement, advice = None, None
    if cross_fitted:
        judging = partial(_judgements, samples, holds, members, outputs, pace=pace)
        judgement, advice = run.remember("judgements", [names, pace], judging)
    key, first = digest(names, control, pace, run.films(leads[leads >= 0])), outputs[members[0][0]]
    teaching = Teaching(
        leads, labels, first["embeddings"], first["attention"], judgement, advice, zones.unregistered, key
    )
    return _controlled(teaching, control, run.seed)


def _sample(run: Run, rows: np.ndarray, features: torch.Tensor) -> Sample:
    """The visits that the teacher sees, up to the last with a label. A knee's last grade is told from those before."""
    column = "temporal_label" if run.options.temporal_target else "label"
    values = run.cohort.rows[column].to_numpy()[rows]
    last = np.flatnonzero(~np.isnan(values) | np.isnan(values).all())[-1]
    seen = last if run.options.anatomy == "knee" and column == "label" else last + 1
    sample = make_sample(run, rows, features, np.full(len(rows), values[last] if seen else np.nan))
    return sample.only(slice(1 if run.method.temporal.control == "one_visit" else max(seen, 1)))


def _splits(run: Run, fold: Fold, known: pd.DataFrame, hold: Patients) -> list[_Split]:
    """A network for each part of the `known` labels, to judge that part for the member that validates on `hold`.

    Stopping on the patients whom it judges would flatter a network, so one with patience stops on the next part.
    """
    patients = frozenset(known["patient"])
    parts = [part for part in fold.validation if part & patients]
    if len(parts) < 2:
        parts = [part for part in partition(strata(known), run.method.recalibration.inner_folds, run.seed + 1) if part]
    if not (run.method.temporal.patience and fold.validation and len(parts) > 2):
        return [_Split(hold | part) for part in parts]
    return [_Split(hold | part, after) for part, after in zip(parts, parts[1:] + parts[:1], strict=True)]


def _teacher(run: Run, fold: Fold, samples: list[Sample], split: _Split, classes: int, recipe: str) -> Path:
    """The folder with a network's outputs on all `samples`."""
    spec, kept_from = series_spec(run, samples[0], classes), split.judged | split.watched

    def make(folder: Path) -> None:
        train = [sample for sample in samples if sample.label >= 0 and sample.patient not in kept_from]
        validation = [sample for sample in samples if sample.label >= 0 and sample.patient in split.watched]
        network = train_series(run, spec, train, validation, name=run.title("temporal", fold), folder=folder)
        if is_writer():
            save_tensors(series_outputs(run, network, samples), folder / "outputs.pt")

    roles = [(sample.patient in kept_from, sample.patient in split.watched) for sample in samples]
    inputs = [recipe, spec, training_key(run), samples_key(run, samples), roles]
    return run.stages.run("temporal", inputs, make, together=True)


def _judgements(
    samples: list[Sample],
    holds: tuple[Patients, ...],
    members: list[list[_Split]],
    outputs: dict[_Split, dict[str, torch.Tensor]],
    *,
    pace: bool,
) -> tuple[Judgement, torch.Tensor]:
    """The judgement of all networks together, and each member's advice."""
    panel = Panel([sample.features for sample in samples], pace=pace)

    def evidence(splits: list[_Split], hidden: Patients) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels = np.array([-1 if sample.patient in hidden else sample.label for sample in samples])
        held = np.array([[s.label >= 0 and s.patient in split.judged for s in samples] for split in splits])
        return labels, held, np.stack([outputs[split]["logits"] for split in splits])

    advice = [panel.advise(*evidence(own, hold)) for own, hold in zip(members, holds, strict=True)]
    return panel.judge(*evidence(list(outputs), frozenset())), torch.stack(advice, dim=1)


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

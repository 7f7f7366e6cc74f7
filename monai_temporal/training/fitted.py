"""A fold's trained single-image model, and the labelled rows that it trains on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from monai_temporal.bundle.reader import build_network
from monai_temporal.cohort.films import Films
from monai_temporal.networks.snapshot import SingleFilmNetwork
from monai_temporal.targets import Target
from monai_temporal.targets.base import AnyCalibration
from monai_temporal.training.probes import Features
from monai_temporal.training.stage import StageStore
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.utils.labels import is_known
from monai_temporal.utils.weights import load_tensors, save_tensors

Outputs = dict[str, torch.Tensor]
Score = Callable[[np.ndarray], Outputs]
"""Gives rows' raw `logits`, and their `embeddings` if the network has any."""
_MATCHED_FILMS = 1000
"""So many training films tell a model's average well enough. Scoring them all would take longer than an epoch."""


@dataclass(frozen=True, eq=False)
class Supervision:
    """What a fold's classifier may know of the cohort's N rows. Those of scored patients have no label here."""

    task: Target
    labels: np.ndarray
    """The task's, which are unknown for a row that can't be scored."""
    patients: np.ndarray
    """(N,)"""
    training: np.ndarray
    """(N,), True for the rows of the fold's training patients."""
    holds: np.ndarray
    """(N, members), True where a member of the classifier validates on the row, and doesn't train on it."""
    seen: np.ndarray
    """(N,), True for the rows of patients from whom the starting weights have learnt."""
    film_labels: np.ndarray
    """What :func:`film_label_values` gives for the films that may teach, and NaN for the others."""

    @property
    def held(self) -> np.ndarray:
        """The labelled rows on which some member validates. Seen ones flatter it, and count only if all are."""
        held = is_known(self.labels) & self.holds.any(axis=1)
        unseen = held & ~self.seen
        return np.flatnonzero(unseen if unseen.any() else held)

    @cached_property
    def loss_labels(self) -> np.ndarray:
        """The labels as the task's loss takes them."""
        return self.task.loss_labels(self.labels, self.labels[self.training & is_known(self.labels)])

    def calibration(self, held: np.ndarray, held_logits: np.ndarray, train: np.ndarray, score: Score) -> AnyCalibration:
        """The calibration from the `held` rows.

        A model that nobody validated can't be calibrated, but on average it can match the training labels.
        """
        if len(held):
            return self.task.calibrate(held_logits, self.labels[held], self.patients[held])
        labelled = train[is_known(self.labels[train])]
        matched = labelled[_even_sample(self.labels[labelled], _MATCHED_FILMS)]
        return self.task.unvalidated(score(matched)["logits"].numpy(), self.labels[matched])


def _even_sample(labels: np.ndarray, count: int) -> np.ndarray:
    """The places of up to `count` of N `labels`, at equal steps through their order, so that each keeps its share.

    Labels (N, L) are ordered by their last column first, which in survival is the event.
    """
    order = np.lexsort(labels.reshape(len(labels), -1).T)
    steps = np.linspace(0, len(labels) - 1, min(count, len(labels)))
    return np.sort(order[steps.round().astype(int)])


@dataclass(frozen=True, eq=False)
class Fitted:
    folder: Path
    definition: dict[str, Any]
    """The bundle's ``network_def``."""
    weights: dict[str, torch.Tensor]
    finish: FinishFilm
    epoch: int
    """The epoch that was kept."""
    held: np.ndarray
    """The labelled validation rows."""
    held_logits: np.ndarray
    calibration: AnyCalibration
    score: Score
    features: Features | None = None
    """Gives rows' features, where the encoder is frozen."""
    held_out: Callable[[np.ndarray], np.ndarray] = field(kw_only=True)
    """Gives the raw logits (N, outputs) of any films of validation patients, from what never saw their labels."""

    def network(self) -> SingleFilmNetwork:
        network = build_network(self.definition)
        network.load_state_dict(self.weights)
        return network.eval()


def save_fit(folder: Path, weights: dict[str, torch.Tensor], epoch: int, held_logits: torch.Tensor) -> None:
    """Write a stage's ``fit.pt``."""
    weights = {name: value.cpu().contiguous() for name, value in weights.items()}
    save_tensors({"weights": weights, "epoch": epoch, "held_logits": held_logits}, folder / "fit.pt")


def stored(score: Score, store: StageStore, films: Films, folder: Path) -> Score:
    """The same `score` of the model in `folder`. Each row is computed once, in whichever sets it is asked for."""
    known_rows = np.zeros(0, int)
    known: Outputs = {}

    def from_store(rows: np.ndarray) -> Outputs:
        inputs = [folder.name, films.key(rows)]
        scores = store.folder("scores", inputs, lambda target: save_tensors(score(rows), target / "scores.pt"))
        return load_tensors(scores / "scores.pt")

    def stored_score(rows: np.ndarray) -> Outputs:
        nonlocal known_rows
        new_rows = pd.unique(rows[~np.isin(rows, known_rows)])
        if len(new_rows):
            for name, values in from_store(new_rows).items():
                known[name] = torch.cat([known[name], values]) if name in known else values
            known_rows = np.concatenate([known_rows, new_rows])
        places = pd.Index(known_rows).get_indexer(rows)
        return {name: values[places] for name, values in known.items()}

    return stored_score


def with_copies(labels: np.ndarray, grades: Sequence[int] | None) -> tuple[np.ndarray, torch.Tensor]:
    """An epoch's samples as indices into `labels`, and whether to augment each. See `augment_grades`."""
    originals = np.arange(len(labels))
    if grades is None:
        return originals, torch.ones(len(labels), dtype=torch.bool)
    largest = np.bincount(labels[labels >= 0]).max()
    rare = [originals[labels == grade] for grade in grades if grade in labels]
    samples = np.concatenate([originals, *(np.resize(members, largest - len(members)) for members in rare)])
    return samples, torch.arange(len(samples)) >= len(labels)

"""A fold's trained single-image model, and the samples that it trains on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_temporal.data.folds import Fold
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.networks.snapshot import SingleFilmNetwork
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.utils.weights import load_tensors, save_tensors
from monai_temporal.workflows.film_model import build_network
from monai_temporal.workflows.run import Run

Outputs = dict[str, torch.Tensor]
_MOST_ROWS = 256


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
    calibration: Calibration
    score: Callable[[np.ndarray], Outputs]
    """Gives rows' raw `logits`, and their `embeddings` if the network has any."""

    def network(self) -> SingleFilmNetwork:
        network = build_network(self.definition)
        network.load_state_dict(self.weights)
        return network.eval()


def save_fit(folder: Path, weights: dict[str, torch.Tensor], epoch: int, held_logits: torch.Tensor) -> None:
    weights = {name: value.cpu().contiguous() for name, value in weights.items()}
    save_tensors({"weights": weights, "epoch": epoch, "held_logits": held_logits}, folder / "fit.pt")


def load_fit(run: Run, folder: Path, held: np.ndarray) -> dict[str, Any]:
    """The fields of :class:`Fitted` that :func:`save_fit` wrote, and the calibration that follows from them."""
    saved = load_tensors(folder / "fit.pt")
    logits = saved["held_logits"].numpy()
    fallback = Calibration.uncalibrated(run.options.classes)
    calibration = Calibration.fit(logits, run.labels(held), run.patients(held)) if len(held) else fallback
    return saved | {"folder": folder, "held": held, "held_logits": logits, "calibration": calibration}


def with_training_shares(run: Run, fitted: Fitted, train: np.ndarray) -> Fitted:
    """A model that nobody validated can't be calibrated, but on average it can give the classes their shares."""
    if len(fitted.held):
        return fitted
    labelled = train[run.labels(train) >= 0]
    logits = fitted.score(labelled[:: 1 + len(labelled) // _MOST_ROWS])["logits"].numpy()
    return replace(fitted, calibration=Calibration.matching_shares(logits, run.labels(labelled)))


def cached_scores(run: Run, folder: Path, rows: np.ndarray, compute: Callable[[np.ndarray], Outputs]) -> Outputs:
    """The outputs on `rows` of the model in `folder`, computed once."""
    inputs = [folder.name, run.films(rows)]
    scores = run.stages.run("scores", inputs, lambda target: save_tensors(compute(rows), target / "scores.pt"))
    return load_tensors(scores / "scores.pt")


def single_split(run: Run, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """The labelled rows to train and to validate on, for a model that is too costly to train as an ensemble."""
    held = fold.validation[0] if fold.validation else frozenset()
    return run.scored_rows(fold.train - held), run.scored_rows(held)


def with_copies(labels: np.ndarray, grades: Sequence[int] | None) -> tuple[np.ndarray, torch.Tensor]:
    """An epoch's samples as indices into `labels`, and whether to augment each. See `augment_grades`."""
    originals = np.arange(len(labels))
    if grades is None:
        return originals, torch.ones(len(labels), dtype=torch.bool)
    largest = np.bincount(labels[labels >= 0]).max()
    rare = [members for grade in grades if len(members := originals[labels == grade])]
    samples = np.concatenate([originals, *(np.resize(members, largest - len(members)) for members in rare)])
    return samples, torch.arange(len(samples)) >= len(labels)

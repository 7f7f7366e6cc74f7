"""Adapt a trained bundle's head to a few labelled films. With hundreds, train a bundle with ``pipeline.yaml``."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import PositiveFloat, PositiveInt
from torch.nn import functional as F

from monai_temporal.data.batches import Batch, batch_loader
from monai_temporal.data.fingerprints import fingerprint
from monai_temporal.data.folds import partition, strata
from monai_temporal.engines.schedule import Schedule
from monai_temporal.engines.trainer import Losses, StageTrainer
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.standing import Standing
from monai_temporal.transforms.augment import RandAugmentBatch
from monai_temporal.transforms.prepare import View
from monai_temporal.utils.files import write_json
from monai_temporal.utils.parallel import chunks
from monai_temporal.utils.weights import save_weights
from monai_temporal.workflows.bundle_standing import STANDING, mark_format
from monai_temporal.workflows.film_model import FilmModel
from monai_temporal.workflows.seen_films import record_seen

_PARTS = 5
_ADDENDUM = """
## Fine-tuning

The head was then trained on {trained_images} further images. The figures above are from before that, and the
probabilities are no longer calibrated: `configs/calibrate.yaml` refits them. `docs/fine_tuning.json` has the details.
"""


class FineTuning(Schedule):
    epochs: PositiveInt = 10
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 1e-4


class _HeadTrainer(StageTrainer):
    """Cross-entropy after the bundle's calibration, so that training starts from the probabilities that users saw."""

    def __init__(self, model: FilmModel, films: torch.Tensor, labels: torch.Tensor, schedule: Schedule) -> None:
        model.network.requires_grad_(True).embedder.encoder.train_last(0)
        self.augment, self.scale = RandAugmentBatch(0.5), model.calibration.scale
        self.bias = torch.tensor(model.calibration.bias, device=model.device)
        batches = batch_loader(
            len(films),
            lambda at: {"films": films[at], "labels": labels[at]},
            batch_size=schedule.batch_size,
            training=True,
        )
        super().__init__(
            model.network, batches, schedule, device=model.device, name="fine-tuning", randomizables=[self.augment]
        )

    def losses(self, batch: Batch) -> Losses:
        logits = self.forward(self.augment(batch["films"] / 255)).float()
        return {"loss": F.cross_entropy(self.scale * logits + self.bias, batch["labels"])}


def held_out_rows(rows: pd.DataFrame) -> np.ndarray:
    """A mask of a fifth of the patients' rows. None are held out unless every row names its `patient`."""
    if (rows["patient"] == "").any() or rows["patient"].nunique() < _PARTS:
        return np.zeros(len(rows), bool)
    return rows["patient"].isin(partition(strata(rows), _PARTS, 0)[-1]).to_numpy()


def fine_tune(
    model: FilmModel, views: Sequence[View], rows: pd.DataFrame, schedule: Schedule, folder: Path
) -> dict[str, Any]:
    """Train `model` in place, write it to `folder` as a bundle, and give the figures of the held-out patients.

    Args:
        rows: each view's `label` and `patient`, which is empty where it is unknown.
    """
    held, labels = held_out_rows(rows), rows["label"].to_numpy(int)
    checks = [view for view, out in zip(views, held, strict=True) if out]
    films = torch.from_numpy(np.stack([model.finish(view) for view in views])[~held])[:, None]
    before = _figures(model, checks, labels[held])
    _HeadTrainer(model, films, torch.from_numpy(labels[~held]), schedule).run()
    summary = {
        "trained_images": len(films),
        "held_out_images": len(checks),
        "held_out_patients": rows["patient"][held].nunique(),
        "before": before,
        "after": _figures(model, checks, labels[held]),
        "schedule": schedule.model_dump(exclude_none=True),
    }
    _write_bundle(model, replace(model.calibration, set_floor=None, rows=0), summary, folder)
    learnt_from = [fingerprint(view.pixels) for view, out in zip(views, held, strict=True) if not out]
    record_seen(folder / "models", learnt_from, [model.models.parent])
    return summary


def _figures(model: FilmModel, views: list[View], labels: np.ndarray) -> dict[str, float] | None:
    if not views:
        return None
    p = model.calibration.probabilities(np.concatenate([model.logits(part) for part in chunks(views, 16)]))
    right, true = model.calibration.decide(p) == labels, p[np.arange(len(p)), labels]
    return {"accuracy": float(right.mean()), "cross_entropy": float(-np.log(true.clip(1e-12)).mean())}


def _write_bundle(model: FilmModel, calibration: Calibration, summary: dict[str, Any], folder: Path) -> None:
    for part in ("configs", "docs", "models"):
        (folder / part).mkdir()
        for file in filter(Path.is_file, (model.models.parent / part).glob("*")):
            shutil.copyfile(file, folder / part / file.name)
    for licence in model.models.parent.glob("LICENSE"):
        shutil.copyfile(licence, folder / licence.name)
    mark_format(folder)
    save_weights(model.network, folder / "models" / "model.pt")
    calibration.save(folder / "models" / "calibration.json")
    Standing(calibrated=False).save(folder / "models" / STANDING)
    write_json(folder / "docs" / "fine_tuning.json", summary)
    with (folder / "docs" / "README.md").open("a", encoding="utf-8") as card:
        card.write(_ADDENDUM.format(**summary))

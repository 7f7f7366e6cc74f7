"""The text stage of a fold: transformer encoders and an MLP on the fine-tuned, frozen image encoder."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from monai_temporal.data.batches import Batch, batch_loader
from monai_temporal.data.folds import Fold
from monai_temporal.engines.evaluator import CollectingEvaluator
from monai_temporal.engines.text import TextTrainer
from monai_temporal.metrics.calibration import fit_scaling
from monai_temporal.networks.text_guided import TextGuidedClassifier, embed_texts
from monai_temporal.transforms.augment import RandAugmentBatch
from monai_temporal.utils.hardware import fast_dtype
from monai_temporal.utils.ranks import is_writer
from monai_temporal.workflows.films import classifier_rows, packed_reader
from monai_temporal.workflows.fitted import (
    Fitted,
    Outputs,
    cached_scores,
    load_fit,
    save_fit,
    single_split,
    with_copies,
    with_training_shares,
)
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.settings import TextSettings

_embed = lru_cache(embed_texts)


def description_vectors(settings: TextSettings) -> torch.Tensor:
    if settings.model == "random" or settings.form == "plain":
        return torch.randn(len(settings.descriptions), 768, generator=torch.Generator().manual_seed(0))
    return _embed(settings.descriptions, settings.model)


def fit_text(run: Run, fold: Fold, tuned: Fitted) -> Fitted:
    """Replace the head of `tuned`, the fold's fine-tuned model, by the image and text branches."""
    settings, vectors, (train, held) = run.method.text, description_vectors(run.method.text), single_split(run, fold)
    read = packed_reader(run, tuned.finish, classifier_rows(run))
    encoder = {name: value for name, value in tuned.weights.items() if name.startswith("embedder.")}
    arguments: dict[str, Any] = settings.model_dump(include={"form", "width", "layers", "heads", "text_dropout"})
    arguments |= {"classes": run.options.classes, "text_width": vectors.shape[1]}
    arguments |= {name: tuned.definition[name] for name in ("embedder", "mirror")}

    def build(learnt: dict[str, torch.Tensor]) -> TextGuidedClassifier:
        torch.manual_seed(run.seed)
        network = TextGuidedClassifier(**arguments)
        network.set_texts(vectors)
        network.load_state_dict(network.state_dict() | encoder | learnt)
        network.embedder.encoder.train_last(0)
        return network

    def outputs(network: nn.Module, rows: np.ndarray, dtype: torch.dtype = torch.float32) -> Outputs:
        batches = batch_loader(len(rows), lambda picked: {"films": read(rows[picked])}, batch_size=settings.batch_size)
        return CollectingEvaluator(
            network, batches, lambda batch: {"logits": network(batch["films"] / 255)}, device=run.device, dtype=dtype
        ).collect()

    def validate(network: nn.Module) -> float:
        logits = outputs(network, held, fast_dtype(run.device))["logits"].numpy()
        return fit_scaling(logits, np.eye(run.options.classes)[run.labels(held)])[1]

    def make(folder: Path) -> None:
        labels = run.labels(train)
        samples, augmented = with_copies(labels, settings.augment_grades)

        def fetch(picked: np.ndarray) -> Batch:
            grades = torch.from_numpy(labels[samples[picked]])
            return {"inputs": read(train[samples[picked]]), "labels": grades, "augmented": augmented[picked]}

        network, pin = build({}), run.device.type == "cuda"
        batches = batch_loader(len(samples), fetch, batch_size=settings.batch_size, training=True, pin=pin)
        trainer = TextTrainer(
            network, batches, settings, augment=RandAugmentBatch(settings.augmentation), device=run.device,
            seed=run.seed, name=run.title("text", fold), folder=folder, validate=validate if len(held) else None,
        )  # fmt: skip
        trainer.run()
        if is_writer():
            learnt = {name: value for name, value in network.state_dict().items() if name not in encoder}
            save_fit(
                folder, learnt, trainer.kept_epoch, outputs(network, held)["logits"] if len(held) else torch.zeros(0)
            )

    inputs = [tuned.folder.name, settings.model_dump(), vectors.numpy().round(3).tolist(), run.seed]
    folder = run.stages.run("text", inputs, make, together=True)
    fit = load_fit(run, folder, held)
    learnt = fit.pop("weights")
    fitted = Fitted(
        definition={"_target_": "monai_temporal.networks.TextGuidedClassifier", **arguments},
        weights=encoder | learnt,
        finish=tuned.finish,
        score=lambda rows: cached_scores(run, folder, rows, lambda wanted: outputs(build(learnt), wanted)),
        **fit,
    )
    return with_training_shares(run, fitted, train)

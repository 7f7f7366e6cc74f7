"""Stage one of a fold: SiT on the films that it may learn from."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
import torch

from monai_temporal.data.batches import batch_loader
from monai_temporal.data.folds import Fold
from monai_temporal.engines.pretraining import SiTTrainer
from monai_temporal.networks.sit import SiT
from monai_temporal.utils.files import digest
from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.weights import load_tensors, save_tensors
from monai_temporal.workflows.encoders import Backbone, backbone
from monai_temporal.workflows.films import film_reader, finishing, fitted_once, unsupervised_rows
from monai_temporal.workflows.run import Run


def pretrained_backbone(run: Run, fold: Fold) -> Backbone:
    """The snapshot encoder after pretraining, which zero epochs skip."""
    start, settings = backbone(run, run.method.encoder), run.method.pretraining
    if not settings.epochs or settings.trainable_blocks == 0:
        return start
    rows, finish = unsupervised_rows(run, fold), finishing(run, fold)
    patients = torch.from_numpy(pd.factorize(run.cohort.rows["patient"].iloc[rows])[0])

    def train(folder: Path) -> None:
        embedder, read = start.build(), film_reader(run, finish)
        embedder.encoder.train_last(settings.trainable_blocks)
        torch.manual_seed(run.options.seed)
        batches = batch_loader(
            len(rows), lambda picked: {"image": read(rows[picked]), "patient": patients[picked]},
            batch_size=settings.batch_size, training=True, pin=run.device.type == "cuda",
        )  # fmt: skip
        name = "pretraining" if fitted_once(run) else run.title("pretraining", fold)
        SiTTrainer(
            SiT(embedder.encoder), batches, settings, view=embedder.view,
            device=run.device, seed=run.options.seed, name=name, folder=folder,
        ).run()  # fmt: skip
        if is_writer():
            learnt = embedder.encoder.cpu().state_dict()
            changed = {name: value for name, value in learnt.items() if not value.equal(start.weights[name])}
            save_tensors(changed, folder / "changed.pt")

    inputs = [start.key, run.films(rows), patients.tolist(), finish.settings, settings.model_dump(), run.options.seed]
    folder = run.stages.run("pretraining", inputs, train, together=True)
    changed = run.remember("pretraining", folder.name, lambda: load_tensors(folder / "changed.pt"))
    return Backbone(start.spec, start.weights | changed, digest(folder.name))

"""Training throughput: the product's loop, the bare step, and a script as MONAI's tutorials write it."""

from __future__ import annotations

import copy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from ignite.engine import Engine, Events
from monai import transforms as mt
from monai.data import CacheDataset, DataLoader, Dataset
from monai.engines import SupervisedTrainer
from torch import nn

from monai_temporal.bundle.config import Config
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data import Phantom
from monai_temporal.networks import SnapshotClassifier
from monai_temporal.training.classifier import ClassifierStage
from monai_temporal.training.fold_stages import FoldStages
from monai_temporal.training.intake import start_run
from monai_temporal.utils.hardware import autocast, fast_dtype

_WARM_UP = 3


def training_rates(
    folder: Path, encoder: str, device: torch.device, *, batch: int, steps: int, rounds: int
) -> dict[str, float]:
    """Each side's median images a second over `rounds` turns of `steps` steps, on 224-pixel phantom knees."""
    steps += _WARM_UP
    manifest = Phantom(kind="knee", patients=steps * batch * 2 // 3, visits=(1, 1), size=224).write(folder / "knees")
    stage = _stage(manifest, encoder, device, batch, steps)
    network = SnapshotClassifier(stage.encoder.spec, stage.head)
    network.embedder.encoder.load_state_dict(stage.encoder.weights)
    table = pd.read_csv(manifest)
    items = [{"image": str(manifest.parent / row.image), "label": row.kl_grade} for row in table.itertuples()]
    loaders = {
        name: _stock_loader(kind, items, batch, device)
        for name, kind in {"stock": Dataset, "stock_cached": CacheDataset}.items()
    }
    sides: dict[str, Callable[[], Engine]] = {
        "product": lambda: stage.trainer(None),
        "bare": lambda: _bare(copy.deepcopy(network), device, batch, steps),
        "stock": lambda: _stock(copy.deepcopy(network), loaders["stock"], device, steps),
        "stock_cached": lambda: _stock(copy.deepcopy(network), loaders["stock_cached"], device, steps),
    }
    turns = [{name: batch / _step_seconds(build(), device) for name, build in sides.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in sides}


def _stage(manifest: Path, encoder: str, device: torch.device, batch: int, steps: int) -> ClassifierStage:
    """The knee bundle's default classifier stage, on the whole square and with no layer frozen."""
    options = {
        "manifest": manifest,
        "output_dir": manifest.parent / "run",
        "preparation": {"polarity": False, "film_check": False, "find_anatomy": False},
        "encoder#name": encoder,
        "encoder#size": (224, 224),
        "encoder#field": 1,
        "recalibration": {"epochs": 1, "trainable_blocks": None, "max_steps": steps, "batch_size": batch},
    }
    config = Config.of(Bundle.open("knee_kl_classification"), "pipeline.yaml", options)
    run = start_run(config.build("train#trainer").recipe(), device)
    return FoldStages(run, run.plan.final).classifier(None)


def _bare(network: nn.Module, device: torch.device, batch: int, steps: int) -> Engine:
    network.to(device, memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    dtype = fast_dtype(device)

    def step(engine: Engine, data: Any) -> None:
        with autocast(device, dtype):
            logits = network(data[0])
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits.float(), data[1]).backward()
        optimizer.step()

    engine = Engine(step)
    engine.state.dataloader = [
        (torch.rand(batch, 1, 224, 224, device=device), torch.randint(5, (batch,), device=device))
    ] * steps
    engine.state.epoch_length = steps
    engine.set_data(engine.state.dataloader)
    return engine


def _stock_loader(kind: type[Dataset], items: list[dict[str, Any]], batch: int, device: torch.device) -> DataLoader:
    steps = [
        mt.LoadImaged("image", ensure_channel_first=True),
        mt.ScaleIntensityd("image"),
        mt.RandAffined("image", prob=1, rotate_range=0.17, translate_range=13, scale_range=0.12, padding_mode="border"),
        mt.RandFlipd("image", prob=0.5, spatial_axis=0),
        mt.RandAdjustContrastd("image", prob=1, gamma=(0.7, 1.4)),
    ]
    workers = min(torch.get_num_threads(), 8)
    return DataLoader(
        kind(items, mt.Compose(steps)),
        batch_size=batch,
        shuffle=True,
        num_workers=workers,
        pin_memory=device.type == "cuda",
    )


def _stock(network: nn.Module, loader: DataLoader, device: torch.device, steps: int) -> Engine:
    optimizer = torch.optim.AdamW(network.to(device).parameters(), 1e-4)
    return SupervisedTrainer(
        device, 1, loader, network, optimizer, nn.CrossEntropyLoss(), epoch_length=steps, amp=device.type == "cuda"
    )


def _step_seconds(engine: Engine, device: torch.device) -> float:
    """The mean time of a step after the warm-up, fetching its batch included."""
    marks = []

    def mark() -> None:
        if engine.state.iteration in (_WARM_UP, engine.state.epoch_length):
            torch.get_device_module(device).synchronize()
            marks.append(time.perf_counter())

    engine.add_event_handler(Events.ITERATION_COMPLETED, mark)
    engine.run()
    return (marks[1] - marks[0]) / (engine.state.epoch_length - _WARM_UP)

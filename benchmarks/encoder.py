"""Measure a frozen encoder on NIH ChestX-ray14: ``python benchmarks/encoder.py probe MANIFEST``, or ``speed``."""

from __future__ import annotations

import io
import time
from dataclasses import dataclass

import fire
import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn import functional as F

from monai_temporal.networks.encoder import Encoder
from monai_temporal.networks.pretrained import CHEST_ENCODER, load_encoder
from monai_temporal.training.chest_findings import FINDINGS, SIZE, ChestFindings
from monai_temporal.utils.hardware import place_network
from monai_temporal.utils.matrix_products import predicting
from monai_temporal.utils.weights import load_weights

GRIDS = [(0, 0), (1, 2), (2, 2), (3, 2)]
INVERSE_PENALTIES = [1e-4, 3e-4, 1e-3, 3e-3]
"""scikit-learn's C. One value serves all findings."""


@dataclass(frozen=True)
class Encoded:
    """Films with their features (N, C) for each of the :data:`GRIDS`, pooled as ``ImageEmbedder`` pools them."""

    data: ChestFindings
    features: dict[tuple[int, int], np.ndarray]

    @classmethod
    @torch.no_grad()
    def by(cls, encoder: Encoder, data: ChestFindings) -> Encoded:
        parts: dict[tuple[int, int], list[torch.Tensor]] = {grid: [] for grid in GRIDS}
        for films in data.films.split(16):
            summary, cells = encoder(films / 255)
            for grid in GRIDS:
                regional_means = [F.adaptive_avg_pool2d(cells, grid).flatten(1)] if grid[0] else []
                parts[grid].append(torch.cat([summary, *regional_means], dim=1))
        return cls(data, {grid: torch.cat(batches).numpy() for grid, batches in parts.items()})

    def fit(self, grid: tuple[int, int], inverse_penalty: float) -> Pipeline:
        regressions = MultiOutputClassifier(LogisticRegression(C=inverse_penalty, max_iter=500))
        return make_pipeline(StandardScaler(), regressions).fit(self.features[grid], self.data.rows[FINDINGS])

    def aucs(self, model: Pipeline, grid: tuple[int, int]) -> pd.Series:
        probabilities = model.predict_proba(self.features[grid])
        return self.data.aucs(np.column_stack([finding[:, 1] for finding in probabilities]))


def degraded(data: ChestFindings) -> ChestFindings:
    """The same films with a gamma of 1.5, after a turn as JPEG files of 160 pixels and quality 50."""
    films = []
    for film in data.films[:, 0].numpy():
        darker = Image.fromarray(film).point(lambda value: round(255 * (value / 255) ** 1.5))
        file = io.BytesIO()
        darker.resize((160, 160), Image.Resampling.LANCZOS).save(file, "JPEG", quality=50)
        films.append(np.asarray(Image.open(file).resize((SIZE, SIZE), Image.Resampling.BILINEAR)))
    return ChestFindings(data.rows, torch.from_numpy(np.stack(films))[:, None])


def show(title: str, aucs: pd.Series) -> None:
    print(f"{title}: mean AUC {aucs.mean():.4f} over {len(aucs)} findings, effusion {aucs['effusion']:.4f}", flush=True)


def probe(manifest: str, name: str = CHEST_ENCODER, weights: str | None = None, test: bool = False) -> None:
    """Fit logistic regressions on the train split, and choose their grid and penalty on val.

    Args:
        manifest: as for ``monai_temporal.workflows.encoder_training``.
        name: the encoder.
        weights: a retrained encoder's file, to load in place of its own weights.
        test: also score the chosen probe on the test split.
    """
    encoder, _ = load_encoder(name, (SIZE, SIZE))
    if weights:
        load_weights(encoder, weights)
    train = Encoded.by(encoder, ChestFindings.read(manifest, "train"))
    val = Encoded.by(encoder, ChestFindings.read(manifest, "val"))

    candidates = []
    for grid in GRIDS:
        for inverse_penalty in INVERSE_PENALTIES:
            model = train.fit(grid, inverse_penalty)
            aucs = val.aucs(model, grid)
            show(f"val, grid {grid}, C {inverse_penalty}", aucs)
            candidates.append((aucs.mean(), grid, inverse_penalty, model))
    _, grid, inverse_penalty, model = max(candidates, key=lambda candidate: candidate[0])
    print(f"chosen: grid {grid}, C {inverse_penalty}")
    show("val, degraded", Encoded.by(encoder, degraded(val.data)).aucs(model, grid))

    if test:
        held_out = Encoded.by(encoder, ChestFindings.read(manifest, "test"))
        aucs = held_out.aucs(model, grid)
        show(f"test, {len(held_out.data.rows)} films", aucs)
        print(pd.DataFrame({"cases": held_out.data.rows[aucs.index].sum(), "AUC": aucs.round(3)}))


@predicting(torch.device("cpu"))
def speed(name: str = CHEST_ENCODER, other: str = "facebook/dinov2-small", turns: int = 12) -> None:
    """Time two encoders in fp32 on one thread. They take turns, so that other work on the machine slows both alike.

    Args:
        name: the encoder.
        other: the one to compare it with.
        turns: how many batches each gets. The median time is shown.
    """
    torch.set_num_threads(1)
    encoders = {key: place_network(load_encoder(key, (SIZE, SIZE))[0], torch.device("cpu")) for key in (name, other)}
    for batch_size in (1, 16):
        films = torch.rand(batch_size, 1, SIZE, SIZE)
        seconds: dict[str, list[float]] = {key: [] for key in encoders}
        for _ in range(turns):
            for key, encoder in encoders.items():
                start = time.process_time()
                encoder(films)
                seconds[key].append(time.process_time() - start)
        own, others = (1000 * np.median(seconds[key]) / batch_size for key in (name, other))
        print(f"batches of {batch_size}: {own:.1f} ms a film against {others:.1f}, a ratio of {own / others:.3f}")


if __name__ == "__main__":
    fire.Fire({"probe": probe, "speed": speed})

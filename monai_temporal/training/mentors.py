"""Trained bundles as an ensemble that a smaller model learns from (Hinton et al., 2015)."""

from __future__ import annotations

import torch
from torch import nn

from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import file_digest
from monai_temporal.workflows.film_model import FilmModel
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.settings import Method


class Mentors(nn.Module):
    """Maps films (B, 1, S, S) to the mean of the calibrated probabilities (B, classes) of the method's mentors."""

    scales: torch.Tensor
    biases: torch.Tensor

    def __init__(self, method: Method, anatomy: str) -> None:
        super().__init__()
        bundles, size = method.recalibration.mentors, method.preparation.size
        models = [FilmModel.from_bundle(bundle, device="cpu") for bundle in bundles]
        for bundle, model in zip(bundles, models, strict=True):
            if (found := (model.prepare.anatomy, model.prepare.size)) != (anatomy, size):
                raise InputError(f"{bundle}: expected a mentor for {anatomy} films of {size} pixels, got {found}")
        self.key = [file_digest(model.models / name) for model in models for name in ("model.pt", "calibration.json")]
        self.networks = nn.ModuleList(model.network for model in models)
        self.register_buffer("scales", torch.tensor([[[model.calibration.scale]] for model in models]))
        self.register_buffer("biases", torch.tensor([[model.calibration.bias] for model in models]))

    @torch.no_grad()
    def forward(self, films: torch.Tensor) -> torch.Tensor:
        logits = torch.stack([network.classify(films).float() for network in self.networks])  # type: ignore[operator]
        return (self.scales * logits + self.biases).softmax(dim=2).mean(dim=0)


def run_mentors(run: Run) -> Mentors | None:
    bundles = run.method.recalibration.mentors
    return run.remember("mentors", bundles, lambda: Mentors(run.method, run.options.anatomy)) if bundles else None

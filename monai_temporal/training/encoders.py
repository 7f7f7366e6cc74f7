"""The encoders that a run starts from."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from monai_temporal.networks.embedder import ImageEmbedder
from monai_temporal.networks.hub import find_model
from monai_temporal.networks.pretrained import TINY, load_encoder
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest
from monai_temporal.workflows.film_model import load_network
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.settings import EncoderSettings

Weights = dict[str, torch.Tensor]


@dataclass(frozen=True, eq=False)
class Backbone:
    """An :class:`ImageEmbedder`'s arguments, its encoder's weights, and a key for both."""

    spec: dict[str, Any]
    weights: Weights
    key: str
    revisions: dict[str, str] = field(default_factory=dict)
    """The hub repository that the weights came from, if any, and its commit."""

    def build(self) -> ImageEmbedder:
        embedder = ImageEmbedder(**self.spec)
        embedder.encoder.load_state_dict(self.weights)
        return embedder.eval()


def load_backbone(settings: EncoderSettings) -> Backbone:
    if Path(settings.name, "configs", "inference.json").is_file():
        network, definition = load_network(Path(settings.name))
        encoder, architecture = network.embedder.encoder, definition["embedder"]["architecture"]
        if architecture["family"] == "vit" and tuple(network.embedder.size) != settings.size:
            size = ",".join(map(str, network.embedder.size))
            raise InputError(f"{settings.name}: the weights don't fit the network: they need --encoder#size {size}")
    else:
        encoder, architecture = load_encoder(settings.name, settings.size)
    if architecture["family"] == "vit":
        if any(side % architecture["patch"] for side in settings.size):
            raise InputError(f"--encoder#size: expected multiples of {architecture['patch']}, got {settings.size}")
        architecture = architecture | {"drop_path": settings.drop_path}
    spec = {"architecture": architecture} | settings.model_dump(mode="json", include={"size", "field", "grid"})
    weights, content = encoder.state_dict(), hashlib.sha256()
    for value in weights.values():
        content.update(value.numpy().tobytes())
    key = digest(architecture, settings.size, settings.field, content.hexdigest())
    return Backbone(spec, weights, key, {} if settings.name in TINY else _revisions(settings.name))


def backbone(run: Run, settings: EncoderSettings) -> Backbone:
    return run.remember("backbone", settings.model_dump(), lambda: load_backbone(settings))


def hub_revisions(run: Run) -> dict[str, str]:
    """The commit of each hub model that the run has loaded, by its repository."""
    found: dict[str, str] = {}
    for loaded in run.memory["backbone"].values():
        found |= loaded.revisions
    text = run.method.text
    if text.form not in ("none", "plain") and text.model != "random":
        found |= _revisions(text.model)
    return dict(sorted(found.items()))


def _revisions(name: str) -> dict[str, str]:
    location, revision = find_model(name)
    return {location: revision} if revision else {}


def zone_settings(name: str, size: int) -> EncoderSettings:
    return EncoderSettings(name=name, size=(size, size))

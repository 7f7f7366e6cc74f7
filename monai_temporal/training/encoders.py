"""The encoders that a run starts from."""

from __future__ import annotations

import copy
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from monai_temporal.bundle.reader import Bundle
from monai_temporal.networks import load_encoder, wrap_encoder
from monai_temporal.networks.embedder import ImageEmbedder
from monai_temporal.networks.encoder import Encoder
from monai_temporal.networks.hub import find_model
from monai_temporal.networks.pretrained import CHEST_ENCODER, TINY
from monai_temporal.training.settings import EncoderSettings
from monai_temporal.training.sources import names_bundle
from monai_temporal.utils.describe import describe
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest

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
        embedder = ImageEmbedder(**copy.deepcopy(self.spec))
        embedder.encoder.load_state_dict(self.weights)
        return embedder.eval()


def load_backbone(settings: EncoderSettings, network: Any = None) -> Backbone:
    """The encoder that `settings` name, or in its place a user's own `network`."""
    revisions = {}
    code = []
    if network is not None:
        encoder, architecture = wrap_encoder(network, settings.size)
        code = [describe([type(module) for module in encoder.modules()])]
    elif names_bundle(settings.name):
        encoder, architecture = _from_bundle(settings)
    else:
        encoder, architecture = load_encoder(settings.name, settings.size)
        revisions = {} if settings.name in (*TINY, CHEST_ENCODER) else hub_revision(settings.name)
    if settings.blocks:
        architecture = _keep_first_blocks(encoder, architecture, settings.blocks)
    if architecture["family"] in ("vit", "pruned_vit"):
        architecture = architecture | {"drop_path": settings.drop_path}
    spec = {"architecture": architecture} | settings.model_dump(mode="json", include={"size", "field", "grid"})
    weights = encoder.state_dict()
    content = hashlib.sha256()
    for value in weights.values():
        content.update(value.contiguous().flatten().view(torch.uint8).numpy())
    key = digest(architecture, settings.size, settings.field, content.hexdigest(), *code)
    return Backbone(spec, weights, key, revisions)


def hub_revision(name: str) -> dict[str, str]:
    """The repository of the model `name` with its commit, or nothing for a local folder."""
    location, revision = find_model(name)
    return {location: revision} if revision else {}


def _keep_first_blocks(encoder: Any, architecture: dict[str, Any], blocks: int) -> dict[str, Any]:
    """Cut a ViT short, in place, and give its new architecture."""
    if architecture["family"] != "vit":
        raise InputError(f"--encoder#blocks: expected a ViT or DINOv2 to cut short, got a {architecture['family']}")
    if blocks > architecture["depth"]:
        raise InputError(f"--encoder#blocks: expected at most this encoder's {architecture['depth']}, got {blocks}")
    encoder.blocks = encoder.blocks[:blocks]
    return architecture | {"depth": blocks}


def _from_bundle(settings: EncoderSettings) -> tuple[Encoder, dict[str, Any]]:
    bundle = Bundle.open(Path(settings.name))
    embedder = bundle.network().embedder
    architecture = bundle.inference["network_def"]["embedder"]["architecture"]
    if architecture["family"] != "resnet" and tuple(embedder.size) != settings.size:
        size = ",".join(map(str, embedder.size))
        raise InputError(f"{settings.name}: the weights don't fit the network: they need --encoder#size {size}")
    return embedder.encoder, architecture

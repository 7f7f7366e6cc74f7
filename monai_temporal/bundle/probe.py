"""A bundle names its user's encoder and doesn't hold its code. So it records what that code gave for a test pattern."""

from __future__ import annotations

import copy
from pathlib import Path

import torch
from torch import nn

from monai_temporal.networks.embedder import ImageEmbedder
from monai_temporal.networks.wrapped_encoder import WrappedEncoder
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import file_digest, read_json, write_json
from monai_temporal.utils.weights import load_weights

_RECORD = "probe.json"
_SIDE = 64
_TOLERANCE = 1e-3
"""Of the largest feature. Another processor's arithmetic differs by far less."""


def write_probe(network: nn.Module, weights: Path) -> None:
    """Record the features that `network` gives with the file `weights`, if its encoder's code lies elsewhere."""
    embedder = getattr(network, "embedder", None)
    if not isinstance(embedder, ImageEmbedder) or not isinstance(embedder.encoder, WrappedEncoder):
        return
    stored = copy.deepcopy(network).cpu()
    load_weights(stored, weights)  # they may have been rounded to 16 bits
    write_json(weights.with_name(_RECORD), {"weights": file_digest(weights), "features": _features(stored).tolist()})


def check_probe(network: nn.Module, weights: Path) -> None:
    """Refuse a `network`, loaded from the file `weights`, that no longer gives the features on record for them."""
    path = weights.with_name(_RECORD)
    if not path.exists():
        return
    record = read_json(path)
    if record["weights"] != file_digest(weights):
        return
    expected = torch.tensor(record["features"])
    found = _features(network)
    if found.shape != expected.shape or not (found - expected).abs().max() <= _TOLERANCE * expected.abs().max():
        raise InputError(
            f"{weights.parent.parent}: its encoder gives other features than when it was trained, so its code has "
            "changed, and the predictions would be wrong. Put that code back, or train again."
        )


@torch.no_grad()
def _features(network: nn.Module) -> torch.Tensor:
    pattern = torch.arange(_SIDE * _SIDE) * 37 % 101 / 100
    embedder = network.get_submodule("embedder").eval()
    return embedder(pattern.view(1, 1, _SIDE, _SIDE))[0]

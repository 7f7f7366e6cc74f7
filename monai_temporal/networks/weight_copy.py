"""Copying a ViT, DINOv2 or ResNet from the classes of ``transformers`` into this package's own.

The copies can be scripted, and keep their parameters' names when a release of ``transformers`` changes its own.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from monai_temporal.networks.architecture import Architecture, build_encoder
from monai_temporal.networks.encoder import Encoder
from monai_temporal.networks.vit import ViTEncoder
from monai_temporal.utils.errors import InputError

_QUERY_KEY_VALUE = ("query|q_proj", "key|k_proj", "value|v_proj")


def own_architecture(config: Any) -> Architecture | None:
    """The nearest that this package's classes come to a model, or None if it is of another kind.

    Args:
        config: the model's ``transformers`` config.
    """
    if config.model_type == "resnet":
        return {
            "family": "resnet",
            "depths": list(config.depths),
            "widths": list(config.hidden_sizes),
            "block": config.layer_type,
        }
    if config.model_type not in ("vit", "dinov2") or not isinstance(config.patch_size, int):
        return None
    is_dino = config.model_type == "dinov2"
    return {
        "family": "vit",
        "patch": config.patch_size,
        "width": config.hidden_size,
        "depth": config.num_hidden_layers,
        "heads": config.num_attention_heads,
        "hidden": int(config.hidden_size * config.mlp_ratio) if is_dino else config.intermediate_size,
        "eps": config.layer_norm_eps,
        "layer_scale": is_dino,
    }


@torch.no_grad()
def copy_model(source: Any, architecture: Architecture, size: Sequence[int]) -> Encoder | None:
    """An encoder that computes what `source` does, or None if `source` is a variant that doesn't fit.

    Args:
        source: the ``transformers`` model.
        architecture: from :func:`own_architecture`, with the normalisation.
        size: the images' rows and columns.
    """
    try:
        encoder = build_encoder(architecture, size).eval()
        if isinstance(encoder, ViTEncoder):
            _copy_vit(source, encoder)
        else:
            _copy_resnet(source, encoder)
        agrees = _agree(source, encoder, size)
    except InputError:
        raise
    except (RuntimeError, ValueError, IndexError, TypeError):
        return None
    return encoder if agrees else None


def _layers(module: nn.Module, kinds: Any, pattern: str = "", *, matching: bool = True) -> list[Any]:
    """The layers of these kinds whose names match `pattern`, or those whose names don't."""
    layers = []
    for name, layer in module.named_modules():
        matches = re.search(pattern, name) is not None
        if isinstance(layer, kinds) and matches == matching:
            layers.append(layer)
    return layers


def _copy_layers(sources: Sequence[nn.Module], targets: Sequence[nn.Module]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.load_state_dict(source.state_dict())


def _copy_resnet(source: nn.Module, encoder: Encoder) -> None:
    """The two classes list a block's shortcut in different places, so shortcuts are copied apart from the rest."""
    kinds = (nn.Conv2d, nn.BatchNorm2d)
    for is_shortcut in (True, False):
        sources = _layers(source, kinds, "shortcut", matching=is_shortcut)
        targets = _layers(encoder, kinds, "downsample", matching=is_shortcut)
        _copy_layers(sources, targets)


def _copy_vit(source: Any, encoder: ViTEncoder) -> None:
    embeddings = source.embeddings
    _copy_layers(_layers(embeddings, nn.Conv2d), [encoder.stem.projection])
    _copy_layers([source.layernorm], [encoder.norm])
    encoder.stem.token.copy_(embeddings.cls_token)
    encoder.stem.positions.copy_(_resize_positions(embeddings.position_embeddings, encoder.rows, encoder.columns))
    source_blocks = _layers(source, nn.ModuleList)[0]
    for source_block, block in zip(source_blocks, encoder.blocks, strict=True):
        _copy_block(source_block, block)


def _resize_positions(positions: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    """From the class token's and a square of patches' positions (1, 1 + N, C) to (1, 1 + rows * columns, C)."""
    class_position = positions[:, :1]
    patch_positions = positions[:, 1:]
    side = round(patch_positions.shape[1] ** 0.5)
    square = patch_positions.transpose(1, 2).unflatten(2, (side, -1))
    resized = F.interpolate(square, (rows, columns), mode="bicubic")
    return torch.cat([class_position, resized.flatten(2).transpose(1, 2)], dim=1)


def _copy_block(source: nn.Module, block: Any) -> None:
    projections = [_layers(source, nn.Linear, pattern)[0] for pattern in _QUERY_KEY_VALUE]
    block.qkv.weight.copy_(torch.cat([layer.weight for layer in projections]))
    block.qkv.bias.copy_(torch.cat([layer.bias for layer in projections]))
    other_linears = _layers(source, nn.Linear, "|".join(_QUERY_KEY_VALUE), matching=False)
    _copy_layers(other_linears, [block.out, block.fc1, block.fc2])
    _copy_layers(_layers(source, nn.LayerNorm), [block.norm1, block.norm2])
    if block.scaled:
        scales: list[torch.Tensor] = [value for name, value in source.named_parameters() if "lambda" in name]
        block.scales.copy_(torch.cat(scales))


def _agree(source: Any, encoder: Encoder, size: Sequence[int]) -> bool:
    """Whether the copy computes what the original does."""
    generator = torch.Generator().manual_seed(0)
    image = torch.rand(1, 1, *size, generator=generator)
    options = {"interpolate_pos_encoding": True} if source.config.model_type == "vit" else {}
    expected = source(encoder.normalise(image), **options).last_hidden_state
    if isinstance(encoder, ViTEncoder):
        expected = encoder.as_grid(expected)
    _, grid = encoder(image)
    return torch.allclose(grid, expected, atol=1e-2)

"""Encoders by name: a Hugging Face hub id with an optional ``@revision``, a local folder, or a tiny untrained one."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from monai_temporal.networks.encoder import IMAGENET_MEAN, IMAGENET_STD, Encoder
from monai_temporal.networks.hub import find_model
from monai_temporal.networks.resnet import ResNetEncoder
from monai_temporal.networks.vit import ViTEncoder
from monai_temporal.utils.errors import InputError

Architecture = dict[str, Any]
"""Plain values from which :func:`build_encoder` makes an encoder, with no download."""

TINY: dict[str, Architecture] = {
    "tiny-vit": {"family": "vit", "patch": 8, "width": 48, "depth": 2, "heads": 2, "hidden": 96},
    "tiny-resnet": {"family": "resnet", "depths": [1, 1, 1, 1], "widths": [16, 24, 32, 64]},
}


def build_encoder(architecture: Mapping[str, Any], size: Sequence[int]) -> Encoder:
    """An untrained encoder for images of `size` (rows, columns)."""
    options = {name: value for name, value in architecture.items() if name != "family"}
    return ViTEncoder(size=size, **options) if architecture["family"] == "vit" else ResNetEncoder(**options)


def load_encoder(name: str, size: Sequence[int]) -> tuple[Encoder, Architecture]:
    """A ViT, DINOv2 or ResNet with its published weights, for images of `size` (rows, columns)."""
    if name in TINY:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return build_encoder(TINY[name], size).eval(), dict(TINY[name])
    source = load_hub_model(name, ("vit", "dinov2", "resnet"))
    architecture = _describe(source.config) | _normalisation(name)
    try:
        encoder = build_encoder(architecture, size).eval()
        with torch.no_grad():
            _copy_vit(source, encoder) if isinstance(encoder, ViTEncoder) else _copy_resnet(source, encoder)
            agrees = _agree(source, encoder, size)
    except (RuntimeError, ValueError, IndexError):
        agrees = False
    if not agrees:
        raise InputError(f"{name}: this variant of {source.config.model_type} is not supported")
    return encoder, architecture


def load_hub_model(name: str, families: Sequence[str] | None = None) -> Any:
    """A ``transformers`` model whose weights all came from `name`. Left alone, it would fill gaps at random."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    location, revision = find_model(name)
    options = {"revision": revision, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(location, **options)
        if families and config.model_type not in families:
            raise InputError(f"expected a model of type {', '.join(families)}, got {config.model_type}")
        model, report = transformers.AutoModel.from_pretrained(
            location, dtype=torch.float32, output_loading_info=True, ignore_mismatched_sizes=True, **options
        )
    except Exception as error:  # the hub client, safetensors and transformers share no narrower base class
        raise InputError(f"can't load the pretrained model {name}: {str(error).splitlines()[0]}") from None
    misfits = [key for key in report["missing_keys"] if "pooler" not in key and "mask_token" not in key]
    misfits += [key for key, *_ in report["mismatched_keys"]]
    if misfits:
        raise InputError(
            f"{name}: the weights don't fit the network: {len(misfits)} tensors are missing or of another shape "
            f"(such as {min(misfits)})"
        )
    return model.eval()


def load_tokenizer(name: str) -> Any:
    """The tokenizer from the same revision as :func:`load_hub_model`'s weights."""
    from transformers import AutoTokenizer

    location, revision = find_model(name)
    return AutoTokenizer.from_pretrained(location, revision=revision, trust_remote_code=False)


def _describe(config: Any) -> Architecture:
    if config.model_type == "resnet":
        depths, widths = list(config.depths), list(config.hidden_sizes)
        return {"family": "resnet", "depths": depths, "widths": widths, "block": config.layer_type}
    dino = config.model_type == "dinov2"
    return {
        "family": "vit",
        "patch": config.patch_size,
        "width": config.hidden_size,
        "depth": config.num_hidden_layers,
        "heads": config.num_attention_heads,
        "hidden": int(config.hidden_size * config.mlp_ratio) if dino else config.intermediate_size,
        "eps": config.layer_norm_eps,
        "layer_scale": dino,
    }


def _normalisation(name: str) -> Architecture:
    """The `mean` and `std` that do to a picture in [0, 1] what the model's image processor does to its bytes."""
    processor = _image_processor(name)
    if processor.get("do_normalize", True):
        found = {key: processor[f"image_{key}"] for key in ("mean", "std") if f"image_{key}" in processor}
    else:
        found = {"mean": 0.0, "std": 1.0}
    found = {key: value if isinstance(value, list) else [value] * 3 for key, value in found.items()}
    white = 255 * processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 255
    if math.isclose(white, 1, rel_tol=1e-4):
        return found
    found = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD} | found
    return {key: [value / white for value in values] for key, values in found.items()}


def _image_processor(name: str) -> dict[str, Any]:
    """The image processor's settings. A model that was saved without one has none, and gets ImageNet's statistics."""
    from huggingface_hub import try_to_load_from_cache
    from transformers.image_processing_base import ImageProcessingMixin

    location, revision = find_model(name)
    try:
        return ImageProcessingMixin.get_image_processor_dict(location, revision=revision)[0]
    except OSError:
        file = "preprocessor_config.json"
        if revision:  # the cache notes a file that the hub lacks, and gives None for one that it couldn't ask for
            cached = try_to_load_from_cache(location, file, revision=revision)
            absent = cached is not None and not isinstance(cached, str)
        else:
            absent = not Path(location, file).exists()
        if absent:
            return {}
        raise InputError(f"{name}: its {file} is damaged or wasn't downloaded. Fetch the model again.") from None


def _layers(module: nn.Module, kinds: Any, pattern: str = "", *, matching: bool = True) -> list[Any]:
    found = module.named_modules()
    return [layer for name, layer in found if isinstance(layer, kinds) and bool(re.search(pattern, name)) == matching]


def _copy_layers(sources: Sequence[nn.Module], targets: Sequence[nn.Module]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.load_state_dict(source.state_dict())


def _copy_resnet(source: nn.Module, encoder: Encoder) -> None:
    kinds = (nn.Conv2d, nn.BatchNorm2d)
    for shortcut in (True, False):
        _copy_layers(
            _layers(source, kinds, "shortcut", matching=shortcut),
            _layers(encoder, kinds, "downsample", matching=shortcut),
        )


def _copy_vit(source: Any, encoder: Any) -> None:
    embeddings, stem = source.embeddings, encoder.stem
    _copy_layers([*_layers(embeddings, nn.Conv2d), source.layernorm], [stem.projection, encoder.norm])
    stem.token.copy_(embeddings.cls_token)
    first, others = embeddings.position_embeddings[:, :1], embeddings.position_embeddings[:, 1:]
    square = others.transpose(1, 2).unflatten(2, (round(others.shape[1] ** 0.5), -1))
    resized = F.interpolate(square, (encoder.rows, encoder.columns), mode="bicubic")
    stem.positions.copy_(torch.cat([first, resized.flatten(2).transpose(1, 2)], dim=1))
    patterns = ("query|q_proj", "key|k_proj", "value|v_proj")
    for theirs, ours in zip(_layers(source, nn.ModuleList)[0], encoder.blocks, strict=True):
        qkv = [_layers(theirs, nn.Linear, pattern)[0] for pattern in patterns]
        ours.qkv.weight.copy_(torch.cat([layer.weight for layer in qkv]))
        ours.qkv.bias.copy_(torch.cat([layer.bias for layer in qkv]))
        _copy_layers(_layers(theirs, nn.Linear, "|".join(patterns), matching=False), [ours.out, ours.fc1, ours.fc2])
        _copy_layers(_layers(theirs, nn.LayerNorm), [ours.norm1, ours.norm2])
        if ours.scaled:
            ours.scales.copy_(torch.cat([value for name, value in theirs.named_parameters() if "lambda" in name]))


def _agree(source: Any, encoder: Encoder, size: Sequence[int]) -> bool:
    """Whether the copy computes what the original does."""
    image = torch.rand(1, 1, *size, generator=torch.Generator().manual_seed(0))
    options = {"interpolate_pos_encoding": True} if source.config.model_type == "vit" else {}
    expected = source(encoder.normalise(image), **options).last_hidden_state
    grid = encoder(image)[1]
    return torch.allclose(grid, encoder.as_grid(expected) if isinstance(encoder, ViTEncoder) else expected, atol=1e-2)

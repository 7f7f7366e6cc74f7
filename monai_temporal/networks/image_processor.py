"""The normalisation that a pretrained model expects, from its image processor's settings."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from monai_temporal.networks.encoder import IMAGENET_MEAN, IMAGENET_STD
from monai_temporal.networks.hub import find_model
from monai_temporal.utils.errors import InputError


def read_normalisation(name: str) -> dict[str, list[float]]:
    """The `mean` and `std` that do to a picture in [0, 1] what the model's image processor does to its bytes.

    One that is left out is ImageNet's.

    Args:
        name: as for :func:`find_model`.
    """
    settings = _read_settings(name)
    statistics = _statistics(settings)
    white = 255
    if settings.get("do_rescale", True):
        white *= settings.get("rescale_factor", 1 / 255)
    if math.isclose(white, 1, rel_tol=1e-4):
        return statistics
    mean = statistics.get("mean", IMAGENET_MEAN)
    std = statistics.get("std", IMAGENET_STD)
    return {"mean": [value / white for value in mean], "std": [value / white for value in std]}


def _statistics(settings: dict[str, Any]) -> dict[str, list[float]]:
    """The `mean` and `std` that the processor applies once it has rescaled a picture."""
    normalises_by_default = "do_flip_channel_order" not in settings  # MobileViT's processor never does
    if not settings.get("do_normalize", normalises_by_default):
        return {"mean": [0.0] * 3, "std": [1.0] * 3}
    statistics = {}
    for key in ("mean", "std"):
        if f"image_{key}" in settings:
            value = settings[f"image_{key}"]
            statistics[key] = value if isinstance(value, list) else [value] * 3
    # EfficientNet's processor can subtract 1 first, and can divide by the std twice.
    if settings.get("rescale_offset") and "mean" in statistics:
        statistics["mean"] = [value + 1 for value in statistics["mean"]]
    if settings.get("include_top") and "std" in statistics:
        statistics["std"] = [value**2 for value in statistics["std"]]
    return statistics


def _read_settings(name: str) -> dict[str, Any]:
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

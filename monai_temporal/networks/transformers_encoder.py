"""Any vision backbone of ``transformers`` as an encoder."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from monai_temporal.networks.encoder import IMAGENET_MEAN, IMAGENET_STD, check_whole_patches
from monai_temporal.networks.wrapped_encoder import WrappedEncoder, trial_images
from monai_temporal.utils.errors import InputError

MAX_EXTRA_TOKENS = 8
"""The most tokens that are taken to come before the patches: class, distillation and register tokens."""


class TransformersEncoder(WrappedEncoder):
    """An untrained ``transformers`` model, built from its config.

    The grid is the model's last hidden state. The summary is its pooled output, or else its class token, or else the
    grid's mean. The parameters have the names that the installed release of ``transformers`` gives them.

    Args:
        size: the images' rows and columns.
        config: the model's config as plain values, with its ``model_type``.
        mean: what is subtracted from an image in [0, 1], for red, green and blue.
        std: what it is then divided by.

    Example:
        >>> config = {"model_type": "convnext", "num_stages": 2, "hidden_sizes": [4, 8], "depths": [1, 1]}
        >>> encoder = TransformersEncoder(size=(32, 32), config=config)
        >>> encoder.channels, encoder.stride
        (8, 8)
    """

    def __init__(
        self,
        *,
        size: Sequence[int],
        config: Mapping[str, Any],
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
    ) -> None:
        model = _build_model(config)
        input_channels = getattr(model.config, "num_channels", 3)
        super().__init__(model, _per_channel(mean, input_channels), _per_channel(std, input_channels))
        patch = getattr(model.config, "patch_size", None)
        self.patch = patch if isinstance(patch, int) else 1
        self.model_arguments = list(inspect.signature(model.forward).parameters)

        states = self._try_size(size)
        self.gives_tokens = states.ndim == 3
        self.rows = 0
        self.columns = 0
        if self.gives_tokens:
            self.rows, self.columns = _arrange_tokens(states.shape[1], size, self.patch)
        if (self.rows, self.columns) == (size[0] // self.patch, size[1] // self.patch):
            check_whole_patches(size, self.patch)
        self.measure(size)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = self._run(images)
        states = output.last_hidden_state
        summary = self._summarise(states, output.get("pooler_output"))
        if not self.gives_tokens:
            return summary, states
        if self.rows == 0:
            return summary, summary[:, :, None, None]
        return summary, self.as_grid(states)

    def as_grid(self, tokens: torch.Tensor) -> torch.Tensor:
        """Lay the patches among `tokens` (B, N, C) out as they lie in the image, (B, C, h, w)."""
        patches = tokens[:, -self.rows * self.columns :]
        return patches.transpose(1, 2).unflatten(2, (self.rows, self.columns))

    def _run(self, images: torch.Tensor) -> Any:
        options: dict[str, Any] = {"return_dict": True}
        if "interpolate_pos_encoding" in self.model_arguments:
            options["interpolate_pos_encoding"] = True
        if "noise" in self.model_arguments:  # a masked autoencoder sorts its patches by this
            patches = (images.shape[2] // self.patch) * (images.shape[3] // self.patch)
            options["noise"] = torch.arange(patches, device=images.device).expand(images.shape[0], -1)
        return self.network(pixel_values=self.normalise(images), **options)

    def _summarise(self, states: torch.Tensor, pooled: torch.Tensor | None) -> torch.Tensor:
        channels = states.shape[2] if self.gives_tokens else states.shape[1]
        if pooled is not None and pooled.shape[1:].numel() == channels:
            return pooled.flatten(1)
        if not self.gives_tokens:
            return states.mean(dim=(2, 3))
        has_class_token = 0 < self.rows * self.columns < states.shape[1]
        if has_class_token:
            return states[:, 0]
        return states.mean(dim=1)

    @torch.no_grad()
    def _try_size(self, size: Sequence[int]) -> torch.Tensor:
        """The last hidden state for images of `size`."""
        config: Any = self.network.config
        self.network.eval()
        try:
            states = self._run(trial_images(size)).last_hidden_state
        except Exception as error:  # each model fails in its own way
            message = f"--encoder#size: this {config.model_type} model can't take pictures of size {tuple(size)}"
            if getattr(config, "image_size", None):
                message += f" (it was made for {config.image_size})"
            raise InputError(f"{message}: {error}") from error
        if states.ndim not in (3, 4):
            raise InputError(
                f"expected this {config.model_type} model to give tokens (B, N, C) or a grid (B, C, h, w), "
                f"got {tuple(states.shape)}"
            )
        return states


def plain_config(config: Any) -> dict[str, Any]:
    """The JSON values from which :class:`TransformersEncoder` builds a model.

    Args:
        config: a ``transformers`` config. Its class labels, and the folder that it was read from, are left out.
    """
    values = json.loads(config.to_json_string(use_diff=False))
    for key in ("_name_or_path", "architectures", "id2label", "label2id"):
        values.pop(key, None)
    if "mask_ratio" in values:  # a masked autoencoder has to see every patch
        values["mask_ratio"] = 0.0
    return values


def remove_dense_pooler(model: Any) -> None:
    """Take off a pooler with a dense layer. Most checkpoints have no weights for it, so it would be random.

    Args:
        model: a ``transformers`` model, which is changed.
    """
    pooler = getattr(model, "pooler", None)
    if isinstance(getattr(pooler, "dense", None), nn.Linear):
        model.pooler = None


def _build_model(config: Mapping[str, Any]) -> Any:
    from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(**config), dtype=torch.float32, trust_remote_code=False)
    remove_dense_pooler(model)
    return model


def _per_channel(values: Sequence[float], channels: int) -> list[float]:
    if len(values) == channels:
        return list(values)
    return [sum(values) / len(values)] * channels


def _arrange_tokens(tokens: int, size: Sequence[int], patch: int) -> tuple[int, int]:
    """The rows and columns of the finest grid that `tokens` fill, or (0, 0) if they fill none.

    A hierarchical model halves its grid of patches several times. It either pads an odd side or cuts it.
    """
    stride = patch
    while stride < 2 * max(size):
        padded = (math.ceil(size[0] / stride), math.ceil(size[1] / stride))
        cut = (size[0] // stride, size[1] // stride)
        if math.prod(padded) == tokens:
            return padded
        if math.prod(cut) > 0 and 0 <= tokens - math.prod(cut) <= MAX_EXTRA_TOKENS:
            return cut
        stride *= 2
    return 0, 0

"""How a stage is optimised."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from monai_temporal.networks.encoder import Encoder
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.settings import Settings

OptimizerKind = Callable[..., torch.optim.Optimizer]


def preset_optimizer(groups: list[dict[str, Any]], name: str = "adamw") -> torch.optim.Optimizer:
    """The fused form of the optimiser that a preset names.

    Args:
        groups: PyTorch's groups of parameters, each with its `lr` and `weight_decay`.
        name: ``adamw``, ``adam``, or ``sgd``, which has a momentum of 0.9.

    Example:
        >>> type(preset_optimizer([{"params": [torch.zeros(1)], "lr": 0.1}], "sgd")).__name__
        'SGD'
    """
    if name != "sgd":
        return {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}[name](groups, fused=True)
    sgd = torch.optim.SGD(groups, momentum=0.9, fused=True)
    # Fused SGD leaves its buffers unfilled if a GradScaler skips the first step. Zeros give the same steps.
    for parameter in chain.from_iterable(group["params"] for group in groups):
        sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return sgd


class Schedule(Settings):
    """The optimiser, its learning rate over time, and when to stop. ``docs/settings.md`` explains each field.

    Example:
        >>> Schedule(warmup=0.5).factor(step=0, steps=8)
        0.25
    """

    epochs: NonNegativeInt = 10
    batch_size: PositiveInt = 32
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    warmup: float = Field(default=0.0, ge=0, lt=1)
    """The share of all steps over which the rate rises from zero."""
    cosine: bool = False
    """Whether the rate then falls to zero along a cosine."""
    max_steps: PositiveInt | None = None
    """A cap on the steps of all epochs together. It shortens the epochs."""
    keep_best: bool = True
    """Keep the epoch that validates best, and not the last. With few patients that choice is itself noisy."""
    patience: PositiveInt | None = None
    """Epochs without a better validation loss before training stops and the best is kept."""
    averaging: float = Field(default=0.0, ge=0, lt=1)
    """The decay of a moving average of the weights, which is what gets validated and kept. Zero is off."""
    clip: PositiveFloat | None = None
    """The largest norm of a gradient."""

    def epoch_length(self, batches: int) -> int:
        """The steps of an epoch, for a loader of this many `batches`."""
        if self.max_steps is None:
            return batches
        return min(batches, max(self.max_steps // max(self.epochs, 1), 1))

    def factor(self, step: int, steps: int) -> float:
        """The learning rate's multiplier at `step` (from 0) of `steps`."""
        rising = round(self.warmup * steps)
        if step < rising:
            return (step + 1) / rising
        if not self.cosine:
            return 1.0
        return 0.5 * (1 + math.cos(math.pi * (step - rising) / max(steps - rising, 1)))

    def make_optimizer(
        self, parameters: Iterable[tuple[torch.nn.Parameter, float]], kind: OptimizerKind = preset_optimizer
    ) -> torch.optim.Optimizer:
        """An optimiser for `parameters`, each with its multiple of the learning rate. Vectors get no weight decay.

        `kind` is an optimiser's class, or a partial one. An `lr` or `weight_decay` of its own replaces the schedule's.
        """
        own = getattr(kind, "keywords", {})
        rate = own.get("lr", self.learning_rate)
        decay = own.get("weight_decay", self.weight_decay)
        members: dict[tuple[float, bool], list[torch.nn.Parameter]] = {}
        for parameter, scale in parameters:
            members.setdefault((scale, parameter.ndim > 1), []).append(parameter)
        groups = [
            {"params": group, "lr": rate * scale, "weight_decay": decay * is_matrix}
            for (scale, is_matrix), group in members.items()
        ]
        if getattr(kind, "func", kind) is preset_optimizer:
            return preset_optimizer(groups, own.get("name", self.optimizer))
        try:
            return kind(groups)
        except (TypeError, ValueError) as error:
            raise InputError(f"--optimizer can't be built: {error}") from None


class EncoderSchedule(Schedule):
    """A schedule for a network that stands on a pretrained encoder."""

    trainable_blocks: NonNegativeInt | None = None
    """How many of the encoder's last blocks learn. None is the whole encoder."""
    encoder_rate: PositiveFloat = 1.0
    """The last block's multiple of the learning rate."""
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    """The factor by which that multiple falls with each block towards the input."""

    def rates(self, network: torch.nn.Module, encoder: Encoder | None) -> Iterator[tuple[torch.nn.Parameter, float]]:
        """The trainable parameters of `network`, which holds `encoder`, with their multiples of the learning rate."""
        scales = dict(encoder.rates(self.encoder_rate, self.layer_decay)) if encoder else {}
        return ((p, scales.get(p, 1.0)) for p in network.parameters() if p.requires_grad)

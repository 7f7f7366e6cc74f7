"""How a stage is optimised."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from monai_temporal.networks.encoder import Encoder
from monai_temporal.utils.settings import Settings


class Schedule(Settings):
    """The optimiser, its learning rate over time, and when to stop."""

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
        return batches if self.max_steps is None else min(batches, max(self.max_steps // max(self.epochs, 1), 1))

    def factor(self, step: int, steps: int) -> float:
        """The learning rate's multiplier at `step` (from 0) of `steps`."""
        rising = round(self.warmup * steps)
        if step < rising:
            return (step + 1) / rising
        return 0.5 * (1 + math.cos(math.pi * (step - rising) / max(steps - rising, 1))) if self.cosine else 1.0

    def make_optimizer(self, parameters: Iterable[tuple[torch.nn.Parameter, float]]) -> torch.optim.Optimizer:
        """An optimiser for parameters, each with its multiple of the learning rate. Vectors get no weight decay."""
        groups: dict[tuple[float, bool], list[torch.nn.Parameter]] = {}
        for parameter, scale in parameters:
            groups.setdefault((scale, parameter.ndim > 1), []).append(parameter)
        options: list[dict[str, Any]] = [
            {"params": members, "lr": self.learning_rate * scale, "weight_decay": self.weight_decay * decays}
            for (scale, decays), members in groups.items()
        ]
        if self.optimizer == "sgd":
            sgd = torch.optim.SGD(options, momentum=0.9, fused=True)
            # Fused SGD leaves its buffers unfilled if a GradScaler skips the first step. Zeros give the same steps.
            for parameter in chain.from_iterable(groups.values()):
                sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
            return sgd
        return (torch.optim.AdamW if self.optimizer == "adamw" else torch.optim.Adam)(options, fused=True)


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

"""Early stopping that keeps the best weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events
from torch import nn


class BestEpochHandler:
    """Validate after each epoch, remember the best weights, and stop after `patience` epochs without better.

    Args:
        network: the network whose weights are validated and kept.
        validate: gives the network's validation loss.
        patience: None trains to the end and still keeps the best epoch.

    Example:
        >>> losses = iter([0.9, 0.5, 0.6, 0.7, 0.1])
        >>> handler = BestEpochHandler(nn.Identity(), lambda network: next(losses), patience=2)
        >>> engine = Engine(lambda engine, batch: None)
        >>> handler.attach(engine)
        >>> engine.run([0], max_epochs=5).epoch
        4
        >>> handler.best["epoch"]
        2
    """

    def __init__(self, network: nn.Module, validate: Callable[[nn.Module], float], patience: int | None) -> None:
        self.network = network
        self.validate = validate
        self.patience = patience
        self.best: dict[str, Any] = {"loss": math.inf, "epoch": 0, "weights": None}

    def attach(self, engine: Engine) -> None:
        """Validate after each of `engine`'s epochs."""
        engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        loss: Any = idist.broadcast(self.validate(self.network))  # ranks must agree on when to stop
        engine.state.metrics["val_loss"] = loss
        if loss < self.best["loss"]:
            weights = {name: value.detach().clone() for name, value in self.network.state_dict().items()}
            self.best = {"loss": loss, "epoch": engine.state.epoch, "weights": weights}
        if self.out_of_patience(engine.state.epoch):
            engine.terminate()

    def out_of_patience(self, epoch: int) -> bool:
        """Whether `epoch`, counted from 1, is `patience` or more past the best one."""
        return self.patience is not None and epoch - self.best["epoch"] >= self.patience

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state

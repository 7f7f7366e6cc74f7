"""A checkpoint after every epoch, so that a killed training goes on where it was."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.weights import is_intact, load_tensors, save_tensors

logger = logging.getLogger(__name__)


class ResumeHandler:
    """Save `parts` (anything with a state dictionary) to `path` after each epoch, and restore them when attached.

    Attach it last, so that it saves what the other handlers did in that epoch. A damaged file restores nothing.

    Args:
        path: the checkpoint's file.
        parts: objects with ``state_dict`` and ``load_state_dict``, by name.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from torch import nn
        >>> parts = {"network": nn.BatchNorm1d(2)}
        >>> first = Engine(lambda engine, batch: None)
        >>> second = Engine(lambda engine, batch: None)
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder) / "checkpoint.pt"
        ...     ResumeHandler(path, parts).attach(first)
        ...     state = first.run([0], max_epochs=2)
        ...     ResumeHandler(path, parts).attach(second)
        >>> second.state.epoch
        2
    """

    def __init__(self, path: Path, parts: Mapping[str, Any]) -> None:
        self.path = path
        self.parts = parts

    def attach(self, engine: Engine) -> None:
        """Restore the parts and `engine`'s epoch now, and save them after each of its epochs."""
        if is_intact(self.path):
            saved = load_tensors(self.path)
            for name, part in self.parts.items():
                if saved[name]:  # a disabled GradScaler saves nothing, and an enabled one refuses to load that
                    part.load_state_dict(saved[name])
            engine.state.epoch = saved["epoch"]
            engine.state.iteration = saved["iteration"]
        elif self.path.exists() and is_writer():
            logger.warning("The checkpoint %s is damaged, so that stage starts again.", self.path)
        if is_writer():
            engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        states = {name: part.state_dict() for name, part in self.parts.items()}
        save_tensors(states | {"epoch": engine.state.epoch, "iteration": engine.state.iteration}, self.path)

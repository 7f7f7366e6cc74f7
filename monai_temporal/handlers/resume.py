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
    """

    def __init__(self, path: Path, parts: Mapping[str, Any]) -> None:
        self.path, self.parts = path, parts

    def attach(self, engine: Engine) -> None:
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

"""A progress bar over all of a training's epochs."""

from __future__ import annotations

import sys
from typing import Any

from ignite.engine import Engine, Events
from tqdm import tqdm

from monai_temporal.utils.ranks import is_writer


def progress_bar(description: str, total: int, **options: Any) -> tqdm:
    """A bar with the time left. Short jobs show none, and a log file gets a line each half minute.

    Args:
        description: the words in front of the bar.
        total: the number of steps.
        options: further arguments of ``tqdm``.
    """
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=description,
        total=total,
        delay=2,
        mininterval=interval,
        maxinterval=30,
        miniters=1,
        leave=False,
        disable=not is_writer(),
        **options,
    )


class ProgressHandler:
    """Show the steps done, the time left and the last epoch's losses.

    Args:
        description: the words in front of the bar.

    Example:
        >>> engine = Engine(lambda engine, batch: None)
        >>> ProgressHandler("classifier").attach(engine)
        >>> engine.run([0, 1, 2], max_epochs=2).iteration
        6
    """

    def __init__(self, description: str) -> None:
        self.description = description

    def attach(self, engine: Engine) -> None:
        """Show a bar while `engine` runs."""
        engine.add_event_handler(Events.STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.bar.update())
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._show_losses)
        engine.add_event_handler(Events.COMPLETED, lambda: self.bar.close())

    def _open(self, engine: Engine) -> None:
        state: Any = engine.state
        self.bar = progress_bar(self.description, state.max_epochs * state.epoch_length, initial=state.iteration)

    def _show_losses(self, engine: Engine) -> None:
        self.bar.set_postfix(engine.state.metrics, refresh=False)

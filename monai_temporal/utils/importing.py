"""A quicker start. MONAI imports all that it can use, which makes a million objects and hardly any garbage."""

from __future__ import annotations

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    """A block in which Python doesn't search for garbage. Those searches take a third of MONAI's import.

    Example:
        >>> with without_collecting():
        ...     gc.isenabled()
        False
    """
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            if not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()  # The new objects now count as old ones, which are seldom searched.
            gc.enable()


def import_monai_for_good() -> None:
    """Import MONAI, and keep all that exists by then out of later searches, such as those at exit.

    That suits a command, whose process is its own. In a user's program it would keep their garbage for ever.
    """
    if "monai" in sys.modules:
        return
    with without_collecting():
        importlib.import_module("monai")
        gc.freeze()

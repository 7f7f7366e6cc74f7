"""Work that is done once: each stage's files lie in a folder named by a hash of all that they depend on."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import ignite.distributed as idist
from filelock import FileLock

from monai_temporal.utils.files import digest, file_digest, read_json, write_json
from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.weights import is_intact

logger = logging.getLogger(__name__)
_KEY_VERSION = "0.1.0"
"""Part of every stage's key. Changing it discards the work in all existing run folders."""


class Stages:
    """The stages under `root`. Several runs may share it.

    A finished stage has a file ``done`` with the checksums of its results, which a full disk or a power cut can damage.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._checked: set[Path] = set()

    def run(self, name: str, inputs: Any, make: Callable[[Path], Any], *, together: bool = False) -> Path:
        """The stage's folder, which `make` fills unless it is done and whole. An unfinished one keeps its checkpoint.

        Args:
            inputs: plain values that hold everything on which the result depends.
            together: every rank of ``torchrun`` calls `make`. Otherwise the others wait for the writer.
        """
        folder = self.root / f"{name}-{digest(_KEY_VERSION, inputs)}"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock") if is_writer() else nullcontext():
            if is_writer() and folder not in self._checked:
                _clear_if_damaged(folder)
                self._checked.add(folder)
            if idist.broadcast(float((folder / "done").exists())):
                return folder
            if together or is_writer():
                make(folder)
            if is_writer():
                write_json(folder / "done", _checksums(folder))
                (folder / "checkpoint.pt").unlink(missing_ok=True)
            idist.barrier()
        return folder


def _results(folder: Path) -> list[Path]:
    """What a stage made. Hidden files are those that a killed writer or a file browser left."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return [path for path in files if path.name not in ("done", "lock", "checkpoint.pt")]


def _checksums(folder: Path) -> dict[str, str]:
    return {path.name: file_digest(path) for path in _results(folder)}


def _is_whole(folder: Path) -> bool:
    try:
        recorded = read_json(folder / "done")
    except ValueError:  # without checksums, only files of tensors and JSON can vouch for themselves
        return bool(results := _results(folder)) and all(map(_vouches_for_itself, results))
    return recorded.items() <= _checksums(folder).items()


def _vouches_for_itself(path: Path) -> bool:
    if path.suffix != ".json":
        return path.suffix == ".pt" and is_intact(path)
    try:
        read_json(path)
    except ValueError:
        return False
    return True


def _clear_if_damaged(folder: Path) -> None:
    if (folder / "done").exists() and not _is_whole(folder):
        logger.warning("The files in %s are damaged or can't be verified, so that stage starts again.", folder)
        for path in (folder / "done", *_results(folder)):
            path.unlink()

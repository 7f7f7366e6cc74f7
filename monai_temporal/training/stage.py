"""Work that is done once: each stage's files lie in a folder named by a hash of all that they depend on."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import ignite.distributed as idist
import numpy as np
import torch
from filelock import FileLock
from monai.inferers import Inferer
from torch.utils.data import DataLoader

from monai_temporal.data.batches import Batch, batch_loader
from monai_temporal.engines.parts import Parts
from monai_temporal.utils.files import digest, file_digest, read_json, write_json
from monai_temporal.utils.ranks import is_writer
from monai_temporal.utils.weights import is_intact

T = TypeVar("T")
logger = logging.getLogger(__name__)
_REMEMBERED = 8
_KEY_VERSION = "0.1.0"
"""Part of every stage's key. Changing it discards the work in all existing run folders."""


class StageStore:
    """The stages' folders under `root`. Several runs may share it.

    A finished stage has a file ``done`` with the checksums of its results, which a full disk or a power cut can damage.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._checked: set[Path] = set()
        self._remembered: dict[str, dict[str, Any]] = defaultdict(dict)

    def folder(self, name: str, inputs: Any, make: Callable[[Path], Any], *, together: bool = False) -> Path:
        """A stage's folder, which `make` fills unless it is done and whole. An unfinished one keeps its checkpoint.

        Args:
            name: the kind of stage.
            inputs: plain values that hold everything on which the result depends.
            make: writes the stage's files into the folder.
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

    def remember(self, kind: str, inputs: Any, compute: Callable[[], T]) -> T:
        """What `compute` gives for these `inputs`. The last few of each `kind` stay in memory, for other folds."""
        kept = self._remembered[kind]
        key = digest(inputs)
        kept[key] = kept.pop(key) if key in kept else compute()
        if len(kept) > _REMEMBERED:
            del kept[next(iter(kept))]
        return kept[key]


@dataclass(frozen=True)
class Setup:
    """Where and how a stage runs. It holds nothing of the cohort."""

    store: StageStore
    device: torch.device
    seed: int
    fold: str = ""
    """The fold's name, where a run has several."""
    handlers: Sequence[Any] = ()
    inferer: Inferer | None = None

    def trainer_options(self, title: str, folder: Path | None, parts: Parts) -> dict[str, Any]:
        """The arguments that every :class:`StageTrainer` takes."""
        return {
            "device": self.device,
            "seed": self.seed,
            "name": f"fold {self.fold}: {title}" if self.fold else title,
            "folder": folder,
            "optimizer": parts.optimizer,
            "inferer": self.inferer,
            "handlers": self.handlers,
        }

    def batches(self, count: int, fetch: Callable[[np.ndarray], Batch], batch_size: int) -> DataLoader:
        """Shuffled batches of `count` samples."""
        return batch_loader(count, fetch, batch_size=batch_size, training=True, pin=self.device.type == "cuda")


class Stage(ABC, Generic[T]):
    """A piece of training that is done once for its inputs. It is handed what it needs, and never the whole run."""

    name: ClassVar[str]
    """Begins the name of its folder."""
    setup: Setup

    @abstractmethod
    def inputs(self) -> list[Any]:
        """Plain values that hold everything on which the result depends."""

    @abstractmethod
    def make(self, folder: Path) -> None:
        """Do the work, and write its files into `folder`. Every rank of ``torchrun`` calls this."""

    @abstractmethod
    def result(self, folder: Path) -> T:
        """What those files hold."""

    def run(self) -> T:
        return self.result(self.setup.store.folder(self.name, self.inputs(), self.make, together=True))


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

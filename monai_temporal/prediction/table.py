"""``predictions.csv`` of any length, and what a command says of it."""

from __future__ import annotations

import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from monai_temporal.prediction.folder import TABLE
from monai_temporal.prediction.sorted_table import SortedTable
from monai_temporal.utils.errors import InputError

logger = logging.getLogger(__name__)
_SCRATCH = ".merging"


class PredictionTable:
    """``predictions.csv``, from parts of its rows. Use it in a ``with`` block.

    Args:
        folder: the output folder.
        keep: also hold the rows in memory, for :attr:`whole`.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder, PredictionTable(Path(folder), keep=True) as table:
        ...     table.add(pd.DataFrame({"image": ["b", "a"], "error": ""}), films=np.array([1, 0]))
        ...     table.whole["image"].tolist()
        ['a', 'b']
    """

    def __init__(self, folder: Path, *, keep: bool) -> None:
        self.folder = folder
        self.scratch = folder / _SCRATCH
        """A folder for working files, which goes at the end of the block."""
        self.keep = keep
        self._parts: list[pd.DataFrame] = []
        self._rows = 0
        self._errors = 0
        self._reason = ""

    def __enter__(self) -> PredictionTable:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        self._sorted = SortedTable(self.scratch / TABLE)
        return self

    def __exit__(self, *_: object) -> None:
        self._sorted.close()
        shutil.rmtree(self.scratch)

    def add(self, part: pd.DataFrame, films: np.ndarray) -> None:
        """Take some of the rows.

        Args:
            part: has the same columns as every other part.
            films: for each of its rows, the place of the film in the manifest.
        """
        self._sorted.add(part, films)
        errors = part["error"][part["error"] != ""]
        self._rows += len(part)
        self._errors += len(errors)
        if len(errors) and not self._reason:
            self._reason = errors.iloc[0]
        if self.keep:
            self._parts.append(part.set_axis(films))

    def write(self) -> None:
        """Write the rows in the manifest's order."""
        self._sorted.write(self.folder / TABLE)

    @property
    def whole(self) -> pd.DataFrame:
        """The same rows, if they were kept."""
        return pd.concat(self._parts).sort_index(kind="stable", ignore_index=True).infer_objects()

    def report(self, result: str) -> None:
        """Log how many rows got a `result`, such as a mask. If none did, the command has failed."""
        path = self.folder / TABLE
        if self._errors == self._rows:
            raise InputError(f"no film got a {result}: {self._reason}. {path} has each reason.")
        logger.info("%d %ss, %d files not used: %s", self._rows - self._errors, result, self._errors, path)

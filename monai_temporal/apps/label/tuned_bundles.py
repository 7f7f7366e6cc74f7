"""The fine-tuned forms of a served bundle, and which of them is in use."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from monai_temporal.bundle.reader import CALIBRATION, WEIGHTS, Bundle
from monai_temporal.reporting.fine_tuning import RECORD
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest, file_digest, read_json, write_json


class TunedBundles:
    """They are numbered from 1, and 0 is the bundle itself. Training has its own process, so the disk is asked.

    Args:
        base: the served bundle's folder. It is never changed.
        work: the server's folder.
    """

    def __init__(self, base: Path, work: Path) -> None:
        self.base = base
        models = Bundle.open(base).models
        self.folder = (
            work.absolute() / "bundles" / digest(file_digest(models / WEIGHTS), file_digest(models / CALIBRATION))
        )
        self._choice = self.folder / "in_use.json"

    @property
    def numbers(self) -> list[int]:
        """Those that there are, in order."""
        return [0, *sorted(int(path.name) for path in self.folder.glob("[0-9]*") if path.name.isdecimal())]

    @property
    def in_use(self) -> int:
        """The number that was chosen. A folder from before there was a choice has its newest in use."""
        if not self._choice.exists():
            return self.numbers[-1]
        chosen = read_json(self._choice)["number"]
        return chosen if self.root(chosen).is_dir() else 0

    def use(self, number: int) -> None:
        """Predict with the bundle of this `number` from now on."""
        if number not in self.numbers:
            raise InputError(f"expected one of the models {self.numbers}, got {number!r}")
        write_json(self._choice, {"number": number})

    def root(self, number: int) -> Path:
        """The folder of the bundle of this `number`."""
        return self.folder / str(number) if number else self.base

    def remarks_file(self, number: int) -> Path:
        """Holds what is said of that bundle's films by name, which must not travel with the bundle."""
        return self.folder / f"remarks-{number}.json"

    def record(self, number: int) -> dict[str, Any]:
        """The ``docs/fine_tuning.json`` of the bundle of this `number`, with its folder and those remarks."""
        if not number:
            return {}
        files = [self.root(number) / "docs" / RECORD, self.remarks_file(number)]
        record = {"number": number, "bundle": str(self.root(number))}
        for path in files:
            if path.exists():
                record |= read_json(path)
        return record

"""The standing of a bundle's models, in every format version."""

from __future__ import annotations

from pathlib import Path

from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.standing import Standing


def read_standing(models: Path) -> Standing:
    """The standing of the single-film model whose weights are in the folder `models`."""
    if (models / "standing.json").exists():
        return Standing.load(models / "standing.json")
    return Standing(calibrated=Calibration.load(models / "calibration.json").rows > 0)


def read_history_standing(models: Path) -> Standing:
    """The standing of the history model whose weights are in the folder `models`."""
    if (models / "history_standing.json").exists():
        return Standing.load(models / "history_standing.json")
    return Standing(calibrated=True)

"""The standing of a bundle's models, in every format version."""

from __future__ import annotations

import math
import re
from pathlib import Path

from monai_temporal.metrics.bootstrap import ENOUGH, Estimate, without_interval
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.standing import Standing
from monai_temporal.utils.files import read_json, write_json
from monai_temporal.workflows.options import FORMAT_VERSION

STANDING = "standing.json"
HISTORY_STANDING = "history_standing.json"
_SUMMARY = re.compile(r"^(AUC|Quadratic kappa) (\S+) \((\S+) to (\S+)\) from a single image, on (\d+) patients", re.M)
_TABLE = re.compile(r"test split, ([\d,]+) knees.*?\| Quadratic kappa \| (\S+) \((\S+) to (\S+)\)", re.S)


def read_standing(models: Path) -> Standing:
    """The standing of the single-film model whose weights are in the folder `models`."""
    if (models / STANDING).exists():
        return Standing.load(models / STANDING)
    card = models.parent / "docs" / "README.md"
    calibrated = Calibration.load(models / "calibration.json").is_calibrated
    return _from_card(card.read_text(encoding="utf-8") if card.exists() else "", calibrated)


def read_history_standing(models: Path) -> Standing:
    """The standing of the history model whose weights are in the folder `models`. Format version 1 kept no figure."""
    if (models / HISTORY_STANDING).exists():
        return Standing.load(models / HISTORY_STANDING)
    return Standing(calibrated=Calibration.load(models / "history_calibration.json").is_calibrated)


def mark_format(bundle: Path) -> None:
    """Give a copy of a bundle this release's format version, since this release is about to write into it."""
    path = bundle / "configs" / "metadata.json"
    write_json(path, read_json(path) | {"format_version": FORMAT_VERSION})


def _from_card(card: str, calibrated: bool) -> Standing:
    """Format version 1 kept a model's figures in its card alone, with intervals that ignored the training."""
    if "## Fine-tuning" in card:  # the figures are of the model before that
        return Standing(calibrated)
    if shipped := _TABLE.search(card):
        value, low, high = map(float, shipped.groups()[1:])
        patients = int(shipped[1].replace(",", "")) // 2
        figure = Estimate(value=value, low=low, high=high)
        return Standing(calibrated, "quadratic_kappa", figure, patients, "the OAI's test split")
    if not (summary := _SUMMARY.search(card)):
        return Standing(calibrated)
    metric = "auc" if summary[1] == "AUC" else "quadratic_kappa"
    value, low, high = map(float, summary.groups()[1:4])
    folds = re.search(r"from (\d+)-fold cross-validation", card)
    widening = math.sqrt(1 + int(folds[1]) / (int(folds[1]) - 1)) if folds else 1.0
    figure = Estimate(value=value, low=value - widening * (value - low), high=min(value + widening * (high - value), 1))
    rarest = re.search(r"its rarest class has (\d+) scored patients", card)
    if metric == "auc" and rarest and int(rarest[1]) < ENOUGH:
        figure = without_interval(value)
    return Standing(calibrated, metric, figure, int(summary[5]), "its own cohort")

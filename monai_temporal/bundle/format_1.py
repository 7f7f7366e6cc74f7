"""Migrations from format version 1."""

from __future__ import annotations

import inspect
import math
import re
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_temporal.metrics.bootstrap import ENOUGH, Estimate, without_interval
from monai_temporal.metrics.standing import Standing
from monai_temporal.utils.files import shipped_bundle

_SUMMARY = re.compile(r"^(AUC|Quadratic kappa) (\S+) \((\S+) to (\S+)\) from a single image, on (\d+) patients", re.M)
_TABLE = re.compile(r"test split, ([\d,]+) knees.*?\| Quadratic kappa \| (\S+) \((\S+) to (\S+)\)", re.S)


def standing_from_card(card: str, calibrated: bool) -> Standing:
    """Version 1 kept a model's figures in its `card` alone, with intervals that ignored the training."""
    if "## Fine-tuning" in card:  # the figures are of the model before that
        return Standing(calibrated)
    if shipped := _TABLE.search(card):
        value, low, high = map(float, shipped.groups()[1:])
        patients = int(shipped[1].replace(",", "")) // 2
        figure = Estimate(value=value, low=low, high=high)
        return Standing(calibrated, "quadratic_kappa", figure, patients, "the OAI's test split", chance=0.0)
    summary = _SUMMARY.search(card)
    if summary is None:
        return Standing(calibrated)
    value, low, high = map(float, summary.groups()[1:4])
    folds = re.search(r"from (\d+)-fold cross-validation", card)
    widening = math.sqrt(1 + int(folds[1]) / (int(folds[1]) - 1)) if folds else 1.0
    figure = Estimate(value=value, low=value - widening * (value - low), high=min(value + widening * (high - value), 1))
    if summary[1] != "AUC":
        return Standing(calibrated, "quadratic_kappa", figure, int(summary[5]), "its own cohort", chance=0.0)
    rarest = re.search(r"its rarest class has (\d+) scored patients", card)
    if rarest and int(rarest[1]) < ENOUGH:
        figure = without_interval(value)
    return Standing(calibrated, "auc", figure, int(summary[5]), "its own cohort")


def upgraded_config(values: dict[str, Any], name: str, pipeline: dict[str, Any]) -> dict[str, Any]:
    """A version 1 training config held values alone. This lays them over today's config of the same `name`.

    Args:
        values: that config, with any changes.
        name: such as ``train.yaml``.
        pipeline: the ``pipeline.yaml`` beside it, which held the defaults. Empty for the lung segmenter's.
    """
    if not pipeline:
        template = "lung_segmentation"
    elif "text" in pipeline:
        template = "knee_kl_text_classification"
    else:
        template = "covid_outcome_classification" if pipeline["anatomy"] == "chest" else "knee_kl_classification"
    config = ConfigParser.load_config_file(shipped_bundle(template) / "configs" / name)
    defaults = {} if name == "calibrate.yaml" else pipeline
    for key, value in (*defaults.items(), *values.items()):
        if key in ("imports", "run"):
            continue
        is_section = isinstance(value, dict) and isinstance(config.get(key), dict) and key != "definitions"
        config[key] = config[key] | value if is_section else value
    return config


def calling_workflow() -> ConfigWorkflow:
    """The workflow whose version 1 config has called us.

    Such a config passes no argument, and MONAI gives an expression no reference to its parser, so the call stack is
    the only place to find it. Later configs hand over the objects that they build.
    """
    frame = inspect.currentframe()
    while frame is not None:
        workflow = frame.f_locals.get("self") if frame.f_code.co_name == "run" else None
        if isinstance(workflow, ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise RuntimeError("this function is meant to be called from the `run` section of a bundle's config")

"""Metrics in words."""

from __future__ import annotations

from monai_temporal.metrics.bootstrap import Estimate

METRIC_NAMES = {
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "f1": "F1",
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "balanced_accuracy": "balanced accuracy",
    "kappa": "kappa",
    "quadratic_kappa": "quadratic kappa",
    "mae": "MAE",
    "auc_1_2": "AUC(1,2)",
    "auc_2_3": "AUC(2,3)",
    "macro_precision": "macro-precision",
    "macro_f1": "macro-F1",
    "calibration_error": "calibration error",
}


def metric_name(metric: str) -> str:
    """A metric's key in words."""
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def with_interval(figure: Estimate | None, *, signed: bool = False) -> str:
    """A figure and its 95% interval.

    Example:
        >>> with_interval({"value": 0.02, "low": -0.01, "high": 0.05}, signed=True)
        '+0.020 (-0.010 to +0.050)'
    """
    if figure is None or figure["value"] is None:
        return "undefined"
    style = "+.3f" if signed else ".3f"
    if figure["low"] is None:
        return f"{figure['value']:{style}} (no interval)"
    return f"{figure['value']:{style}} ({figure['low']:{style}} to {figure['high']:{style}})"

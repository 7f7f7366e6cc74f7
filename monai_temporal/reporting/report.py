"""``report.html``: one page that needs no other file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from monai_temporal.metrics.scores import Predictions
from monai_temporal.networks.snapshot import SingleFilmNetwork
from monai_temporal.reporting.figures import Scored
from monai_temporal.reporting.pages import render
from monai_temporal.targets import Target
from monai_temporal.visualize import plots
from monai_temporal.visualize.overlay import colour_overlay
from monai_temporal.visualize.saliency import grad_cam

Picture = tuple[str, Any]
"""A caption and its figure."""
_CASES = 3


@dataclass(frozen=True, eq=False)
class Insight:
    """What a report shows of the inside of one model, or of one fold's."""

    predictions: Predictions
    """That model's, from which the cases are picked."""
    films: Any
    """Gives the network's input as uint8 (B, 1, S, S) for positions in those predictions."""
    networks: Mapping[str, SingleFilmNetwork]
    """Each draws a row of heat maps, under its title."""
    pictures: Iterable[Picture] = field(default_factory=list)
    fold: str = ""


def render_report(
    scored: Scored, figures: Mapping[str, Any], insight: Insight, without_series: Predictions | None = None
) -> str:
    """The page.

    Args:
        scored: the held-out predictions.
        figures: the content of ``metrics.json``.
        insight: into the model.
        without_series: the same patients' predictions from a model that learnt from no series, if there is one.
    """
    sections = {"performance": _performance(scored, without_series), "inside": insight.pictures}
    return render(
        "report.html",
        m={"folds": [], "series": {}} | dict(figures),
        task=scored.task,
        shown_fold=insight.fold,
        plots={name: [(text, plots.data_uri(figure)) for text, figure in found] for name, found in sections.items()},
        cases=_cases(scored.task, insight),
    )


def _performance(scored: Scored, without_series: Predictions | None) -> Iterator[Picture]:
    pooled = scored.predictions
    curves = scored.task.curves(pooled)
    if without_series and len(curves) == 1:
        (with_series,) = curves.values()
        (without,) = scored.task.curves(without_series).values()
        curves = {"with series": with_series, "without": without}
    curves = {name: (positive, risk) for name, (positive, risk) in curves.items() if 0 < positive.mean() < 1}
    if curves:
        ranked = {name: (positive, pooled.ranks(risk)) for name, (positive, risk) in curves.items()}
        caption = "ROC. Patients are ranked within their fold." if len(scored.folds) > 1 else "ROC."
        yield caption, plots.roc_plot(ranked)
        yield "Precision and recall. A dotted line is chance.", plots.precision_recall_plot(ranked)
        yield "Calibration, in groups of equal size.", plots.calibration_plot(curves)
    yield "Confusion, shaded by the share of each row.", plots.confusion_plot(pooled, scored.task.class_names)


def _cases(task: Target, insight: Insight) -> dict[str, Any]:
    """Heat maps of the right and of the wrong predictions that gave disease the highest probability."""
    found = insight.predictions
    order = np.argsort(-found.probabilities[:, task.first_ill :].sum(axis=1), kind="stable")
    right = (found.decisions == found.labels)[order]
    picked = np.concatenate([order[right][:_CASES], order[~right][:_CASES]])
    films = insight.films(picked) / 255
    heat = {"input": torch.zeros_like(films[:, 0])}
    for title, network in insight.networks.items():
        device = next(network.parameters()).device
        heat[title] = grad_cam(network.requires_grad_(False), films.to(device), task.evidence).cpu()
    rows = {
        title: [
            plots.data_uri(colour_overlay(film[0].numpy(), one.numpy())) for film, one in zip(films, maps, strict=True)
        ]
        for title, maps in heat.items()
    }
    columns = [
        {
            "patient": found.patients[at],
            "label": task.class_names[found.labels[at]],
            "prediction": task.class_names[found.decisions[at]],
            "probability": found.probabilities[at, found.decisions[at]],
        }
        for at in picked
    ]
    return {"columns": columns, "rows": rows}

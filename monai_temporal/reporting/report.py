"""``report.html``: one page that needs no other file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from monai_temporal.metrics.scores import Predictions
from monai_temporal.utils.files import read_json
from monai_temporal.visualize import plots
from monai_temporal.visualize.overlay import colour_overlay
from monai_temporal.visualize.saliency import grad_cam
from monai_temporal.workflows.cross_validation import FoldScores, held_out
from monai_temporal.workflows.films import film_reader
from monai_temporal.workflows.pages import render
from monai_temporal.workflows.study import Study
from monai_temporal.workflows.text import description_vectors

Picture = tuple[str, Any]
"""A caption and its figure."""
_TSNE_ROWS, _CASES = 600, 3


def render_report(study: Study, metrics: dict[str, Any]) -> str:
    run = study.run
    names = ["no", "yes"] if run.options.classes == 2 else [f"KL {grade}" for grade in range(run.options.classes)]
    shown = next((number for number, fold in enumerate(study.scores) if fold.model.taught), 0)
    models = {"the model": study.scores[shown]}
    if study.baseline:
        models = {"with series": study.scores[shown], "without series": study.baseline[shown]}
    sections = {"performance": _performance(study, names), "inside": _inside(study, models, names)}
    return render(
        "report.html",
        m=metrics,
        metric=run.options.metric,
        class_names=names,
        shown_fold=study.scores[shown].model.fold.name,
        plots={
            name: [(caption, plots.data_uri(figure)) for caption, figure in found] for name, found in sections.items()
        },
        cases=_cases(study, models, names),
    )


def _performance(study: Study, names: list[str]) -> Iterator[Picture]:
    pooled = held_out(study.run, study.scores)
    if len(names) > 2:
        shown = {f"KL {grade} or more": (pooled, grade) for grade in range(1, len(names))}
    elif study.baseline:
        shown = {"with series": (pooled, 1), "without": (held_out(study.run, study.baseline), 1)}
    else:
        shown = {"the model": (pooled, 1)}
    curves = {name: _at_least(*source) for name, source in shown.items()}
    if curves := {name: curve for name, curve in curves.items() if 0 < curve[0].mean() < 1}:
        ranked = {name: (positive, pooled.ranks(risk)) for name, (positive, risk) in curves.items()}
        yield "ROC." + " Patients are ranked within their fold." * (len(study.scores) > 1), plots.roc_plot(ranked)
        yield "Precision and recall. A dotted line is chance.", plots.precision_recall_plot(ranked)
        yield "Calibration, in groups of equal size.", plots.calibration_plot(curves)
    yield "Confusion, shaded by the share of each row.", plots.confusion_plot(pooled, names)


def _at_least(predictions: Predictions, grade: int) -> tuple[np.ndarray, np.ndarray]:
    return predictions.labels >= grade, predictions.probabilities[:, grade:].sum(axis=1)


def _inside(study: Study, models: dict[str, FoldScores], names: list[str]) -> Iterator[Picture]:
    run, model = study.run, next(iter(models.values())).model
    for title, scores in models.items():
        some = slice(None, None, 1 + len(scores.rows) // _TSNE_ROWS)
        if scores.embeddings is not None and len(scores.rows) >= 5:
            figure = plots.tsne_plot(scores.embeddings[some], run.labels(scores.rows)[some], names)
            line = " A linear head's lie on a line." * (len(names) == 2 and not run.method.recalibration.hidden)
            yield f"t-SNE of held-out images' embeddings: {title}.{line}", figure
    if (distances := model.fitted.folder / "distances.json").exists():
        caption = "Distance from a training patient's first image to series, during recalibration."
        caption += " No alignment loss draws them together here." * (run.method.recalibration.alignment == "none")
        yield caption, plots.distance_plot(read_json(distances))
    if model.teaching:
        caption = "The temporal network's attention over training patients' visits (and the number of series)."
        yield caption, plots.attention_plot(model.teaching.attention.numpy())
    if run.method.text.form in ("fusion", "descriptions"):
        yield (
            "PCA of the descriptions' embeddings.",
            plots.text_plot(description_vectors(run.method.text).numpy(), names),
        )


def _cases(study: Study, models: dict[str, FoldScores], names: list[str]) -> dict[str, Any]:
    """Heat maps of the right and of the wrong predictions that gave disease the highest probability."""
    run, first = study.run, next(iter(models.values()))
    found = held_out(run, [first])
    order = np.argsort(-_at_least(found, len(names) // 2)[1], kind="stable")
    right = (found.decisions == found.labels)[order]
    picked = np.concatenate([order[right][:_CASES], order[~right][:_CASES]])
    films = film_reader(run, first.model.fitted.finish)(first.rows[picked]) / 255
    pictures = {"input": [colour_overlay(film, np.zeros_like(film)) for film in films[:, 0].numpy()]}
    for title, scores in models.items():
        heat = grad_cam(scores.model.fitted.network().requires_grad_(False), films).numpy()
        pictures[title] = [colour_overlay(*pair) for pair in zip(films[:, 0].numpy(), heat, strict=True)]
    columns = [
        {
            "patient": found.patients[at],
            "label": names[found.labels[at]],
            "prediction": names[found.decisions[at]],
            "probability": found.probabilities[at, found.decisions[at]],
        }
        for at in picked
    ]
    return {"columns": columns, "rows": {title: list(map(plots.data_uri, row)) for title, row in pictures.items()}}

"""A study as ``metrics.json`` and ``predictions.csv``."""

from __future__ import annotations

import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from monai_temporal import __version__
from monai_temporal.metrics.bootstrap import Estimate, estimate, has_enough_patients, without_interval
from monai_temporal.metrics.calibration import COVERAGE
from monai_temporal.metrics.names import METRIC_NAMES, with_interval
from monai_temporal.metrics.scores import Predictions, scores
from monai_temporal.metrics.standing import Standing
from monai_temporal.workflows.cross_validation import FoldScores, held_out, validated
from monai_temporal.workflows.encoders import hub_revisions
from monai_temporal.workflows.film_model import prediction_columns
from monai_temporal.workflows.flow import cohort_notes, patient_flow, scored_rows
from monai_temporal.workflows.options import FORMAT_VERSION
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.shortcuts import shortcut_baselines, shortcut_notes
from monai_temporal.workflows.study import Study
from monai_temporal.workflows.verdict import series_effect

_AGE_BANDS = {"under 40": 0, "40 to 59": 40, "60 to 74": 60, "75 and over": 75}
_MOST_GROUPS = 8


def evaluate(study: Study) -> dict[str, Any]:
    run = study.run
    pooled = held_out(run, study.scores)
    figures = estimate(pooled)
    flow = patient_flow(run)
    shortcuts = shortcut_baselines(run)
    standing = Standing.measured(pooled, _scored_cohort(run), calibrated=study.calibration.is_calibrated)
    history = _history_predictions(study)
    notes = [
        *cohort_notes(run),
        *_threshold_notes(study),
        *shortcut_notes(shortcuts, figures["auc"]),
        *_registration_notes(study),
    ]
    return {
        "format_version": FORMAT_VERSION,
        "target": run.options.target,
        "summary": _summary(run.options.metric, figures[run.options.metric], flow["scored"]["patients"], standing),
        "standing": asdict(standing),
        "notes": notes,
        "pooled": figures,
        "folds": [_fold(run, fold) for fold in study.scores],
        "validation": _validation(study),
        "series": series_effect(study),
        "history": history and _history(study, history),
        "prediction_sets": _coverage(study.scores, run),
        "shortcuts": shortcuts,
        "subgroups": _subgroups(run.cohort.rows.iloc[scored_rows(run)], pooled),
        "flow": flow,
        "calibration": asdict(study.calibration),
        "settings": run_settings(run),
        "versions": versions(run.device),
    }


def prediction_table(study: Study, standing: Standing) -> pd.DataFrame:
    """One row for each held-out prediction."""
    run, parts = study.run, []
    for number, fold in enumerate(study.scores):
        rows = run.cohort.rows.iloc[fold.rows]
        known = rows[["name", "patient_id"] + ["side"] * (run.options.anatomy == "knee")].rename(
            columns={"name": "image"}
        )
        found = prediction_columns(fold.logits, fold.model.fitted.calibration).set_axis(rows.index)
        part = known.join(found).assign(label=run.labels(fold.rows), fold=fold.model.fold.name)
        if study.baseline:
            alone = study.baseline[number]
            columns = prediction_columns(alone.logits, alone.model.fitted.calibration).filter(regex=r"^p_\d")
            part = part.join(columns.add_prefix("without_series_").set_axis(rows.index))
        notes = ["; ".join(filter(None, (note, standing.note))) for note in rows["note"]]
        parts.append(part.assign(error="", note=notes))
    return pd.concat(parts).sort_index()


def run_settings(run: Run) -> dict[str, Any]:
    """The options that shaped the result. A model in a local folder is named without its path."""
    options = run.options.model_dump(include={"target", "temporal_target", "preset", "folds", "seed", "score"})
    method = run.method.model_dump(mode="json", exclude={"text"} if run.method.text.form == "none" else None)
    for section, key in (("encoder", "name"), ("temporal", "encoder"), ("text", "model")):
        if section in method and Path(method[section][key]).exists():
            method[section][key] = Path(method[section][key]).resolve().name
    method["recalibration"]["mentors"] = len(run.method.recalibration.mentors)
    return {"run": options} | method | {"revisions": hub_revisions(run)}


def versions(device: torch.device) -> dict[str, str]:
    found = {name: version(name) for name in ("monai", "torch", "pytorch-ignite", "transformers", "pydicom", "numpy")}
    hardware = (
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    )
    return {"monai_temporal": __version__, "python": platform.python_version(), **found, "device": hardware}


def _fold(run: Run, fold: FoldScores) -> dict[str, Any]:
    model = fold.model
    predictions = held_out(run, [fold])
    judgement = model.teaching.judgement if model.teaching else None
    return {
        "name": model.fold.name,
        "patients": len(set(predictions.patients)),
        "images": len(fold.rows),
        "epochs": model.epochs,
        "used_series": model.taught,
        "teacher_auc": judgement.auc if judgement else None,
        "later_visits_p": judgement.p_value if judgement else None,
        "metrics": estimate(predictions),
    }


def _scored_cohort(run: Run) -> str:
    folds = run.plan.folds
    return f"its own cohort, in {len(folds)} folds" if len(folds) > 1 else f"its own cohort's {folds[0].name} split"


def _summary(metric: str, figure: Estimate, patients: int, standing: Standing) -> str:
    name = METRIC_NAMES[metric]
    summary = (
        f"{name[0].upper()}{name[1:]} {with_interval(figure)} from a single image, "
        f"on {patients} patients whom the model did not train on."
    )
    if figure["low"] is None:
        return f"{summary} They are too few to tell the model from chance."
    return summary if standing.beats_chance else f"{summary} That is no better than chance."


def _validation(study: Study) -> dict[str, Estimate] | None:
    """Figures on the patients who stopped and calibrated the models. That flatters them, so they get no interval."""
    if (predictions := validated(study.run, [fold.model for fold in study.scores])) is None:
        return None
    return {name: without_interval(value.item()) for name, value in scores(predictions).items()}


def _threshold_notes(study: Study) -> list[str]:
    unfitted = sum(fold.model.fitted.calibration.threshold is None for fold in study.scores)
    places = [f"{unfitted} of {len(study.scores)} folds"] if unfitted and len(study.scores) > 1 else []
    places += ["the bundle"] if study.calibration.threshold is None else []
    if study.run.options.classes > 2 or not places:
        return []
    return [f"The data can't support a threshold in {' or in '.join(places)}, so a yes there means a risk above 0.5."]


def _coverage(folds: list[FoldScores], run: Run) -> dict[str, Any] | None:
    found = ((c := s.model.fitted.calibration).sets(c.probabilities(s.logits)) for s in folds)
    if len(sets := [part for part in found if part is not None]) < len(folds):
        return None
    joined = np.concatenate(sets)
    labels = run.labels(np.concatenate([s.rows for s in folds]))
    covered = joined[np.arange(len(labels)), labels]
    each_class = [covered[labels == label] for label in range(run.options.classes)]
    return {
        "nominal": COVERAGE,
        "coverage": float(covered.mean()),
        "mean_size": float(joined.sum(axis=1).mean()),
        "classes": [{"covered": int(own.sum()), "of": len(own)} for own in each_class],
    }


def _subgroups(rows: pd.DataFrame, pooled: Predictions) -> dict[str, list[dict[str, Any]]]:
    bands = pd.cut(rows["age"].astype(float), [*_AGE_BANDS.values(), np.inf], right=False, labels=list(_AGE_BANDS))
    found = {}
    for name, values in {"sex": rows["sex"], "age": bands, "view": rows["view"].str.upper()}.items():
        counts = values[values != ""].value_counts().loc[lambda count: count > 0].head(_MOST_GROUPS).sort_index()
        if len(counts) > 1:
            found[name] = [
                _subgroup(str(group), pooled.only((values == group).to_numpy(bool))) for group in counts.index
            ]
    return found


def _subgroup(name: str, predictions: Predictions) -> dict[str, Any]:
    """A group with too few patients in a class has its counts, and no estimate."""
    figures = estimate(predictions)
    if not has_enough_patients(predictions):
        figures = {metric: without_interval(np.nan) for metric in figures}
    return {
        "group": name,
        "patients": len(set(predictions.patients)),
        "class_patients": predictions.class_patients(),
        "metrics": figures,
    }


def _history_predictions(study: Study) -> Predictions | None:
    """The history model at each later visit of held-out patients."""
    folds = [
        Predictions(
            labels=np.array([sample.label for sample in history.tested]),
            probabilities=history.probabilities,
            decisions=history.calibration.decide(history.probabilities),
            patients=np.array([sample.patient for sample in history.tested]),
        )
        for history in study.histories
        if history.tested
    ]
    return Predictions.of_folds(folds) if folds else None


def _history(study: Study, predictions: Predictions) -> dict[str, Any]:
    calibrated = study.final_history is not None and study.final_history.calibration.is_calibrated
    return {
        "visits": len(predictions.labels),
        "patients": len(set(predictions.patients)),
        "metrics": estimate(predictions),
        "standing": asdict(Standing.measured(predictions, _scored_cohort(study.run), calibrated=calibrated)),
    }


def _registration_notes(study: Study) -> list[str]:
    teaching = study.final.teaching
    if teaching is None or not len(teaching.unregistered):
        return []
    return [f"Registration failed for {len(teaching.unregistered)} later visits, which were used as they are."]

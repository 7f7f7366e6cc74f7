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
from monai_temporal.metrics.bootstrap import estimate, mean_estimate
from monai_temporal.metrics.calibration import COVERAGE
from monai_temporal.metrics.names import METRIC_NAMES, with_interval
from monai_temporal.metrics.scores import Predictions
from monai_temporal.workflows.cross_validation import FoldScores, held_out, validated
from monai_temporal.workflows.film_model import prediction_columns
from monai_temporal.workflows.flow import cohort_notes, patient_flow, scored_rows
from monai_temporal.workflows.options import FORMAT_VERSION
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.shortcuts import shortcut_baselines
from monai_temporal.workflows.study import Study
from monai_temporal.workflows.verdict import series_effect

_AGE_BANDS = {"under 40": 0, "40 to 59": 40, "60 to 74": 60, "75 and over": 75}
_MOST_GROUPS = 8


def evaluate(study: Study) -> dict[str, Any]:
    run, pooled = study.run, held_out(study.run, study.scores)
    figures, flow, validation = estimate(pooled), patient_flow(run), validated(run, [s.model for s in study.scores])
    name = METRIC_NAMES[run.options.metric]
    return {
        "format_version": FORMAT_VERSION,
        "target": run.options.target,
        "summary": (
            f"{name[0].upper()}{name[1:]} {with_interval(figures[run.options.metric])} from a single image, "
            f"on {flow['scored']['patients']} patients whom the model did not train on."
        ),
        "notes": cohort_notes(run) + _registration_notes(study),
        "pooled": figures,
        "folds": [_fold(run, scores) for scores in study.scores],
        "validation": validation and estimate(validation),
        "series": series_effect(study),
        "history": _history(study),
        "prediction_sets": _coverage(study.scores, run),
        "shortcuts": shortcut_baselines(run),
        "subgroups": _subgroups(run.cohort.rows.iloc[scored_rows(run)], pooled),
        "flow": flow,
        "calibration": asdict(study.calibration),
        "settings": run_settings(run),
        "versions": versions(run.device),
    }


def prediction_table(study: Study) -> pd.DataFrame:
    """One row for each held-out prediction."""
    run, parts = study.run, []
    for number, scores in enumerate(study.scores):
        rows = run.cohort.rows.iloc[scores.rows]
        known = rows[["name", "patient_id"] + ["side"] * (run.options.anatomy == "knee")].rename(
            columns={"name": "image"}
        )
        found = prediction_columns(scores.logits, scores.model.fitted.calibration).set_axis(rows.index)
        part = known.join(found).assign(label=run.labels(scores.rows), fold=scores.model.fold.name)
        if study.baseline:
            alone = study.baseline[number]
            columns = prediction_columns(alone.logits, alone.model.fitted.calibration).filter(regex=r"^p_\d")
            part = part.join(columns.add_prefix("without_series_").set_axis(rows.index))
        parts.append(part.assign(error="", note=rows["note"]))
    return pd.concat(parts).sort_index()


def run_settings(run: Run) -> dict[str, Any]:
    """The options that shaped the result. A model in a local folder is named without its path."""
    options = run.options.model_dump(include={"target", "temporal_target", "preset", "folds", "seed", "score"})
    method = run.method.model_dump(mode="json", exclude={"text"} if run.method.text.form == "none" else None)
    for section, key in (("encoder", "name"), ("temporal", "encoder"), ("text", "model")):
        if section in method and Path(method[section][key]).exists():
            method[section][key] = Path(method[section][key]).resolve().name
    method["recalibration"]["mentors"] = len(run.method.recalibration.mentors)
    return {"run": options} | method


def versions(device: torch.device) -> dict[str, str]:
    found = {name: version(name) for name in ("monai", "torch", "pytorch-ignite", "transformers", "pydicom", "numpy")}
    hardware = (
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    )
    return {"monai_temporal": __version__, "python": platform.python_version(), **found, "device": hardware}


def _fold(run: Run, scores: FoldScores) -> dict[str, Any]:
    model, predictions = scores.model, held_out(run, [scores])
    judgement = model.teaching.judgement if model.teaching else None
    return {
        "name": model.fold.name,
        "patients": len(set(predictions.patients)),
        "images": len(scores.rows),
        "epochs": model.epochs,
        "used_series": model.taught,
        "teacher_auc": judgement.auc if judgement else None,
        "later_visits_p": judgement.p_value if judgement else None,
        "metrics": estimate(predictions),
    }


def _coverage(folds: list[FoldScores], run: Run) -> dict[str, float] | None:
    found = ((c := s.model.fitted.calibration).sets(c.probabilities(s.logits)) for s in folds)
    if len(sets := [part for part in found if part is not None]) < len(folds):
        return None
    joined, labels = np.concatenate(sets), run.labels(np.concatenate([s.rows for s in folds]))
    covered = joined[np.arange(len(labels)), labels]
    return {"nominal": COVERAGE, "coverage": float(covered.mean()), "mean_size": float(joined.sum(axis=1).mean())}


def _subgroups(rows: pd.DataFrame, pooled: Predictions) -> dict[str, list[dict[str, Any]]]:
    bands = pd.cut(rows["age"].astype(float), [*_AGE_BANDS.values(), np.inf], right=False, labels=list(_AGE_BANDS))
    found = {}
    for name, values in {"sex": rows["sex"], "age": bands, "view": rows["view"].str.upper()}.items():
        counts = values[values != ""].value_counts().loc[lambda count: count > 0].head(_MOST_GROUPS).sort_index()
        parts = {str(group): pooled.only((values == group).to_numpy(bool)) for group in counts.index}
        if len(parts) > 1:
            found[name] = [
                {"group": group, "patients": len(set(part.patients)), "metrics": estimate(part)}
                for group, part in parts.items()
            ]
    return found


def _history(study: Study) -> dict[str, Any] | None:
    """The history model at each later visit of held-out patients."""
    tested = [(history, sample) for history in study.histories for sample in history.tested]
    if not tested:
        return None
    probabilities = np.concatenate([history.probabilities for history in study.histories])
    decisions = np.concatenate([history.calibration.decide(history.probabilities) for history in study.histories])
    labels, patients = (np.array([getattr(sample, name) for _, sample in tested]) for name in ("label", "patient"))
    metrics = mean_estimate([Predictions(labels, probabilities, decisions, patients)])
    return {"visits": len(tested), "patients": len(set(patients)), "metrics": metrics}


def _registration_notes(study: Study) -> list[str]:
    teaching = study.final.teaching
    if teaching is None or not len(teaching.unregistered):
        return []
    return [f"Registration failed for {len(teaching.unregistered)} later visits, which were used as they are."]

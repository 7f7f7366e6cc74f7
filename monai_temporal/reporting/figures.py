"""The figures and the rows of held-out predictions. Training and evaluation share them."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch

from monai_temporal.cohort.cohort import Cohort
from monai_temporal.cohort.folds import Fold
from monai_temporal.metrics.bootstrap import Estimate, has_enough_patients, without_interval
from monai_temporal.metrics.calibration import COVERAGE
from monai_temporal.metrics.names import metric_name, with_interval
from monai_temporal.metrics.scores import Predictions
from monai_temporal.metrics.standing import Standing
from monai_temporal.reporting.flow import cohort_notes, patient_flow
from monai_temporal.reporting.shortcuts import shortcut_baselines, shortcut_notes
from monai_temporal.targets import Target
from monai_temporal.training.cross_validation import Logits, as_predictions
from monai_temporal.transforms.anatomy import Anatomy
from monai_temporal.transforms.crops import join_notes
from monai_temporal.utils.version import FORMAT_VERSION, VERSION

_AGE_BANDS = {"under 40": 0, "40 to 59": 40, "60 to 74": 60, "75 and over": 75}
_MOST_GROUPS = 8


@dataclass(frozen=True, eq=False)
class Scored:
    """What one model, or each fold's, said of patients whom it did not train on."""

    cohort: Cohort
    anatomy: Anatomy
    task: Target
    target: str
    """The column of the labels."""
    folds: Sequence[Logits]
    whom: str
    """Who the patients are, for a standing, such as ``its own cohort's test split``."""
    calibrated: bool
    """Whether the bundle's probabilities are."""

    @cached_property
    def rows(self) -> np.ndarray:
        """Their numbers in the cohort, in the order of :attr:`predictions`."""
        return np.sort(np.concatenate([fold.rows for fold in self.folds]))

    @cached_property
    def predictions(self) -> Predictions:
        return as_predictions(self.cohort, self.folds)

    @cached_property
    def standing(self) -> Standing:
        return self.task.standing(self.predictions, self.whom, calibrated=self.calibrated)

    def figures(self, shortcut_folds: Sequence[Fold], *, unseen: bool = True) -> dict[str, Any]:
        """The entries of ``metrics.json`` that every report has.

        Args:
            shortcut_folds: on which the baselines that see no image are fitted and scored.
            unseen: whether it is known that the model did not train on these patients.
        """
        pooled = self.task.estimate(self.predictions)
        flow = patient_flow(self.cohort, self.rows, self.task.classes)
        shortcuts = shortcut_baselines(self.cohort, shortcut_folds, self.task.classes)
        model_auc = pooled.get("auc", without_interval(np.nan))
        return {
            "format_version": FORMAT_VERSION,
            "target": self.target,
            "summary": self._summary(pooled[self.task.metric], flow["scored"]["patients"], unseen),
            "standing": asdict(self.standing),
            "notes": cohort_notes(self.cohort, flow, self.anatomy) + shortcut_notes(shortcuts, model_auc),
            "pooled": pooled,
            "prediction_sets": self._coverage(),
            "shortcuts": shortcuts,
            "subgroups": self._subgroups(),
            "flow": flow,
        }

    def table(self, note: str) -> pd.DataFrame:
        """The rows of ``predictions.csv``, by their numbers in the cohort. Each has the model's `note` too."""
        parts = []
        for fold in self.folds:
            rows = self.cohort.rows.iloc[fold.rows]
            known = ["name", "patient_id", "side"] if self.anatomy.sided else ["name", "patient_id"]
            part = rows[known].rename(columns={"name": "image"})
            part = part.join(self.task.columns(fold.logits, fold.calibration).set_axis(rows.index))
            notes = [join_notes(own, note) for own in rows["note"]]
            parts.append(part.assign(label=self.cohort.labels(fold.rows), error="", note=notes))
        return pd.concat(parts).sort_index()

    def _summary(self, figure: Estimate, patients: int, unseen: bool) -> str:
        name = metric_name(self.task.metric)
        whom = "whom the model did not train on" if unseen else "whom the model may have trained on"
        summary = (
            f"{name[0].upper()}{name[1:]} {with_interval(figure)} from a single image, on {patients} patients {whom}."
        )
        if figure["low"] is None:
            return f"{summary} They are too few to tell the model from chance."
        return summary if self.standing.beats_chance else f"{summary} That is no better than chance."

    def _coverage(self) -> dict[str, Any] | None:
        each_fold = [fold.calibration.sets(fold.calibration.probabilities(fold.logits)) for fold in self.folds]
        given = [sets for sets in each_fold if sets is not None]
        if len(given) < len(each_fold):
            return None
        sets = np.concatenate(given)
        labels = self.cohort.labels(np.concatenate([fold.rows for fold in self.folds]))
        covered = sets[np.arange(len(labels)), labels]
        each_class = [covered[labels == label] for label in range(self.task.classes)]
        return {
            "nominal": COVERAGE,
            "coverage": float(covered.mean()),
            "mean_size": float(sets.sum(axis=1).mean()),
            "classes": [{"covered": int(own.sum()), "of": len(own)} for own in each_class],
        }

    def _subgroups(self) -> dict[str, list[dict[str, Any]]]:
        rows = self.cohort.rows.iloc[self.rows]
        bands = pd.cut(rows["age"].astype(float), [*_AGE_BANDS.values(), np.inf], right=False, labels=list(_AGE_BANDS))
        found = {}
        for name, values in {"sex": rows["sex"], "age": bands, "view": rows["view"].str.upper()}.items():
            counts = values[values != ""].value_counts()
            groups = counts[counts > 0].head(_MOST_GROUPS).sort_index().index
            if len(groups) > 1:
                found[name] = [self._subgroup(str(group), (values == group).to_numpy(bool)) for group in groups]
        return found

    def _subgroup(self, name: str, members: np.ndarray) -> dict[str, Any]:
        """A group with too few patients in a class has its counts, and no estimate."""
        predictions = self.predictions.only(members)
        figures = self.task.estimate(predictions)
        if not has_enough_patients(predictions):
            figures = {metric: without_interval(np.nan) for metric in figures}
        return {
            "group": name,
            "patients": len(set(predictions.patients)),
            "class_patients": predictions.class_patients(),
            "metrics": figures,
        }


def history_figures(task: Target, predictions: Predictions, whom: str, *, calibrated: bool) -> dict[str, Any]:
    """The figures of a history model's `predictions` at the later visits of held-out patients."""
    return {
        "visits": len(predictions.labels),
        "patients": len(set(predictions.patients)),
        "metrics": task.estimate(predictions),
        "standing": asdict(task.standing(predictions, whom, calibrated=calibrated)),
    }


def versions(device: torch.device) -> dict[str, str]:
    """Of the software, and the `device` that it ran on."""
    found = {name: version(name) for name in ("monai", "torch", "pytorch-ignite", "transformers", "pydicom", "numpy")}
    hardware = f"CPU, {torch.get_num_threads()} threads"
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    return {"monai_temporal": VERSION, "python": platform.python_version(), **found, "device": hardware}

"""Give a bundle that has none the summary of its training films: ``monai-temporal summarise``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from monai_temporal.bundle.reader import WEIGHTS
from monai_temporal.bundle.summary_file import SUMMARY, write_summary
from monai_temporal.metrics.training_summary import FEWEST_PATIENTS, TrainingSummary, balanced_sample
from monai_temporal.prediction.listing import FilmSource, list_films
from monai_temporal.prediction.notice import patients_of
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath
from monai_temporal.workflows.film_model import FilmModel


def summarise(bundle: StrPath, films: FilmSource, **options: Any) -> Path:
    """Write ``models/training_summary.pt`` into a bundle, and give its path. Training and fine-tuning do so themselves.

    Args:
        bundle: a trained bundle's folder, or a shipped one's name.
        films: those that it learnt from, or a sample of them. A table's val and test splits are left out, and its
            labels, if it has any, give each class its share.
        options: for reading a table, such as `columns`.
    """
    model = FilmModel.from_bundle(bundle)
    rows = list_films(films, **model.reading | {"target": model.bundle.metadata["target"]} | options)
    rows = rows[~rows["split"].isin(["val", "test"]) & ~rows["exclude"]]
    features = []
    if len(rows):
        patients = patients_of(rows["patient_id"], rows["image"])
        table = model.predict_rows(rows.iloc[balanced_sample(patients, model.task.strata(rows).to_numpy(float))])
        features = table[table["error"] == ""].drop_duplicates("film").get("features", [])
    if len(features) < FEWEST_PATIENTS:
        raise InputError(f"expected usable training films of {FEWEST_PATIENTS} patients or more, got {len(features)}")
    write_summary(TrainingSummary.fit(np.stack(features)), model.models / WEIGHTS)
    return model.models / SUMMARY

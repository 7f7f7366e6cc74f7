"""Which films a trained bundle has learnt from, so that it is never measured on their patients."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from monai_temporal.data.cohort import FINGERPRINTS
from monai_temporal.data.fingerprints import has_copy, load_fingerprints, save_fingerprints
from monai_temporal.utils.errors import InputError
from monai_temporal.workflows.settings import Method

_FILE = "fingerprints.npy"


def source_bundles(method: Method) -> list[Path]:
    """The trained bundles that a method builds on, as an encoder or as mentors."""
    encoders = [method.encoder.name] + [method.temporal.encoder] * method.recalibration.uses_series
    names = dict.fromkeys([*encoders, *method.recalibration.mentors])
    return [Path(name) for name in names if Path(name, "configs", "inference.json").is_file()]


def seen_by(bundle: Path) -> list[str] | None:
    """The fingerprints of the films that a bundle learnt from. None if it doesn't say, as in format version 1."""
    path = bundle / "models" / _FILE
    return load_fingerprints(path) if path.exists() else None


def of_seen_patients(rows: pd.DataFrame, seen: Iterable[str]) -> np.ndarray:
    """A mask of the `rows` whose `patient` has any film with a fingerprint among `seen`."""
    copied = has_copy(fingerprints_of(rows), seen).reshape(len(rows), len(FINGERPRINTS)).any(axis=1)
    return rows["patient"].isin(rows["patient"][copied]).to_numpy()


def fingerprints_of(rows: pd.DataFrame) -> list[str]:
    """Those of a cohort's rows, row by row."""
    return rows[list(FINGERPRINTS)].to_numpy().ravel().tolist()


def check_unseen(method: Method, rows: pd.DataFrame) -> None:
    """Refuse to score the patients of `rows` if a bundle that the method builds on may have learnt from any."""
    for bundle in source_bundles(method):
        if (seen := seen_by(bundle)) is None:
            raise InputError(
                f"{bundle} doesn't record which films it learnt from, so it may have seen the patients to be scored. "
                "Run the command that trained it again, which reuses its stages and adds that record. "
                "train.yaml builds on it as it is, and scores nobody."
            )
        if len(known := rows[of_seen_patients(rows, seen)]):
            raise InputError(
                f"{bundle} has learnt from {known['patient'].nunique()} of the patients to be scored, such as "
                f"{known['patient_id'].iloc[0]!r}, so their figures would flatter the model. "
                "Take them out of the table, or give it a `split` column that puts them in train."
            )


def record_seen(models: Path, fingerprints: Iterable[str], sources: Iterable[Path]) -> None:
    """Write to a bundle's `models` that it learnt from these films, and from all that its `sources` did.

    If a source doesn't say which those are, nothing is written, since a part would pass for the whole.
    """
    inherited = [seen_by(source) for source in sources]
    if None not in inherited:
        save_fingerprints(set(fingerprints).union(*filter(None, inherited)), models / _FILE)

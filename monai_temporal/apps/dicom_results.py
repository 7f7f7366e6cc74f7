"""A film's prediction and heat map as DICOM objects in the film's own study, for ``--dicom true``."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from PIL import Image
from pydicom import Dataset

from monai_temporal.bundle.reader import WEIGHTS, Bundle
from monai_temporal.data.readers.dicom_file import DicomFile
from monai_temporal.data.readers.formats import Format, format_of
from monai_temporal.data.readers.guard import Refusal, guarded
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.files import StrPath, atomic_path, file_digest
from monai_temporal.utils.settings import as_switch
from monai_temporal.workflows.film_model import FilmModel

COLUMNS = ("dicom_report", "dicom_heatmap")


class DicomResults:
    """Writes a Structured Report and a Secondary Capture for each DICOM film. Both carry the patient's identity.

    Args:
        model: the one that predicts.
        metadata: the bundle's ``metadata.json``.
    """

    def __init__(self, model: FilmModel, metadata: Mapping[str, Any]) -> None:
        try:
            from monai_temporal.apps.dicom_objects import ResultObjects
        except ImportError:
            raise InputError(
                "--dicom needs highdicom and pydicom 3. Install them with: pip install highdicom"
            ) from None
        model.load()
        weights = file_digest(model.models / WEIGHTS)
        self.objects = ResultObjects(metadata, model, weights)

    def __call__(
        self, stem: Path, row: Mapping[str, Any], predictions: pd.DataFrame, picture: Image.Image
    ) -> dict[str, str]:
        """Write a film's two objects, and give their paths by column, or a `note` on why there are none.

        Args:
            stem: how the files' paths begin.
            row: the film's row in the manifest.
            predictions: its rows of ``predictions.csv``.
            picture: the film with its heat map.
        """

        def build(file: BinaryIO) -> tuple[Dataset, Dataset]:
            if format_of(file) is not Format.DICOM:
                raise Refusal("the source is not a DICOM file")
            return self.objects(DicomFile(file), predictions.to_dict("records"), np.asarray(picture))

        try:
            objects = guarded(row["image"], build)
        except UnusableImageError as error:
            return dict.fromkeys(COLUMNS, "") | {"note": f"no DICOM results: {error.cause}"}
        paths = {column: f"{stem}_{column.removeprefix('dicom_')}.dcm" for column in COLUMNS}
        for dataset, path in zip(objects, paths.values(), strict=True):
            with atomic_path(path) as partial:
                dataset.save_as(partial)
        return paths


def result_writer(wanted: object, model: FilmModel, bundle_root: StrPath) -> DicomResults | None:
    """The writer that ``--dicom`` asks for, if it does.

    Args:
        wanted: that option's value.
        model: the one that predicts.
        bundle_root: its bundle's folder.
    """
    if not as_switch("--dicom", wanted):
        return None
    return DicomResults(model, Bundle(Path(str(bundle_root))).metadata)

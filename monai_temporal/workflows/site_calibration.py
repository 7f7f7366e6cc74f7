"""Refit a trained bundle's calibration, threshold and conformal sets on another site's labelled films."""

from __future__ import annotations

import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from monai_temporal.data.cache import FilmCache
from monai_temporal.data.cohort import MAIN, build_cohort, join_tables, prepare_rows
from monai_temporal.data.folds import partition, smallest_class, strata
from monai_temporal.data.tables import read_manifest
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.metrics.bootstrap import ENOUGH, estimate
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.names import with_interval
from monai_temporal.metrics.scores import Predictions
from monai_temporal.metrics.standing import Standing
from monai_temporal.utils.errors import InputError, exit_on_input_error
from monai_temporal.utils.files import digest, file_digest, write_json
from monai_temporal.utils.parallel import chunks
from monai_temporal.utils.settings import Settings
from monai_temporal.workflows.bundle_standing import STANDING, mark_format, read_standing
from monai_temporal.workflows.film_model import FilmModel, bundle_parser
from monai_temporal.workflows.options import FORMAT_VERSION, read_options
from monai_temporal.workflows.run_folder import RESULTS, Results, locked
from monai_temporal.workflows.seen_films import of_seen_patients, seen_by
from monai_temporal.workflows.settings import Location

logger = logging.getLogger(__name__)


class CalibrationOptions(Settings):
    """The top level of ``calibrate.yaml``."""

    bundle_root: Location
    manifest: Location
    output_dir: Location
    target: str | None
    columns: dict[str, str] | str | None
    date_order: Literal["dmy", "mdy"] | None
    reader: dict[str, str]
    device: str


def main() -> None:
    with exit_on_input_error():
        calibrate_bundle(read_options(CalibrationOptions))


def calibrate_bundle(options: CalibrationOptions) -> None:
    """Write a copy of the bundle with the new calibration, and ``metrics.json`` with the figures before and after."""
    if options.output_dir.resolve().is_relative_to(root := options.bundle_root.resolve()):
        raise InputError("--output_dir lies inside the bundle. Choose a folder outside it.")
    model = FilmModel.from_bundle(root, device=options.device, reader=options.reader)
    with locked(options.output_dir):
        rows, logits = _site_logits(model, options)
        labels = rows["label"].to_numpy(int)
        patients = rows["patient"].to_numpy(str)
        before = model.calibration.predictions(logits, labels, patients)
        after = _cross_fitted(rows, logits)
        objection = multiplied_errors(before, after)
        calibration = model.calibration if objection else Calibration.fit(logits, labels, patients)
        metrics: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "before": estimate(before),
            "after": estimate(after),
            "objection": objection,
            "calibration": asdict(calibration),
        }
        results = Results(options.output_dir, RESULTS)
        if not results.finished(key := digest(file_digest(root / "models" / "model.pt"), metrics)):
            with results.publish(key) as folder:
                shutil.copytree(root, folder / "bundle", copy_function=shutil.copyfile)
                write_json(folder / "metrics.json", metrics)
                if not objection:
                    # Calibration leaves the ranking of risks as it was, and with it the AUC.
                    measured = before if len(calibration.bias) == 2 else after
                    _recalibrate(folder / "bundle", calibration, rows, measured)
    errors = [with_interval(metrics[name]["calibration_error"]) for name in ("before", "after")]
    if objection:
        logger.warning("The bundle stays as it was, with a calibration error of %s here. %s", errors[0], objection)
    else:
        logger.info("Calibration error: %s before, %s after.", *errors)
    logger.info("Bundle: %s", options.output_dir / "bundle")


def multiplied_errors(before: Predictions, after: Predictions) -> str:
    """Why a new calibration must not be used, or nothing.

    It must not double the errors of two grades or more among the knees of any grade. A rise of one knee, or of less
    than a twentieth of them, may be chance.
    """
    far_before = np.abs(before.decisions - before.labels) >= 2
    far_after = np.abs(after.decisions - after.labels) >= 2
    for grade in np.unique(before.labels)[::-1]:
        knees = before.labels == grade
        old = far_before[knees].sum()
        new = far_after[knees].sum()
        if new >= 2 * old and new - old >= max(2, knees.sum() / 20):
            return (
                f"Calibrating would get {new} of the {knees.sum()} knees with KL {grade} wrong by two grades or more, "
                f"against {old} now. The model confuses this site's grades, which calibration can't mend: "
                "train on the site's films with configs/pipeline.yaml."
            )
    return ""


_ADDENDUM = """
## Recalibration

The single-image calibration, threshold and conformal sets were refitted on {images} images of {patients} patients from
another site. The figures above are from before that. {standing}
"""


def _recalibrate(bundle: Path, calibration: Calibration, rows: pd.DataFrame, measured: Predictions) -> None:
    """Give a copy of a bundle the calibration from the site's `rows`, and the standing that it has there."""
    calibrated = calibration.is_calibrated
    if seen_by(bundle) is None:  # the site's patients may be those that it trained on
        standing = replace(read_standing(bundle / "models"), calibrated=calibrated)
    else:
        standing = Standing.measured(measured, "the site that it was calibrated for", calibrated=calibrated)
    mark_format(bundle)
    calibration.save(bundle / "models" / "calibration.json")
    standing.save(bundle / "models" / STANDING)
    with (bundle / "docs" / "README.md").open("a", encoding="utf-8") as card:
        card.write(_ADDENDUM.format(images=len(rows), patients=rows["patient"].nunique(), standing=standing.summary))


def _site_logits(model: FilmModel, options: CalibrationOptions) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows that a training run would score, and their logits."""
    target = options.target or bundle_parser(options.bundle_root)["_meta_#target"]
    classes, per_patient = len(model.calibration.bias), model.prepare.anatomy == "chest"
    reading = options.model_dump(include={"columns", "date_order"})
    tables = {
        MAIN: read_manifest(options.manifest, target=target, classes=classes, target_per_patient=per_patient, **reading)
    }
    listed, model.prepare.exact = join_tables(tables, per_patient=per_patient), True
    cache = FilmCache(options.output_dir / "work" / "films", model.prepare)
    with progress_bar("reading films", len(listed)) as bar:
        usable, unusable = prepare_rows(listed, cache, bar.update)
    if usable.empty:
        raise InputError(f"none of the {len(listed)} images can be used: {unusable['reason'].iloc[0]}")
    rows = build_cohort(usable, unusable, tables, per_patient=per_patient).rows
    if (learnt := seen_by(options.bundle_root)) is None:
        logger.warning(
            "The bundle doesn't record which films it learnt from, so it can't tell whether it has seen these "
            "patients. If it has, the figures here flatter it. Its standing keeps the earlier measurement."
        )
    seen = of_seen_patients(rows, learnt or ())
    left_out = f"{rows['patient'][seen].nunique()} patients whom the bundle has learnt from"
    rows = rows[~seen].query("reason == ''")
    logger.info("Calibrating on %d images. %d can't be used, and %s are left out.", len(rows), len(unusable), left_out)
    among = f" without the {left_out}" if seen.any() else ""
    if (fewest := smallest_class(rows, classes, target, among=among)) < ENOUGH:
        raise InputError(
            f"calibration needs {ENOUGH} patients in each class of {target}, and the rarest has {fewest}{among}"
        )
    return rows, np.concatenate([model.logits(list(map(cache.view, films))) for films in chunks(rows["film"], 16)])


def _cross_fitted(rows: pd.DataFrame, logits: np.ndarray) -> Predictions:
    """Each patient's predictions under a calibration that was fitted without them."""
    labels = rows["label"].to_numpy(int)
    patients = rows["patient"].to_numpy(str)
    folds = []
    places = []
    for part in partition(strata(rows), 5, 0):
        held = rows["patient"].isin(part).to_numpy()
        calibration = Calibration.fit(logits[~held], labels[~held], patients[~held])
        folds.append(calibration.predictions(logits[held], labels[held], patients[held]))
        places.append(np.flatnonzero(held))
    return Predictions.of_folds(folds).only(np.argsort(np.concatenate(places)))

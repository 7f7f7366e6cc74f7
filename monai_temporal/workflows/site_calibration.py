"""Refit a trained bundle's calibration, threshold and conformal sets on another site's labelled films."""

from __future__ import annotations

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from monai_temporal.bundle.reader import WEIGHTS
from monai_temporal.bundle.writer import BundleWriter
from monai_temporal.cohort.copies import fingerprints_of, of_seen_patients
from monai_temporal.cohort.folds import smallest_class
from monai_temporal.metrics.bootstrap import ENOUGH
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.metrics.names import with_interval
from monai_temporal.metrics.scores import Predictions
from monai_temporal.training.cross_validation import Logits, as_predictions
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest, file_digest, write_json
from monai_temporal.utils.output_folder import RESULTS, Results, locked
from monai_temporal.utils.version import FORMAT_VERSION
from monai_temporal.workflows.evaluation import Site, SiteOptions
from monai_temporal.workflows.options import run_checked

logger = logging.getLogger(__name__)
_ADDENDUM = """
## Recalibration

The single-image calibration, threshold and conformal sets were refitted on {images} images of {patients} patients from
another site. The figures above are from before that. {standing}
"""


class SiteCalibrator:
    """Writes a copy of a bundle with a new calibration, and ``metrics.json`` with the figures before and after.

    Args:
        options: those of ``calibrate.yaml``, which explains each.
    """

    def __init__(self, **options: Any) -> None:
        self.values = options

    def run(self) -> Path:
        """Calibrate, and give the output folder."""
        options = SiteOptions.parse(self.values)
        model = options.model()
        with locked(options.output_dir):
            site = Site.read(options, model)
            logits = site.logits(_calibrating_rows(site))
            before = as_predictions(site.cohort, [logits])
            after = _cross_fitted(site, logits)
            objection = model.task.objection(before, after)
            calibration = model.calibration if objection else _fitted(site, logits.rows, logits.logits)
            figures: dict[str, Any] = {
                "format_version": FORMAT_VERSION,
                "before": model.task.estimate(before),
                "after": model.task.estimate(after),
                "objection": objection,
                "calibration": asdict(calibration),
            }
            results = Results(options.output_dir, RESULTS)
            key = digest(file_digest(model.models / WEIGHTS), figures)
            if not results.finished(key):
                with results.publish(key) as folder:
                    writer = BundleWriter(model.bundle, folder / "bundle", trained=True)
                    write_json(folder / "metrics.json", figures)
                    if not objection:
                        patients = site.cohort.of(site.cohort.patients(logits.rows))
                        writer.calibrated_on(fingerprints_of(site.cohort.rows[patients]))
                        # Calibration leaves the ranking of risks as it was, and with it the AUC.
                        _recalibrate(writer, site, calibration, before if model.task.classes == 2 else after)
        errors = [with_interval(figures[name].get("calibration_error")) for name in ("before", "after")]
        if objection:
            logger.warning("The bundle stays as it was, with a calibration error of %s here. %s", errors[0], objection)
        else:
            logger.info("Calibration error: %s before, %s after.", *errors)
        logger.info("Bundle: %s", options.output_dir / "bundle")
        return options.output_dir


def main() -> None:
    """What a ``calibrate.yaml`` of format version 1 calls. Its values go into today's config."""
    run_checked("evaluator")


def _calibrating_rows(site: Site) -> np.ndarray:
    """The rows that a training run would score, less those of patients whom the bundle has learnt from."""
    cohort = site.cohort
    learnt = site.model.bundle.seen()
    if learnt is None:
        logger.warning(
            "The bundle doesn't record which films it learnt from, so it can't tell whether it has seen these "
            "patients. If it has, the figures here flatter it. Its standing keeps the earlier measurement."
        )
    seen = of_seen_patients(cohort.rows, learnt or [])
    left_out = f"{cohort.rows['patient'][seen].nunique()} patients whom the bundle has learnt from"
    rows = np.flatnonzero(~seen & cohort.scored_labels.notna())
    logger.info(
        "Calibrating on %d images. %d can't be used, and %s are left out.", len(rows), len(cohort.unusable), left_out
    )
    among = f" without the {left_out}" if seen.any() else ""
    fewest = smallest_class(cohort.rows.iloc[rows], site.model.task.classes, site.target, among=among)
    if fewest < ENOUGH:
        raise InputError(
            f"calibration needs {ENOUGH} patients in each class of {site.target}, and the rarest has {fewest}{among}"
        )
    return rows


def _fitted(site: Site, rows: np.ndarray, logits: np.ndarray) -> Calibration:
    return site.model.task.calibration.fit(logits, site.cohort.labels(rows), site.cohort.patients(rows))


def _cross_fitted(site: Site, found: Logits) -> Predictions:
    """Each patient's predictions under a calibration that was fitted without them."""
    folds = []
    for fold in site.parts(found.rows, 5):
        held = site.cohort.of(fold.test)[found.rows]
        folds.append(
            Logits(found.rows[held], found.logits[held], _fitted(site, found.rows[~held], found.logits[~held]))
        )
    return as_predictions(site.cohort, folds)


def _recalibrate(writer: BundleWriter, site: Site, calibration: Calibration, measured: Predictions) -> None:
    """Give the copy of a bundle its new calibration, and the standing that it has at the site."""
    model = site.model
    if model.bundle.seen() is None:  # the site's patients may be those that it trained on
        standing = replace(model.standing, calibrated=calibration.is_calibrated)
    else:
        standing = model.task.standing(
            measured, "the site that it was calibrated for", calibrated=calibration.is_calibrated
        )
    writer.calibration(calibration, standing)
    counts = {"images": len(measured.labels), "patients": len(set(measured.patients))}
    writer.card(model.bundle.card + _ADDENDUM.format(**counts, standing=standing.summary))

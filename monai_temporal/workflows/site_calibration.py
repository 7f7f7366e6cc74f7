"""Refit a trained bundle's calibration, threshold and conformal sets on another site's labelled films."""

from __future__ import annotations

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from monai_temporal.bundle.covariates import CovariateModel
from monai_temporal.bundle.reader import WEIGHTS
from monai_temporal.bundle.writer import BundleWriter
from monai_temporal.cohort.cohort import Cohort, with_strata
from monai_temporal.cohort.copies import fingerprints_of, of_seen_patients
from monai_temporal.cohort.folds import smallest_class
from monai_temporal.metrics.answers import Answers
from monai_temporal.metrics.bootstrap import ENOUGH
from monai_temporal.metrics.names import metric_name, with_interval
from monai_temporal.metrics.standing import Standing
from monai_temporal.targets.base import AnyCalibration
from monai_temporal.training.cross_validation import FILM_ALONE, Logits, Opinions, as_predictions, opinions
from monai_temporal.training.linear import weigh
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest, file_digest, write_json
from monai_temporal.utils.output_folder import RESULTS, Results, locked
from monai_temporal.utils.version import FORMAT_VERSION
from monai_temporal.workflows.evaluation import Site, SiteOptions
from monai_temporal.workflows.options import run_checked

logger = logging.getLogger(__name__)
_ADDENDUM = """
## Recalibration

The single-image calibration, with any threshold, sets or intervals, was refitted on {images} images of {patients}
patients from another site. The figures above are from before that. {standing}
"""


@dataclass(frozen=True, eq=False)
class SiteFit:
    """All that turns a network's logits into predictions.

    Args:
        calibration: of the film alone.
        covariates: the model of the clinical columns, if there is one.
    """

    calibration: AnyCalibration
    covariates: CovariateModel | None

    @classmethod
    def of_same_network(cls, site: Site, rows: np.ndarray, logits: np.ndarray) -> SiteFit:
        """The bundle's calibrations, refitted. What the site's labels can't fit stays as it was.

        Args:
            site: the bundle's model and the cohort.
            rows: the numbers of N scored rows.
            logits: (N, outputs), from the bundle's own network.
        """
        model = site.model
        task = model.task
        calibration = task.recalibrated(_fitted(site, rows, logits), model.calibration)
        if model.covariates is None:
            return cls(calibration, None)
        covariates = _calibrated(model.covariates, site, rows, logits)
        return cls(calibration, replace(covariates, both=task.recalibrated(covariates.both, model.covariates.both)))

    @classmethod
    def of_new_network(cls, site: Site, rows: np.ndarray, logits: np.ndarray) -> SiteFit:
        """Calibrations that keep nothing of the bundle's. Any covariates are weighed against the film anew.

        Args:
            site: the bundle's model and the cohort.
            rows: the numbers of N scored rows.
            logits: (N, outputs), each from a network that did not train on its patient.
        """
        cohort = site.cohort
        covariates = site.model.covariates
        calibration = _fitted(site, rows, logits)
        if covariates is None:
            return cls(calibration, None)
        both = [logits, covariates.linear.logits(cohort.rows.iloc[rows])]
        film_weight, linear_weight = weigh(site.model.task, both, cohort.labels(rows), len(set(cohort.patients(rows))))
        weighed = replace(covariates, film_weight=film_weight, linear_weight=linear_weight)
        return cls(calibration, _calibrated(weighed, site, rows, logits))

    def opinions(self, cohort: Cohort, rows: np.ndarray, logits: np.ndarray) -> Opinions:
        """The answers for N `rows` of a `cohort`, from their films' `logits` (N, outputs) and any covariates."""
        return opinions(cohort, Logits(rows, logits, self.calibration), self.covariates)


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
            rows = _calibrating_rows(site)
            outputs_of = site.kept_outputs(options.output_dir / "work")
            film_logits = Logits(rows, outputs_of(rows).logits, model.calibration)
            found = opinions(site.cohort, film_logits, model.covariates)
            before = as_predictions(site.cohort, [found.both])
            after = _cross_fitted(site, found.both)
            objection = model.task.objection(before, after)
            calibration: Any = (
                found.both.calibration if objection else _fitted(site, found.both.rows, found.both.logits)
            )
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
                        _recalibrate(writer, site, found)
        metric = model.task.calibration_metric
        errors = [with_interval(figures[name].get(metric)) for name in ("before", "after")]
        name = metric_name(metric)
        if objection:
            logger.warning("The bundle stays as it was, with a %s of %s here. %s", name, errors[0], objection)
        else:
            logger.info("%s%s: %s before, %s after.", name[0].upper(), name[1:], *errors)
        logger.info("Bundle: %s", options.output_dir / "bundle")
        return options.output_dir


def main() -> None:
    """What a ``calibrate.yaml`` of format version 1 calls. Its values go into today's config."""
    run_checked("evaluator")


def _calibrating_rows(site: Site) -> np.ndarray:
    """The rows that a training run would score, less those of patients whom the bundle has learnt from."""
    cohort = site.cohort
    for note in cohort.notes:
        logger.warning("%s", note)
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
    fewest = smallest_class(
        with_strata(cohort.rows.iloc[rows], cohort.task), cohort.task.strata_words, site.target, among=among
    )
    if fewest < ENOUGH:
        groups = ", ".join(cohort.task.strata_words)
        raise InputError(
            f"calibration needs {ENOUGH} patients in each group of {site.target} ({groups}), "
            f"and the rarest has {fewest}{among}"
        )
    return rows


def _fitted(site: Site, rows: np.ndarray, logits: np.ndarray) -> AnyCalibration:
    return site.model.task.calibrate(logits, site.cohort.labels(rows), site.cohort.patients(rows))


def _calibrated(covariates: CovariateModel, site: Site, rows: np.ndarray, film_logits: np.ndarray) -> CovariateModel:
    cells = site.cohort.rows.iloc[rows]
    alone = _fitted(site, rows, covariates.linear.logits(cells))
    return replace(covariates, alone=alone, both=_fitted(site, rows, covariates.logits(cells, film_logits)))


def _cross_fitted(site: Site, found: Logits) -> Answers:
    """Each patient's predictions under a calibration that was fitted without them."""
    folds = []
    for fold in site.parts(found.rows, 5):
        held = site.cohort.of(fold.test)[found.rows]
        calibration = _fitted(site, found.rows[~held], found.logits[~held])
        folds.append(Logits(found.rows[held], found.logits[held], calibration))
    return as_predictions(site.cohort, folds)


def _recalibrate(writer: BundleWriter, site: Site, found: Opinions) -> None:
    """Give the copy of a bundle its new calibrations, and the standings that it has with them at the site."""
    model = site.model
    cohort = site.cohort
    patients = set(cohort.patients(found.both.rows))
    writer.calibrated_on(fingerprints_of(cohort.rows[cohort.of(patients)]))
    film = found.parts.get(FILM_ALONE, found.both)
    fit = SiteFit.of_same_network(site, film.rows, film.logits)
    standing = _standing(site, film, fit.calibration, model.film_standing)
    writer.calibration(fit.calibration, standing)
    if fit.covariates:
        standing = _standing(site, found.both, fit.covariates.both, model.standing)
        writer.covariates(fit.covariates, standing)
    counts = {"images": len(found.both.rows), "patients": len(patients)}
    writer.card(model.bundle.card + _ADDENDUM.format(**counts, standing=standing.summary))


def _standing(site: Site, found: Logits, calibration: AnyCalibration, earlier: Standing) -> Standing:
    """The standing that a model has with the site's `calibration`, in place of its `earlier` one."""
    task = site.model.task
    if site.model.bundle.seen() is None:  # the site's patients may be those that it trained on
        return replace(earlier, calibrated=calibration.is_calibrated)
    keeps_metric = task.kind in ("binary", "regression")  # calibration moves neither their AUC nor their r
    measured = as_predictions(site.cohort, [found]) if keeps_metric else _cross_fitted(site, found)
    whom = "the site that it was calibrated for"
    return task.standing(measured, whom, calibrated=calibration.is_calibrated)

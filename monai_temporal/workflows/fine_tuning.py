"""Adapt a trained bundle to a site from its labelled films: ``finetune.yaml``, and MONAI Label's fine-tuning."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from monai_temporal.cohort.cohort import with_strata
from monai_temporal.cohort.folds import Fold
from monai_temporal.engines.parts import PART_NAMES, Parts
from monai_temporal.metrics.bootstrap import ENOUGH
from monai_temporal.reporting.figures import Scored
from monai_temporal.reporting.fine_tuning import FINE_TUNED, ORIGINAL, RECALIBRATED, TEST_SPLIT, verdict
from monai_temporal.reporting.flow import describe_flow
from monai_temporal.reporting.report import Insight
from monai_temporal.targets import Multiclass
from monai_temporal.training.cross_validation import as_predictions
from monai_temporal.training.fine_tuning import FineTuning
from monai_temporal.training.own_parts import checked_handlers
from monai_temporal.training.stage import Setup, StageStore
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest
from monai_temporal.utils.output_folder import RESULTS, Results, locked
from monai_temporal.utils.version import VERSION
from monai_temporal.workflows.evaluation import Site, SiteOptions, site_figures, write_evaluation
from monai_temporal.workflows.site_bundle import losses, site_patients, write_site_bundle, write_unvalidated_bundle
from monai_temporal.workflows.site_models import CrossFitting, SiteModel, best_model

logger = logging.getLogger(__name__)
FOLDS = 4


class FineTuningOptions(SiteOptions):
    """The options of ``finetune.yaml`` that are not the schedule's."""

    folds: int = Field(default=FOLDS, ge=3)
    seed: NonNegativeInt = 0


class FineTuner:
    """Writes ``bundle``, ``predictions.csv``, ``metrics.json`` and ``report.html``.

    The same command goes on where it stopped. The results of another move to ``earlier``.

    Args:
        options: the options and the objects of ``finetune.yaml``, which explains each.
    """

    def __init__(self, **options: Any) -> None:
        self.values = options

    def run(self) -> Path:
        """Fine-tune, and give the output folder."""
        values = dict(self.values)
        own_parts = {name: values.pop(name, None) for name in PART_NAMES}
        handlers = checked_handlers(values.pop("handlers", ()))
        schedule = FineTuning.parse({name: values.pop(name) for name in FineTuning.model_fields if name in values})
        options = FineTuningOptions.parse(values)
        model = options.model()
        parts = Parts(loss=model.task.loss).replaced_by(own_parts)
        with locked(options.output_dir):
            results = Results(options.output_dir, RESULTS)
            site = without_test_split(Site.read(options, model))
            training = np.flatnonzero(site.cohort.scored_labels.notna())
            site = site.without_seen()
            site.refuse_all_seen()
            if shortfall := _shortfall(site, options.folds):
                raise InputError(shortfall)
            setup = Setup(StageStore(options.output_dir / "work"), model.device, options.seed, handlers=handlers)
            fitting = CrossFitting(site, training, _folds(site, options.folds, options.seed), schedule, parts, setup)
            key = digest(VERSION, fitting.key, _tables(site))
            if results.finished(key):
                logger.info("This fine-tuning is finished already.")
            else:
                _publish(Comparison(fitting), results, key)
        logger.info("Bundle: %s\nReport: %s", options.output_dir / "bundle", options.output_dir / "report.html")
        return options.output_dir


@dataclass(frozen=True, eq=False)
class Comparison:
    """The three models of a site, and the one to keep. They are fitted when they are first asked for.

    Args:
        fitting: fits them.
    """

    fitting: CrossFitting

    @cached_property
    def models(self) -> Mapping[str, SiteModel]:
        """By their names, from the simplest."""
        fitted = [self.fitting.original(), self.fitting.recalibrated(), self.fitting.fine_tuned()]
        return {model.name: model for model in fitted}

    @cached_property
    def kept(self) -> SiteModel:
        """The one that the new bundle gets."""
        return best_model(*self.models.values())

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of ``docs/fine_tuning.json``."""
        task = self.fitting.site.model.task
        before = self.models[ORIGINAL]
        after = self.models[FINE_TUNED]
        gain = task.estimate(after.predictions, baselines=[before.predictions])
        main_figures = {name: model.figures[task.metric] for name, model in self.models.items()}
        return _record(self.fitting, self.kept) | {
            "held_out_images": len(self.fitting.scored),
            "held_out_patients": len(set(before.predictions.patients)),
            "verdict": verdict(task.metric, main_figures, gain[task.metric], self.kept.name),
            "before": before.figures,
            "recalibrated": self.models[RECALIBRATED].figures,
            "after": after.figures,
            "gain": gain,
        }


def fine_tune(
    site: Site, schedule: FineTuning, work: Path, folder: Path, handlers: Sequence[Any] = ()
) -> dict[str, Any]:
    """Write the bundle that ``finetune.yaml`` would, with no report, and give its ``docs/fine_tuning.json``.

    Where that config would refuse too few patients, or films with no `patient_id`, this trains a model of classes on
    them all, and measures and calibrates nothing.

    Args:
        site: a classifier, and a cohort of labelled films.
        schedule: how to train.
        work: takes the trained copies of the network.
        folder: takes the bundle.
        handlers: are attached to the trainer of every copy.
    """
    model = site.model
    site = without_test_split(site)
    training = np.flatnonzero(site.cohort.scored_labels.notna())
    site = site.without_seen()
    shortfall = _shortfall(site, FOLDS)
    folds = [] if shortfall else _folds(site, FOLDS, 0)
    setup = Setup(StageStore(work), model.device, seed=0, handlers=handlers)
    fitting = CrossFitting(site, training, folds, schedule, Parts(loss=model.task.loss), setup)
    if not shortfall:
        comparison = Comparison(fitting)
        write_site_bundle(folder, fitting, comparison.kept, comparison.record)
        return comparison.record
    if not isinstance(model.task, Multiclass):
        raise InputError(shortfall)
    if model.covariates:
        raise InputError(f"the covariates are weighed against the film on held-out patients, and {shortfall}")
    words = f"No patient was held out, so nothing was measured, and the probabilities aren't calibrated: {shortfall}."
    unmeasured = {"held_out_images": 0, "held_out_patients": 0, "verdict": words, "before": None, "after": None}
    record = _record(fitting, None) | unmeasured
    write_unvalidated_bundle(folder, fitting, record)
    return record


def without_test_split(site: Site) -> Site:
    """The `site` with its test split set aside, which is kept for ``evaluate``."""
    is_test = site.cohort.rows["split"] == "test"
    return site.setting_aside(is_test, "in the test split", TEST_SPLIT)


def _shortfall(site: Site, folds: int) -> str:
    """Why the patients who can be scored can't be dealt into this many `folds`. Empty if they can."""
    if site.cohort.rows["patient_id"].eq("").any():
        return "cross-fitting needs the patient_id of every film"
    task = site.model.task
    rows = with_strata(site.cohort.rows, task).dropna(subset="label")
    counts = rows.groupby("label")["patient"].nunique().reindex(range(len(task.strata_words)), fill_value=0)
    if rows["patient"].nunique() >= ENOUGH and (counts >= folds).sum() >= 2:
        return ""
    found = ", ".join(f"{count} {words}" for words, count in zip(task.strata_words, counts, strict=True))
    return (
        f"cross-fitting needs {ENOUGH} labelled patients who are new to the bundle, with {folds} or more in each of "
        f"two groups of {site.target}, and there are {found}"
    )


def _folds(site: Site, count: int, seed: int) -> list[Fold]:
    return site.parts(np.flatnonzero(site.cohort.scored_labels.notna()), count, seed)


def _tables(site: Site) -> list[str]:
    """The cohort's cells, wherever its files lie and however its rows are ordered."""
    tables = (site.cohort.rows, site.cohort.unusable)
    return [site.target, *(table.drop(columns=["image", "mask", "row"]).to_csv() for table in tables)]


def _record(fitting: CrossFitting, kept: SiteModel | None) -> dict[str, Any]:
    return {
        "trained_images": len(fitting.training),
        "folds": len(fitting.folds),
        "kept": kept.name if kept else FINE_TUNED,
        "losses": losses(fitting, kept),
        "schedule": fitting.schedule.model_dump(exclude_none=True) | {"seed": fitting.setup.seed},
        "own_parts": dict(fitting.parts.replaced),
    }


def _publish(comparison: Comparison, results: Results, key: str) -> None:
    fitting = comparison.fitting
    site = fitting.site
    for note in site.cohort.notes:
        logger.info("%s", note)
    logger.info("Fine-tuning on %d images, in %d folds.", len(fitting.training), len(fitting.folds))
    kept = comparison.kept
    record = comparison.record
    calibration = kept.fit.covariates.both if kept.fit.covariates else kept.fit.calibration
    anatomy = site.model.prepare.anatomy
    whom = site_patients(site)
    scored = Scored(site.cohort, anatomy, site.model.task, site.target, kept.held_out, whom, calibration.is_calibrated)
    figures = site_figures(kept.site, scored, fitting.original_outputs)
    figures["notes"] += record["losses"]
    figures["settings"]["fine-tuning"] = record["schedule"] | record["own_parts"]
    figures["calibration"] = asdict(calibration)  # type: ignore[call-overload]
    figures["fine_tuning"] = record
    figures["before"] = record["before"]
    figures["after"] = record["after"]
    with results.publish(key) as folder:
        write_site_bundle(folder / "bundle", fitting, kept, record)
        write_evaluation(folder, scored, figures, _table(comparison, scored), _insight(comparison))
    logger.info("%s", "\n".join([*describe_flow(figures["flow"]), *record["losses"], record["verdict"]]))


def _table(comparison: Comparison, scored: Scored) -> pd.DataFrame:
    """The kept model's held-out predictions, with each row's fold and its predictions before and after."""
    task = scored.task
    table = scored.table(scored.standing.note)
    folds = [pd.Series(number, fold.rows) for number, fold in enumerate(scored.folds)]
    more = [pd.concat(folds).rename("fold")]
    for prefix, name in {"before_": ORIGINAL, "after_": FINE_TUNED}.items():
        answers = [fold.both for fold in comparison.models[name].held_out]
        columns = [task.columns(logits, calibration).set_axis(rows) for rows, logits, calibration in answers]
        more.append(pd.concat(columns).add_prefix(prefix))
    doubts = ["error", "note"]
    return table.drop(columns=doubts).join(pd.concat(more, axis=1)).join(table[doubts])


def _insight(comparison: Comparison) -> Insight:
    """Heat maps of the first fold's films, from networks that did not train on them."""
    site = comparison.fitting.site
    first = comparison.kept.held_out[0].both
    return Insight(
        predictions=as_predictions(site.cohort, [first]),
        films=lambda picked: site.films.finished(first.rows[picked], site.model.finish),
        networks={"before": site.model.network, "after": comparison.fitting.site_of_fold(0).model.network},
        fold="0",
    )

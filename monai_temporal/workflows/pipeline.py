"""What a bundle's training configs run."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from monai_temporal import __version__
from monai_temporal.data.tables import write_table
from monai_temporal.metrics.standing import Standing
from monai_temporal.utils.errors import InputError, exit_on_input_error
from monai_temporal.utils.files import digest, write_json, write_text
from monai_temporal.utils.hardware import pick_device
from monai_temporal.utils.ranks import is_writer, joined
from monai_temporal.workflows.cross_validation import fit_fold
from monai_temporal.workflows.evaluation import evaluate, prediction_table
from monai_temporal.workflows.export import export_bundle
from monai_temporal.workflows.flow import cohort_notes, describe_cohort, set_aside
from monai_temporal.workflows.history import fit_history
from monai_temporal.workflows.intake import start_run
from monai_temporal.workflows.options import FORMAT_VERSION, read_presets, training_values
from monai_temporal.workflows.pretraining import pretrained_backbone
from monai_temporal.workflows.report import render_report
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.run_folder import RESULTS, Results, locked
from monai_temporal.workflows.settings import Method, RunOptions
from monai_temporal.workflows.study import conduct_study
from monai_temporal.workflows.teaching import teach

logger = logging.getLogger(__name__)
Stage = Literal["pipeline", "pretrain", "temporal", "train"]


def main(stage: Stage = "pipeline") -> None:
    """Run `stage` with the options of the config that is calling."""
    with exit_on_input_error():
        options = RunOptions.parse(training_values())
        run_stage(stage, options, options.method(read_presets()))


def run_stage(stage: Stage, options: RunOptions, method: Method) -> None:
    """Run the whole pipeline, or one stage with whatever earlier ones are not yet in the work folder."""
    with locked(options.output_dir):
        results = Results(options.output_dir, RESULTS)
        if stage == "pipeline":
            _pipeline(options, method, results)
        elif stage == "train":
            _train(options, method, results)
        else:
            _early_stage(stage, options, method)


@contextmanager
def started(options: RunOptions, method: Method) -> Iterator[Run]:
    """A run whose cohort is read and announced. Under ``torchrun`` the processes work together inside the block."""
    with joined(pick_device(options.device)) as device:
        run = start_run(options, method, device)
        for line in (*describe_cohort(run), *cohort_notes(run)) if is_writer() else ():
            logger.info(line)
        yield run


def identity(run: Run, stage: str) -> str:
    """A key for all that a run's results depend on."""
    options = run.options.model_dump(include={"target", "folds", "seed", "score", "temporal_target", "half_weights"})
    tables = [table.drop(columns=["image", "mask"]).to_csv() for table in (run.cohort.rows, run.cohort.unusable)]
    encoders = sorted(backbone.key for backbone in run.memory["backbone"].values())
    return digest(__version__, FORMAT_VERSION, stage, options, run.method.model_dump(), tables, encoders)


def _pipeline(options: RunOptions, method: Method, results: Results) -> None:
    with started(options, method) as run:
        key = identity(run, "pipeline")
        study = None if results.finished(key) else conduct_study(run)
    if not is_writer():
        return
    if study:
        metrics = evaluate(study)
        with results.publish(key) as folder:
            export_bundle(run, study.final, study.calibration, study.final_history, metrics, folder / "bundle")
            write_table(prediction_table(study, Standing(**metrics["standing"])), folder / "predictions.csv")
            write_table(set_aside(run), folder / "set_aside.csv")
            write_json(folder / "metrics.json", metrics)
            write_text(folder / "report.html", render_report(study, metrics))
        logger.info("%s\n%s", metrics["summary"], metrics["series"]["verdict"])
    else:
        logger.info("This run is finished already.")
    logger.info("Bundle: %s\nReport: %s", options.output_dir / "bundle", options.output_dir / "report.html")


def _train(options: RunOptions, method: Method, results: Results) -> None:
    with started(options, method) as run:
        key, fold = identity(run, "train"), run.plan.final
        model, history = fit_fold(run, fold), fit_history(run, fold)
    if is_writer() and not results.finished(key):
        with results.publish(key) as folder:
            export_bundle(run, model, model.fitted.calibration, history, None, folder / "bundle")
    if is_writer():
        logger.info("No patient was scored. Bundle: %s", options.output_dir / "bundle")


def _early_stage(stage: Stage, options: RunOptions, method: Method) -> None:
    if stage == "pretrain" and not method.pretraining.epochs:
        raise InputError("this preset has no pretraining. Ask for some with --pretraining#epochs")
    if stage == "temporal" and not method.recalibration.uses_series:
        raise InputError("this preset uses no series. Set --recalibration#alignment or --recalibration#distillation")
    with started(options, method) as run:
        for fold in dict.fromkeys((*run.plan.folds, run.plan.final)):
            if stage == "pretrain":
                pretrained_backbone(run, fold)
            elif (teaching := teach(run, fold)) is None:
                raise InputError("too few labelled patients have two or more visits to train the temporal network")
            elif teaching.judgement and is_writer():
                logger.info("%s: cross-fitted AUC %.3f", run.title("teacher", fold), teaching.judgement.auc)
    if is_writer():
        logger.info("Done. Later stages with the same options find this one in %s", run.stages.root)

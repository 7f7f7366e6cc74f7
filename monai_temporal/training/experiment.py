"""Everything that the pipeline fits: the folds, what they are compared with, and the bundle's model."""

from __future__ import annotations

from dataclasses import dataclass

import ignite.distributed as idist

from monai_temporal.metrics.bootstrap import is_clear, mean_estimate
from monai_temporal.metrics.calibration import Calibration
from monai_temporal.workflows.cross_validation import FoldModel, FoldScores, cross_validate, fit_final, held_out
from monai_temporal.workflows.history import FittedHistory, fit_history
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.seen_films import check_unseen


@dataclass(frozen=True, eq=False)
class Study:
    run: Run
    scores: list[FoldScores]
    baseline: list[FoldScores] | None
    """The same folds without series. None where no fold used any."""
    control: list[FoldScores] | None
    """The same folds with the series' information taken away. Fitted only to check a clear gain."""
    histories: list[FittedHistory]
    final: FoldModel
    calibration: Calibration
    final_history: FittedHistory | None


def conduct_study(run: Run) -> Study:
    check_unseen(run.method, run.rows_of(run.plan.scored))
    scores = cross_validate(run)
    baseline = None
    control = None
    if any(fold.model.taught for fold in scores):
        baseline = cross_validate(run.using(run.method.without_series()))
        gain = mean_estimate([held_out(run, scores)], [held_out(run, baseline)])[run.options.metric]
        if idist.broadcast(float(is_clear(gain))) and run.method.temporal.control == "none":
            control = cross_validate(run.using(run.method.with_control()))
    histories = {fold: fit_history(run, fold) for fold in dict.fromkeys((*run.plan.folds, run.plan.final))}
    scored = [history for fold in run.plan.folds if (history := histories[fold])]
    return Study(run, scores, baseline, control, scored, *fit_final(run, scores), histories[run.plan.final])

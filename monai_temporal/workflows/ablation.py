"""Arms of a method on the same folds and seeds, each with its paired difference from a reference."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt

from monai_temporal.data.tables import write_table
from monai_temporal.metrics.bootstrap import mean_estimate
from monai_temporal.metrics.names import with_interval
from monai_temporal.metrics.scores import Predictions, scores
from monai_temporal.utils.errors import InputError, exit_on_input_error, suggestion
from monai_temporal.utils.files import digest, write_json, write_text
from monai_temporal.utils.ranks import is_writer
from monai_temporal.workflows.cross_validation import fit_fold, held_out, score_fold, validated
from monai_temporal.workflows.evaluation import run_settings, versions
from monai_temporal.workflows.flow import cohort_notes
from monai_temporal.workflows.intake import start_run
from monai_temporal.workflows.options import FORMAT_VERSION, read_presets, training_values
from monai_temporal.workflows.pages import render
from monai_temporal.workflows.pipeline import identity, started
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.run_folder import Results, locked
from monai_temporal.workflows.seen_films import check_unseen
from monai_temporal.workflows.settings import Listed, Method, RunOptions

logger = logging.getLogger(__name__)
RESULTS = ("ablation.csv", "ablation.json", "ablation.html", "ablation_predictions.csv")


class AblationOptions(RunOptions):
    """The top level of ``ablation.yaml``, which explains each option."""

    arms: Annotated[tuple[str, ...], Listed]
    seeds: Annotated[tuple[NonNegativeInt, ...], Listed] = Field(min_length=1)
    reference: str
    blind: bool
    definitions: dict[str, dict[str, dict[str, Any]]]

    def chosen(self) -> dict[str, dict[str, dict[str, Any]]]:
        """Each arm's changes to the preset, the reference first."""
        possible = [name for name in self.definitions if not (self.temporal_target and name == "conditional_mmd")]
        names = [self.reference, *(possible if self.arms == ("all",) else self.arms)]
        for name in names:
            if name not in self.definitions:
                raise InputError(f"unknown arm {name}. {suggestion(name, self.definitions)}")
        return {name: self.definitions[name] for name in names}


class _Arm(NamedTuple):
    repeats: list[Predictions]
    """For each seed."""
    taught: list[bool]
    """Whether series shaped the model, in each fold of each seed."""


def main() -> None:
    with exit_on_input_error():
        options = AblationOptions.parse(training_values())
        run_ablation(options, options.method(read_presets()))


def run_ablation(options: AblationOptions, method: Method) -> dict[str, Any]:
    """Write the ablation's table, and return the content of ``ablation.json``."""
    arms = options.chosen()
    for changes in arms.values():
        options.check(method.changed(**changes))
    with locked(options.output_dir):
        results = Results(options.output_dir, RESULTS, "ablation_run.json")
        with started(options, method) as run:
            key = digest(identity(run, "ablation"), arms, options.reference, options.seeds, options.blind)
            found = {name: _predict(run, name, changes, options) for name, changes in arms.items()}
        content = _compare(run, options, found)
        if is_writer() and not results.finished(key):
            with results.publish(key) as folder:
                write_json(folder / "ablation.json", content)
                write_table(pd.DataFrame(_rows(content)), folder / "ablation.csv")
                write_table(pd.concat(_prediction_tables(found, options.seeds)), folder / "ablation_predictions.csv")
                write_text(folder / "ablation.html", render("ablation.html", m=content))
    for name, arm in content["arms"].items() if is_writer() else ():
        figure, difference = arm["metrics"][options.metric], arm["difference"][options.metric]
        logger.info("%-22s %s  %s", name, with_interval(figure), with_interval(difference, signed=True))
    if is_writer():
        logger.info("Table: %s", options.output_dir / "ablation.html")
    return content


def _predict(run: Run, name: str, changes: dict[str, Any], options: AblationOptions) -> _Arm:
    method, found = run.method.changed(**changes), _Arm([], [])
    arm = start_run(options, method, run.device) if "preparation" in changes else run.using(method)
    for seeded in (replace(arm, seed=seed) for seed in options.seeds):
        validating = frozenset().union(*(part for fold in seeded.plan.folds for part in fold.validation))
        check_unseen(method, seeded.rows_of(validating if options.blind else seeded.plan.scored))
        if is_writer():
            logger.info("Arm %s, seed %d", name, seeded.seed)
        models = [fit_fold(seeded, fold) for fold in seeded.plan.folds]
        found.taught.extend(model.taught for model in models)
        if not options.blind:
            found.repeats.append(held_out(seeded, [score_fold(seeded, model) for model in models]))
        elif predictions := validated(seeded, models):
            found.repeats.append(predictions)
        else:
            raise InputError("--blind needs validation patients, and this cohort is too small to hold any out")
    return found


def _compare(run: Run, options: AblationOptions, found: dict[str, _Arm]) -> dict[str, Any]:
    reference, arms = found[options.reference].repeats, {}
    for name, (repeats, taught) in found.items():
        if not all(np.array_equal(predictions.patients, reference[0].patients) for predictions in repeats):
            raise InputError(f"the arm {name} can't be paired with {options.reference}: they score different images")
        arms[name] = {
            "changes": options.definitions[name],
            "folds": len(taught),
            "folds_with_series": sum(taught),
            "metrics": mean_estimate(repeats),
            "difference": mean_estimate(repeats, reference),
            "each_seed": [np.nan_to_num(scores(predictions)[options.metric]).item() for predictions in repeats],
        }
    about = options.model_dump(mode="json", include={"target", "seeds", "reference", "blind"})
    context = {"notes": cohort_notes(run), "settings": run_settings(run), "versions": versions(run.device)}
    return {"format_version": FORMAT_VERSION, "metric": options.metric, **about, "arms": arms, **context}


def _prediction_tables(found: dict[str, _Arm], seeds: Iterable[int]) -> Iterable[pd.DataFrame]:
    for name, arm in found.items():
        for seed, p in zip(seeds, arm.repeats, strict=True):
            known = {"arm": name, "seed": seed, "patient_id": p.patients, "label": p.labels, "prediction": p.decisions}
            yield pd.DataFrame(known).join(pd.DataFrame(p.probabilities).add_prefix("p_"))


def _rows(content: dict[str, Any]) -> Iterable[dict[str, Any]]:
    for name, arm in content["arms"].items():
        for metric, figure in arm["metrics"].items():
            difference = {f"difference_{part}": value for part, value in arm["difference"][metric].items()}
            yield {"arm": name, "metric": metric, **figure, **difference}

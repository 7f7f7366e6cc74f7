"""Score a trained bundle on a labelled table, with the report and the intervals of a training."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from monai_temporal.cohort.cache import FilmCache
from monai_temporal.cohort.cohort import MAIN, Cohort, with_strata
from monai_temporal.cohort.copies import of_seen_patients
from monai_temporal.cohort.films import Films
from monai_temporal.cohort.folds import FEWEST, Fold, partition, strata
from monai_temporal.cohort.reading import Table, TableOptions, read_cohort
from monai_temporal.data.tables import write_table
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.prediction.encoded import EncodedFilms
from monai_temporal.prediction.forward import Outputs
from monai_temporal.prediction.notice import UNLIKE
from monai_temporal.reporting.figures import Scored, versions
from monai_temporal.reporting.flow import describe_flow, set_aside
from monai_temporal.reporting.history import history_figures
from monai_temporal.reporting.report import Insight, write_report
from monai_temporal.training.cross_validation import Logits, opinions
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest, write_json
from monai_temporal.utils.output_folder import RESULTS, Results, check_apart, locked
from monai_temporal.utils.parallel import chunks
from monai_temporal.utils.settings import Location
from monai_temporal.workflows.film_model import FilmModel
from monai_temporal.workflows.history_evaluation import evaluate_history

logger = logging.getLogger(__name__)
ONE_SPLIT = "Only the {} split is scored. --score all scores every patient."
_SEEN = "the bundle has learnt from this patient"
_UNRECORDED = (
    "This bundle is of format version 1, and doesn't record which films it learnt from. If it has seen these patients, "
    "the figures flatter it. Run its training again, which reuses its stages and adds that record."
)


class SiteOptions(TableOptions):
    """The options for running a trained bundle on a labelled table, which ``evaluate.yaml`` explains."""

    bundle_root: Location
    manifest: Table
    output_dir: Location
    target: str | None = None
    device: str = "auto"

    def model(self) -> FilmModel:
        """The bundle's model, which decodes every pixel, as it did in training."""
        check_apart(self.output_dir, self.bundle_root)
        options = {"device": self.device, "reader": self.reader, "preprocessing#exact": True}
        return FilmModel.from_bundle(self.bundle_root, **options)


@dataclass(frozen=True, eq=False)
class Site:
    """A trained model and a labelled cohort."""

    model: FilmModel
    target: str
    cohort: Cohort
    films: Films

    @classmethod
    def read(cls, options: SiteOptions, model: FilmModel) -> Site:
        target = options.target or model.bundle.metadata["target"]
        table = options.read(options.manifest, target, model.task, model.prepare.anatomy, trained=True)
        cache = FilmCache(options.output_dir / "work" / "films", model.prepare)
        cohort = read_cohort({MAIN: table}, cache, model.task)
        return cls(model, target, cohort, Films(cohort.rows["film"], cache))

    def outputs(self, rows: np.ndarray) -> Outputs:
        """The network's logits and features for these rows of the cohort."""
        found = []
        with progress_bar("predicting", len(rows)) as bar:
            for batch in chunks(rows, 16):
                found.append(self.model.outputs(self.films.crops(batch)))
                bar.update(len(batch))
        return Outputs.joined(found)

    def logits(self, rows: np.ndarray) -> Logits:
        """The network's answers for these rows of the cohort."""
        return Logits(rows, self.outputs(rows).logits, self.model.calibration)

    def kept_outputs(self, work: Path) -> EncodedFilms:
        """As :meth:`outputs`, for the network that the bundle holds. No film is encoded twice for one `work` folder."""
        return EncodedFilms(work / "outputs.npz", self.model.key(), self.films.names, self.outputs)

    def parts(self, rows: np.ndarray, count: int, seed: int = 0) -> list[Fold]:
        """Folds of these rows' patients, for whatever is fitted on the site's own labels."""
        everybody = frozenset(self.cohort.patients(rows))
        parts = partition(strata(with_strata(self.cohort.rows.iloc[rows], self.model.task)), count, seed)
        return [Fold(str(number), everybody - part, (), part) for number, part in enumerate(parts)]

    def setting_aside(self, unwanted: pd.Series, reason: str, note: str) -> Site:
        """The site with some rows barred from scoring.

        Args:
            unwanted: whether each of the cohort's rows is one.
            reason: why, for ``set_aside.csv``.
            note: for the report, if any of them could have been scored.
        """
        cohort = self.cohort
        barred = unwanted & cohort.scored_labels.notna()
        if not barred.any():
            return self
        rows = cohort.rows.assign(reason=cohort.rows["reason"].mask(barred, reason))
        return replace(self, cohort=replace(cohort, rows=rows, notes=[*cohort.notes, note]))

    def without_seen(self) -> Site:
        """The site with the patients set aside on whom the bundle was trained or calibrated."""
        bundle = self.model.bundle
        rows = self.cohort.rows
        fingerprints = [*(bundle.seen() or []), *bundle.calibrated_on()]
        seen = self.cohort.scored_labels.notna() & of_seen_patients(rows, fingerprints)
        if not seen.any():
            return self
        note = f"{_seen_patients(rows[seen])}. They would flatter it, so they are left out of the figures."
        return self.setting_aside(seen, _SEEN, note)

    def refuse_all_seen(self) -> None:
        """Raise :class:`InputError` if :meth:`without_seen` has left nobody to score."""
        rows = self.cohort.rows
        seen = rows[rows["reason"] == _SEEN]
        if len(seen) and self.cohort.scored_labels.isna().all():
            raise InputError(
                f"{_seen_patients(seen)}, which leaves nobody. They would flatter it: give it patients who are new "
                "to it."
            )


def _seen_patients(rows: pd.DataFrame) -> str:
    return (
        f"The bundle was trained or calibrated on {rows['patient'].nunique()} of the patients to be scored, such as "
        f"{rows['patient_id'].iloc[0]!r}"
    )


class EvaluationOptions(SiteOptions):
    score: Literal["test", "val", "train", "all"] | None = None


class BundleEvaluator:
    """Writes ``predictions.csv``, ``set_aside.csv``, ``metrics.json`` and ``report.html``.

    It leaves out the patients whom the bundle has learnt from.

    Args:
        options: those of ``evaluate.yaml``, which explains each.
    """

    def __init__(self, **options: Any) -> None:
        self.values = options

    def run(self) -> Path:
        """Score the bundle, and give the output folder."""
        options = EvaluationOptions.parse(self.values)
        model = options.model()
        with locked(options.output_dir):
            results = Results(options.output_dir, RESULTS)
            results.refuse_training()
            site, whom = _chosen(Site.read(options, model), options.score)
            site = site.without_seen()
            site.refuse_all_seen()
            cohort = site.cohort
            rows = np.flatnonzero(cohort.scored_labels.notna())
            outputs_of = site.kept_outputs(options.output_dir / "work")
            outputs = outputs_of(rows)
            answers = opinions(cohort, Logits(rows, outputs.logits, model.calibration), model.covariates)
            calibrated = answers.both.calibration.is_calibrated
            scored = Scored(cohort, model.prepare.anatomy, model.task, site.target, [answers], whom, calibrated)
            figures = site_figures(site, scored, outputs_of)
            figures["notes"].append(f"Before this evaluation: {model.standing.summary}")
            if model.summary and model.summary.is_far(outputs.features, cohort.patients(rows)):
                figures["notes"].append(UNLIKE)
            _publish(results, site, scored, figures)
        logger.info("%s", "\n".join([*describe_flow(figures["flow"]), *figures["notes"], figures["summary"]]))
        logger.info("Report: %s", options.output_dir / "report.html")
        return options.output_dir


def choose_split(splits: pd.Series, possible: pd.Series, score: str | None, wanted: str) -> tuple[pd.Series, str]:
    """Whether each row is scored, and the name of the split.

    Args:
        splits: each row's split.
        possible: whether each row could be scored.
        score: the option. None is the test split if there is one, and otherwise all.
        wanted: what makes a row possible, for the message if none is.
    """
    if score is None:
        score = "test" if (splits[possible] == "test").any() else "all"
    chosen = possible if score == "all" else possible & (splits == score)
    if not chosen.any():
        where = "" if score == "all" else f" in the {score} split"
        raise InputError(f"no film{where} can be scored: none {wanted}")
    return chosen, score


def _chosen(site: Site, score: str | None) -> tuple[Site, str]:
    """The site with every row but those of the split to `score` set aside, and who is left, in words."""
    cohort = site.cohort
    labelled = cohort.scored_labels.notna()
    wanted = f"is usable, eligible and has a label under {site.target}"
    chosen, score = choose_split(cohort.rows["split"], labelled, score, wanted)
    if score == "all":
        return site, "this table"
    site = site.setting_aside(~chosen, f"not in the {score} split", ONE_SPLIT.format(score))
    return site, f"this table's {score} split"


def site_figures(site: Site, scored: Scored, outputs_of: EncodedFilms) -> dict[str, Any]:
    """The content of ``metrics.json``.

    Args:
        site: the model and the cohort.
        scored: its predictions.
        outputs_of: for the history model, from the network that it was fitted to. Any other network has none.
    """
    model = site.model
    rows = with_strata(site.cohort.rows.iloc[scored.rows], model.task)
    present = rows.groupby("label")["patient"].nunique().tolist()
    can_fit = len(present) > 1 and min(present) >= FEWEST
    recorded = model.bundle.seen() is not None
    figures = scored.figures(site.parts(scored.rows, min(5, *present)) if can_fit else [], unseen=recorded)
    if not recorded:
        figures["notes"].insert(0, _UNRECORDED)
    about = {"bundle": model.bundle.metadata["name"], "target": site.target, "scored": scored.whom}
    return figures | {
        "history": _history(site, scored, outputs_of),
        "calibration": asdict(scored.folds[0].calibration),  # type: ignore[call-overload]
        "settings": {"run": about},
        "versions": versions(model.device),
    }


def _history(site: Site, scored: Scored, outputs_of: EncodedFilms) -> dict[str, Any] | None:
    """The history model at each labelled later visit of the scored patients, up to their event."""
    model = site.model
    wanted = site.cohort.of(scored.predictions.patients)
    visits = evaluate_history(model, site.cohort, site.films, outputs_of, wanted)
    if visits is None or model.history is None:
        return None
    return history_figures(model.task, visits, scored.whom, calibrated=model.history.standing.calibrated)


def _publish(results: Results, site: Site, scored: Scored, figures: Mapping[str, Any]) -> None:
    model = site.model
    table: pd.DataFrame = scored.table(model.standing.note)
    key = digest(figures, table.to_csv())
    if results.finished(key):
        return
    insight = Insight(
        predictions=scored.predictions,
        films=lambda picked: site.films.finished(scored.rows[picked], model.finish),
        networks={"the model": model.network},
    )
    with results.publish(key) as folder:
        write_evaluation(folder, scored, figures, table, insight)


def write_evaluation(
    folder: Path, scored: Scored, figures: Mapping[str, Any], table: pd.DataFrame, insight: Insight
) -> None:
    """Write ``predictions.csv``, ``set_aside.csv``, ``metrics.json`` and the report.

    Args:
        folder: takes them.
        scored: the predictions.
        figures: what :func:`site_figures` gave, and any more.
        table: the rows of ``predictions.csv``.
        insight: into the model.
    """
    write_table(table, folder / "predictions.csv")
    write_table(set_aside(scored.cohort), folder / "set_aside.csv")
    write_json(folder / "metrics.json", figures)
    write_report(folder, scored, figures, insight)

"""Three models for a site, each judged on patients whom it has not seen: the original, recalibrated and fine-tuned.

The patients are dealt into folds. A copy of the network is trained without each pair of folds, and the fine-tuned model
is the mean of all copies. A fold is scored by the mean of the copies that left it out, and calibrated on what each of
those said of the other fold that it left out. So no patient's label has any part in their own prediction.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from monai_temporal.cohort.folds import Fold
from monai_temporal.engines.parts import Parts
from monai_temporal.metrics.answers import Answers
from monai_temporal.metrics.bootstrap import Estimate
from monai_temporal.prediction.encoded import EncodedFilms
from monai_temporal.reporting.fine_tuning import FINE_TUNED, ORIGINAL, RECALIBRATED
from monai_temporal.targets import Target
from monai_temporal.targets.base import AnyCalibration
from monai_temporal.training.cross_validation import Opinions, as_predictions
from monai_temporal.training.fine_tuning import FineTuning, FineTuningStage, averaged
from monai_temporal.training.stage import Setup
from monai_temporal.utils.files import digest
from monai_temporal.workflows.evaluation import Site
from monai_temporal.workflows.site_calibration import SiteFit

_TIE = 0.005
"""Models whose main metric differs by no more than this are told apart by their calibration."""


@dataclass(frozen=True, eq=False)
class SiteModel:
    """One of the three.

    Args:
        name: which one.
        site: the cohort, with the network that this model's bundle would get.
        fit: the calibrations that the bundle would get.
        held_out: for each fold, its answers from a network and calibrations that were fitted without it.
    """

    name: str
    site: Site
    fit: SiteFit
    held_out: Sequence[Opinions]

    @cached_property
    def predictions(self) -> Answers:
        """Those of all folds, in the order of the cohort's rows."""
        return as_predictions(self.site.cohort, [fold.both for fold in self.held_out])

    @cached_property
    def figures(self) -> dict[str, Estimate]:
        """The metrics of those predictions."""
        return self.site.model.task.estimate(self.predictions)


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """Fits and scores the three models. Finished work is found again in the `setup`'s store.

    Args:
        site: the original model and the cohort. Only rows that the cohort can score are scored.
        training: the numbers of the rows to learn from, which include those.
        folds: of the scored patients. :meth:`unvalidated` needs none, and the rest three or more.
        schedule: how each copy is trained.
        parts: its loss, optimiser and augmentation.
        setup: where and how it runs.
    """

    site: Site
    training: np.ndarray
    folds: Sequence[Fold]
    schedule: FineTuning
    parts: Parts
    setup: Setup

    @cached_property
    def key(self) -> str:
        """Changes with everything that the three models depend on, beside the cohort's other columns."""
        stage = self._stage(self.training, self.site.model.calibration, "")
        return digest(stage.inputs(), [sorted(fold.test) for fold in self.folds])

    @cached_property
    def scored(self) -> np.ndarray:
        """The numbers of the N scored rows."""
        return np.flatnonzero(self.site.cohort.scored_labels.notna())

    @cached_property
    def original_outputs(self) -> EncodedFilms:
        """Gives the original network's logits and features for rows of the cohort."""
        return self.site.kept_outputs(self.setup.store.root)

    def original(self) -> SiteModel:
        """The bundle as it is."""
        fit = SiteFit(self.site.model.calibration, self.site.model.covariates)
        held_out = [self._opinions(fit, self._original_logits, held) for held in self._masks]
        return SiteModel(ORIGINAL, self.site, fit, held_out)

    def recalibrated(self) -> SiteModel:
        """The bundle's network with the site's calibration."""
        logits = self._original_logits
        held_out = []
        for held in self._masks:
            fit = SiteFit.of_same_network(self.site, self.scored[~held], logits[~held])
            held_out.append(self._opinions(fit, logits, held))
        return SiteModel(RECALIBRATED, self.site, SiteFit.of_same_network(self.site, self.scored, logits), held_out)

    def fine_tuned(self) -> SiteModel:
        """The mean of all copies, calibrated on every fold's held-out logits."""
        logits = np.zeros_like(self._original_logits)
        held_out = []
        for fold, held in enumerate(self._masks):
            logits[held] = self._logits(self._copies_without(fold), held)
            held_out.append(self._opinions(self._fit_without(fold), logits, held))
        fit = SiteFit.of_new_network(self.site, self.scored, logits)
        return SiteModel(FINE_TUNED, self._with_mean_of(list(self._copies.values())), fit, held_out)

    def site_of_fold(self, fold: int) -> Site:
        """The site with the fine-tuned network that scores the `fold` of this number."""
        return self._with_mean_of(self._copies_without(fold))

    def unvalidated(self) -> Site:
        """The site with one copy that has learnt from every training row, where no patient can be held out."""
        stage = self._stage(self.training, self.site.model.calibration, "")
        return self._with_mean_of([stage.run()])

    @cached_property
    def _masks(self) -> list[np.ndarray]:
        """For each fold, (N,): whether each scored row is in it."""
        return [self.site.cohort.of(fold.test)[self.scored] for fold in self.folds]

    @cached_property
    def _network_key(self) -> str:
        return digest(self.site.model.identity())

    @cached_property
    def _original_logits(self) -> np.ndarray:
        return self.original_outputs(self.scored).logits

    @cached_property
    def _copies(self) -> dict[tuple[int, int], Path]:
        """The trained copies, by the two folds that each left out."""
        cohort = self.site.cohort
        copies = {}
        for first, second in combinations(range(len(self.folds)), 2):
            held = self._masks[first] | self._masks[second]
            left_out = cohort.of(self.folds[first].test | self.folds[second].test)
            start = SiteFit.of_same_network(self.site, self.scored[~held], self._original_logits[~held])
            rows = self.training[~left_out[self.training]]
            copies[first, second] = self._stage(rows, start.calibration, f"pair {first}-{second}").run()
        return copies

    def _copies_without(self, fold: int) -> list[Path]:
        return [changes for left_out, changes in self._copies.items() if fold in left_out]

    def _fit_without(self, fold: int) -> SiteFit:
        """Calibrations from the other folds, each as read by the copy that left out both it and this `fold`."""
        logits = np.zeros_like(self._original_logits)
        for left_out, changes in self._copies.items():
            if fold in left_out:
                (other,) = set(left_out) - {fold}
                logits[self._masks[other]] = self._logits([changes], self._masks[other])
        others = ~self._masks[fold]
        return SiteFit.of_new_network(self.site, self.scored[others], logits[others])

    def _stage(self, rows: np.ndarray, calibration: AnyCalibration, name: str) -> FineTuningStage:
        model = self.site.model
        return FineTuningStage(
            setup=replace(self.setup, fold=name),
            schedule=self.schedule,
            parts=self.parts,
            network=model.network,
            network_key=self._network_key,
            calibration=calibration,
            task=model.task,
            films=self.site.films,
            finish=model.finish,
            rows=rows,
            labels=self.site.cohort.all_labels[rows],
        )

    def _with_mean_of(self, copies: Sequence[Path]) -> Site:
        model = self.site.model
        return replace(self.site, model=model.with_network(averaged(model.network, copies)))

    def _logits(self, copies: Sequence[Path], wanted: np.ndarray) -> np.ndarray:
        """Those of the `wanted` (N,) scored rows, from the mean of the `copies`."""
        rows = self.scored[wanted]

        def make(folder: Path) -> None:
            np.save(folder / "logits.npy", self._with_mean_of(copies).logits(rows).logits)

        inputs = [self._network_key, [changes.parent.name for changes in copies], self.site.films.key(rows)]
        return np.load(self.setup.store.folder("logits", inputs, make) / "logits.npy")

    def _opinions(self, fit: SiteFit, logits: np.ndarray, held: np.ndarray) -> Opinions:
        return fit.opinions(self.site.cohort, self.scored[held], logits[held])


def best_model(original: SiteModel, recalibrated: SiteModel, fine_tuned: SiteModel) -> SiteModel:
    """The one to keep. A model takes the place of a simpler one only if its held-out predictions are better.

    Args:
        original: the bundle as it is.
        recalibrated: isn't kept if the task objects to it, as in ``calibrate.yaml``.
        fine_tuned: the third.
    """
    task = original.site.model.task
    best = original
    if _is_better(task, recalibrated, best) and not task.objection(original.predictions, recalibrated.predictions):
        best = recalibrated
    return fine_tuned if _is_better(task, fine_tuned, best) else best


def _is_better(task: Target, new: SiteModel, old: SiteModel) -> bool:
    gain = _value(new, task.metric) - _value(old, task.metric)
    if abs(gain) > _TIE:
        return gain > 0
    return _value(new, task.calibration_metric) < _value(old, task.calibration_metric)


def _value(model: SiteModel, metric: str) -> float:
    """A main metric that has no value, as r hasn't for constant predictions, is taken to be at chance."""
    value = model.figures[metric]["value"]
    return model.site.model.task.chance if value is None else value

"""A fold's films as the networks see them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from monai_temporal.data.folds import Fold
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.transforms.histogram import average_reference
from monai_temporal.utils.parallel import ordered_map
from monai_temporal.workflows.run import Run

Fetch = Callable[[np.ndarray], torch.Tensor]
_REFERENCE_FILMS = 512


def fitted_once(run: Run) -> bool:
    """Whether enough films belong to patients whom no fold scores for one pretraining to serve every fold."""
    return len(run.plan.folds) == 1 or run.cohort.of(run.plan.unscored).sum() >= run.method.pretraining.min_images


def unsupervised_rows(run: Run, fold: Fold) -> np.ndarray:
    """The films on which the fold's pretraining and histogram reference are fitted."""
    return np.flatnonzero(run.cohort.of(run.plan.unscored if fitted_once(run) else fold.train))


def finishing(run: Run, fold: Fold) -> FinishFilm:
    settings = run.method.preparation
    if not settings.match_histogram:
        return FinishFilm(None, settings.mask_margin)
    rows = unsupervised_rows(run, fold)
    films = run.cohort.rows["film"].iloc[rows[:: -(-len(rows) // _REFERENCE_FILMS)]].tolist()
    reference = run.remember("reference", films, lambda: average_reference(run.cache.view(f).image for f in films))
    return FinishFilm(reference, settings.mask_margin)


def film_reader(run: Run, finish: FinishFilm) -> Fetch:
    """Gives rows' films as uint8 (B, 1, S, S)."""
    films = run.cohort.rows["film"].to_numpy()
    return lambda rows: torch.from_numpy(np.stack([finish(run.cache.view(film)) for film in films[rows]]))[:, None]


def packed_reader(run: Run, finish: FinishFilm, rows: np.ndarray) -> Fetch:
    """Like :func:`film_reader` for these sorted `rows`, but from one mapped file: for films that every epoch reads."""

    def pack(folder: Path) -> None:
        with (folder / "films.u8").open("wb") as file:  # writing through a map would meet a full disk as a crash
            for pixels in ordered_map(lambda film: finish(run.cache.view(film)), run.cohort.rows["film"].iloc[rows]):
                file.write(pixels.tobytes())

    folder, size = run.stages.run("films", [run.films(rows), finish.settings], pack), run.method.preparation.size
    films = np.memmap(folder / "films.u8", np.uint8, "r", shape=(len(rows), 1, size, size))
    return lambda wanted: torch.from_numpy(films[np.searchsorted(rows, wanted)])


def classifier_rows(run: Run) -> np.ndarray:
    """Every row that some fold's classifier may train on or score."""
    cohort, plan = run.cohort, run.plan
    in_series = np.zeros(len(cohort.rows), bool)
    for series in cohort.series:
        in_series[series] = True
    with_series = cohort.of(cohort.rows["patient"][in_series])
    everybody = plan.final.train.union(plan.final.test, *plan.final.validation)
    return np.flatnonzero(cohort.of(everybody) & (cohort.scored_labels.notna() | cohort.rows["lead"] & with_series))

"""Summarise the films that a network has just learnt from."""

from __future__ import annotations

import numpy as np
import torch

from monai_temporal.cohort.cohort import Cohort
from monai_temporal.cohort.films import Films
from monai_temporal.metrics.training_summary import FEWEST_PATIENTS, TrainingSummary, balanced_sample
from monai_temporal.networks.snapshot import SingleFilmNetwork
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.utils.matrix_products import predicting
from monai_temporal.utils.parallel import chunks


def summarise_films(
    network: SingleFilmNetwork, cohort: Cohort, films: Films, finish: FinishFilm, rows: np.ndarray
) -> TrainingSummary | None:
    """The summary of a sample of a cohort's rows. None if they are of too few patients.

    Args:
        network: trained, in evaluation mode.
        cohort: has the rows' patients and labels.
        films: the cohort's.
        finish: turns a crop into the network's input.
        rows: the numbers of those that the network learnt from.
    """
    strata = cohort.task.strata(cohort.rows.iloc[rows]).to_numpy(float)
    sample = rows[balanced_sample(cohort.patients(rows), strata)]
    if len(sample) < FEWEST_PATIENTS:
        return None
    device = next(network.parameters()).device
    features = []
    for batch in chunks(sample, 16):
        inputs = films.finished(np.array(batch), finish).to(device) / 255
        with predicting(device):
            features.append(network.embed(inputs).cpu())
    return TrainingSummary.fit(torch.cat(features).numpy())

"""A table's chest films with their lung masks, as the segmenter's training and its evaluation read them."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import pandas as pd
import torch

from monai_temporal.cohort.copies import same_patients
from monai_temporal.data.fingerprints import fingerprint
from monai_temporal.data.readers import ReadOptions, read_mask, read_radiograph
from monai_temporal.data.readers.options import DEFAULT_OPTIONS
from monai_temporal.networks.lung_unet import FILM_SIZE, squeeze_films
from monai_temporal.transforms.lung_masks import LEFT, RIGHT, label_lungs, mask_problem
from monai_temporal.utils.errors import UnusableImageError

logger = logging.getLogger(__name__)


def read_lung_labels(path: str, shape: Sequence[int], options: ReadOptions = DEFAULT_OPTIONS) -> torch.Tensor:
    """A supplied mask as a label map (1, h, w) at its own size, with right and left told apart.

    Args:
        path: a binary mask, or one with 1 for the patient's right lung and 2 for the left.
        shape: the rows and columns of its film.
        options: settle what a header leaves open.

    Raises:
        UnusableImageError: for a mask that can't be of this film's two lungs.
    """
    mask = read_mask(path, options=options)
    if abs(mask.shape[0] / mask.shape[1] * shape[1] / shape[0] - 1) > 0.02:
        raise UnusableImageError(path, f"the mask's shape {mask.shape} isn't in proportion to its film's {shape}")
    if mask.max() > LEFT:
        raise UnusableImageError(path, f"expected a binary mask or labels 0, 1 and 2, got labels up to {mask.max()}")
    labels = label_lungs(torch.from_numpy(mask.copy())[None])
    if problem := mask_problem(labels):
        raise UnusableImageError(path, problem)
    return labels


def read_layers(image: str, mask: str = "", options: ReadOptions = DEFAULT_OPTIONS) -> torch.Tensor | None:
    """The film, the right lung and the left lung at the network's size, uint8 (3, H, W).

    A file that can't be used gives None, and a warning in the log.

    Args:
        image: the film's file.
        mask: its mask's file. Without one the lungs are empty.
        options: settle what a header leaves open.
    """
    labels = torch.zeros(1, FILM_SIZE, FILM_SIZE)
    try:
        film = read_radiograph(image, options=options, min_size=2 * FILM_SIZE)
        if mask:
            labels = read_lung_labels(mask, film.source_shape, options)
    except UnusableImageError as error:
        logger.warning("left out %s", error)
        return None
    layers = (torch.from_numpy(film.pixels)[None], labels == RIGHT, labels == LEFT)
    squeezed = torch.cat([squeeze_films(layer[None])[0] for layer in layers])
    return (squeezed * 255).round().byte()


def layers_fingerprint(layers: torch.Tensor | None) -> str:
    """What a lung bundle records of a film. It is empty for one that couldn't be read.

    Args:
        layers: what :func:`read_layers` gave.
    """
    if layers is None:
        return ""
    return fingerprint(layers[0].numpy())


def with_patients(rows: pd.DataFrame, fingerprints: Sequence[str]) -> pd.DataFrame:
    """The rows with a cohort's fingerprint columns, and with `patient`, which unites the ids that share a film.

    Args:
        rows: a manifest's.
        fingerprints: one for each row.
    """
    rows = rows.assign(fingerprint=fingerprints, film_fingerprint="")
    return rows.assign(patient=same_patients(rows))

"""Which ids are one patient, because they share a film or a copy of one."""

from __future__ import annotations

import copy

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from monai_temporal.data.fingerprints import copies, fingerprint, has_copy
from monai_temporal.transforms.crops import Crop, Prepared
from monai_temporal.transforms.prepare import PrepareFilm
from monai_temporal.utils.errors import UnusableImageError
from monai_temporal.utils.parallel import ordered_map

FINGERPRINTS = ("fingerprint", "film_fingerprint")
"""The columns with a crop's fingerprint, and with that of the whole film where it shows more."""


def marks(film: Prepared, crop: Crop) -> dict[str, str]:
    """The cells by which a crop's copies are recognised: `pixels` and the two :data:`FINGERPRINTS`."""
    return {"pixels": film.pixel_digest, "fingerprint": fingerprint(crop.pixels), "film_fingerprint": film.fingerprint}


def exact_digests(rows: pd.DataFrame, prepare: PrepareFilm) -> list[str]:
    """The `pixels` of rows whose films were decoded at a lower resolution, as equal or unequal as they are in full.

    Two formats reduce the same pixels differently. So each file that looks like a copy of another is decoded in full.

    Args:
        rows: with `image` and the :func:`marks`.
        prepare: what prepared them.
    """
    alike = same_patients(rows.assign(patient_id=rows["image"]))
    versions = rows[["image", "pixels"]].groupby(alike).transform("nunique")
    images = rows["image"][versions.gt(1).any(axis=1)].unique()
    in_full = copy.copy(prepare)
    in_full.exact = True

    def digest_of(image: str) -> str | None:
        try:
            return in_full.read({"image": image}).pixel_digest
        except UnusableImageError:  # the damage lies in detail that the lower resolution doesn't need
            return None

    digests = dict(zip(images, ordered_map(digest_of, images), strict=True))
    return [digests.get(image) or reduced for image, reduced in zip(rows["image"], rows["pixels"], strict=True)]


def fingerprints_of(rows: pd.DataFrame) -> list[str]:
    """Those of a cohort's rows, row by row."""
    return rows[list(FINGERPRINTS)].to_numpy().ravel().tolist()


def of_seen_patients(rows: pd.DataFrame, seen: list[str]) -> np.ndarray:
    """A mask of the `rows` whose `patient` has any film with a fingerprint among `seen`."""
    if not seen:
        return np.zeros(len(rows), bool)
    copied = has_copy(fingerprints_of(rows), seen).reshape(len(rows), len(FINGERPRINTS)).any(axis=1)
    return rows["patient"].isin(rows["patient"][copied]).to_numpy()


def same_patients(rows: pd.DataFrame) -> pd.Series:
    """For each row, the first `patient_id` among those that are linked to its own by copies of a film.

    Identical `pixels` are a link, and so are matching fingerprints. `rows` has any of the :func:`marks`.
    """
    ids = pd.factorize(rows["patient_id"])[0]
    links = [_equal_rows(ids)]
    if "pixels" in rows:
        links.append(_equal_rows(rows["pixels"].to_numpy()))
    links += [_copied_rows(rows[column].to_numpy()) for column in FINGERPRINTS if column in rows]
    ends = np.concatenate(links).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(rows), len(rows)))
    return rows.groupby(connected_components(graph, directed=False)[1])["patient_id"].transform("first")


def _equal_rows(values: np.ndarray) -> np.ndarray:
    """Pairs (N, 2) of each position in `values` and the first that holds the same value."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(values)), first[inverse]])


def _copied_rows(fingerprints: np.ndarray) -> np.ndarray:
    """Pairs (K, 2) of positions that link all copies of each film. A film listed n times costs n pairs, not n * n."""
    equal = _equal_rows(fingerprints)[fingerprints != ""]
    distinct = np.unique(equal[:, 1])
    return np.concatenate([equal, distinct[copies(fingerprints[distinct], fingerprints[distinct])]])

"""How a manifest's rows are divided: among the processes by batches, and for the table by patients."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from monai_temporal.prediction.recorder import Row
from monai_temporal.utils.ranks import Ranks

FILMS_AT_A_TIME = 1024
"""About this many rows are held as Python objects, or with their features."""


def own_films(films: int, batch_size: int, ranks: Ranks) -> np.ndarray:
    """The places in the manifest of one process's films.

    The processes take whole batches in turn. So the network sees the same batches, and rounds in the same way,
    however many processes there are.

    Args:
        films: the number of the manifest's rows.
        batch_size: the rows in a batch.
        ranks: says which process this is.

    Example:
        >>> own_films(7, batch_size=2, ranks=Ranks(rank=1, count=2)).tolist()
        [2, 3, 6]
    """
    batches = np.arange(films) // batch_size
    return np.flatnonzero(batches % ranks.count == ranks.rank)


def numbered_rows(rows: pd.DataFrame, numbers: np.ndarray) -> Iterator[tuple[int, Row]]:
    """Each of the `numbers`, with the cells of the row at that place among a manifest's `rows`."""
    for start in range(0, len(numbers), FILMS_AT_A_TIME):
        some = numbers[start : start + FILMS_AT_A_TIME]
        yield from zip(some.tolist(), rows.iloc[some].to_dict("records"), strict=True)


def patient_groups(rows: pd.DataFrame) -> list[np.ndarray]:
    """The places of the `rows`, in groups of whole patients. The groups are in order of the patients' ids.

    Only an id without a dated film, such as an anonymiser's, can be split: by a group's worth of films.

    Args:
        rows: a manifest's.

    Example:
        >>> rows = pd.DataFrame({"patient_id": ["B", "A", "B"], "name": ["x", "y", "z"], "time": [0, 0, 1]})
        >>> [group.tolist() for group in patient_groups(rows)]
        [[0, 1, 2]]
    """
    has_id = (rows["patient_id"] != "").to_numpy()
    ids, _ = pd.factorize(rows["patient_id"], sort=True)
    names, _ = pd.factorize(rows["name"])
    patients = np.where(has_id, ids, len(rows) + names)  # a film with no id is a patient of its own
    times = rows["time"].groupby(patients)
    pieces = (times.cumcount() // FILMS_AT_A_TIME).mask(times.transform("count") > 0, 0).to_numpy()
    _, owners = np.unique(patients * len(rows) + pieces, return_inverse=True)
    sizes = np.bincount(owners)
    films_before = sizes.cumsum() - sizes
    groups = films_before[owners] // FILMS_AT_A_TIME
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)

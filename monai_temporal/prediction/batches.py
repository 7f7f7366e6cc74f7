"""A manifest's rows as batches of prepared films, and those as a record for each crop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from monai_temporal.handlers.progress import progress_bar
from monai_temporal.prediction.forward import Outputs
from monai_temporal.prediction.recorder import Recorder, Row
from monai_temporal.prediction.shares import numbered_rows
from monai_temporal.transforms.crops import Crop, Prepared
from monai_temporal.utils.parallel import chunks, ordered_map

Film = Prepared | str
"""A prepared film, or the reason why there is none."""
Fetched = tuple[int, Row, Any]
"""A row's place in the manifest, its cells, and its finished records or else its :data:`Film`."""


def film_batches(
    rows: pd.DataFrame, numbers: np.ndarray, size: int, prepare: Callable[[Row], Film], recorder: Recorder
) -> Iterator[list[Fetched]]:
    """The rows in batches, each with its film. Threads decode ahead.

    Args:
        rows: a manifest's.
        numbers: the places of those that are wanted.
        size: the rows in a batch.
        prepare: gives a row's film.
        recorder: has any finished records.
    """

    def fetch(numbered: tuple[int, Row]) -> Fetched:
        number, row = numbered
        return number, row, recorder.finished(number, row) or prepare(row)

    with progress_bar("predicting", len(numbers)) as bar:
        for batch in chunks(ordered_map(fetch, numbered_rows(rows, numbers)), size):
            yield batch
            bar.update(len(batch))


def batch_records(
    batch: Sequence[Fetched], encode: Callable[[Sequence[Crop]], Outputs], recorder: Recorder
) -> list[list[Row]]:
    """For each film of a batch, a record of each crop, or one of the reason why it has none.

    Args:
        batch: from :func:`film_batches`.
        encode: runs the network. It is called once, unless no film needs it.
        recorder: is shown each new film.
    """
    crops = [crop for _, _, film in batch if isinstance(film, Prepared) for crop in film.views]
    outputs = encode(crops) if crops else Outputs(np.zeros(0), np.zeros(0), np.zeros(0))
    counts = [len(film.views) if isinstance(film, Prepared) else 0 for _, _, film in batch]
    ends = np.cumsum(counts)

    def records_of(place: int) -> list[Row]:
        number, row, film = batch[place]
        if isinstance(film, list):
            return film
        if isinstance(film, str):
            return [{"crop": 0, "side": row["side"], "error": film, "note": ""}]
        own = slice(ends[place] - counts[place], ends[place])
        records = _crop_records(film, outputs.logits[own], outputs.features[own])
        return recorder.record(number, row, film, records, outputs.heat[own])

    each = ordered_map if recorder.wants_heat else map  # only pictures are worth threads
    return list(each(records_of, range(len(batch))))


def crop_table(films: Sequence[list[Row]], rows: pd.DataFrame) -> pd.DataFrame:
    """The records as one table, each with the number of its `film`, its `image` and its `patient_id`.

    Args:
        films: the records of each row.
        rows: a manifest's.
    """
    table = pd.DataFrame([record for records in films for record in records])
    numbers = np.repeat(np.arange(len(films)), [len(records) for records in films])
    table.insert(0, "film", numbers)
    table.insert(2, "image", rows["name"].iloc[numbers].tolist())
    table.insert(3, "patient_id", rows["patient_id"].iloc[numbers].tolist())
    return table


def _crop_records(film: Prepared, logits: np.ndarray, features: np.ndarray) -> list[Row]:
    records = []
    for place, crop in enumerate(film.views):
        facts = {"crop": place, "side": crop.side, "error": "", "note": crop.note}
        records.append(facts | {"logits": logits[place], "features": features[place]})
    return records

"""What becomes of each film's records as the network makes them."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from monai_temporal.transforms.crops import Prepared

Row = dict[str, Any]
"""A manifest's row, a row of ``predictions.csv``, or a record: a crop's `side`, `note` and :data:`NETWORK_COLUMNS`."""
NETWORK_COLUMNS = ("logits", "features")
"""Columns for the models that build on the network, never for a reader. A crop's cell is a float32 vector."""


class Recorder:
    """Is shown each film's records, from several threads at once. This one keeps nothing."""

    wants_heat = False
    """Whether :meth:`record` is given heat maps."""
    wants_picture = False
    """Whether the films that it is given have their whole picture."""

    def finished(self, number: int, row: Row) -> list[Row] | None:
        """The records for the manifest's `row` of this `number`, if they were made earlier."""
        return None

    def record(self, number: int, row: Row, film: Prepared, records: list[Row], heat: np.ndarray) -> list[Row]:
        """Keep a film's new records, and give them back with any further columns.

        Args:
            number: the place of the film's row in the manifest.
            row: that row.
            film: the prepared film.
            records: one for each of its N crops.
            heat: their maps (N, S, S), if :attr:`wants_heat`.
        """
        return records


def packed(record: Row) -> Row:
    """A crop's `record` with its :data:`NETWORK_COLUMNS` as text, so that JSON holds them exactly."""
    texts = {name: base64.b64encode(record[name].astype("<f4").tobytes()).decode() for name in NETWORK_COLUMNS}
    return record | texts


def unpacked(record: Row) -> Row:
    """The `record` that :func:`packed` was given. That of a refused film has nothing to unpack."""
    names = [name for name in NETWORK_COLUMNS if name in record]
    return record | {name: np.frombuffer(base64.b64decode(record[name]), "<f4").copy() for name in names}

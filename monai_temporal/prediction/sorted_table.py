"""A CSV file whose rows come in any order, and are too many to hold."""

from __future__ import annotations

import csv
import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from monai_temporal.data.tables import write_table
from monai_temporal.prediction.journal import explaining_sqlite
from monai_temporal.utils.files import atomic_path


class SortedTable:
    """Writes what :func:`write_table` would write of all its parts together. They wait on the disk until then.

    Args:
        scratch: a path for its working files, which the caller removes.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     table = SortedTable(Path(folder, "scratch"))
        ...     table.add(pd.DataFrame({"image": ["a", "c"]}), places=[0, 2])
        ...     table.add(pd.DataFrame({"image": ["b"]}), places=[1])
        ...     table.write(Path(folder, "table.csv"))
        ...     table.close()
        ...     Path(folder, "table.csv").read_text().split()
        ['image', 'a', 'b', 'c']
    """

    def __init__(self, scratch: Path) -> None:
        self._part = scratch.with_suffix(".csv")
        self._file = scratch.with_suffix(".sqlite")
        self._header: list[str] = []
        with explaining_sqlite(self._file):
            self._database = sqlite3.connect(self._file)
            self._database.executescript(
                "PRAGMA synchronous = OFF; CREATE TABLE rows (place, cells); CREATE INDEX by_place ON rows (place);"
            )

    def add(self, part: pd.DataFrame, places: Iterable[int]) -> None:
        """Take some of the rows.

        Args:
            part: has the same columns as every other part.
            places: for each row, what it is sorted by. Rows of one place stay in the order in which they came.
        """
        write_table(part, self._part)
        with self._part.open(encoding="utf-8", newline="") as file, explaining_sqlite(self._file), self._database:
            lines = csv.reader(file)
            self._header = next(lines)
            placed = zip(map(int, places), map(json.dumps, lines), strict=True)
            self._database.executemany("INSERT INTO rows VALUES (?, ?)", placed)

    def write(self, path: Path) -> None:
        """Write the whole table to `path`, or nothing."""
        with (
            explaining_sqlite(self._file),
            atomic_path(path) as partial,
            partial.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(self._header)
            for (cells,) in self._database.execute("SELECT cells FROM rows ORDER BY place, rowid"):
                writer.writerow(json.loads(cells))

    def close(self) -> None:
        """Let go of its working files."""
        self._database.close()

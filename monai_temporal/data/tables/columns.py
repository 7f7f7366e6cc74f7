"""A manifest's columns, each read into values and written back in its standard form."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from monai_temporal.data.identity import distinct_ids
from monai_temporal.data.tables import dates, labels, values
from monai_temporal.data.tables.clock import clock_column, read_clock
from monai_temporal.data.tables.headers import FIXED_COLUMNS, TIME_COLUMNS, USUAL_TARGETS, key
from monai_temporal.data.tables.paths import read_paths
from monai_temporal.data.tables.problems import Problems
from monai_temporal.data.tables.values import each

MAX_TEMPORAL_CLASSES = 100


class Columns:
    """Reads the columns of `cells` on request. An absent column reads as an empty one."""

    def __init__(
        self, cells: pd.DataFrame, *, separator: str, date_order: dates.DateOrder | None, problems: Problems
    ) -> None:
        self.cells = cells
        self._separator, self._date_order, self._problems = separator, date_order, problems
        self._read: dict[str, tuple[pd.Series, Callable[[Any], str] | None]] = {}
        self._clock = clock_column(cells)

    def text(self, name: str) -> pd.Series:
        if name in self.cells:
            return self.cells[name]
        return pd.Series("", index=self.cells.index, name=name, dtype=object)

    def ids(self, *, required: bool) -> pd.Series:
        required = required and "patient_id" in self.cells
        ids = values.read_ids(self.text("patient_id"), required=required, problems=self._problems)
        if issuer := next((name for name in self.cells if key(name) == "issuerofpatientid"), None):
            issuers = each(self.cells[issuer], lambda text: text if values.plain(text) else "")
            ids[:] = distinct_ids(ids.tolist(), issuers.tolist())
        return self._keep(ids)

    def paths(self, name: str, *, folder: Path, must_exist: bool) -> pd.Series:
        cells = self.text(name)
        if name == "mask":
            cells = each(cells, lambda text: text if values.plain(text) not in ("", "none") else "")
        return self._keep(read_paths(cells, folder=folder, must_exist=must_exist, problems=self._problems))

    def times(self) -> dict[str, pd.Series]:
        """The time columns. Beside a usable one, a column of words alone ("baseline", "March") is the user's own."""
        found: dict[str, pd.Series] = {}
        for name in TIME_COLUMNS:
            if name in self.cells:
                usable = any(column.notna().any() for column in found.values())
                if not usable or self._time(name, self._ignored()).notna().any():
                    found[name] = self.time(name)
        return found

    def time(self, name: str) -> pd.Series:
        return self._keep(self._time(name, self._problems), dates.iso_text if _is_date(name) else values.number_text)

    def classes(self, name: str, count: int, words: dict[str, float] | None = None) -> pd.Series:
        read = labels.read_classes(self.text(name), classes=count, words=words, problems=self._problems)
        return self._keep(read, values.number_text)

    def named_classes(self, name: str, classes: labels.NamedClasses) -> pd.Series:
        return self._keep(classes.read(self.text(name), problems=self._problems), classes.text)

    def temporal_classes(self, name: str) -> pd.Series:
        return self.classes(name, MAX_TEMPORAL_CLASSES, values.YES_NO | values.ROMAN)

    def choices(self, name: str, choices: dict[str, str], expected: str) -> pd.Series:
        return self._keep(values.read_choices(self.text(name), choices, expected=expected, problems=self._problems))

    def boxes(self) -> pd.Series:
        boxes = values.read_boxes(self.text("box"), problems=self._problems)
        return self._keep(boxes, lambda box: " ".join(map(values.number_text, box)) if isinstance(box, tuple) else "")

    def described(self, name: str, parse: Callable[[str], str]) -> pd.Series:
        return self._keep(each(self.text(name), parse))

    def ages(self) -> pd.Series:
        return each(self.text("age"), values.age, float)

    def possible_targets(self) -> dict[str, pd.Series]:
        """The other columns that a later run could take as its labels, in their standard form."""
        others = (name for name in self.cells if name not in FIXED_COLUMNS)
        return {name: self._standard(name) for name in others if name in USUAL_TARGETS or _is_yes_no(self.cells[name])}

    def understood(self) -> pd.DataFrame:
        """The table as text, with whatever could be read in its standard form. `date` holds the time of day."""
        return pd.DataFrame({name: self._standard(name) for name in self.cells if name != self._clock}, dtype=object)

    def _keep(self, read: pd.Series, show: Callable[[Any], str] | None = None) -> pd.Series:
        self._read.setdefault(read.name, (read, show))
        return read

    def _ignored(self) -> Problems:
        return Problems(self._problems.name)

    def _time(self, name: str, problems: Problems) -> pd.Series:
        if not _is_date(name):
            return values.read_numbers(self.text(name), separator=self._separator, problems=problems)
        others = [self.cells[other] for other in self.cells if _is_date(other)]
        days = dates.read_dates(self.text(name), order=self._date_order, others=others, problems=problems)
        if not self._separator:
            dates.check_not_half_converted(self.text(name), problems=problems)
        if name == "date" and self._clock:
            days = days.mask(days % 1 == 0, days + read_clock(self.cells[self._clock], problems=problems).fillna(0))
        return days.rename(name)

    def _standard(self, name: str) -> pd.Series:
        if name in self._read:
            read, show = self._read[name]
            return read if show is None else each(read, show)
        cells, show = self.cells[name], values.number_text
        if name == "age":
            read = self.ages()
        elif name in USUAL_TARGETS:
            read = labels.read_classes(cells, classes=USUAL_TARGETS[name], problems=self._ignored())
        elif name not in FIXED_COLUMNS and (_is_date(name) or name.lower().endswith(("_day", " day"))):
            problems = self._ignored()
            read, show = self._time(name, problems), dates.iso_text if _is_date(name) else show
            if problems.count:
                return cells
        elif _is_yes_no(cells):
            read = labels.read_classes(cells, classes=2, problems=self._ignored())
        else:
            return cells
        return each(read, show).where(read.notna() | (each(cells, values.plain) == ""), cells)


def _is_date(name: str) -> bool:
    return key(name) == "date" or name.lower().endswith(("_date", " date", "-date")) or name.endswith("Date")


def _is_yes_no(cells: pd.Series) -> bool:
    words = filter(None, map(values.plain, cells.unique()))
    return next(words, "") in values.PLAIN_YES_NO and all(word in values.PLAIN_YES_NO for word in words)

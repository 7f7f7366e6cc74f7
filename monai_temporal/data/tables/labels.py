"""Labels as class numbers: from digits, yes and no, Roman numerals, or the user's own names for the classes."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

import pandas as pd

from monai_temporal.data.tables import values
from monai_temporal.data.tables.problems import Problems, quoted
from monai_temporal.utils.errors import InputError

_GRADE_PREFIX = re.compile(r"^(kl[ -]?)?(grade ?)?(?=.)")
_FIX = "Correct it, or leave the cell empty if it is unknown."


def read_classes(
    cells: pd.Series, *, classes: int, problems: Problems, words: Mapping[str, float] | None = None
) -> pd.Series:
    """Whole numbers below `classes` as floats, NaN where unknown.

    Args:
        cells: one column's text, indexed by row number.
        classes: how many classes there are.
        problems: gets each cell that is none of them.
        words: the number that each word stands for. By default yes and no for two classes, or else Roman numerals.
    """
    texts = values.each(cells, values.plain)
    labels = values.each(texts, lambda text: _class_number(text, classes, words), float)
    problems.add_cells(labels.isna() & (texts != ""), cells, f"isn't {_expected(classes)}. {_FIX}")
    return labels


class NamedClasses:
    """Classes that a cell can give by name, whatever its case and spaces, or by number.

    Args:
        names: two or more names. A class's number is its position, from 0.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names = [str(name) for name in names]
        self._positions = {_spelling(name): float(position) for position, name in enumerate(self._names)}
        distinct = len(self._positions) == len(self._names)
        if isinstance(names, str) or len(self._names) < 2 or not distinct or "" in self._positions:
            raise InputError(f"class_names: expected two or more different names, got {quoted(names)}")
        # With names such as 1, 2, 3 or I, II, III, one cell could mean two classes. Then only the names count.
        self._names_only = False
        for name, position in self._positions.items():
            usual = _stated_number(name, _usual_words(len(self._names)))
            if not math.isnan(usual) and usual != position:
                self._names_only = True

    def read(self, cells: pd.Series, *, problems: Problems) -> pd.Series:
        """Each cell's class number as a float, NaN where unknown.

        Args:
            cells: one column's text, indexed by row number.
            problems: gets each cell that is none of the classes.
        """
        labels = values.each(cells, self._position, float)
        expected = f"one of {', '.join(map(quoted, self._names))}"
        if not self._names_only:
            expected += f", or {_expected(len(self._names))}"
        given = values.each(cells, values.plain) != ""
        problems.add_cells(labels.isna() & given, cells, f"isn't {expected}. {_FIX}")
        return labels

    def text(self, label: float) -> str:
        """The cell that reads back as the same class.

        Args:
            label: a class's number, or NaN.
        """
        if self._names_only and not math.isnan(label):
            return self._names[int(label)]
        return values.number_text(label)

    def _position(self, cell: str) -> float:
        spelling = _spelling(cell)
        if spelling in self._positions:
            return self._positions[spelling]
        if self._names_only:
            return math.nan
        return _class_number(values.plain(cell), len(self._names))


def _spelling(text: str) -> str:
    """One form for "Mild " and "mild", and for "2.0" and "2"."""
    text = values.normalised(text)
    return values.number_text(values.number(text)) or text


def _usual_words(classes: int) -> Mapping[str, float]:
    return values.YES_NO if classes == 2 else values.ROMAN


def _stated_number(text: str, words: Mapping[str, float]) -> float:
    text = _GRADE_PREFIX.sub("", text)
    return words.get(text, values.number(text))


def _class_number(text: str, classes: int, words: Mapping[str, float] | None = None) -> float:
    number = _stated_number(text, words or _usual_words(classes))
    if 0 <= number < classes and number % 1 == 0:
        return number
    return math.nan


def _expected(classes: int) -> str:
    return "yes or no (1 or 0)" if classes == 2 else f"a whole number from 0 to {classes - 1}"

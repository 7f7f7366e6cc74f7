"""What a reader answers for each kind of task: a class, a value, or scores for each lung."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from monai_temporal.data.tables.question import FILM_LABEL
from monai_temporal.metrics.severity_calibration import TOP_SCORE
from monai_temporal.targets import Multiclass, Target
from monai_temporal.targets.severity import Severity
from monai_temporal.utils.errors import InputError

_TOP_LUNG_SCORE = int(TOP_SCORE / 2)
_EXTENTS = ("right_extent", "left_extent")
_OPACITIES = ("right_opacity", "left_opacity")
_SCORES_APART = 1
"""Readers whose scores of a lung differ by no more than this agree, and get their mean."""


class Scale:
    """That of a task whose label can't be read from a film, such as a time to an event. The others override it.

    Args:
        task: what the bundle predicts.
        target: the name of the labels' column.

    Example:
        >>> from monai_temporal.targets import Binary
        >>> scale = scale_of(Binary(), "effusion")
        >>> scale.checked("1"), scale.text(1), scale.cells(1)
        (1, 'yes', {'effusion': '1'})
    """

    kind = "none"
    """Tells the page which form to show."""

    def __init__(self, task: Target, target: str) -> None:
        self.task = task
        self.target = target

    @property
    def columns(self) -> list[str]:
        """Those of a table that hold its labels."""
        return [self.target]

    @property
    def classes(self) -> list[dict[str, Any]]:
        """For each class its `name`, the `grade` that is saved for it, and the `key` that predictions call it by."""
        return []

    def checked(self, given: Any) -> Any:
        """A user's answer, `given` as JSON, as it is saved."""
        raise InputError(
            f"this bundle's task is {self.task.kind}, whose label can't be read from a film. "
            "Put your labels in a table, for `monai-temporal finetune` or `monai-temporal train`."
        )

    def listed(self, row: Mapping[str, Any]) -> Any:
        """The grade in a manifest's `row`, or None."""
        return None

    def merged(self, grades: Sequence[Any]) -> Any:
        """The one grade for several readers' `grades`, or None if they disagree."""
        return grades[0] if all(grade == grades[0] for grade in grades) else None

    def cells(self, grade: Any) -> dict[str, str]:
        """A `grade` as a table has it, by column."""
        return {self.target: str(grade)}

    def text(self, grade: Any) -> str:
        """A `grade` in words."""
        return str(grade)

    def number(self, grade: Any) -> float | None:
        """A `grade`'s place on the axis of the model's course, or None if it has none."""
        return None


class ClassScale(Scale):
    """A grade, a class, or a yes or no. It takes the arguments of :class:`Scale`."""

    kind = "classes"

    def __init__(self, task: Multiclass, target: str) -> None:
        super().__init__(task, target)
        self._grades = [_as_grade(name) for name in task.question.classes or task.class_keys]
        self._names = list(task.class_names)
        self._keys = list(task.class_keys)

    @property
    def classes(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "grade": grade, "key": key}
            for name, grade, key in zip(self._names, self._grades, self._keys, strict=True)
        ]

    def checked(self, given: Any) -> int | str:
        """A yes or no in the user's own words may also be 1 or 0."""
        for known in (self._grades, self._keys):
            texts = [str(one) for one in known]
            if str(given) in texts:
                return self._grades[texts.index(str(given))]
        if self._grades == list(range(len(self._grades))):
            raise InputError(f"expected a grade from 0 to {self._grades[-1]}, got {given!r}")
        raise InputError(f"expected one of {', '.join(map(repr, self._grades))}, got {given!r}")

    def listed(self, row: Mapping[str, Any]) -> int | str | None:
        return None if math.isnan(row["label"]) else self._grades[int(row["label"])]

    def text(self, grade: Any) -> str:
        return self._names[self._grades.index(grade)] if grade in self._grades else str(grade)

    def number(self, grade: Any) -> float | None:
        return self._grades.index(grade) if grade in self._grades else None


class ValueScale(Scale):
    """A measurement. It takes the arguments of :class:`Scale`."""

    kind = "value"

    def checked(self, given: Any) -> float:
        return _number(given, "a number")

    def listed(self, row: Mapping[str, Any]) -> float | None:
        return None if math.isnan(row["label"]) else row["label"]

    def cells(self, grade: Any) -> dict[str, str]:
        return {self.target: self.text(grade)}

    def text(self, grade: Any) -> str:
        return f"{grade:.12g}"

    def number(self, grade: Any) -> float | None:
        return grade


class LungScale(Scale):
    """The extent of opacity in each lung, from 0 to 4, and if the reader likes its density.

    It takes the arguments of :class:`Scale`. A grade also holds the sums, `extent` and `opacity`, which are all that
    some tables have.
    """

    kind = "lungs"

    @property
    def columns(self) -> list[str]:
        return list(self._columns.values())

    @property
    def _columns(self) -> dict[str, str]:
        return {"extent": self.target, "opacity": "opacity_score"} | {name: name for name in _EXTENTS}

    def checked(self, given: Any) -> dict[str, float]:
        if not isinstance(given, Mapping) or set(given) not in ({*_EXTENTS}, {*_EXTENTS, *_OPACITIES}):
            raise InputError(
                f"expected {' and '.join(_EXTENTS)}, with both or neither of {' and '.join(_OPACITIES)}, got {given!r}"
            )
        scores = {}
        for name, value in given.items():
            expected = f"{name} from 0 to {_TOP_LUNG_SCORE}"
            scores[name] = _number(value, expected)
            if not 0 <= scores[name] <= _TOP_LUNG_SCORE:
                raise InputError(f"expected {expected}, got {value!r}")
        for total, parts in {"extent": _EXTENTS, "opacity": _OPACITIES}.items():
            if parts[0] in scores:
                scores[total] = sum(scores[part] for part in parts)
        return scores

    def listed(self, row: Mapping[str, Any]) -> dict[str, float] | None:
        if math.isnan(row["label"]):
            return None
        scores = {name: row.get(FILM_LABEL + column, math.nan) for name, column in self._columns.items()}
        return {name: value for name, value in scores.items() if not math.isnan(value)} | {"extent": row["label"]}

    def merged(self, grades: Sequence[Any]) -> dict[str, float] | None:
        names = dict.fromkeys(name for grade in grades for name in grade)
        scores = {name: [grade[name] for grade in grades if name in grade] for name in names}
        of_lungs = [values for name, values in scores.items() if name in (*_EXTENTS, *_OPACITIES)]
        if any(max(values) - min(values) > _SCORES_APART for values in of_lungs):
            return None
        return {name: fmean(values) for name, values in scores.items()}

    def cells(self, grade: Any) -> dict[str, str]:
        return {column: f"{grade[name]:g}" for name, column in self._columns.items() if name in grade}

    def text(self, grade: Any) -> str:
        words = f"{grade['extent']:.3g}"
        if grade.keys() >= set(_EXTENTS):
            words += f" (R {grade['right_extent']:.3g}, L {grade['left_extent']:.3g})"
        if "opacity" in grade:
            words += f", opacity {grade['opacity']:.3g}"
        return words

    def number(self, grade: Any) -> float | None:
        return grade["extent"]


def scale_of(task: Target, target: str) -> Scale:
    """The scale on which a reader answers this `task`, whose labels are in the column `target`."""
    if isinstance(task, Multiclass):
        return ClassScale(task, target)
    if isinstance(task, Severity):
        return LungScale(task, target)
    if task.kind == "regression":
        return ValueScale(task, target)
    return Scale(task, target)


def _as_grade(name: str) -> int | str:
    return int(name) if re.fullmatch(r"0|-?[1-9][0-9]{0,8}", name) else name


def _number(given: Any, expected: str) -> float:
    try:
        value = float(given)
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if isinstance(given, bool) or not math.isfinite(value):
        raise InputError(f"expected {expected}, got {given!r}")
    return value

"""``timeline.html``: each patient's films in order, under the predictions over time.

The page is one file that holds its data, script and style, and it links to small pictures beside it.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from monai_temporal.data.series import find_series
from monai_temporal.data.tables.timeline import DAYS_PER_MONTH
from monai_temporal.metrics.standing import Standing
from monai_temporal.reporting.pages import write_page
from monai_temporal.targets import Target
from monai_temporal.targets.course import Course, Line
from monai_temporal.transforms.crops import join_notes

_HISTORY = "history_"
_HISTORY_NAME = "With earlier visits"
_SIDES = {"R": "right", "L": "left", "": "side unknown"}
Film = dict[str, Any]
"""What the page shows of one film, or of one of its knees."""


def has_several_visits(rows: pd.DataFrame) -> bool:
    """Whether any patient has films from two different times.

    Args:
        rows: a manifest's.
    """
    times = rows["time"][rows["patient_id"] != ""].groupby(rows["patient_id"])
    return bool((times.min() < times.max()).any())


class Timeline:
    """The page, from a table that comes in parts. The patients wait in a file until it is written.

    Args:
        scratch: a path for that file, which the caller removes.
        task: says what is plotted.
        target: the name of what is predicted.
        sided: whether each side of a patient has a course of its own, as knees do.
        calibration: that of the predictions, which knows how large a change must be to count.
        standing: the model's.
        history: that of the history model, if the table has its columns.

    Example:
        >>> from monai_temporal.targets import Binary
        >>> options = {"target": "icu", "sided": False, "calibration": None, "standing": Standing(True)}
        >>> Timeline(Path("patients.jsonl"), task=Binary(), **options).has_predictions
        False
    """

    def __init__(
        self,
        scratch: Path,
        *,
        task: Target,
        target: str,
        sided: bool,
        calibration: Any,
        standing: Standing,
        history: Standing | None = None,
    ) -> None:
        self.scratch = scratch
        self.task = task
        self.target = target
        self.sided = sided
        self.calibration = calibration
        self.standing = standing
        self.history = history
        self._chart: dict[str, Any] = {}
        self._without_patient = 0

    @property
    def has_predictions(self) -> bool:
        """Whether there is anything to plot."""
        return bool(self._chart)

    def add(self, table: pd.DataFrame, rows: pd.DataFrame, events: pd.DataFrame) -> None:
        """Take in some patients, each with all of their films.

        Args:
            table: the predictions, each with the number of its `film` among the rows, and with its `side`. The
                columns `thumbnail` and `thumbnail_heat` name its pictures, by their paths from the page's folder.
            rows: the manifest's, with the name of their `time_column` in ``attrs``.
            events: for each of those rows, the time of each event by its name, or NaN.
        """
        time_column = rows.attrs["time_column"]
        time_scale = DAYS_PER_MONTH if time_column == "month" else 1
        facts = rows[["name", "time", "event_time", "exclude", "not_at_risk"]].iloc[table["film"]].set_axis(table.index)
        everything = table.join(facts).assign(side=table["side"] if self.sided else "")
        self._without_patient += everything["film"][everything["patient_id"] == ""].nunique()
        shown = everything[everything["patient_id"] != ""]
        said_once = join_notes(self.standing.note, self.history.history_note if self.history else "").split("; ")
        films = {at: _film(row, time_scale, said_once) for at, row in shown.to_dict("index").items()}
        predicted = shown[shown["error"] == ""]
        if len(predicted):
            self._plot(predicted, films, time_column)
        event_times = (events / time_scale).iloc[table["film"]].to_dict("records") if len(events.columns) else []
        events_of = dict(zip(table.index, event_times, strict=False))
        with self.scratch.open("a", encoding="ascii") as file:
            for (patient, side), members in _members(shown).items():
                entry = {
                    "id": patient,
                    "side": _SIDES[side] if self.sided else "",
                    "films": [films[at] for at in members],
                    "events": _events([events_of.get(at, {}) for at in members]),
                }
                print(json.dumps(entry), file=file)

    def write(self, path: Path) -> None:
        """Write the page to `path`, whole or not at all."""
        with self.scratch.open(encoding="ascii") as patients:
            write_page(
                path,
                "timeline.html",
                data=self._chart,
                patients=map(json.loads, patients),
                target=self.target,
                disease=self.task.disease,
                heat_scale=self.task.heat_scale,
                change_note=self.task.change_note(self.calibration),
                standing=self.standing,
                history=self.history,
                without_patient=self._without_patient,
            )

    def _plot(self, predicted: pd.DataFrame, films: dict[Any, Film], time_column: str) -> None:
        """Give the `films` of the `predicted` rows their points, and widen the chart's axis to hold those."""
        course = self.task.course(predicted)
        from_history = history_course(self.task, predicted)
        for at, prediction in zip(predicted.index, _predictions(course, from_history, predicted), strict=True):
            films[at] |= prediction
        for series in find_series(predicted, by=["patient_id", "side"], fewest=1):
            for at in series:
                films[at]["visit"] = True
        chart = _chart(course, from_history)
        ends = [*chart["limits"], *self._chart.get("limits", ())]
        self._chart = chart | {"timeColumn": time_column, "limits": (min(ends), max(ends))}


def history_course(task: Target, predicted: pd.DataFrame) -> Course | None:
    """The course of the history model's columns, if there are any.

    Args:
        task: what is predicted.
        predicted: rows of ``predictions.csv`` that have no error.
    """
    if f"{_HISTORY}visits" not in predicted:
        return None
    columns = {name: predicted[_HISTORY + name] for name in predicted if _HISTORY + name in predicted}
    return task.course(predicted.assign(**columns))


def _film(row: dict[str, Any], time_scale: float, said_once: list[str]) -> Film:
    """What a `row` has whatever the task. Its note goes without the remarks that the page makes once for all."""
    film = {"name": row["name"], "time": _numbers([row["time"] / time_scale])[0]}
    if row["error"]:
        return film | {"error": row["error"]}
    note = join_notes(*(remark for remark in row["note"].split("; ") if remark not in said_once))
    return film | {"note": note, "picture": row["thumbnail"], "heat": row["thumbnail_heat"]}


def _predictions(course: Course, from_history: Course | None, predicted: pd.DataFrame) -> list[Film]:
    """For each of the `predicted` rows, its `points` on the chart's lines, and its texts."""
    count = len(predicted)
    points = [_points(line, count) for line in _lines(course, from_history)]
    facts = {name: list(texts) for name, texts in course.facts.items()}
    if from_history:
        has_history = predicted[f"{_HISTORY}visits"] > 1
        facts[_HISTORY_NAME] = np.where(has_history, from_history.answers, "").tolist()
    answers = list(course.answers)
    undecided = [False] * count if course.undecided is None else list(course.undecided)
    trends = [""] * count if course.trends is None else list(course.trends)
    return [
        {
            "points": [line[place] for line in points],
            "answer": answers[place],
            "facts": [(name, texts[place]) for name, texts in facts.items() if texts[place]],
            "undecided": bool(undecided[place]),
            "trend": trends[place] if trends[place] in ("better", "same", "worse") else "",
        }
        for place in range(count)
    ]


def _lines(course: Course, from_history: Course | None) -> list[Line]:
    """The `course`'s own, and last the history model's. Among lines of equal rank it would be unclear whose that is."""
    if from_history is None or not course.ordered:
        return list(course.lines)
    return [*course.lines, Line(_HISTORY_NAME, from_history.lines[0].values)]


def _points(line: Line, count: int) -> list[tuple[float | None, ...]]:
    """Each prediction's value, with the two ends of its interval."""
    nothing = np.full(count, np.nan)
    parts = [nothing if part is None else part for part in (line.values, line.lower, line.upper)]
    return list(zip(*map(_numbers, parts), strict=True))


def _chart(course: Course, from_history: Course | None) -> dict[str, Any]:
    """What all patients' charts share. They have one axis, so that they can be compared."""
    lines = _lines(course, from_history)
    values = [value for line in lines for point in _points(line, len(course.answers)) for value in point]
    known = [value for value in values if value is not None] or [0.0]
    return {
        "axis": course.axis,
        "limits": course.limits or (min(known), max(known)),
        "ticks": list(course.ticks),
        "percent": course.percent,
        "ordered": course.ordered,
        "lines": [
            {"name": line.name, "interval": line.interval, "history": place >= len(course.lines)}
            for place, line in enumerate(lines)
        ],
    }


def _members(shown: pd.DataFrame) -> dict[tuple[str, str], list[Any]]:
    """The index labels of each patient's rows, or each knee's, in time order and with undated ones last.

    A refused film of no known side goes with each of the patient's knees.
    """
    is_shared = (shown["error"] != "") & (shown["side"] == "")
    sides = shown[~is_shared].groupby("patient_id")["side"].unique()
    members: dict[tuple[str, str], list[Any]] = {}
    in_order = shown.assign(is_shared=is_shared).sort_values(["time", "name"])
    for at, patient, side, shared in in_order[["patient_id", "side", "is_shared"]].itertuples():
        for owner in sides.get(patient, [""]) if shared else [side]:
            members.setdefault((patient, owner), []).append(at)
    return members


def _events(by_film: list[dict[str, float]]) -> list[dict[str, Any]]:
    """A patient's events in order, from the times by name that each of their films has."""
    found = {(time, name) for times in by_film for name, time in times.items() if not np.isnan(time)}
    return [{"name": name, "time": _numbers([time])[0]} for time, name in sorted(found)]


def _numbers(values: ArrayLike) -> list[float | None]:
    """As JSON takes them. Ten digits give a date to the second."""
    return [float(f"{value:.10g}") if np.isfinite(value) else None for value in np.asarray(values, float)]

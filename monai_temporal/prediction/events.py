"""The events that a table of films to predict dates, for its timeline. Nothing in them can stop a prediction."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from monai_temporal.data.tables import LayoutOptions, Question, Table
from monai_temporal.data.tables.assembly import assemble
from monai_temporal.data.tables.films import Films
from monai_temporal.data.tables.headers import FIXED_COLUMNS, TIME_COLUMNS, key
from monai_temporal.data.tables.options import ABOUT_TARGET, table_options_in
from monai_temporal.data.tables.wanted import wanted_columns
from monai_temporal.prediction.listing import FilmSource, folders_table, named_table, read_films_table
from monai_temporal.utils.errors import InputError

logger = logging.getLogger(__name__)


def dated_events(
    source: FilmSource | None, rows: pd.DataFrame, target: str, question: Question, **options: Any
) -> pd.DataFrame:
    """A column for each event, with its time on the axis of the `rows`' own, and NaN where there is none.

    The events are the model's target, its competing event, and any other yes or no that has a column for its time,
    such as `icu` with `icu_day`. One whose columns can't be read is left out, with a warning.

    Args:
        source: what the rows were listed from. Only a table, or a folder that holds one, has events.
        rows: from :func:`list_films`.
        target: the column that the model learnt.
        question: what it predicts.
        options: for :func:`read_manifest`, such as `columns` and `sided`.

    Example:
        >>> from monai_temporal.prediction.listing import list_films
        >>> table = pd.DataFrame({"image": ["a.png"], "patient_id": 1, "day": 0, "icu": "yes", "icu_day": 4})
        >>> dated_events(table, list_films(table), "ventilation", Question()).to_dict("list")
        {'icu': [4.0]}
    """
    events = pd.DataFrame(index=rows.index)
    columns = rows.attrs["columns"]
    if source is None or not columns:
        return events
    table: Any = named_table(source, options)
    if table is None:
        table = folders_table(source)
    questions = {}
    if question.event_at is not None:
        events[f"{target} reached {question.event_at:g}"] = rows["event_time"]
    elif _has_times(target, columns):
        questions[target] = question
    others = [name for name in (question.competing, *columns) if name and name not in FIXED_COLUMNS]
    for name in others:
        if _has_times(name, columns) and key(name) not in map(key, [target, *questions]):
            questions[name] = Question(kind="binary")
    for_others = options | dict.fromkeys(ABOUT_TARGET)
    films = _assembled(table, [name for name in questions if name != target], for_others)
    for name, asked in questions.items():
        own = options if name == target else for_others | {"films": films}
        try:
            read = read_films_table(table, target=name, question=asked, require_target=False, **own).rows
        except InputError as error:
            logger.warning("The timeline doesn't show %s. %s", name, error)
            continue
        events[name] = rows["row"].map(read.set_index("row")["event_time"])
    return events.dropna(axis="columns", how="all")


def _assembled(table: Table, events: Sequence[str], options: Mapping[str, Any]) -> Films | None:
    """The table's cells and files for all of these yes-or-no `events`, so that it is opened once for them.

    None where that shows a problem. Each event is then read by itself, so that the problem costs only its own.
    """
    if not events:
        return None
    wanted = wanted_columns(events, None, Question(kind="binary"), survival=False)
    optional = [name for name in wanted.known if name not in FIXED_COLUMNS]
    layout = LayoutOptions.parse(table_options_in(options))
    try:
        films = assemble(table, layout, replace(wanted, optional=optional, needs_patients=False))
    except InputError:
        return None
    return None if films.problems.count else films


def _has_times(name: str, columns: Sequence[str]) -> bool:
    """Whether there is a column such as `<name>_day`."""
    return not {key(f"{name}_{kind}") for kind in TIME_COLUMNS}.isdisjoint(map(key, columns))

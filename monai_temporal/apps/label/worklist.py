"""The list from which a reader works: searched, filtered and ordered."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from typing import Any, Literal

from pydantic import BaseModel

from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.studies import ListedFilm
from monai_temporal.apps.label.verdicts import State, Verdict, grade_text, verdict_text

Filter = Literal[
    "to_read", "ungraded", "graded", "mine", "others", "disagreeing", "settled", "ungradable", "refused", "all"
]
_UNREAD = ("to_read", "ungraded", "others")
"""The filters from which a film goes once the reader has graded it."""


class Selection(BaseModel):
    """Which films a reader is working on.

    Example:
        >>> Selection(reader="Ada").show
        'to_read'
    """

    reader: str = ""
    show: Filter = "to_read"
    search: str = ""
    """Words that must all be in a film's id, its patient's id or its date."""
    order: Literal["uncertain", "patient"] = "uncertain"
    blind: bool = False
    """Keep back others' grades of the films that the reader hasn't graded."""


class Worklist:
    """The films of a selection, as they stand at this moment.

    Args:
        room: has the films, their labels and their ranking.
        selection: what the reader asks for.
    """

    def __init__(self, room: ReadingRoom, selection: Selection) -> None:
        self.room = room
        self.selection = selection
        self.reader = room.archive.reader(selection.reader)
        self.studies = room.archive.studies
        self.verdicts = room.verdicts()
        self.ranked = room.ranking.known()
        self.filters = {film.id: self._filters(film) for film in self.studies.films.values()}

    def counts(self) -> dict[str, int]:
        """How many films pass each filter, whatever is searched for, are `ranked`, and have `no_patient`."""
        passing = Counter(name for names in self.filters.values() for name in names)
        no_patient = sum(not film.patient_id for film in self.studies.films.values())
        return dict(passing) | {"ranked": len(self.ranked), "no_patient": no_patient}

    def read_by_anybody(self) -> list[str]:
        """The ids of the films that readers have graded. A manifest's label doesn't count."""
        films = [self.studies.films[image] for image in self.verdicts if image in self.studies.films]
        return [film.id for film in films if all(verdict.readings for verdict in self._needed(film))]

    def films(self) -> list[ListedFilm]:
        """Those of the selection, in its order. Films that aren't ranked yet come after those that are."""
        films = [film for film in self.studies.films.values() if self.selection.show in self.filters[film.id]]
        for word in self.selection.search.casefold().split():
            films = [film for film in films if word in f"{film.id} {film.patient_id} {film.when}".casefold()]
        return sorted(films, key=self._place)

    def next(self, after: str = "", skip: Collection[str] = (), *, among: int = 1) -> ListedFilm | None:
        """The film to show next, or None if there is no other.

        Args:
            after: the id of the film that is shown now.
            skip: ids that are to be passed over.
            among: films are ranked now until the choice is among this many, or among all.
        """
        unwanted = {after, *skip}
        films = [film for film in self.films() if film.id not in unwanted]
        is_unread = self.selection.show in _UNREAD
        if after in self.studies.films and not (is_unread and self.selection.order == "uncertain"):
            here = self._place(self.studies.films[after])
            later = [film for film in films if self._place(film) > here]
            shrinks = is_unread or self.selection.show == "disagreeing"
            films = later + films[: len(films) - len(later)] if shrinks else later
        if not is_unread:
            return next(iter(films), None)
        usable: list[ListedFilm] = []
        for film in films:
            if len(usable) == among:
                break
            self.ranked[film.id] = self.room.ranking.examine(film)
            if self.selection.show in self._filters(film):
                usable.append(film)
        return min(usable, key=self._place, default=None)

    def entry(self, film: ListedFilm) -> dict[str, Any]:
        """A `film`'s line in the list."""
        filters = self.filters[film.id]
        is_hidden = self.selection.blind and "mine" not in filters
        if is_hidden:
            filters = [name for name in filters if name not in ("disagreeing", "settled", "ungradable")]
        labels = []
        for side, verdict in self.verdicts.get(film.id, {}).items():
            own = verdict.of(self.reader)
            if is_hidden:
                text = grade_text(own.grade, self.room.scale) if own else ""
            else:
                text = verdict_text(verdict, self.room.scale)
            if text:
                labels.append(f"{side} {text}".strip())
        return {
            "id": film.id,
            "patient": film.patient_id,
            "when": film.when,
            "label": ", ".join(labels),
            "filters": filters,
        }

    def _filters(self, film: ListedFilm) -> list[str]:
        """Those that a film passes."""
        verdicts = self.verdicts.get(film.id, {}).values()
        is_refused = film.is_excluded or bool(self.ranked.get(film.id, {}).get("refusal"))
        if not verdicts and not is_refused:  # as most are, and the list is made for every request
            return ["all", "to_read", "ungraded"]
        needed = self._needed(film)
        is_graded = bool(needed) and all(verdict.state for verdict in needed)
        is_mine = is_graded and all(verdict.of(self.reader) for verdict in needed)
        passes = {
            "all": True,
            "to_read": not (is_mine or is_refused),
            "ungraded": not (is_graded or is_refused),
            "graded": is_graded,
            "mine": is_mine,
            "others": is_graded and not (is_mine or is_refused),
            "disagreeing": any(verdict.state == State.DISPUTED and verdict.readings for verdict in verdicts),
            "settled": any(verdict.state == State.SETTLED for verdict in verdicts),
            "ungradable": any(verdict.is_ungradable for verdict in verdicts),
            "refused": is_refused,
        }
        return [name for name, passed in passes.items() if passed]

    def _needed(self, film: ListedFilm) -> list[Verdict]:
        """A film is done without the grade of a knee that the model refuses, such as a replaced one."""
        by_side = self.verdicts.get(film.id, {})
        usable = self.ranked.get(film.id, {}).get("sides", ())
        if by_side and len(usable) > 1:  # another listing may have asked for one of the knees alone
            return [by_side.get(side, Verdict()) for side in usable]
        return [verdict for side, verdict in by_side.items() if side in usable] or list(by_side.values())

    def _place(self, film: ListedFilm) -> tuple[Any, ...]:
        """Among the films to read, those that nobody has graded come first."""
        if self.selection.order == "patient":
            time = film.rows[0]["time"]
            return film.patient_id, math.inf if math.isnan(time) else time, film.id
        uncertainty = self.ranked.get(film.id, {}).get("uncertainty")
        can_wait = self.selection.show == "to_read" and "graded" in self.filters[film.id]
        return can_wait, math.inf if uncertainty is None else -uncertainty, film.id

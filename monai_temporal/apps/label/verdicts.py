"""The one label of each chest or knee, from its readers' grades and from the manifest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from monai_temporal.apps.label.archive import MANIFEST, Archive
from monai_temporal.apps.label.saved_labels import FINAL, SETTLED, Grade, Record
from monai_temporal.apps.label.scales import Scale
from monai_temporal.apps.label.studies import UNGRADABLE, ListedFilm

GRADED_BY = "graded_by"
"""The export's column that says whose each label is."""
READER = "reader: "
"""Begins the name of the export's column for a reader's own grades."""


class Reading(NamedTuple):
    """One reader's grade of one chest or knee, and when it was given. A grade of None says that it can't be graded."""

    reader: str
    grade: Grade
    time: str = ""


class State(StrEnum):
    """Where a label comes from."""

    NONE = ""
    LISTED = "listed"
    AGREED = "agreed"
    SETTLED = "settled"
    DISPUTED = "disputed"


@dataclass
class Verdict:
    """All that is said of one chest or knee on one film.

    Args:
        readings: each reader's own grade.
        listed: the manifest's label.
        settlement: the latest grade that was given to end a disagreement.
        is_from_export: whether the manifest's label is only what an export made of readers' grades.
        withdrawn: the readers who have taken back the grade that such an export has from them.
        state: where `grade` comes from.
        grade: the label. None if there is none, if it is disputed, or if the film can't be graded.
        readers: whose label that is.
    """

    readings: list[Reading] = field(default_factory=list)
    listed: Reading | None = None
    settlement: Reading | None = None
    is_from_export: bool = False
    withdrawn: list[str] = field(default_factory=list)
    state: State = State.NONE
    grade: Grade = None
    readers: list[str] = field(default_factory=list)

    @property
    def is_ungradable(self) -> bool:
        """Whether it has been decided that it can't be graded."""
        return self.grade is None and self.state not in (State.NONE, State.DISPUTED)

    def of(self, reader: str) -> Reading | None:
        """This `reader`'s own."""
        return next((reading for reading in self.readings if reading.reader == reader), None)


Verdicts = dict[str, dict[str, Verdict]]
"""For each film's id, by side. A film of which nothing is said has no entry."""


def reach_verdicts(archive: Archive, scale: Scale) -> Verdicts:
    """A settlement comes first, until a reader changes their grade. Then come the readers, and last the manifest.

    Where the task has one label for each patient, the grades of all of a patient's films must agree.

    Args:
        archive: the films and what was saved for them.
        scale: on which they are graded.
    """
    verdicts = {}
    of_owner = defaultdict(list)
    per_patient = scale.task.question.per_patient
    for film in archive.studies.films.values():
        by_side = _gathered(film, archive.records(film), scale)
        if by_side:
            verdicts[film.id] = by_side
        for side, verdict in by_side.items():
            _decide([verdict], scale)
            if per_patient and film.patient_id and verdict.state and not verdict.is_ungradable:
                of_owner[film.patient_id, side].append(verdict)
    for shared in of_owner.values():
        _decide(shared, scale)
    return verdicts


def _gathered(film: ListedFilm, records: Sequence[Record], scale: Scale) -> dict[str, Verdict]:
    graded = [record for record in records if record.grades and record.tag in (FINAL, SETTLED)]
    former = [record.reader for record in records if record.tag == FINAL and record.is_withdrawn]
    sides = film.sides
    if sides == [""]:
        named = {side for record in graded for side in (*record.sides, *record.grades) if side}
        sides = sorted(named, reverse=True) or sides
    verdicts = {side: Verdict() for side in sides}
    for side, verdict in verdicts.items():
        settlements: list[Reading] = []
        for record in graded:
            saved_as = _saved_side(record, side, is_alone=len(sides) == 1)
            if saved_as in record.grades:
                reading = Reading(record.reader, record.grades[saved_as], record.times.get(saved_as, ""))
                kept = verdict.readings if record.tag == FINAL else settlements
                kept.append(reading)
        verdict.readings.sort(key=lambda reading: reading.reader)
        verdict.settlement = max(settlements, key=lambda reading: reading.time, default=None)
        for row, cells in zip(film.rows, film.cells, strict=True):
            grade = scale.listed(row)
            is_ungradable = cells.get(UNGRADABLE) == "1"
            is_its_row = row["side"] == side or (not row["side"] and len(sides) == 1)
            if not is_its_row:
                continue
            verdict.withdrawn = [reader for reader in former if cells.get(READER + reader)]
            if (grade is not None or is_ungradable) and not verdict.withdrawn:
                verdict.listed = Reading(MANIFEST, None if is_ungradable else grade)
                verdict.is_from_export = cells.get(GRADED_BY, "") not in ("", MANIFEST)
    is_blank = not any(one.readings or one.listed or one.settlement or one.withdrawn for one in verdicts.values())
    return {} if is_blank else verdicts


def _saved_side(record: Record, side: str, *, is_alone: bool) -> str:
    """A film's only knee is the same one whether or not the listing names its side."""
    if is_alone and len(record.sides) == 1 and "" in (side, record.sides[0]):
        return record.sides[0]
    return side


def _decide(shared: Sequence[Verdict], scale: Scale) -> None:
    """Give one label to verdicts that must have the same."""
    readings = [reading for verdict in shared for reading in verdict.readings]
    settlements = [verdict.settlement for verdict in shared if verdict.settlement]
    latest = max(settlements, key=lambda reading: reading.time, default=None)
    listed = shared[0].listed
    grades = [reading.grade for reading in readings]
    readers = sorted({reading.reader for reading in readings})
    grade = None
    if latest and all(reading.time < latest.time for reading in readings):
        state = State.SETTLED
        grade = latest.grade
        readers = [latest.reader]
    elif readings:
        grade = None if None in grades else scale.merged(grades)
        state = State.DISPUTED if grade is None and any(one is not None for one in grades) else State.AGREED
    elif listed:
        state = State.LISTED
        grade = listed.grade
        readers = [MANIFEST]
    else:
        state = State.NONE
    for verdict in shared:
        verdict.state = state
        verdict.grade = grade
        verdict.readers = readers


def grade_text(grade: Grade, scale: Scale) -> str:
    """A `grade` of this `scale` in words."""
    return UNGRADABLE if grade is None else scale.text(grade)


def verdict_text(verdict: Verdict, scale: Scale) -> str:
    """The label of a `verdict` on this `scale` in words, which are empty if it has none."""
    if verdict.state in (State.NONE, State.DISPUTED):
        return str(verdict.state)
    return grade_text(verdict.grade, scale)

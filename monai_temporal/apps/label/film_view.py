"""What the page shows of one film and of its patient's earlier ones."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

from monai_temporal.apps.label.archive import MANIFEST
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.saved_labels import FINAL
from monai_temporal.apps.label.studies import ListedFilm
from monai_temporal.apps.label.verdicts import Reading, Verdict, grade_text, verdict_text
from monai_temporal.utils.errors import UnusableImageError


class FilmView:
    """A film as one reader may see it.

    Args:
        room: has the films, their labels and the model.
        reader: their name.
        blind: keep back the model's answer, and everybody else's, until the reader has given theirs for the film.
    """

    def __init__(self, room: ReadingRoom, reader: str, *, blind: bool) -> None:
        self.room = room
        self.reader = room.archive.reader(reader)
        self.blind = blind

    def is_hidden(self, film: ListedFilm) -> bool:
        """Whether the answers for a `film` are kept back."""
        if not self.blind or self.room.scale.kind == "none":
            return False
        return not all(self._verdict(film, side).of(self.reader) for side in self.room.sides(film))

    def present(self, image: str) -> dict[str, Any]:
        """The film whose id is `image`, with the model's answer from that film alone, and the patient's other films."""
        archive = self.room.archive
        film = archive.studies.film(image)
        refusal = self.room.ranking.examine(film)["refusal"]
        is_hidden = self.is_hidden(film)
        visits = archive.studies.visits(image)
        now = film.rows[0]["time"]
        later = [visit.id for visit in visits if visit.rows[0]["time"] > now]
        notes = {one.reader: one.note for one in archive.records(film) if one.note and one.tag == FINAL}
        return self._visit(film) | {
            "patient": film.patient_id,
            "refusal": refusal,
            "excluded": film.is_excluded,
            "hidden": is_hidden,
            "parts": self._parts(film, self.room.sides(film), self._predictions(film, with_history=False)),
            "without_side": [] if is_hidden else [self._grade(reading) for reading in self._without_side(film)],
            "note": notes.pop(self.reader, ""),
            "other_notes": {} if is_hidden else notes,
            "earlier": [self._visit(visit) for visit in visits if visit.rows[0]["time"] < now],
            "next_visit": next(iter(later), None),
        }

    def course(self, image: str) -> list[dict[str, Any]]:
        """The earlier films and last the film `image`, each with its grades and the model's answer."""
        studies = self.room.archive.studies
        film = studies.film(image)
        earlier = [visit for visit in studies.visits(image) if visit.rows[0]["time"] < film.rows[0]["time"]]
        wanted = self.room.sides(film)
        may_show_history = not any(self.is_hidden(visit) for visit in earlier)  # a change gives the film before away
        found = []
        for visit in (*earlier, film):
            sides = [side for side in self.room.sides(visit) if side in wanted or "" in (side, *wanted)]
            predictions = self._predictions(visit, with_history=visit is film and may_show_history)
            found.append(self._visit(visit) | {"parts": self._parts(visit, sides, predictions)})
        return found

    def _verdict(self, film: ListedFilm, side: str) -> Verdict:
        """A grade with no side is that of a film's only knee, and of neither where it has two."""
        verdicts = self.room.verdicts().get(film.id, {})
        if side not in verdicts and len(self.room.sides(film)) == 1:
            side = ""
        return verdicts.get(side, Verdict())

    def _without_side(self, film: ListedFilm) -> list[Reading]:
        """The grades of a film of both knees that don't say which they are for. Training sets them aside."""
        if len(self.room.sides(film)) == 1:
            return []
        listed = [self.room.scale.listed(row) for row in film.rows if not row["side"]]
        records = [record for record in self.room.archive.records(film) if record.tag == FINAL and "" in record.grades]
        readings = [Reading(record.reader, record.grades[""]) for record in records]
        return readings + [Reading(MANIFEST, grade) for grade in listed if grade is not None]

    def _visit(self, film: ListedFilm) -> dict[str, Any]:
        time = film.rows[0]["time"]
        digest = self.room.archive.digest_of(film)
        return {"id": film.id, "digest": digest, "when": film.when, "time": None if math.isnan(time) else time}

    def _predictions(self, film: ListedFilm, *, with_history: bool) -> list[dict[str, Any]]:
        studies = self.room.archive.studies
        rows = studies.of(film.id)
        if not self.room.ranking.examine(film)["refusal"]:
            with suppress(UnusableImageError):  # the file may have gone since it was examined
                return self.room.grader.predict(rows, studies.earlier(film.id) if with_history else rows[:0])
        return []

    def _parts(self, film: ListedFilm, sides: list[str], predictions: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """For the chest or for each knee: where it is, and what is said of it."""
        is_hidden = self.is_hidden(film)
        by_side = {prediction["side"]: prediction for prediction in predictions}
        parts = []
        for side in sides:
            prediction = by_side.get(side) or (by_side.get("") if len(sides) == 1 else None)
            verdict = self._verdict(film, side)
            own = verdict.of(self.reader)
            part = {"side": side, "box": prediction["box"] if prediction else None, "mine": own and self._grade(own)}
            if not is_hidden:
                part |= self._said_by_others(verdict) | {"prediction": prediction}
            parts.append(part)
        return parts

    def _said_by_others(self, verdict: Verdict) -> dict[str, Any]:
        others = [reading for reading in verdict.readings if reading.reader != self.reader]
        repeats_readers = verdict.is_from_export and bool(verdict.readings)
        if verdict.listed and not (repeats_readers and verdict.listed.grade == verdict.grade):
            others.append(verdict.listed)
        label = {
            "state": verdict.state,
            "readers": verdict.readers,
            "text": verdict_text(verdict, self.room.scale),
            "number": None if verdict.grade is None else self.room.scale.number(verdict.grade),
        }
        return {"others": [self._grade(reading) for reading in others], "label": label}

    def _grade(self, reading: Reading) -> dict[str, Any]:
        scale = self.room.scale
        return {
            "reader": reading.reader,
            "grade": reading.grade,
            "text": grade_text(reading.grade, scale),
            "number": None if reading.grade is None else scale.number(reading.grade),
        }

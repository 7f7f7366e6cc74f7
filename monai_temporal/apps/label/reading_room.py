"""The films, the model and the readers' grades together. Nothing here needs MONAI Label."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from monai_temporal.apps.label.archive import Archive
from monai_temporal.apps.label.export import export_table
from monai_temporal.apps.label.grader import Grader
from monai_temporal.apps.label.ranking import Ranking
from monai_temporal.apps.label.saved_labels import FINAL, SETTLED, Grade, Record
from monai_temporal.apps.label.scales import scale_of
from monai_temporal.apps.label.studies import ListedFilm
from monai_temporal.apps.label.verdicts import Verdicts, reach_verdicts
from monai_temporal.data.readers import read_radiograph
from monai_temporal.utils.errors import InputError

_BOTH_KNEES = ["R", "L"]


class ReadingRoom:
    """Takes grades, and knows what has been made of each film.

    Args:
        bundle_root: a trained classifier's folder. It is never changed.
        source: a folder of films, or a manifest.
        work: the server's folder for this bundle's target.
        device: as ``--device`` takes it.
        table_options: how the studies are read, such as `image_root` and `join`.
    """

    def __init__(self, bundle_root: Path, source: Path, work: Path, device: str = "auto", **table_options: Any) -> None:
        self.grader = Grader(bundle_root, work, device)
        model = self.grader.model
        target = model.bundle.metadata["target"]
        self.scale = scale_of(model.task, target)
        self.is_sided = model.prepare.anatomy.sided
        self.archive = Archive(source, work, **(model.reading | {"target": target} | table_options))
        self.ranking = Ranking(self.archive, self.grader)
        self._verdicts: tuple[int, Verdicts] = (-1, {})
        self._last_saves: dict[str, int] = {}

    def verdicts(self) -> Verdicts:
        """The labels as they stand now."""
        changes = self.archive.changes
        if self._verdicts[0] != changes:
            self._verdicts = (changes, reach_verdicts(self.archive, self.scale))
        return self._verdicts[1]

    def export(self) -> pd.DataFrame:
        """The studies and their labels as a manifest."""
        return export_table(self.archive, self.verdicts(), self.scale)

    def sides(self, film: ListedFilm) -> list[str]:
        """The knees of a `film` that are to be graded, the right first, or one empty text."""
        found = self.ranking.examine(film)["sides"]
        if film.sides != [""]:
            return film.sides
        graded = [side for side in self.verdicts().get(film.id, {}) if side]
        return sorted({*graded, *filter(None, found)}, reverse=True) or [""]

    def graded(
        self,
        film: ListedFilm,
        reader: str,
        given: Mapping[str, Any],
        *,
        tag: str = FINAL,
        blind: bool = False,
    ) -> dict[str, Any]:
        """The changes that new grades make to a reader's :class:`Record`. Their other knee's grade stays.

        Args:
            film: what was graded.
            reader: their name.
            given: the answers by side, as JSON gives them. None says that the chest or knee can't be graded.
            tag: ``settled`` for grades that end a disagreement.
            blind: whether the reader had yet to see the model's answer.
        """
        sides = self._gradable_sides(film, given)
        grades: dict[str, Grade] = {
            side: None if answer is None else self.scale.checked(answer) for side, answer in given.items()
        }
        record = self.archive.record(film, tag, reader)
        before = {side: grade for side, grade in record.grades.items() if side or sides == [""]}
        new = [side for side in grades if tag == SETTLED or side not in before or before[side] != grades[side]]
        has_withdrawn = any(len(state["grades"]) == len(sides) for state in record.earlier)  # and seen the answers
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        return {
            "image": film.id,
            "sides": sides,
            "grades": before | grades,
            "times": record.times | dict.fromkeys(new, now),
            "blind": record.blind | dict.fromkeys(new, blind and not has_withdrawn),
        }

    def save(
        self,
        film: ListedFilm,
        reader: str,
        given: Mapping[str, Any],
        *,
        page: str = "",
        number: int = 0,
        **options: Any,
    ) -> Record:
        """Save grades.

        Args:
            film: what was graded.
            reader: their name.
            given: the answers by side.
            page: tells one open page from another.
            number: counts that page's saves. One that it gave up waiting for must not replace a later one.
            options: as for :meth:`graded`.
        """
        self.ranking.examine(film)  # the model may take a while, so it runs before other saves are held up
        with self.archive.labels.lock:
            latest = self._last_saves.get(page, 0)
            if number < latest:
                raise InputError(f"expected a save that is later than the page's number {latest}, got number {number}")
            self._last_saves[page] = number
            changes = self.graded(film, reader, given, **options)
            record = self.archive.record(film, options.get("tag", FINAL), reader).followed_by(**changes)
            self.archive.save(record)
        return record

    def amend(self, film: ListedFilm, reader: str, **changes: Any) -> None:
        """Make these `changes`, such as a new `note`, to a `reader`'s record of a `film`."""
        with self.archive.labels.lock:
            self.archive.save(self.archive.record(film, FINAL, reader).followed_by(**changes))

    def _gradable_sides(self, film: ListedFilm, given: Mapping[str, Any]) -> list[str]:
        """A film that the model refuses can be graded all the same, and then the reader may say it has two knees."""
        if film.is_excluded:
            raise InputError(f"{film.id}: marked in the exclude column")
        sides = self.sides(film)
        if self.ranking.examine(film)["refusal"]:
            if any(answer is not None for answer in given.values()):
                read_radiograph(film.path, min_size=64)  # nobody can have graded what can't be shown
            if self.is_sided and sides == [""] and set(given) <= set(_BOTH_KNEES):
                sides = _BOTH_KNEES
        if not given or not set(given) <= set(sides):
            raise InputError(f"expected a grade for each of the sides {sides}, got {dict(given)!r}")
        return sides

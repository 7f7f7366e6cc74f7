"""The studies as they are now, and the saved labels that belong to each film."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from monai_temporal.apps.label.memo import Memo
from monai_temporal.apps.label.old_labels import migrate
from monai_temporal.apps.label.saved_labels import UNNAMED, Record, SavedLabels
from monai_temporal.apps.label.studies import ListedFilm, Stamp, Studies, UnknownImageError, stamp_of
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest, file_digest
from monai_temporal.utils.wording import counted

MANIFEST = "manifest"
"""Stands for the reader of the labels that came with the table."""
_LONGEST_NAME = 60


class Archive:
    """Knows a film by the digest of its file, which is worked out only when it is needed, and once.

    Args:
        source: a folder of films, or a manifest.
        work: the server's folder for this target.
        reading: as for :class:`Studies`.

    Attributes:
        studies: the latest listing.
        changes: rises whenever that does, or a film's labels do.
    """

    def __init__(self, source: Path, work: Path, **reading: Any) -> None:
        self.work = work
        self.labels = SavedLabels(work)
        self.changes = 0
        self._digests = Memo(work / "digests.jsonl")
        self._listing_error = ""
        self._adopt(Studies(source, work.parent, **reading))

    def refresh(self) -> None:
        """Take in new films and another server's labels. A table that can't be read leaves the listing as it was."""
        studies = self.studies
        has_new_labels = self.labels.reload()
        if studies.has_changed():
            try:
                self._adopt(Studies(studies.source, studies.work, **studies.reading))
                self._listing_error = ""
            except InputError as error:
                self._listing_error = f"The studies have changed, and can't be listed again: {error}"
        elif has_new_labels:
            self._adopt(studies)

    def warnings(self) -> list[str]:
        """What a reader should know about the studies and the saved labels."""
        present = set(self._known.values())
        absent = {record.film for record in self.labels.all() if record.grades and record.film not in present}
        lines = [*self.studies.warnings, self._listing_error]
        if count := len(absent) + len(self._unmigrated):
            lines.append(f"Grades are kept for {counted(count, 'film')} that can't be found among the studies.")
        return [line for line in lines if line]

    def digest_of(self, film: ListedFilm) -> str:
        """That of the `film`'s file as it is now. A file that can't be read gets one from its path."""
        found = self._digest(film.path, stamp_of(film.path))
        is_news = self._known.get(film.path) != found
        self._known[film.path] = found
        if is_news and self.labels.of(found):
            self.changes += 1
        return found

    def known_digest(self, film: ListedFilm) -> str:
        """As :meth:`digest_of`, if that has been worked out, and otherwise empty. No file is touched."""
        return self._known.get(film.path, "")

    def records(self, film: ListedFilm) -> list[Record]:
        """All that was saved for a `film`."""
        return self.labels.of(self.known_digest(film))

    def record(self, film: ListedFilm, tag: str, reader: str) -> Record:
        """A `reader`'s record of a `film` under a `tag`, which is blank if they have saved none."""
        stamp = stamp_of(film.path)
        if stamp is None:
            raise InputError(f"{film.id}: there is no such file, so no label can be saved for it")
        return self.labels.find(Record(self.digest_of(film), stamp.size, film.id, tag, self.reader(reader)))

    def save(self, record: Record, upload: Path | None = None) -> None:
        """Save a `record`, and with it the file `upload`."""
        self.labels.put(record, upload)
        self.changes += 1

    def readers(self) -> list[str]:
        """The names of all who have saved a grade."""
        return sorted({record.reader for record in self.labels.all() if record.grades})

    def reader(self, name: Any) -> str:
        """A typed `name` as it is saved. One that differs from a known name only in its case is that reader's."""
        name = " ".join(str(name or "").split()) or UNNAMED
        if len(name) > _LONGEST_NAME or name.casefold() == MANIFEST:
            raise InputError(f"expected a name of up to {_LONGEST_NAME} letters other than {MANIFEST!r}, got {name!r}")
        return next((known for known in self.readers() if known.casefold() == name.casefold()), name)

    def _adopt(self, studies: Studies) -> None:
        """Only a file of the same size as a labelled one need be read to tell whether it is that film."""
        with self.labels.lock:
            self._unmigrated = migrate(self.work / "labels", self.labels, lambda image: _old_place(studies, image))
        sizes = {record.size for record in self.labels.all()}
        known = {}
        for film in studies.films.values():
            if film.stamp is None or film.stamp.size in sizes:
                known[film.path] = self._digest(film.path, film.stamp)
            elif found := self._digests.get(_key(film.path, film.stamp)):
                known[film.path] = found
        self._known = known
        self.studies = studies
        self.changes += 1

    def _digest(self, path: str, stamp: Stamp | None) -> str:
        key = _key(path, stamp)
        if not self._digests.get(key):
            try:
                self._digests.put(key, file_digest(path))
            except OSError:
                return digest("unreadable", key)
        return self._digests.get(key)


def _key(path: str, stamp: Stamp | None) -> str:
    return f"{path} {tuple(stamp or ())}"


def _old_place(studies: Studies, image: str) -> Path | None:
    """The file that had the id `image`, which need not be listed any more."""
    try:
        path = Path(studies.film(image).path)
    except UnknownImageError:
        folder = studies.source if studies.source.is_dir() else studies.source.parent
        path = folder / image
    return path if path.is_file() else None

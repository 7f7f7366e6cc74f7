"""What readers have saved. A record belongs to a film's content, so it follows the film wherever that is listed."""

from __future__ import annotations

import shutil
import threading
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from monai_temporal.apps.label.studies import stamp_of
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import atomic_path, digest, read_json, write_json

LABELS_FORMAT = 3
"""Of the records. Versions 1 and 2 named a film by its id and had no readers: ``old_labels.py`` reads those."""
FINAL = "final"
"""The tag of a reader's own label."""
SETTLED = "settled"
"""The tag of a grade that ends a disagreement."""
UNNAMED = "unnamed"
"""The reader of a label that came with no name."""
Grade: TypeAlias = int | float | str | dict[str, float] | None
"""A class as the user's table has it, a value, or several scores by name. None says that it can't be graded."""
_CHANGING = ("grades", "times", "blind", "note", "info", "file")


@dataclass(frozen=True)
class Record:
    """One reader's label of one film, under one tag.

    Args:
        film: the digest of the film's file.
        size: that file's, in bytes.
        image: the id that the film had when it was last labelled.
        tag: such as ``final``.
        reader: their name.
        sides: the knees that the film shows, or one empty text.
        grades: by side. Some may still be missing.
        times: when each grade was given, by side, in ISO 8601.
        blind: whether each grade was given before the model's answer had been shown with it, by side.
        note: the reader's own words.
        info: the parameters that a MONAI Label client sent.
        file: the name of the file that it uploaded.
        earlier: every state that this has replaced, from the oldest.
        migrated: the digests of the records of an older format that it holds.

    Example:
        >>> first = Record("9f86d081", 4, "a.png", "final", "Ada", ["R"], {"R": 2})
        >>> first.followed_by(grades={"R": 3}).earlier[0]["grades"]
        {'R': 2}
    """

    film: str
    size: int
    image: str
    tag: str
    reader: str
    sides: list[str] = field(default_factory=list)
    grades: dict[str, Grade] = field(default_factory=dict)
    times: dict[str, str] = field(default_factory=dict)
    blind: dict[str, bool] = field(default_factory=dict)
    note: str = ""
    info: dict[str, Any] = field(default_factory=dict)
    file: str = ""
    earlier: list[dict[str, Any]] = field(default_factory=list)
    migrated: list[str] = field(default_factory=list)

    @property
    def is_withdrawn(self) -> bool:
        """Whether it had grades, and has none now."""
        return not self.grades and any(state["grades"] for state in self.earlier)

    def followed_by(self, **changes: Any) -> Record:
        """The record with these `changes` to its fields, and with its present state among the earlier ones."""
        state = {name: getattr(self, name) for name in _CHANGING}
        earlier = [*self.earlier, state] if any(state.values()) else self.earlier
        return replace(self, earlier=earlier, **changes)


class SavedLabels:
    """A JSON file for each :class:`Record`, so that no reader's save touches another's.

    Args:
        work: the server's folder. The records are in ``readings``, and uploaded files in ``labels/files``.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     SavedLabels(Path(folder)).put(Record("9f86d081", 4, "a.png", "final", "Ada", [""], {"": 2}))
        ...     SavedLabels(Path(folder)).of("9f86d081")[0].grades
        {'': 2}
    """

    def __init__(self, work: Path) -> None:
        self.folder = work / "readings"
        self.files = work / "labels" / "files"
        self.lock = threading.RLock()
        self._by_film: dict[str, list[Record]] = {}
        self._stamps: dict[Path, Any] = {}
        self.reload()

    def reload(self) -> bool:
        """Take in what another server has saved in the same folder. It tells whether there was anything."""
        with self.lock:
            stamps = {path: stamp_of(path) for path in self.folder.glob("[0-9a-f]*.json")}
            changed = [path for path, stamp in stamps.items() if self._stamps.get(path) != stamp]
            for path in sorted(changed, key=lambda path: path.stat().st_mtime_ns):
                self._hold(_read(path))
            self._stamps = stamps
        return bool(changed)

    def all(self) -> list[Record]:
        """Every record, whether or not its film is among the studies."""
        with self.lock:
            return [record for records in self._by_film.values() for record in records]

    def of(self, film: str) -> list[Record]:
        """The records of the `film` with this digest, from the one that was saved first."""
        return self._by_film.get(film, [])

    def find(self, blank: Record) -> Record:
        """The saved record with the film, the tag and the reader of a `blank` one, or else that one."""
        path = self._path(blank)
        return _read(path) if path.exists() else blank

    def put(self, record: Record, upload: Path | None = None) -> None:
        """Save a `record` in the place of its earlier form, with a copy of the file `upload` if there is one."""
        path = self._path(record)
        with self.lock:
            if upload:
                record = replace(record, file=f"{path.stem}-{len(record.earlier)}{''.join(upload.suffixes[-2:])}")
                with atomic_path(self.files / record.file) as partial:
                    shutil.copyfile(upload, partial)
            write_json(path, {"format_version": LABELS_FORMAT} | asdict(record))
            self._stamps[path] = stamp_of(path)
            self._hold(record)

    def _hold(self, record: Record) -> None:
        others = [one for one in self.of(record.film) if (one.tag, one.reader) != (record.tag, record.reader)]
        self._by_film[record.film] = [*others, record]

    def _path(self, record: Record) -> Path:
        return self.folder / f"{digest(record.film, record.tag, record.reader)}.json"


def read_record(path: Path, versions: range) -> dict[str, Any]:
    """The fields of the record at `path`, which must have one of these format `versions`."""
    try:
        fields = read_json(path)
    except ValueError:
        raise InputError(f"{path} is damaged. Restore it from a backup, or move it away to do without it.") from None
    version = fields.pop("format_version", None)
    if version not in versions:
        raise InputError(f"{path} has format version {version}, and this release reads 1 to {LABELS_FORMAT}")
    return fields


def _read(path: Path) -> Record:
    return Record(**read_record(path, range(LABELS_FORMAT, LABELS_FORMAT + 1)))

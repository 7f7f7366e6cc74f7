"""The finished part of a prediction, kept on disk so that no command does it again.

Each process appends to a log of its own, which works on any shared disk and survives a kill. The first process moves
the logs into one SQLite file, at moments when no other process reads or writes either.
"""

from __future__ import annotations

import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath, digest, file_digest
from monai_temporal.utils.version import VERSION

UNFINISHED = "unfinished.jsonl"
"""The first process's log. It is there from the start of a prediction until its table is written."""
FINISHED = ".finished.sqlite"
_TABLES = """
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS entries (key TEXT, run TEXT, film INTEGER, line BLOB);
    CREATE INDEX IF NOT EXISTS by_key ON entries (key);
    CREATE INDEX IF NOT EXISTS by_film ON entries (run, film);
    COMMIT;
    CREATE TEMP TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY);
"""
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some space",
    sqlite3.SQLITE_IOERR: "Free some space if need be",
    sqlite3.SQLITE_READONLY: "Get the right to write to it or delete it",
    sqlite3.SQLITE_CANTOPEN: "Get the right to write to it or delete it",
    sqlite3.SQLITE_BUSY: "Close the program that has it open",
}
"""For SQLite's errors that don't mean a damaged file."""


class Entry(NamedTuple):
    """A finished piece of work."""

    result: Any
    """Plain values."""
    files: Mapping[str, str]
    """The digest of each file that came with it, by its path within the output folder."""


class Journal:
    """The finished work in an output folder. Threads may share it.

    Args:
        folder: the output folder.
        identity: plain values that hold the model and the options. Work that was done with others is not found.
        run: a name that this command's processes share, and that no other command has.
        rank: this process's number among them.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     journal = Journal(Path(folder), "a model", run="first")
        ...     journal.add("a key", Entry({"grade": 2}, files={}), film=0)
        ...     journal.gather()
        ...     print(journal.find("a key").result, journal.results([0]))
        ...     journal.close()
        {'grade': 2} [{'grade': 2}]
    """

    def __init__(self, folder: Path, identity: Any, run: str, rank: int = 0) -> None:
        self.folder = folder
        self.identity = digest(VERSION, identity)
        self.run = run
        self._log = folder / (f"unfinished-{rank}.jsonl" if rank else UNFINISHED)
        self._lines: list[str] = []
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def key(self, row: Mapping[str, Any], *more: Any) -> str:
        """Changes with a manifest row's cells, and when its film or mask is written to, but not with its place.

        Args:
            row: the manifest's. No file is opened.
            more: plain values that the work also depends on.
        """
        cells = {name: repr(value) for name, value in row.items() if name != "row"}
        return digest(self.identity, cells, _state(row["image"]), _state(row["mask"]), more)

    def find(self, key: str) -> Entry | None:
        """The last entry of this `key` that was gathered, if any. Its files may have gone or changed since."""
        with self._database() as database:
            found = database.execute("SELECT line FROM entries WHERE key = ? ORDER BY rowid DESC", [key]).fetchone()
        try:
            return _entry(found[0]) if found else None
        except (ValueError, KeyError):  # damage within a cell, which SQLite doesn't notice
            return None

    def add(self, key: str | None, entry: Entry, film: int | None = None) -> None:
        """Hold an entry until the next :meth:`flush`. Work that a run has found must be added again to be kept.

        Args:
            key: by which a later run finds it. None is for what must be tried again, such as an error.
            entry: the work.
            film: the place of its row in the manifest, for :meth:`results`.
        """
        self._lines.append(json.dumps({"key": key, "run": self.run, "film": film, **entry._asdict()}))

    def flush(self) -> None:
        """Write the entries that were added. A batch is written at once, so that a later run forms the same batches."""
        with self._log.open("a", encoding="ascii") as file:
            file.write("".join(f"\n{line}" for line in self._lines))
        self._lines = []

    def gather(self) -> None:
        """Move every process's log into the SQLite file. Only the first process calls this, while the others wait."""
        self.flush()
        logs = sorted(self.folder.glob("unfinished-[0-9]*.jsonl"))
        with self._database() as database:
            database.executescript(_TABLES)
            with database:
                for log in (self._log, *logs):
                    self._take_in(log, database)
        self._log.write_text("")
        for log in logs:
            log.unlink()

    def count(self) -> int:
        """How many films this run's gathered entries are for."""
        with self._database() as database:
            return database.execute("SELECT count(film) FROM entries WHERE run = ?", [self.run]).fetchone()[0]

    def results(self, films: Iterable[int]) -> list[Any]:
        """This run's gathered result for each of the `films`, which are places in the manifest."""
        query = "SELECT line FROM entries WHERE run = ? AND film = ?"
        with self._database() as database:
            return [_entry(database.execute(query, [self.run, int(film)]).fetchone()[0]).result for film in films]

    def has_file(self, path: str) -> bool:
        """Whether one of this run's gathered entries came with the file of this `path` within the folder."""
        with self._database() as database:
            return database.execute("SELECT 1 FROM files WHERE path = ?", [path]).fetchone() is not None

    def finish(self) -> None:
        """Keep this run's work for the next, and forget all other."""
        self.gather()
        with self._database() as database, database:
            database.execute("DELETE FROM entries WHERE run != ?", [self.run])
        self._log.unlink()

    def close(self) -> None:
        """Let go of the SQLite file."""
        if self._connection:
            self._connection.close()
        self._connection = None

    def _take_in(self, log: Path, database: sqlite3.Connection) -> None:
        with log.open("rb") as file:
            for line in file:
                try:
                    entry = json.loads(line)
                    cells = [entry["key"], entry["run"], entry["film"], line]
                except (ValueError, KeyError):  # a kill or a full disk cut it short, or an older version wrote it
                    continue
                database.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", cells)
                if entry["run"] == self.run:
                    database.executemany("INSERT OR IGNORE INTO files VALUES (?)", zip(entry["files"]))

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock, explaining_sqlite(self.folder / FINISHED):
            if self._connection is None:
                self._connection = sqlite3.connect(self.folder / FINISHED, check_same_thread=False)
            yield self._connection


@contextmanager
def explaining_sqlite(path: Path) -> Iterator[None]:
    """Turn a full disk, or an SQLite file at `path` that is damaged or can't be written, into a message."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) % 256  # without its subdivision
        remedy = _REMEDIES.get(code, "Delete it")
        raise InputError(f"{path}: {error}. {remedy}, and run the same command again.") from None


def content(path: StrPath) -> str:
    """The digest of the file at `path`, which is empty where there is no file to read."""
    try:
        return file_digest(path)
    except OSError:
        return ""


def _entry(line: bytes) -> Entry:
    fields = json.loads(line)
    return Entry(fields["result"], fields["files"])


def _state(path: str) -> list[Any]:
    """Where a path leads, and that file's size and times.

    The system sets the last time at every write or replacement, even by ``cp -p`` or rsync. Films that were unpacked
    together can share all three, so a link that moves from one to another shows only in where it leads.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (an empty Path would be the current folder)
    except (OSError, ValueError):
        return []
    return [os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]

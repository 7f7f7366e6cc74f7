"""How unsure the model is of each film, worked out in the background and kept for each model."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai_temporal.apps.label.archive import Archive
from monai_temporal.apps.label.grader import Grader
from monai_temporal.apps.label.memo import Memo
from monai_temporal.apps.label.studies import ListedFilm
from monai_temporal.transforms.prepare import REVISION
from monai_temporal.utils.files import digest
from monai_temporal.utils.version import VERSION

logger = logging.getLogger(__name__)
_QUIET = 0.3
"""The seconds after a reader's request in which no film is ranked, since their next request usually follows."""
Examination = dict[str, Any]
"""What :meth:`Grader.examine` gives."""


class Ranking:
    """Examines each film once. A result follows the film's content, so it outlasts a restart and a move.

    Args:
        archive: the films.
        grader: examines them.
    """

    def __init__(self, archive: Archive, grader: Grader) -> None:
        self.archive = archive
        self.grader = grader
        self._memos: dict[Path, Memo] = {}
        self._failures: dict[str, Examination] = {}
        self._lock = threading.Lock()
        self._requests = 0
        self._quiet_until = 0.0

    def known(self) -> dict[str, Examination]:
        """The results so far, by id. No film is touched."""
        memo = self._memo()
        found = {}
        for film in self.archive.studies.films.values():
            key = _key(self.archive.known_digest(film), film)
            if result := memo.get(key) or self._failures.get(key):
                found[film.id] = result
        return found

    def examine(self, film: ListedFilm) -> Examination:
        """The result for a `film`, which is worked out now if need be."""
        memo = self._memo()
        key = _key(self.archive.digest_of(film), film)
        if result := memo.get(key) or self._failures.get(key):
            return result
        try:
            memo.put(key, self.grader.examine(self.archive.studies.of(film.id)))
        except Exception as error:  # one film mustn't stop the others, and it is tried again after a restart
            logger.exception("%s could not be ranked.", film.id)
            self._failures[key] = {"uncertainty": None, "sides": [], "refusal": f"the model failed on it: {error}"}
        return memo.get(key) or self._failures[key]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the processor to a reader's request."""
        with self._lock:
            self._requests += 1
        try:
            yield
        finally:
            with self._lock:
                self._requests -= 1
                self._quiet_until = time.monotonic() + _QUIET

    def catch_up(self) -> None:
        """Examine the films that have no result. It stops early if the studies or the model change."""
        studies = self.archive.studies
        memo = self._memo()
        known = self.known()
        for film in [film for film in studies.films.values() if film.id not in known]:
            while self._requests or time.monotonic() < self._quiet_until:
                time.sleep(_QUIET / 3)
            if self.archive.studies is not studies or self._memo() is not memo:
                return
            self.examine(film)

    def _memo(self) -> Memo:
        bundles = self.grader.bundles
        name = digest(bundles.folder.name, bundles.in_use, REVISION, VERSION)
        path = self.archive.work / "ranking" / f"{name}.jsonl"
        with self._lock:
            if path not in self._memos:
                self._memos[path] = Memo(path)
            return self._memos[path]


def _key(film_digest: str, film: ListedFilm) -> str:
    return f"{film_digest} {film.preparation}"

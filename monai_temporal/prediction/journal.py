"""The finished part of a prediction, kept on disk so that the same command does only the rest."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from monai_temporal.utils.files import StrPath, digest, file_digest
from monai_temporal.utils.version import VERSION

logger = logging.getLogger(__name__)


class Journal:
    """``unfinished.jsonl`` in an output folder, which gets a line for each finished piece of work.

    Args:
        folder: the output folder.
        identity: plain values that hold the model and the options. Work that was done with others is not found.
    """

    def __init__(self, folder: Path, identity: Any) -> None:
        self.path = folder / "unfinished.jsonl"
        self.identity = digest(VERSION, identity)
        self.resumed = self.path.exists()
        self._entries: dict[str, Any] = {}
        if self.resumed:
            logger.info("Going on from an unfinished prediction in %s", folder)
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError):  # a line that a kill or a full disk cut short
                    entry = json.loads(line)
                    self._entries[entry["key"]] = entry

    def key(self, row: Mapping[str, Any], *more: Any) -> str:
        """Changes with a manifest row's cells and with the bytes of its film and mask, but not with its place."""
        cells = {name: repr(value) for name, value in row.items() if name != "row"}
        return digest(self.identity, cells, _content(row["image"]), _content(row["mask"]), more)

    def find(self, key: str) -> Any:
        """The result that was added under `key`, if the files that came with it are unchanged. Otherwise None."""
        entry = self._entries.get(key)
        if entry and all(_content(path) == content for path, content in entry["files"].items()):
            return entry["result"]
        return None

    def start(self) -> None:
        self.path.touch()

    def add(self, key: str, result: Any, files: Iterable[str] = ()) -> None:
        entry = {"key": key, "result": result, "files": {path: _content(path) for path in files}}
        with self.path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))

    def finish(self) -> None:
        self.path.unlink()


def _content(path: StrPath) -> str:
    """A file's digest, which is empty where there is no file to read."""
    try:
        return file_digest(path) if Path(path).is_file() else ""
    except (OSError, ValueError):
        return ""

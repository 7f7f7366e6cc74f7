"""Results that are slow to work out, kept from one start of the server to the next."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any


class Memo:
    """A dictionary that is also a file, with a line for each entry. Deleting the file loses nothing but time.

    Args:
        path: the file. A line that was cut short by a crash is passed over.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Memo(Path(folder, "squares.jsonl")).put("three", 9)
        ...     Memo(Path(folder, "squares.jsonl")).get("three")
        9
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries: dict[str, Any] = {}
        lines = path.read_bytes().splitlines() if path.exists() else []
        for line in lines:
            with suppress(ValueError):
                key, value = json.loads(line)
                self._entries[key] = value

    def get(self, key: str) -> Any:
        """What was put under this `key`, or None."""
        return self._entries.get(key)

    def put(self, key: str, value: Any) -> None:
        """Keep a `value`, which JSON can hold, under a `key`."""
        self._entries[key] = value
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([key, value]))

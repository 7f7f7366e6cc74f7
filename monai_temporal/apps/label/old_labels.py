"""Labels of format versions 1 and 2, which named a film by its id and had no reader. Their files are never changed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai_temporal.apps.label.saved_labels import LABELS_FORMAT, UNNAMED, Record, SavedLabels, read_record
from monai_temporal.utils.files import digest, file_digest


def migrate(folder: Path, labels: SavedLabels, locate: Callable[[str], Path | None]) -> list[str]:
    """Copy each old record that hasn't been copied yet, with its earlier values and its files, to the unnamed reader.

    Args:
        folder: holds the old records.
        labels: takes the new ones.
        locate: gives the file that an old id stands for, or None.

    Returns:
        The ids whose films weren't found. Their records are tried again when the studies change.
    """
    done = {mark for record in labels.all() for mark in record.migrated}
    waiting = []
    for path in sorted(folder.glob("[0-9a-f]*.json"), key=lambda path: path.stat().st_mtime_ns):
        old = read_record(path, range(1, LABELS_FORMAT))
        if digest(old) in done:
            continue
        file = locate(old["image"])
        if file is None:
            waiting.append(old["image"])
            continue
        blank = Record(file_digest(file), file.stat().st_size, old["image"], old["tag"], UNNAMED)
        labels.put(_joined(labels.find(blank), old))
    return waiting


def _joined(record: Record, old: dict[str, Any]) -> Record:
    """One film may have had several ids. The last old grade stands, unless one has been given in the new format."""
    state = {name: old[name] for name in ("grades", "info", "file")}
    record = replace(record, migrated=[*record.migrated, digest(old)])
    if record.times or (record.grades and not old["grades"]):
        return replace(record, earlier=[*old["earlier"], state, *record.earlier])
    record = record.followed_by(sides=list(old["grades"]), **state)
    return replace(record, earlier=[*record.earlier, *old["earlier"]])

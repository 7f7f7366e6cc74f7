"""A folder's own ``manifest.csv``, once the folder has moved or has gained films."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from monai_temporal.utils.files import file_digest, read_json, write_json

FOLDERS_TABLE = "manifest.csv"


def moved_files(paths: Iterable[str], folder: Path) -> dict[str, str]:
    """Where the files are now that a table names by the place that their folder used to have.

    Args:
        paths: absolute ones from the table.
        folder: the table's.

    Returns:
        The new path for each old one. It is empty unless most of the files outside the folder are found in it.
    """
    outside = {Path(path) for path in paths if path and not path.startswith(f"{folder}{os.sep}")}
    if not outside:
        return {}
    shared = Path(os.path.commonpath([path.parent for path in outside]))
    for old_folder in reversed([shared, *shared.parents]):
        places = {path: folder / path.relative_to(old_folder) for path in outside}
        found = {str(old): str(new) for old, new in places.items() if _stands_for(new, old)}
        if 2 * len(found) > len(outside):
            return found
    return {}


def _stands_for(new: Path, old: Path) -> bool:
    """A folder that was copied has left its files behind."""
    return new.is_file() and (not old.is_file() or old.stat().st_size == new.stat().st_size)


def passed_over(folder: Path, present: Collection[str], listed: Collection[str], memory: Path | None) -> set[str]:
    """The files that the folder's table leaves out on purpose, unlike those that have arrived since it was written.

    Args:
        folder: the studies.
        present: the paths of all its files, from the folder.
        listed: those of them that the table names. All of them where there is no table.
        memory: a file that holds what the folder was like when it was last listed. Without it nothing is new.
    """
    table = folder / FOLDERS_TABLE
    version = file_digest(table) if table.is_file() else ""
    unwanted = set(present) - set(listed)
    if memory is None:
        return unwanted
    before = read_json(memory) if memory.exists() else {"present": []}
    if set(before["present"]).intersection(present) - {FOLDERS_TABLE}:  # or else it is another folder's
        unwanted &= set(before["passed_over"] if before["table"] == version else before["present"])
    write_json(memory, {"table": version, "present": sorted(present), "passed_over": sorted(unwanted)})
    return unwanted

"""Paths as they are typed, on whichever system. Text functions stand in for pathlib, which is ten times slower."""

# ruff: noqa: PTH113, PTH118, PTH208

from __future__ import annotations

import os
import re
import unicodedata
from pathlib import Path

import pandas as pd

from monai_temporal.data.tables.problems import Problems, quoted
from monai_temporal.data.tables.values import each

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_MAX_DEPTH = 64


def read_paths(cells: pd.Series, *, folder: Path, must_exist: bool, problems: Problems) -> pd.Series:
    """Absolute paths, from ones that are absolute or relative to `folder`. An empty cell stays empty.

    Args:
        cells: one column's text, indexed by row number.
        folder: where relative paths start.
        must_exist: whether a missing file is a problem.
        problems: gets what is wrong.
    """
    paths = each(cells, _Finder(str(folder)).find)

    def describe(row: int) -> str:
        if os.name != "nt" and _WINDOWS_ROOT.match(cells[row]):
            return f"{cells.name} {quoted(cells[row])} is a path on a Windows machine. Make it relative to the table."
        fix = "Correct the path." if cells[row].isascii() else "Correct the path, or save the table as CSV UTF-8."
        return f"{cells.name} {quoted(cells[row])} not found: no file at {quoted(paths[row])}. {fix}"

    if must_exist:
        problems.add_rows(each(paths, lambda path: bool(path) and not os.path.isfile(path), bool), describe)
    return paths


class _Finder:
    """Finds a file as Windows and macOS do, whatever its letter case and the form of its accents."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._listings: dict[str, tuple[str, dict[str, list[str]]]] = {}

    def find(self, typed: str) -> str:
        if not typed:
            return ""
        if typed[0] == typed[-1] == '"':  # as Windows' "Copy as path" gives it
            typed = typed[1:-1]
        path = os.path.normpath(os.path.join(self._folder, typed.replace("\\", "/")))
        return path if path.count(os.sep) > _MAX_DEPTH else self._on_disk(path)

    def _on_disk(self, path: str) -> str:
        """The one entry that `path` can mean, or else `path` itself."""
        parent, name = os.path.split(path)
        if not name or os.path.lexists(path):
            return path
        if parent not in self._listings:
            real = self._on_disk(parent)
            self._listings[parent] = real, _listing(real)
        real, entries = self._listings[parent]
        matches = entries.get(_folded(name), [])
        if name in matches:
            return os.path.join(real, name)
        if len(matches) == 1:
            return os.path.join(real, matches[0])
        return path


def _listing(folder: str) -> dict[str, list[str]]:
    entries: dict[str, list[str]] = {}
    try:
        for name in os.listdir(folder):
            entries.setdefault(_folded(name), []).append(name)
    except (OSError, ValueError):
        return {}
    return entries


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()

"""A quick pass over a workbook's XML, which refuses a huge one before any of it is parsed."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from monai_temporal.data.tables import limits

MAX_PARTS = 10_000
MAX_TEXT_TAGS = 12_000_000  # four to each distinct text
MAX_OTHER_TAGS = 1_000_000  # in styles and the like, which openpyxl holds in memory whole
_BLOCK = 2**20
_ROOT = re.compile(rb"[<:](worksheet|sst|calcChain|pivotCacheRecords)[ >]")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):\1([0-9]{1,7})"')


@dataclass
class Survey:
    """What one sheet of a workbook holds.

    Args:
        tags: the number of XML tags.
        rows: the number of rows, with empty ones.
        has_formulas: whether any cell is a formula.
        merged: (column letters, first row, last row) of each merged range that is one column wide.
    """

    tags: int = 0
    rows: int = 0
    has_formulas: bool = False
    merged: list[tuple[bytes, bytes, bytes]] = field(default_factory=list)


def survey_workbook(path: Path, file: IO[bytes]) -> dict[str, Survey]:
    """A survey of each sheet, by its name in the archive.

    Args:
        path: the workbook's path, for messages.
        file: the open workbook.
    """
    sheets = {}
    other_tags = 0
    with zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
        limits.require_at_most(path, len(parts), MAX_PARTS, "parts in the workbook")
        limits.require_at_most(path, sum(part.file_size for part in parts), limits.MAX_BYTES, "bytes unzipped")
        for part in parts:
            with archive.open(part) as stream:
                root = _ROOT.search(stream.read(4096))
                stream.seek(0)
                if root and root[1] == b"worksheet":
                    sheets[part.filename] = _survey_sheet(path, stream)
                elif root:
                    tags = sum(_count_tags(path, block) for block in _blocks(stream))
                    limits.require_at_most(path, tags, MAX_TEXT_TAGS, "XML tags of text")
                else:
                    other_tags += sum(block.count(b"<") for block in _blocks(stream))
    limits.require_at_most(path, other_tags, MAX_OTHER_TAGS, "XML tags of styles and other settings")
    return sheets


def _survey_sheet(path: Path, stream: IO[bytes]) -> Survey:
    survey = Survey()
    for block in _blocks(stream):
        tags = _count_tags(path, block)
        rows = block.count(b"<row") or block.count(b":row ")
        survey.tags += tags
        survey.rows += rows
        survey.has_formulas = survey.has_formulas or b"</f>" in block
        survey.merged += _MERGED.findall(block)
        if b"v>" in block or b"is>" in block:  # rows that have only a style may follow the table
            limits.require_at_most(path, survey.rows - 1, limits.MAX_ROWS, "rows")
        limits.require_at_most(path, survey.rows - 1, limits.MAX_LINES, "rows, counting empty ones")
        limits.require_at_most(path, block.count(b"<c") // (rows + 1), limits.MAX_COLUMNS * 2, "cells in a row")
        limits.require_at_most(path, survey.tags, limits.MAX_CELLS, "XML tags in a sheet")
    return survey


def _count_tags(path: Path, block: bytes) -> int:
    tags = block.count(b"<")
    limits.require_at_most(path, len(block) // (tags + 1), _BLOCK // 4, "bytes in a cell")
    return tags


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Blocks that cut no short tag in two."""
    rest = b""
    while more := stream.read(_BLOCK):
        block = rest + more
        cut = block.rfind(b"<", -64)
        if cut < 0:
            cut = len(block)
        rest = block[cut:]
        yield block[:cut]
    yield rest

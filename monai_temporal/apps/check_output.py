"""The files that ``check`` writes. It never overwrites one of the user's."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd
from PIL import Image

from monai_temporal.data.tables import write_table
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import atomic_path, file_digest, read_json, write_json

MANIFEST = "manifest.csv"
FINDINGS = "findings.csv"
SHEET = "contact_sheet.png"
OUTPUTS = (MANIFEST, FINDINGS, SHEET)
_RECORD = ".check.json"


def require_free(output_dir: Path, source: Path) -> None:
    """Raise :class:`InputError` unless each output is absent, or still as ``check`` wrote it.

    Args:
        output_dir: where the outputs go.
        source: the table or the folder that is checked.
    """
    if output_dir.exists() and not output_dir.is_dir():
        raise InputError(f"--output_dir {output_dir} is a file, not a folder")
    written = []
    with suppress(FileNotFoundError, ValueError, TypeError):
        written = list(read_json(output_dir / _RECORD))
    for name in OUTPUTS:
        path = output_dir / name
        if not os.path.lexists(path):
            continue
        if path.exists() and path.samefile(source):
            raise InputError(f"{path} is the input, and would be overwritten. Choose another --output_dir.")
        if not path.is_file() or file_digest(path) not in written:
            raise InputError(
                f"{path} was edited, or not written by check, and would be overwritten. "
                "Move it, or choose another --output_dir."
            )


def write_outputs(output_dir: Path, table: pd.DataFrame, found: pd.DataFrame, sheet: Image.Image | None) -> None:
    """Each file is recorded before it takes its place, so that a check that is killed can be run again.

    Args:
        output_dir: takes the files.
        table: the manifest.
        found: the findings.
        sheet: the contact sheet. None removes an earlier one.
    """
    own = [file_digest(output_dir / name) for name in OUTPUTS if (output_dir / name).exists()]
    for name, content in {MANIFEST: table, FINDINGS: found, SHEET: sheet}.items():
        if content is None:
            (output_dir / name).unlink(missing_ok=True)
            continue
        with atomic_path(output_dir / name) as partial:
            if isinstance(content, Image.Image):
                content.save(partial, compress_level=3)
            else:
                write_table(content, partial)
            own.append(file_digest(partial))
            write_json(output_dir / _RECORD, own)

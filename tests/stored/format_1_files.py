"""What users stored with format version 1. ``write_format_1.py`` tells how each fixture was made."""

import shutil
import tarfile
from pathlib import Path

FORMAT_1 = Path(__file__).parent / "format_1"


def unpacked(folder):
    """A copy of all the fixtures in `folder`, which a test may change."""
    shutil.copytree(FORMAT_1, folder, dirs_exist_ok=True)
    with tarfile.open(folder / "runs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder

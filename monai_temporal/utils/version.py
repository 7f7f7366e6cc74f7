"""The release, and the format of what it stores."""

from __future__ import annotations

from pathlib import Path

from monai_temporal.utils.errors import InputError

VERSION = "0.2.0"
FORMAT_VERSION = 2
"""Of the bundles, run folders and saved grades that this release writes. It reads every earlier one."""


def check_format(version: object, source: Path) -> None:
    """Refuse a file or folder `source` whose format `version` this release doesn't know."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{source} has format version {version}, and this release of monai_temporal reads 1 to {FORMAT_VERSION}"
        )

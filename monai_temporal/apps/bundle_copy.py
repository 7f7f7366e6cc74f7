"""``monai-temporal bundle``: an editable copy of a shipped bundle."""

from __future__ import annotations

import filecmp
import os
from pathlib import Path

from monai_temporal.bundle.reader import Bundle, shipped_names
from monai_temporal.bundle.writer import BundleWriter, bundle_files
from monai_temporal.utils.errors import InputError, suggestion
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.utils.output_folder import new_folder


def copy_bundle(name: str, output_dir: Path) -> Path:
    """Copy a bundle, and give the copy's folder. An unchanged copy that is already there is left as it is.

    Args:
        name: a shipped bundle's.
        output_dir: the copy is ``output_dir/name``.
    """
    if name not in shipped_names():
        raise InputError(f"there is no bundle {name!r}. {suggestion(name, shipped_names())}")
    source = shipped_bundle(name)
    copy = output_dir / name
    if not os.path.lexists(copy):
        with new_folder(copy) as staging:
            BundleWriter(Bundle(source), staging, trained=True)
        return copy
    files = [str(file) for file in bundle_files(source)]
    _, changed, missing = filecmp.cmpfiles(source, copy, files, shallow=False)
    if changed or missing:
        raise InputError(
            f"{copy} exists, and differs from the shipped bundle in {min(changed or missing)}. "
            "Move it, or choose another --output_dir."
        )
    return copy

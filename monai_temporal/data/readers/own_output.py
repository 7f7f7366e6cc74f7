"""Tell the files that monai_temporal writes from films."""

from __future__ import annotations

import re
import zlib
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from monai_temporal.utils.files import StrPath, atomic_path

_HEAD_BYTES = 4096
# A PNG's Software text, or DICOM's Manufacturer (0008,0070) in explicit or implicit VR.
_MARK = re.compile(rb"(tEXtSoftware\0|\x08\0\x70\0(LO\x0e\0|\x0e\0\0\0))monai_temporal")
_PLACES = re.compile(
    r"""/( heatmaps/\d{5,}_[\w-]*\.png
         | masks/[\w-]*_[0-9a-f]{16}\.png
         | contact_sheet\.png
         | [\w-]+-[0-9a-f]{24}/(done|lock)                   # a stage of a training run
         | events\.out\.tfevents\.[^/]*                      # its curves for TensorBoard
         | (volumes|labels/files)/[0-9a-f]{24}[^/]*          # the MONAI Label app's
         )$""",
    re.VERBOSE,
)


def is_own_output(path: StrPath) -> bool:
    """Whether a file is a heat map, a mask, a DICOM result or a run's working file, by its mark or by its name.

    Args:
        path: the file, which need not exist.
    """
    if _PLACES.search(Path(path).absolute().as_posix()):
        return True
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return bool(_MARK.search(file.read(_HEAD_BYTES)))
    except (OSError, ValueError):  # reading it as a film gives the reason
        return False


def save_own_picture(picture: Image.Image, path: StrPath) -> None:
    """Write a PNG that :func:`is_own_output` knows under any name.

    Args:
        picture: what to write.
        path: the file, which is replaced if it exists.
    """
    mark = PngInfo()
    mark.add_text("Software", "monai_temporal")
    with atomic_path(path) as partial:
        # A search for repeats finds few in a film's noise, and takes most of the time.
        picture.save(partial, format="PNG", pnginfo=mark, compress_type=zlib.Z_RLE)

"""What stands between a file and the caller: limits, one kind of error, and no header text in warnings or logs."""

from __future__ import annotations

import logging
import threading
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np

from monai_temporal.utils.errors import UnusableImageError
from monai_temporal.utils.files import StrPath

T = TypeVar("T")

MAX_PIXELS = 100_000_000
MAX_ELONGATION = 32
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
DAMAGED = "the file is damaged or cut short"

_reading = ContextVar("reading", default=False)
_filter_lock = threading.Lock()


class Refusal(Exception):
    """Why a file can't be used, in words that quote no text from it."""


def check_size(rows: float, columns: float) -> None:
    """Refuse a declared size before any memory is spent on it.

    Args:
        rows: the height in pixels.
        columns: the width in pixels.
    """
    size = f"{columns:.0f} x {rows:.0f} pixels"
    if min(rows, columns) < 1:
        raise Refusal(f"the picture has no area ({size})")
    if rows * columns > MAX_PIXELS:
        raise Refusal(f"{size} is {TOO_LARGE}")
    if max(rows, columns) > MAX_ELONGATION * min(rows, columns):
        raise Refusal(f"{size} is a strip, not a radiograph: the limit is {MAX_ELONGATION} to 1")


def check_values(values: np.ndarray) -> None:
    """Refuse a picture that is blank, or has NaN or infinite pixels.

    Args:
        values: its pixels, in any shape.
    """
    low = values.min()
    high = values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise Refusal("some pixels are NaN or infinite")
    if low == high:
        raise Refusal("the picture is blank: every pixel has the same value")


def guarded(path: StrPath, read: Callable[[BinaryIO], T]) -> T:
    """Call `read` on the open file in silence, and turn whatever goes wrong into `UnusableImageError`.

    Libraries quote header values in their errors, so those are neither repeated nor chained.

    Args:
        path: the file.
        read: takes the file, opened in binary mode.
    """
    _put_filter_first()
    token = _reading.set(True)
    try:
        with _open(Path(path)) as file:
            return read(file)
    except Refusal as refusal:
        cause = str(refusal)
    except MemoryError:
        cause = "there is not enough memory to read it"
    except Exception:
        cause = DAMAGED
    finally:
        _reading.reset(token)
    raise UnusableImageError(path, cause)


def _open(path: Path) -> BinaryIO:
    try:
        if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
            raise Refusal("it is a folder or a device, not a file that can be read")
        return path.open("rb")
    except (FileNotFoundError, ValueError):
        raise Refusal("no such file") from None
    except OSError as error:
        raise Refusal(f"the file can't be opened ({error.strerror})") from None


class _MatchesWhileReading(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _reading.get()


class _WarningWhileReading(Warning, metaclass=_MatchesWhileReading):
    """As a filter's category, matches every warning of a thread that is inside `guarded`, and no other.

    ``warnings.catch_warnings`` can't serve: it swaps the filters of the whole process, so threads undo each other.
    """


def _put_filter_first() -> None:
    with _filter_lock:
        if not warnings.filters or warnings.filters[0][2] is not _WarningWhileReading:
            warnings.simplefilter("ignore", _WarningWhileReading)


for _name in ("pydicom", "nibabel.global", "PIL.Image", "PIL.PngImagePlugin", "PIL.TiffImagePlugin"):
    logging.getLogger(_name).addFilter(lambda record: not _reading.get())

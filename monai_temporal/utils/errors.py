"""Errors that a user can mend, and the way that they reach the command line."""

from __future__ import annotations

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike


class InputError(ValueError):
    """A file, table or option can't be used. The message names the cause and needs no traceback.

    Example:
        >>> isinstance(InputError("expected a side of L or R, got 'X'"), ValueError)
        True
    """


class UnusableImageError(InputError):
    """One image can't be used. The message is one line: the file, then the cause.

    Args:
        path: the image's file.
        cause: what is wrong with it.

    Example:
        >>> print(UnusableImageError("knee.png", "it is blank"))
        knee.png: it is blank
    """

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        super().__init__(path, cause)
        self.path = str(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to a mistyped one, or lists them all.

    Args:
        name: what the user typed.
        valid: the names that would do.

    Example:
        >>> suggestion("afine", ["rigid", "affine"])
        'Did you mean affine?'
    """
    names = sorted(valid)
    nearest = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Turn errors that a user can mend into a short message and a non-zero exit.

    ``monai.bundle run`` wraps every exception in layers of its own, but lets ``SystemExit`` through.
    """
    try:
        yield
    except Exception as error:
        found = user_error(error)
        if found is not None:
            raise SystemExit(f"error: {found}") from None
        raise


def user_error(error: BaseException | None) -> InputError | None:
    """What a user can mend among `error` and its causes, if anything.

    Args:
        error: any exception, or None.

    Example:
        >>> print(user_error(FileNotFoundError(errno.ENOENT, "No such file", "films.csv")))
        films.csv: No such file
    """
    if error is None or isinstance(error, InputError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return InputError(f"{error.strerror}. Free some space and run the same command again.")
    if isinstance(error, OSError) and error.filename is not None:
        return InputError(f"{error.filename}: {error.strerror}")
    return user_error(error.__cause__)

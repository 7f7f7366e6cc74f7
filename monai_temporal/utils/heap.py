"""Reuse of freed memory between training steps."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from handing each step's activations back to the system, which must then clear them for the next.

    Afterwards the memory is returned, and the thresholds are those at which glibc's own tuning ends (see mallopt(3)).
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        for option, value in {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)

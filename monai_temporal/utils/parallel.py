"""Work in threads, with results in order and memory bounded."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")


def ordered_map(function: Callable[[T], R], items: Iterable[T], *, ahead: int = 32, spare: int = 0) -> Iterator[R]:
    """Like ``map``, in as many threads as PyTorch would use.

    Args:
        function: is called on each item, from several threads at once.
        items: are read only as they are needed.
        ahead: how many items may be worked on in advance.
        spare: further threads, which keep the cores busy while others wait for a disk.

    Example:
        >>> list(ordered_map(abs, [-1, 2, -3]))
        [1, 2, 3]
    """
    threads = torch.get_num_threads()
    pending: deque[Future[R]] = deque()
    # With OpenMP each thread has its own count. Left alone, every worker would start a full team.
    pool = ThreadPoolExecutor(threads + spare, initializer=torch.set_num_threads, initargs=(1,))
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Group items into lists. The last may be shorter.

    Args:
        items: are read only as they are needed.
        size: the length of a list.

    Example:
        >>> list(chunks(range(5), 2))
        [[0, 1], [2, 3], [4]]
    """
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk

"""Run codecs in processes of their own.

On damaged data GDCM prints to stderr, and may abort. Pillow decodes JPEG 2000 holding the GIL, which stops all threads.
"""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from monai_temporal.data.readers.guard import Refusal
from monai_temporal.data.readers.picture import Shape


class _Worker:
    """One child that decodes frame after frame, and ends when its input closes."""

    def __init__(self, codec: str) -> None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("codec_worker.py")), codec]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert self.process.stdin and self.process.stdout
        self.requests = self.process.stdin
        self.replies = self.process.stdout
        if self.replies.readline() != b"ready\n":
            self.close()
            raise Refusal(f"its compression needs the {codec} package, which fails to load")

    def decode(self, request: list[object], stream: bytes) -> bytes:
        try:
            self.requests.write(json.dumps([len(stream), *request]).encode() + b"\n" + stream)
            self.requests.flush()
            size = int(self.replies.readline())
        except (OSError, ValueError):
            return b""
        data = self.replies.read(size)
        return data if len(data) == size else b""

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.replies.close()
        with suppress(OSError):
            self.requests.close()


_idle: defaultdict[tuple[int, str], list[_Worker]] = defaultdict(list)
"""By owner and codec: a forked process mustn't share its parent's."""


def decode_with_gdcm(stream: bytes, syntax: str, shape: Shape, samples: int, bits: int) -> bytes:
    """The frame's samples, interleaved, in cells of 8 or 16 bits. Empty if it can't be decoded.

    Args:
        stream: the codestream of one frame.
        syntax: its transfer syntax's UID.
        shape: the rows and columns that the header declares.
        samples: 1 for grey, 3 for colour.
        bits: the depth of a sample.
    """
    return _decode("python-gdcm", [syntax, *shape, samples, bits], stream)


def decode_wavelet_level(stream: bytes, shape: Shape, level: int) -> bytes:
    """The samples of a JPEG 2000 frame at a lower resolution. Empty if it can't be decoded.

    Args:
        stream: the codestream of one frame.
        shape: the rows and columns at that resolution.
        level: the sides are 2**level times shorter than in full.
    """
    return _decode("pillow", [*shape, level], stream)


def _decode(codec: str, request: list[object], stream: bytes) -> bytes:
    worker = _take_worker(codec)
    data = b""
    try:
        data = worker.decode(request, stream)
    finally:
        if data:
            _idle[os.getpid(), codec].append(worker)
        else:
            worker.close()
    return data


def _take_worker(codec: str) -> _Worker:
    while True:
        try:
            worker = _idle[os.getpid(), codec].pop()  # Another thread could take the last one after a test for it.
        except IndexError:
            return _Worker(codec)
        if worker.process.poll() is None:
            return worker
        worker.close()


@atexit.register
def _close_workers() -> None:
    for key in [key for key in _idle if key[0] == os.getpid()]:
        for worker in _idle.pop(key):
            worker.close()

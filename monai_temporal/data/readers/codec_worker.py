"""The child of `codec_process`. It runs as a script, and imports nothing but its codec so that it starts at once."""

from __future__ import annotations

import faulthandler
import importlib
import io
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable

TIMEOUT_SECONDS = 60
# libjpeg only prints these, and goes on to return a picture that is partly noise. A few spare bytes are harmless.
_COMPLAINT = re.compile(rb"Corrupt JPEG data: (?!\d extraneous)|Premature end")


def _with_gdcm(stream: bytes, syntax: str, rows: int, columns: int, samples: int, bits: int) -> bytes:
    import gdcm

    fragment = gdcm.Fragment()
    fragment.SetByteStringValue(stream + b"\0" * (len(stream) % 2))
    fragments = gdcm.SequenceOfFragments.New()
    fragments.AddFragment(fragment)
    element = gdcm.DataElement(gdcm.Tag(0x7FE0, 0x0010))
    element.SetValue(fragments.__ref__())

    image = gdcm.Image()
    image.SetNumberOfDimensions(2)
    image.SetDimensions((columns, rows, 1))
    image.SetDataElement(element)
    image.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(syntax)))
    kinds = gdcm.PhotometricInterpretation
    image.SetPhotometricInterpretation(kinds(kinds.MONOCHROME2 if samples == 1 else kinds.RGB))
    image.SetPixelFormat(gdcm.PixelFormat(samples, 8 if bits <= 8 else 16, bits, bits - 1, 0))
    return (image.GetBuffer() or "").encode("utf-8", "surrogateescape")  # SWIG hands a char* over as text.


def _with_pillow(stream: bytes, rows: int, columns: int, level: int) -> bytes:
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    image = Jpeg2KImageFile(io.BytesIO(stream))
    # Pillow rounds the reduced size to the nearest pixel, and then fails because JPEG 2000 rounds it up.
    image._size = (columns << level, rows << level)
    image.reduce = level
    return image.tobytes()


_CODECS: dict[str, tuple[str, Callable[..., bytes]]] = {
    "python-gdcm": ("gdcm", _with_gdcm),
    "pillow": ("PIL.Jpeg2KImagePlugin", _with_pillow),
}


def serve(module: str, decode: Callable[..., bytes]) -> None:
    """Answer each request, a line of JSON and a codestream, with a line that gives a length and that many bytes.

    Args:
        module: the codec's module, which is imported before the first request.
        decode: takes a codestream and the request's other values, and gives the samples.
    """
    with os.fdopen(os.dup(1), "wb") as replies, tempfile.TemporaryFile(buffering=0) as printed:
        os.dup2(printed.fileno(), 1)
        os.dup2(printed.fileno(), 2)
        importlib.import_module(module)
        replies.write(b"ready\n")
        replies.flush()
        while line := sys.stdin.buffer.readline():
            size, *layout = json.loads(line)
            faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
            data = decode(sys.stdin.buffer.read(size), *layout)
            faulthandler.cancel_dump_traceback_later()
            printed.seek(0)
            if _COMPLAINT.search(printed.read()):
                data = b""
            printed.seek(0)
            printed.truncate()
            replies.write(b"%d\n" % len(data))
            replies.write(data)
            replies.flush()


if __name__ == "__main__":
    serve(*_CODECS[sys.argv[1]])

"""Tensors on disk, read without running pickled code."""

from __future__ import annotations

import io
import pickle
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath, atomic_path


def save_tensors(content: Mapping[str, Any], path: StrPath) -> None:
    """Write tensors and plain values, whole or not at all.

    Args:
        content: tensors and plain values, by name.
        path: the file.
    """
    buffer = io.BytesIO()  # torch's own file writer hides a full disk behind a RuntimeError
    torch.save(dict(content), buffer)
    with atomic_path(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_tensors(path: StrPath, *, mapped: bool = False) -> dict[str, Any]:
    """Read a dictionary of tensors and plain values onto the CPU.

    Args:
        path: the file.
        mapped: leave the tensors in the file, for what grows with the cohort.
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: no such weights file")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, IndexError, ValueError):
        raise InputError(f"{path}: damaged, or not a PyTorch file of tensors alone") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a dictionary of tensors, got {type(content).__name__}")
    return content


def is_intact(path: StrPath) -> bool:
    """Whether a file of tensors matches the checksums inside it, which ``torch.load`` doesn't look at.

    Args:
        path: the file. A missing one isn't intact.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(archive.namelist()) and archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError):
        return False


def save_weights(network: nn.Module, path: StrPath, *, half: bool = False) -> None:
    """Write a network's state dictionary.

    Args:
        network: on any device.
        path: the file.
        half: store matrices and kernels in 16 bits, which halves the file.
    """
    state = {}
    for name, value in network.state_dict().items():
        value = value.detach().cpu().contiguous()
        if half and value.is_floating_point() and value.ndim > 1:
            value = value.half()
        state[name] = value
    save_tensors(state, path)


def load_weights(network: nn.Module, path: StrPath) -> None:
    """Load a state dictionary that fits `network` in every name and shape, or say how it doesn't.

    Args:
        network: is changed in place.
        path: a file that :func:`save_weights` or ``torch.save`` wrote.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> trained = nn.PReLU(init=0.5)
        >>> network = nn.PReLU()
        >>> with TemporaryDirectory() as folder:
        ...     save_weights(trained, Path(folder) / "model.pt")
        ...     load_weights(network, Path(folder) / "model.pt")
        >>> network.weight.item()
        0.5
    """
    state = load_tensors(path)
    expected = network.state_dict()
    misfits = {
        "missing": [name for name in expected if name not in state],
        "unexpected": [name for name in state if name not in expected],
        "of another shape": [
            name for name in expected if name in state and getattr(state[name], "shape", None) != expected[name].shape
        ],
    }
    found = [f"{len(names)} tensors {kind} (such as {names[0]})" for kind, names in misfits.items() if names]
    if found:
        raise InputError(f"{path}: the weights don't fit the network: {'; '.join(found)}")
    network.load_state_dict(state)

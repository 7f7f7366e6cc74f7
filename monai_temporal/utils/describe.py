"""Any object as plain values, so that a cache can tell when a user's loss, transform or network has changed."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch

_DEEPEST = 24


def describe(thing: Any, depth: int = 0) -> Any:
    """Plain values that change with an object's class, code, arguments and attributes, but not with its address.

    Args:
        thing: an object, a class or a function.
        depth: how far inside another object it lies. A limit on that ends circular references.

    Example:
        >>> describe(torch.nn.Dropout(0.1)) == describe(torch.nn.Dropout(0.1)) != describe(torch.nn.Dropout(0.2))
        True
    """
    if thing is None or isinstance(thing, bool | int | float | str):
        return thing
    if isinstance(thing, torch.Tensor):
        thing = thing.detach().cpu().double().numpy()
    if isinstance(thing, np.ndarray | np.generic):
        return hashlib.sha256(thing.tobytes()).hexdigest()
    if isinstance(thing, type):
        methods = {name: value.__code__ for name, value in vars(thing).items() if isinstance(value, FunctionType)}
        return [thing.__module__, thing.__qualname__, describe(methods)]
    if isinstance(thing, CodeType):
        return [thing.co_code.hex(), thing.co_names, describe(thing.co_consts)]
    if depth > _DEEPEST:
        return type(thing).__qualname__
    inner = partial(describe, depth=depth + 1)
    if isinstance(thing, Mapping):
        return {str(name): inner(value) for name, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [inner(value) for value in thing]
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, partial):
        return inner([thing.func, thing.args, thing.keywords])
    if isinstance(thing, FunctionType):
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return inner([thing.__code__, thing.__defaults__, enclosed])
    if isinstance(thing, torch.dtype | torch.device):
        return str(thing)
    return [describe(type(thing)), inner(getattr(thing, "__dict__", getattr(thing, "__name__", None)))]

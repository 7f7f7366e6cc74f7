"""Any object as plain values, so that a cache can tell when a user's loss, transform or network has changed."""

from __future__ import annotations

import hashlib
import inspect
import logging
import os
import sys
import sysconfig
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_INSTALLED = {"site-packages", "dist-packages"}


def describe(thing: Any) -> Any:
    """Plain values that change with an object's class, arguments and attributes, but not with its address.

    The user's own classes and functions count with their code, and with the globals that it names. Those of an
    installed library count by their names.

    Args:
        thing: an object, a class or a function.

    Example:
        >>> describe(torch.nn.Dropout(0.1)) == describe(torch.nn.Dropout(0.1)) != describe(torch.nn.Dropout(0.2))
        True
    """
    return _Description().of(thing)


class _Description:
    """Goes into each object once, which ends circular references."""

    def __init__(self) -> None:
        self.met: dict[int, tuple[int, Any]] = {}
        """By its address, each object's place in the order of meeting. The object is held, so that it keeps that."""

    def of(self, thing: Any) -> Any:
        if thing is None or isinstance(thing, bool | int | float | str):
            return thing
        if isinstance(thing, torch.Tensor):
            thing = thing.detach().cpu().double().numpy()
        if isinstance(thing, np.ndarray | np.generic):
            return hashlib.sha256(thing.tobytes()).hexdigest()
        if isinstance(thing, bytes | range | slice | os.PathLike | torch.dtype | torch.device):
            return repr(thing)
        if isinstance(thing, set | frozenset):
            return sorted(map(repr, thing))
        if isinstance(thing, tuple):
            return [self.of(value) for value in thing]
        if isinstance(thing, CodeType):
            return [thing.co_code.hex(), thing.co_names, self.of(thing.co_consts)]
        if isinstance(thing, ModuleType):
            return thing.__name__
        if isinstance(thing, logging.Logger):
            return thing.name
        if id(thing) in self.met:
            return ["met", self.met[id(thing)][0]]
        self.met[id(thing)] = (len(self.met), thing)
        return self.of(_contents(thing))


def _contents(thing: Any) -> tuple[Any, ...]:
    if isinstance(thing, Mapping):
        return tuple(sorted(((str(name), value) for name, value in thing.items()), key=lambda item: item[0]))
    if isinstance(thing, list):
        return tuple(thing)
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if isinstance(thing, MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, staticmethod | classmethod):
        return (thing.__func__,)
    if isinstance(thing, property):
        return (thing.fget,)
    if isinstance(thing, type):
        return _class_contents(thing)
    if isinstance(thing, FunctionType):
        return _function_contents(thing)
    if isinstance(thing, BuiltinFunctionType | np.ufunc):
        return (thing.__name__,)
    return type(thing), getattr(thing, "__dict__", None)


def _class_contents(kind: type) -> tuple[Any, ...]:
    if not _is_users(kind.__module__):
        return kind.__module__, kind.__qualname__
    members = {name: value for name, value in vars(kind).items() if callable(value) or not name.startswith("__")}
    return kind.__module__, kind.__qualname__, members, kind.__bases__


def _function_contents(function: FunctionType) -> tuple[Any, ...]:
    enclosed = inspect.getclosurevars(function).nonlocals
    if not _is_users(function.__module__):
        return function.__module__, function.__qualname__, enclosed
    names = _names_in(function.__code__)
    named = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, module in list(named.items()):
        if isinstance(module, ModuleType) and _is_users(module.__name__):
            named[name] = {member: value for member, value in vars(module).items() if member in names}
    return function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, named


def _names_in(code: CodeType) -> set[str]:
    """The globals and attributes that some `code` names, in its comprehensions and inner functions too."""
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)


def _is_users(module: str | None) -> bool:
    """Whether the `module` of this name is a notebook or one of the user's files, and no installed library."""
    if module == "__main__" or module not in sys.modules:
        return True
    file = getattr(sys.modules[module], "__file__", None)
    if file is None or module.partition(".")[0] == "monai_temporal":
        return False
    return not Path(file).is_relative_to(_STANDARD_LIBRARY) and _INSTALLED.isdisjoint(Path(file).parts)

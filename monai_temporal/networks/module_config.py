"""Between torch modules and MONAI's ``_target_`` configs, in plain JSON values."""

from __future__ import annotations

import copy
import inspect
import warnings
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import partial
from os import PathLike, fspath
from pydoc import ErrorDuringImport, locate
from typing import Any

import numpy as np
from monai.bundle import ComponentLocator, ConfigParser
from torch import nn

from monai_temporal.networks.module_arguments import find_arguments
from monai_temporal.utils.errors import InputError


def sequential(layers: Sequence[nn.Module], names: Sequence[str] | None = None) -> nn.Sequential:
    """``nn.Sequential`` for a config, which can only give arguments by name. Stored bundles name this function.

    Args:
        layers: the modules, in the order in which they run.
        names: their names in the state dict. By default they are numbered from 0.

    Example:
        >>> len(sequential([nn.Conv2d(1, 8, 3), nn.ReLU()]))
        2
    """
    if names is None:
        return nn.Sequential(*layers)
    return nn.Sequential(OrderedDict(zip(names, layers, strict=True)))


def instantiate(config: Mapping[str, Any]) -> nn.Module:
    """A new module.

    Args:
        config: a ``_target_`` and its arguments, which may be such configs too.
    """
    if "_target_" not in config:
        raise InputError(f"expected the encoder's config to have a _target_, got the keys {list(config)}")
    parser = ConfigParser({"network": copy.deepcopy(dict(config))})
    try:
        module = parser.get_parsed_content("network")
    except Exception as error:  # a user's code can raise anything
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise InputError(f"can't build the encoder {config['_target_']}: {cause}") from error
    if not isinstance(module, nn.Module):
        raise InputError(f"expected {config['_target_']} to give a torch module, got a {type(module).__name__}")
    return module


def call_config(function: Any) -> dict[str, Any]:
    """The config that calls `function`. Its arguments stay as they are, and need not be plain values.

    Args:
        function: a class, a function, or a ``functools.partial`` of one.
    """
    if not isinstance(function, partial):
        return {"_target_": _dotted_name(function)}
    config = {"_target_": _dotted_name(function.func)}
    if function.func is nn.Sequential:
        return {"_target_": _dotted_name(sequential), "layers": list(function.args)}
    parameters = inspect.signature(function.func).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
    if len(function.args) > len(names):
        raise InputError(
            f"a config gives arguments by name: expected at most {len(names)} without one for {config['_target_']}, "
            f"got {len(function.args)}"
        )
    return config | dict(zip(names, function.args, strict=False)) | function.keywords


def to_plain(value: Any, *, guess: bool = False) -> Any:
    """`value` as JSON values, with modules, classes and functions as configs, and every ``_target_`` in full.

    Args:
        value: a config, a module, or one of their arguments.
        guess: read a module's usual arguments off its layers, as :func:`find_arguments` does.
    """
    if isinstance(value, Enum):
        return to_plain(value.value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, nn.Module):
        return to_plain(_module_config(value, guess), guess=guess)
    if isinstance(value, list | tuple | range):
        return [to_plain(item, guess=guess) for item in value]
    if isinstance(value, Mapping):
        plain = {key: to_plain(item, guess=guess) for key, item in value.items() if key != "_target_"}
        if "_target_" in value:
            return {"_target_": _full_target(value["_target_"])} | plain
        return plain
    if callable(value):
        return to_plain(call_config(value), guess=guess) | {"_mode_": "callable"}
    raise InputError(
        "expected the encoder's arguments to be numbers, text, lists, dicts, modules, classes or functions, "
        f"which a bundle can store, got a {type(value).__name__}"
    )


def _module_config(module: nn.Module, guess: bool) -> dict[str, Any]:
    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        names = list(module._modules)  # named_children() would skip a layer that is used twice
        return {"_target_": sequential, "layers": list(module), "names": names}
    if type(module) is nn.ModuleList:
        return {"_target_": nn.ModuleList, "modules": list(module)}
    return {"_target_": _dotted_name(type(module))} | find_arguments(module, guess=guess)


def _full_target(target: Any) -> str:
    if not isinstance(target, str):
        return _dotted_name(target)
    name = target
    if "." not in target:
        modules = ComponentLocator().get_component_module_name(target)
        if modules:
            module = modules if isinstance(modules, str) else modules[0]
            name = f"{module}.{target}"
    if _import(name) is None:
        raise InputError(
            f"can't import {target}: expected the name of a MONAI class, or a dotted name on Python's path"
        )
    if name.startswith("__main__."):
        warnings.warn(
            f"{name} is defined in a notebook or script, so the trained bundle opens only where it is defined. "
            "To share the bundle, move it to a file that Python can import.",
            stacklevel=1,
        )
    return name


def _dotted_name(function: Any) -> str:
    name = getattr(function, "__qualname__", repr(function))
    dotted = f"{getattr(function, '__module__', '')}.{name}"
    if _import(dotted) != function:
        raise InputError(
            f"{dotted} can't be imported by that name, so a bundle could not build it again. Define it at the top "
            "level of a file or notebook. If you have defined it anew since, make the encoder again."
        )
    return dotted


def _import(name: str) -> Any:
    try:
        return locate(name)
    except ErrorDuringImport as error:
        raise InputError(f"can't import {name}: {error}") from error

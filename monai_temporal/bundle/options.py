"""Paths, column names and labels, as the user typed them.

On its way to a config, text is changed twice. ``fire`` reads a command line's values as Python, so ``2025_01`` becomes
a number, ``batch#2`` loses its comment, and ``None`` is dropped. MONAI's parser then writes ``::`` for every ``#``.
"""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import monai.bundle
from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser

from monai_temporal.utils.errors import InputError

_PATHS = ("bundle_root", "dataset_dir", "manifest", "output_dir", "work_dir", "model#weights", "models")
_TEXTS = (
    *_PATHS,
    "arms",
    "columns",
    "encoder#name",
    "initial_weights",
    "model#models",
    "preprocessing#models",
    "preset",
    "pretrain_manifest",
    "recalibration#mentors",
    "reference",
    "target",
    "temporal#encoder",
    "temporal_manifest",
    "temporal_target",
    "text#descriptions",
    "text#model",
)
_COLLECTIONS = ("arms", "columns", "manifest", "recalibration#mentors", "text#descriptions")
_FLAG = re.compile(r"--|-[a-zA-Z]")


def literal(value: Any) -> str:
    """The MONAI expression for text, or for a list or dictionary of it, that its parser leaves unchanged.

    Example:
        >>> ConfigParser({"folder": literal("@batch#2")}).get_parsed_content("folder")
        '@batch#2'
    """
    return "$" + re.sub(r"[#@%]|(?<=:):", lambda sign: f"\\x{ord(sign[0]):02x}", repr(value))


def given_options() -> dict[str, Any]:
    """The options of the ``monai.bundle.run`` call that is under way, with text as it was typed."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not inspect.unwrap(monai.bundle.run).__code__:
        frame = frame.f_back
    if frame is None:
        return {}
    given = {name.replace("::", "#"): value for name, value in frame.f_locals["override"].items()}
    if getattr(sys.modules["__main__"].__spec__, "name", "") != "monai.bundle.__main__":
        return {name: value for name, value in given.items() if value is not None}
    typed = {name: text for name, text in _typed_words(sys.argv[1:]).items() if name in given and _is_text(name)}
    return given | {name: _as_typed(name, text) for name, text in typed.items()}


def restore_options(parser: ConfigParser, given: Mapping[str, Any]) -> None:
    """Put the `given` text, and each None, into the config. Refuse text that was changed and can't be restored."""
    for name, value in given.items():
        if value is None:
            parser.set(None, name)
        elif _is_text(name) and _is_misread(parser, name, value):
            parser.set(literal(value), name)
    for name in _TEXTS:
        if parser.get(name) is not None:
            _check_text(parser, name)


def _is_text(name: str) -> bool:
    return name in _TEXTS or name.startswith("columns#")


def _typed_words(words: list[str]) -> dict[str, str]:
    """The text of each ``--name value`` and ``--name=value``, paired as ``fire`` pairs them."""
    typed = {}
    for word, following in pairwise([*words, "--"]):
        name, equals, text = word.lstrip("-").partition("=")
        name = name.replace("-", "_").replace("::", "#")
        if _FLAG.match(word) and (equals or not _FLAG.match(following)):
            typed[name] = text if equals else following
        elif _FLAG.match(word):
            typed.pop(name, None)
    return typed


def _as_typed(name: str, text: str) -> Any:
    """The text itself, unless it is wholly in quotes, or in brackets where several values are allowed."""
    quoted = re.fullmatch(r""""[^"]*"|'[^']*'""", text)
    bracketed = name in _COLLECTIONS and re.fullmatch(r"\[.*\]|\{.*\}|\(.*,.*\)", text, re.DOTALL)
    return DefaultParseValue(text) if quoted or bracketed else text


def _is_misread(parser: ConfigParser, name: str, value: Any) -> bool:
    """MONAI's own syntax is no misreading: an expression, a macro, or a reference to an item that exists."""
    if isinstance(value, str) and value.startswith(("$", "%")):
        return False
    if isinstance(value, str) and value.startswith("@"):
        return value == "@" or value[1:] not in parser
    return parser.get(name) != value


def _check_text(parser: ConfigParser, name: str) -> None:
    written = parser[name]
    try:
        value = parser.get_parsed_content(name)
    except (RuntimeError, SyntaxError, ValueError, KeyError):
        raise InputError(
            f"--{name}: MONAI reads {written!r} as an expression or a reference, and it fails. "
            """If it is plain text, write it as $"TEXT"."""
        ) from None
    if value is None:
        return
    parts = _parts(value) if name in _COLLECTIONS else [value]
    if not all(isinstance(part, str | os.PathLike) for part in parts):
        raise InputError(
            f"--{name}: expected text, got {value!r}. Give it a value, in quotes if it looks like a number."
        )
    if name in _PATHS and value == "":
        raise InputError(f"--{name} is empty. Give a path.")
    if "::" in str(written) and "::" in str(value):
        raise InputError(
            f"--{name}: MONAI has changed a # in {value!r} to ::. Give it on the command line as --{name}."
        )


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    return list(value) if isinstance(value, list | tuple) else [value]

"""Write docs/api.md from the docstrings: ``python docs/write_api.py``. A test checks that it is current."""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

PACKAGES = ("targets", "anatomy", "transforms", "networks", "losses", "data", "metrics", "engines", "handlers")
WITH_MEMBERS = ("Model", "Evaluation", "Target", "Anatomy")
"""The classes whose methods a user calls or overrides."""
_SECTION = re.compile(r"^(?:Args|Shapes|Example|Raises|Returns|Attributes):$", re.MULTILINE)


def signature(name: str, function: object) -> str:
    """From the source, so that it is the same under every version of Python."""
    arguments = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{name}({re.sub(r'^(self|cls)(, )?', '', ast.unparse(arguments))})"


def plain(docstring: str) -> str:
    """Without the marks of reStructuredText."""
    return re.sub(r":\w+:`", "`", docstring).replace("``", "`")


def entry(name: str, thing: object) -> str:
    parts = (
        [thing] if inspect.isfunction(thing) else [getattr(thing, n, None) for n in ("__init__", "forward", "__call__")]
    )
    ours = [part for part in parts if inspect.isfunction(part) and "monai_temporal" in part.__code__.co_filename]
    names = {"__init__": name, "forward": "  call", "__call__": "  call"}
    calls = [signature(names.get(part.__name__, name), part) for part in ours]
    text = plain(inspect.cleandoc(thing.__doc__))
    start = found.start() if (found := _SECTION.search(text)) else len(text)
    called = [inspect.cleandoc(part.__doc__) for part in ours[1:] if part.__doc__]
    details = "\n".join(filter(None, [*calls, *(textwrap.indent(doc, "    ") for doc in called), text[start:]]))
    return f"### {name}\n\n{text[:start].strip()}\n" + (f"\n```text\n{details}\n```\n" if details else "")


def members(kind: type) -> str:
    """The public attributes and methods that a class itself documents, each above its docstring."""
    body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0].body
    items = []
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and isinstance(following, ast.Expr):
            items.append(f"{ast.unparse(node.target)}\n{textwrap.indent(following.value.value, '    ')}")
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and ast.get_docstring(node):
            member = getattr(kind, node.name)
            title = signature(node.name, member) if inspect.isfunction(member) else node.name
            items.append(f"{title}\n{textwrap.indent(ast.get_docstring(node), '    ')}")
    return plain("\n".join(items))


def section(module: ModuleType, names: Sequence[str]) -> list[str]:
    parts = [f"## {module.__name__}\n\n{plain(module.__doc__.strip())}\n"]
    for name in names:
        thing = getattr(module, name)
        parts.append(entry(name, thing))
        if name in WITH_MEMBERS:
            parts.append(f"```text\n{members(thing)}\n```\n")
    return parts


def reference() -> str:
    parts = ["# API reference\n\n`python docs/write_api.py` makes this page from the docstrings.\n"]
    parts += section(importlib.import_module("monai_temporal"), ["train", "load"])
    parts += section(importlib.import_module("monai_temporal.apps.api"), ["Model", "Training", "Evaluation"])
    for name in PACKAGES:
        package = importlib.import_module(f"monai_temporal.{name}")
        parts += section(package, package.__all__)
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference())

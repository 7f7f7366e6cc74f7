"""Pages from templates. In HTML every value is escaped."""

from __future__ import annotations

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from monai_temporal.metrics.bootstrap import ENOUGH
from monai_temporal.metrics.names import metric_name, with_interval
from monai_temporal.utils.files import StrPath, atomic_path

_PAGES = Environment(
    loader=PackageLoader("monai_temporal.reporting"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_PAGES.filters["interval"] = with_interval
_PAGES.filters["metric_name"] = metric_name
_PAGES.globals["enough"] = ENOUGH


def render(template: str, **values: Any) -> str:
    """The page that the `template` of this name makes of the `values`."""
    return _PAGES.get_template(template).render(**values)


def write_page(path: StrPath, template: str, **values: Any) -> None:
    """Write that page to `path`, whole or not at all. It is never held in memory, so `values` may be long iterators."""
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(_PAGES.get_template(template).generate(**values))

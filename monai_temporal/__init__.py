"""Learn from patients' serial radiographs, and predict from one film or a history.

``train`` trains a bundle on a table of films, ``finetune`` adapts a trained one to a site, and ``load`` opens one.
"""

from typing import TYPE_CHECKING, Any

from monai_temporal.utils.importing import without_collecting
from monai_temporal.utils.version import VERSION

__version__ = VERSION
__all__ = ["finetune", "load", "train"]

if TYPE_CHECKING:
    from monai_temporal.apps.api import finetune, load, train


def __getattr__(name: str) -> Any:
    """Importing the package doesn't wait for PyTorch and MONAI. They are loaded when they are first needed."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with without_collecting():
        from monai_temporal.apps import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]

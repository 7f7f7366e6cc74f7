"""Classes by a short name, such as the task ``binary`` or the anatomy ``knee``."""

from __future__ import annotations

from pydoc import ErrorDuringImport, locate
from typing import Generic, TypeVar

from monai_temporal.utils.errors import InputError, suggestion

T = TypeVar("T")


def dotted_name(kind: type) -> str:
    """The name by which a config's ``_target_`` finds a class."""
    return f"{kind.__module__}.{kind.__qualname__}"


class Registry(Generic[T]):
    """The subclasses of `base` that an option can name.

    Args:
        option: the option that takes the names, for messages.
        base: what every entry is a subclass of.
        entries: classes by name. A dotted name stands for a class that is imported on first use.

    Example:
        >>> numbers = Registry("--number", object, fraction="fractions.Fraction")
        >>> numbers.build("fraction")
        Fraction(0, 1)
    """

    def __init__(self, option: str, base: type[T], **entries: type[T] | str) -> None:
        self.option = option
        self.base = base
        self.entries = entries

    def register(self, name: str, kind: type[T]) -> None:
        """Let `name` stand for the class `kind`."""
        self.entries[name] = kind

    def build(self, choice: T | type[T] | str) -> T:
        """The object for a registered name, a class's dotted name or a class. An object is returned as it is."""
        found: object = self.entries.get(choice, choice) if isinstance(choice, str) else choice
        if isinstance(found, str):
            found = self._import(found)
        if isinstance(found, type) and issubclass(found, self.base):
            return found()
        if isinstance(found, self.base):
            return found
        raise InputError(f"{self.option}: expected a subclass of {self.base.__name__}, got {choice!r}")

    def _import(self, name: str) -> object:
        try:
            found = locate(name) if "." in name else None
        except ErrorDuringImport as error:
            raise InputError(f"{self.option}: {error}") from None
        if found is None:
            raise InputError(f"{self.option} can't be {name!r}. {suggestion(name, self.entries)}")
        return found

"""Settings that can't be built with a mistyped name or a value out of range. Every option of the product is one."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from monai_temporal.utils.errors import InputError, suggestion


def as_path(value: Any) -> Any:
    """Text as a path, with ``~`` expanded. Anything else is left for the caller to judge."""
    if not isinstance(value, str | os.PathLike):
        return value
    if "::" in str(value):
        raise ValueError(
            f"the path {value} has a ::, which MONAI writes in place of a #. "
            "Give the path on the command line, or to monai_temporal's own functions."
        )
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path.expanduser raises on a name such as ~$cohort.xlsx)


def _as_list(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [str(part) if isinstance(part, os.PathLike) else part for part in value]
    return str(value).split(",")


Location = Annotated[Path, BeforeValidator(as_path)]
Listed = BeforeValidator(_as_list)
"""Lets several values be typed with commas between them."""


class Settings(BaseModel):
    """A frozen group of options."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, arbitrary_types_allowed=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Build the settings from `values`, or list every problem in the command line's own terms."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            raise InputError("\n".join(dict.fromkeys(map(cls._explain, problems)))) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        owner: Any = cls
        first, *rest = map(str, problem["loc"])
        names = [first]
        for name in rest:
            section = owner.model_fields[names[-1]].annotation
            if not hasattr(section, "model_fields"):
                break
            owner = section
            names.append(name)
        option = "--" + "#".join(names)
        if problem["type"] == "extra_forbidden":
            valid = ["--" + "#".join([*names[:-1], name]) for name in owner.model_fields]
            return f"unknown option {option}. {suggestion(option, valid)}"
        if problem["type"] == "missing" or problem["input"] is None:
            return f"{option} is required"
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        return f"{option}: {problem['msg'][0].lower()}{problem['msg'][1:]}, got {problem['input']!r}"


def as_switch(option: str, value: object) -> bool:
    """The yes or no of one `option`. On the command line ``false`` arrives as text, which Python takes for true."""
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise InputError(f"{option}: expected true or false, got {value!r}") from None

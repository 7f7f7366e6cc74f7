"""The bridge from ``python -m monai.bundle run`` to checked options and short errors.

MONAI merges the command line into the config and accepts any name. To refuse a mistyped one, these functions read
the merged config of the workflow that is calling them.
"""

from __future__ import annotations

import inspect
import re
from pathlib import Path
from typing import Any, TypeVar

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_temporal.utils.errors import InputError, exit_on_input_error, suggestion
from monai_temporal.utils.files import read_json
from monai_temporal.utils.settings import Settings
from monai_temporal.workflows.typed_options import given_options, literal, restore_options

FORMAT_VERSION = 2
"""Of the bundles and run folders that this release writes. It reads every earlier one."""

_SECTIONS = {"_meta_", "imports", "initialize", "run", "finalize"}
S = TypeVar("S", bound=Settings)


def running_workflow() -> ConfigWorkflow:
    """The bundle workflow whose config called us. MONAI hands an expression no reference to it."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "run" and isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise RuntimeError("this function is meant to be called from the `run` section of a bundle's config")


def check_format(version: object, source: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{source} has format version {version}, and this release of monai_temporal reads 1 to {FORMAT_VERSION}"
        )


def checked_workflow() -> ConfigWorkflow:
    """The running workflow, with its text as it was typed. Left out, `bundle_root` is the bundle of its config."""
    workflow = running_workflow()
    parser = workflow.parser
    configs = workflow.config_root_path.absolute()
    check_format(parser.get("_meta_#format_version"), workflow.config_root_path / "metadata.json")
    given = given_options()
    if "bundle_root" not in given and parser.get("bundle_root") == "." and configs.name == "configs":
        parser["bundle_root"] = literal(str(configs.parent))
    restore_options(parser, given)
    return workflow


def option_values() -> dict[str, Any]:
    """Every top-level value of the running config, with the command line's changes."""
    workflow = checked_workflow()
    values = {name: workflow.parser.get_parsed_content(name) for name in _option_names(workflow)}
    if not _inference_config(values).is_file():
        raise InputError(
            f"--bundle_root {values['bundle_root']} is not a bundle: it has no configs/inference.json. "
            "Leave the option out to use the bundle that holds the config."
        )
    return values


def training_values() -> dict[str, Any]:
    """Like :func:`option_values`, over the defaults of the ``pipeline.yaml`` beside the running config."""
    pipeline = ConfigParser.load_config_file(running_workflow().config_root_path / "pipeline.yaml")
    values = {name: value for name, value in pipeline.items() if name not in _SECTIONS}
    for name, value in option_values().items():
        both = isinstance(value, dict) and isinstance(values.get(name), dict)
        values[name] = values[name] | value if both else value
    own = read_json(_inference_config(values))["preprocessing"].get("anatomy")
    if values["anatomy"] != own:
        raise InputError(
            f"--anatomy {values['anatomy']}: the bundle {values['bundle_root']} is not made for that. "
            "Train chests with covid_outcome_classification, and knees with knee_kl_classification."
        )
    return values


def read_presets() -> dict[str, Any]:
    return ConfigParser.load_config_file(running_workflow().config_root_path / "presets.yaml")


def read_options(model: type[S]) -> S:
    """The running config's values as `model`, for a config that holds values alone."""
    return model.parse(option_values())


def run_checked(name: str) -> None:
    """Build the object `name` of the running config and call its ``run``, for an ``inference.json``.

    An option that nothing in the config refers to is refused first.
    """
    with exit_on_input_error():
        workflow = checked_workflow()
        parser = workflow.parser
        # An override such as --model#weights can take away the only reference to an option of the file's own.
        text = str(parser.get()) + (workflow.config_root_path / "inference.json").read_text(encoding="utf-8")
        used = {name, *re.findall(r"@(\w+)", text)} & set(parser.get())
        valid = [f"--{option}" for option in used]
        unknown = [f"--{option}" for option in _option_names(workflow) if option not in used]
        if unknown:
            raise InputError("\n".join(f"unknown option {option}. {suggestion(option, valid)}" for option in unknown))
        parser.get_parsed_content(name).run()


def _inference_config(values: dict[str, Any]) -> Path:
    return Path(str(values["bundle_root"])).expanduser() / "configs" / "inference.json"


def _option_names(workflow: ConfigWorkflow) -> list[str]:
    return [name for name in workflow.parser.get() if name not in _SECTIONS]

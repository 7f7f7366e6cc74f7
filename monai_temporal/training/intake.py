"""From options to a cohort. Whatever can be wrong is found here, before any training."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from monai_temporal.data.cache import FilmCache
from monai_temporal.data.cohort import MAIN, PRETRAIN, TEMPORAL, assign_roles, build_cohort, join_tables, prepare_rows
from monai_temporal.data.folds import smallest_class
from monai_temporal.data.series import find_series
from monai_temporal.data.tables import Manifest, read_manifest
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.transforms.prepare import NO_JOINT, UNREADABLE, UNRECOGNISED, Anatomy, PrepareFilm
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.files import digest
from monai_temporal.utils.ranks import writer_first
from monai_temporal.workflows.encoders import load_backbone, zone_settings
from monai_temporal.workflows.mentors import Mentors
from monai_temporal.workflows.run import Run
from monai_temporal.workflows.settings import Method, PreparationSettings, RunOptions
from monai_temporal.workflows.stages import Stages
from monai_temporal.workflows.text import description_vectors

logger = logging.getLogger(__name__)
_SAMPLE = 48
_MANY = 0.25
_MOST = 0.5
_CHECKS = {"film_check": (UNRECOGNISED, UNREADABLE), "find_anatomy": (NO_JOINT,)}
"""Each switch of the preparation, and how the causes begin for which it sets a film aside."""


def start_run(options: RunOptions, method: Method, device: torch.device) -> Run:
    tables = read_tables(options)
    rows = join_tables(tables, per_patient=options.per_patient)
    scorable = assign_roles(rows, per_patient=options.per_patient).query("reason == ''")
    smallest_class(scorable, options.classes, options.target)
    encoders = [method.encoder]
    if method.recalibration.uses_series and find_series(rows, by=["table", "patient_id", "side"]):
        encoders.append(zone_settings(method.temporal.encoder, method.temporal.zone_size))
    backbones = {digest(settings.model_dump()): load_backbone(settings) for settings in encoders}
    if method.text.form != "none":
        description_vectors(method.text)
    if method.recalibration.mentors:
        Mentors(method, options.anatomy)
    preparation, notes = suit_to_cohort(rows, options.anatomy, method.preparation, options.reader, stop=True)
    work = options.work_dir or options.output_dir / "work"
    cache = FilmCache(work / "films", preparer(options.anatomy, preparation, options.reader))
    with writer_first(), progress_bar("reading films", len(rows)) as bar:
        usable, unusable = prepare_rows(rows, cache, bar.update)
    if len(unusable):
        first = unusable.iloc[0]
        logger.warning("%d images can't be used, such as %s: %s", len(unusable), first["name"], first["reason"])
        _check_enough_is_left(usable, unusable, options)
    cohort = build_cohort(usable, unusable, tables, per_patient=options.per_patient)
    cohort = replace(cohort, notes=notes + cohort.notes)
    method = method.changed(preparation=preparation.model_dump())
    return Run(options, method, cohort, cache, Stages(work / "stages"), device, options.seed, {"backbone": backbones})


def read_tables(options: RunOptions) -> dict[str, Manifest]:
    common: dict[str, Any] = {
        "target": options.target,
        "classes": options.classes,
        "target_per_patient": options.per_patient,
        "columns": options.columns,
        "date_order": options.date_order,
    }
    elsewhere = options.temporal_target and options.temporal_manifest  # then the main table need not have the column
    tables = {
        MAIN: read_manifest(options.manifest, temporal_target=None if elsewhere else options.temporal_target, **common)
    }
    others = {
        MAIN: elsewhere and options.manifest,
        TEMPORAL: options.temporal_manifest,
        PRETRAIN: options.pretrain_manifest,
    }
    for name, path in others.items():
        if path:
            tables[name] = read_manifest(path, temporal_target=options.temporal_target, require_target=False, **common)
    if options.temporal_target and all(table.rows["temporal_label"].isna().all() for table in tables.values()):
        raise InputError(f"--temporal_target: no table has values in a column {options.temporal_target!r}")
    return tables


def preparer(anatomy: Anatomy, settings: PreparationSettings, reader: dict[str, str]) -> PrepareFilm:
    switches = settings.model_dump(include={"size", "polarity", "film_check", "find_anatomy"})
    return PrepareFilm(anatomy, reader=reader, exact=True, **switches)


def suit_to_cohort(
    rows: pd.DataFrame, anatomy: Anatomy, settings: PreparationSettings, reader: dict[str, str], *, stop: bool = False
) -> tuple[PreparationSettings, list[str]]:
    """Try the film check and the anatomy model on a sample of the films. Only the user switches either off.

    Args:
        stop: raise :class:`InputError` if one of them fails on most of the sample.

    Returns:
        The settings, less a lung mask that new films couldn't be given, and notes on what fails often.
    """
    notes = []
    failures = _sampled_failures(rows, preparer(anatomy, settings, reader))
    finder = "The lung segmenter" if anatomy == "chest" else "The joint localiser"
    for switch, name in {"film_check": "The film check", "find_anatomy": finder}.items():
        failed = failures.count(switch)
        note = f"{name} fails on {failed} of {len(failures)} sampled {anatomy} films. {_remedy(switch)}"
        if stop and failed > _MOST * len(failures):
            raise InputError(f"{note} Otherwise take them out of the table: `monai-temporal check` lists them.")
        if failed > _MANY * len(failures):
            notes.append(note)
    if not settings.find_anatomy and settings.mask_margin is not None:
        settings = settings.model_copy(update={"mask_margin": None})
        notes.append("Lungs are not masked, since new films could not be masked in the same way.")
    return settings, notes


def _sampled_failures(rows: pd.DataFrame, prepare: PrepareFilm) -> list[str]:
    """For each readable film of a sample, the switch that it fails, or an empty string. No label plays a part."""
    places = np.unique(np.linspace(0, len(rows) - 1, _SAMPLE).astype(int))
    failures = []
    for row in rows.sort_values("name").iloc[places].to_dict("records"):
        try:
            views = prepare(row | {"mask": None}).views  # new films will come without a mask
        except UnusableImageError as error:
            failures += [switch for switch, causes in _CHECKS.items() if error.cause.startswith(causes)]
        else:
            failures.append("find_anatomy" if prepare.segment and views[0].mask is None else "")
    return failures


def _check_enough_is_left(usable: pd.DataFrame, unusable: pd.DataFrame, options: RunOptions) -> None:
    """Refuse a cohort that is too small without its unusable films, and name the checks that set them aside."""
    try:
        if usable.empty:
            raise InputError(f"none of the {len(unusable)} images can be used")
        scorable = assign_roles(usable, per_patient=options.per_patient).query("reason == ''")
        smallest_class(scorable, options.classes, options.target)
    except InputError as error:
        sentences = [f"{str(error).rstrip('.')}.", f"{len(unusable)} images were set aside."]
        for switch, causes in _CHECKS.items():
            if failed := unusable["reason"].str.startswith(causes).sum():
                sentences.append(f"{failed} of them fail `{switch}`. {_remedy(switch)}")
        raise InputError(" ".join(sentences)) from None


def _remedy(switch: str) -> str:
    return f"If the model is meant for such pictures, pass --preparation#{switch} false."

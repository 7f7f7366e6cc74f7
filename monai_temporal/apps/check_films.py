"""The part of ``check`` that decodes films. It takes a run's own steps, so that the two agree.

A large film is decoded at a lower resolution, as for a prediction.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from PIL import Image

from monai_temporal.apps.check_input import CheckOptions, Inspection, placed_rows, spread
from monai_temporal.apps.check_kinds import KINDS, CohortKind
from monai_temporal.bundle.reader import Bundle
from monai_temporal.cohort.cache import FilmCache
from monai_temporal.cohort.cohort import MAIN, Cohort, with_strata
from monai_temporal.cohort.folds import make_plan
from monai_temporal.cohort.preparation import PreparationSettings, suit_to_cohort
from monai_temporal.cohort.reading import NoUsableFilmError, read_cohort
from monai_temporal.cohort.task import posed
from monai_temporal.data.readers import ReadOptions, read_radiograph
from monai_temporal.data.tables import Manifest
from monai_temporal.data.tables.headers import key
from monai_temporal.targets import TASKS
from monai_temporal.training.settings import Method, merged
from monai_temporal.transforms.crops import Prepared
from monai_temporal.transforms.film_check import RecogniseFilm
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.transforms.histogram import average_reference
from monai_temporal.transforms.prepare import PrepareFilm
from monai_temporal.utils.errors import InputError, UnusableImageError, suggestion
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.visualize.contact_sheet import Tile, contact_sheet, thumbnail

SHEET_FILMS = 36
_LEAST_SHARE = 1 / 3


def recognise(images: Sequence[str], reader: Mapping[str, str]) -> CohortKind | None:
    """The kind of cohort whose anatomy at least a third of the readable films show.

    Args:
        images: the films' paths.
        reader: the reader's options.
    """
    recognise_film = RecogniseFilm()
    shown = Counter[str]()
    for image in images:
        with suppress(UnusableImageError):
            film = read_radiograph(image, options=ReadOptions(**reader), min_size=256)
            shown[recognise_film(torch.from_numpy(film.pixels)[None])] += 1
    commonest = max(KINDS, key=lambda anatomy: shown[anatomy])
    if shown[commonest] < max(1, _LEAST_SHARE * shown.total()):
        return None
    return KINDS[commonest]


def inspect(manifest: Manifest, kind: CohortKind, options: CheckOptions, *, from_folder: bool) -> Inspection:
    """Prepare every film, settle the rows' roles, and draw the contact sheet.

    Args:
        manifest: the table, or the folder's listing.
        kind: of the cohort. Its shipped bundle prepares the films.
        options: the command's.
        from_folder: a run will get only the usable films, so the others can't stop it.
    """
    bundle = Bundle(shipped_bundle(kind.bundle))
    method = _method(bundle, options)
    rows = placed_rows(manifest)
    try:
        settings, notes = suit_to_cohort(rows, bundle.anatomy, method.preparation, options.reader, stop=not from_folder)
        if not from_folder:
            notes = [f"A run would report: {note}" for note in notes]
    except InputError as error:
        settings, _ = suit_to_cohort(rows, bundle.anatomy, method.preparation, options.reader)
        notes = [f"A run would refuse this cohort: {error}"]
    prepare = settings.preparer(bundle.anatomy, options.reader, exact=False)
    target = options.target_for(kind)
    task = posed(TASKS.build(manifest.question.kind), manifest.question, bundle.anatomy, target)
    try:
        cohort = read_cohort({MAIN: replace(manifest, rows=rows)}, _NoCache(Path(), prepare), task)
    except NoUsableFilmError as error:
        return Inspection(rows.iloc[:0], error.unusable, notes)
    notes += [f"A run would report: {note}" for note in cohort.notes]
    if cohort.rows["label"].notna().any():
        notes += _plan_notes(cohort, target, method)
    sheet = _sheet(manifest, cohort.rows, prepare, settings, target, method.encoder.field)
    return Inspection(cohort.rows, cohort.unusable, notes, sheet)


def _method(bundle: Bundle, options: CheckOptions) -> Method:
    presets = bundle.presets()
    if options.preset not in presets:
        raise InputError(f"--preset can't be {options.preset!r}. {suggestion(options.preset, presets)}")
    return Method.parse(merged(presets[options.preset], {"preparation": options.preparation}))


class _NoCache(FilmCache):
    """Keeps nothing, so that a check leaves no copy of the films."""

    def add(self, row: Mapping[str, Any]) -> tuple[str, Prepared]:
        return "", self.prepare.prepared(row, marked=True)


def _plan_notes(cohort: Cohort, target: str, method: Method) -> list[str]:
    inner = method.recalibration.inner_folds
    rows = with_strata(cohort.rows, cohort.task)
    try:
        plan = make_plan(rows, classes=cohort.task.strata_words, target=target, folds=None, inner=inner, seed=0)
    except InputError as error:
        return [f"A run would refuse this cohort: {error}"]
    return [f"A run would report: {note}" for note in plan.notes]


def _sheet(
    manifest: Manifest,
    rows: pd.DataFrame,
    prepare: PrepareFilm,
    settings: PreparationSettings,
    target: str,
    field: float,
) -> Image.Image:
    """Films with a note come first and fill up to half of the sheet. The others are a seeded sample."""
    films = rows.sort_values("note", ascending=False).drop_duplicates("place").sort_values("place")
    noted = films[films["note"] != ""]
    others = films[films["note"] == ""]
    noted = noted.iloc[spread(len(noted), max(SHEET_FILMS // 2, SHEET_FILMS - len(others)))]
    others = others.iloc[spread(len(others), SHEET_FILMS - len(noted))]
    places = [*noted["place"], *others["place"]]
    shown = []
    for place in places:
        row = manifest.rows.iloc[place].to_dict()
        picture = thumbnail(prepare.read(row).image[0].numpy())
        shown += [(picture, crop, _caption(manifest, place, crop.side, target)) for crop in prepare(row).views]
    reference = average_reference(crop.image for _, crop, _ in shown) if settings.match_histogram else None
    finish = FinishFilm(reference, settings.mask_margin)
    tiles = [Tile(picture, crop, finish(crop), caption) for picture, crop, caption in shown]
    title = f"{len(places):,} of {len(films):,} usable {prepare.anatomy.name} films"
    return contact_sheet(tiles, anatomy=prepare.anatomy, title=title, field=field)


def _caption(manifest: Manifest, place: int, side: str, target: str) -> str:
    """No path is shown, since an export's folders are often named after the patient."""
    text = manifest.understood.iloc[place]
    label = manifest.rows["label"].iloc[place]
    parts = [text["patient_id"][:24] or "no id"]
    for unit in ("date", "day", "month", "visit"):
        if text.get(unit):
            parts.append(text[unit] if unit == "date" else f"{unit} {text[unit]}")
            break
    if side:
        parts.append(side)
    question = manifest.question
    if question.kind == "survival":  # Its label depends on the horizon, and the table's own cell says more.
        value = next((cell for name, cell in text.items() if key(name) == key(target)), "")
    elif question.classes and pd.notna(label):
        value = question.classes[int(label)]
    else:
        value = f"{label:g}" if pd.notna(label) else ""
    if value:
        parts.append(f"{target} {value[:24]}")
    return ", ".join(parts)

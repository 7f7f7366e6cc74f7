"""The part of ``check`` that decodes films. It takes a run's own steps, so that the two agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from monai.bundle import ConfigParser
from PIL import Image

from monai_temporal.apps.check_input import CLASSES, Anatomy, CheckOptions, spread
from monai_temporal.data.cache import FilmCache
from monai_temporal.data.cohort import MAIN, build_cohort, join_tables, prepare_rows
from monai_temporal.data.folds import make_plan
from monai_temporal.data.readers import ReadOptions, read_radiograph
from monai_temporal.data.tables import Manifest
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.transforms.film_check import RecogniseFilm
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.transforms.histogram import average_reference
from monai_temporal.transforms.prepare import Prepared, PrepareFilm
from monai_temporal.utils.errors import InputError, UnusableImageError, suggestion
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.utils.settings import as_switch
from monai_temporal.visualize.contact_sheet import Panel, contact_sheet, thumbnail
from monai_temporal.workflows.intake import preparer, suit_to_cohort
from monai_temporal.workflows.settings import Method, PreparationSettings, merged

SHEET_FILMS = 36
_BUNDLES = {"chest": "covid_outcome_classification", "knee": "knee_kl_classification"}
_MOST = 1 / 3


@dataclass(frozen=True, eq=False)
class Inspection:
    """`rows` and `unusable` are a :class:`Cohort`'s. Their `place` is the position of their row in the manifest."""

    rows: pd.DataFrame
    unusable: pd.DataFrame
    notes: list[str]
    sheet: Image.Image | None = None


def recognise(images: Sequence[str], reader: Mapping[str, str]) -> Anatomy | None:
    """The anatomy that at least a third of the readable `images` show."""
    kind_of, kinds = RecogniseFilm(), Counter[str]()
    for image in images:
        with suppress(UnusableImageError):
            film = read_radiograph(image, options=ReadOptions(**reader), min_size=256)
            kinds[kind_of(torch.from_numpy(film.pixels)[None])] += 1
    anatomy = max(CLASSES, key=kinds.__getitem__)
    return anatomy if kinds[anatomy] >= max(1, _MOST * kinds.total()) else None


def inspect(manifest: Manifest, anatomy: Anatomy, options: CheckOptions, *, from_folder: bool) -> Inspection:
    """Prepare every film, settle the rows' roles, and draw the contact sheet.

    Args:
        from_folder: a run will get only the usable films, so the others can't stop it.
    """
    method, reader, per_patient = _method(anatomy, options), dict(options.reader), anatomy == "chest"
    rows = join_tables({MAIN: manifest}, per_patient=per_patient).rename_axis("place").reset_index()
    rows["patient_id"] = rows["patient"] = rows["patient_id"].mask(rows["patient_id"] == "", "\0" + rows["image"])
    settings, notes = _suit(rows, anatomy, method.preparation, reader, from_folder=from_folder)
    prepare = preparer(anatomy, settings, reader)
    usable, unusable = _prepare(rows, prepare)
    if usable.empty:
        return Inspection(usable, unusable, notes)
    cohort = build_cohort(usable, unusable, {MAIN: manifest}, per_patient=per_patient)
    target = options.target_for(anatomy)
    notes += [f"A run would report: {note}" for note in cohort.notes]
    if cohort.rows["label"].notna().any():
        notes += _plan_notes(cohort.rows.assign(label=cohort.scored_labels), anatomy, target, method)
    sheet = _sheet(manifest, cohort.rows, prepare, settings, target, method.encoder.field)
    return Inspection(cohort.rows, unusable, notes, sheet)


def _suit(
    rows: pd.DataFrame, anatomy: Anatomy, settings: PreparationSettings, reader: dict[str, str], *, from_folder: bool
) -> tuple[PreparationSettings, list[str]]:
    """A run's settings for these films, and what it would say of them."""
    try:
        suited, notes = suit_to_cohort(rows, anatomy, settings, reader, stop=not from_folder)
    except InputError as error:
        return suit_to_cohort(rows, anatomy, settings, reader)[0], [f"A run would refuse this cohort: {error}"]
    return suited, notes if from_folder else [f"A run would report: {note}" for note in notes]


def _method(anatomy: Anatomy, options: CheckOptions) -> Method:
    presets = ConfigParser.load_config_file(shipped_bundle(_BUNDLES[anatomy]) / "configs" / "presets.yaml")
    if options.preset not in presets:
        raise InputError(f"--preset can't be {options.preset!r}. {suggestion(options.preset, presets)}")
    switches = {name: as_switch(f"--preparation#{name}", value) for name, value in options.preparation.items()}
    changes = {name: switches if name == "preparation" else {} for name in Method.model_fields}
    return Method.parse(merged(presets[options.preset], changes))


class _NoCache(FilmCache):
    """Keeps nothing, so that a check leaves no copy of the films."""

    def add(self, row: Mapping[str, Any]) -> tuple[str, Prepared]:
        return "", self.prepare(row)


def _prepare(rows: pd.DataFrame, prepare: PrepareFilm) -> tuple[pd.DataFrame, pd.DataFrame]:
    with progress_bar("reading films", len(rows)) as bar:
        return prepare_rows(rows, _NoCache(Path(), prepare), bar.update)


def _plan_notes(rows: pd.DataFrame, anatomy: Anatomy, target: str, method: Method) -> list[str]:
    inner = method.recalibration.inner_folds
    try:
        plan = make_plan(rows, classes=CLASSES[anatomy], target=target, folds=None, inner=inner, seed=0)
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
    noted, others = films[films["note"] != ""], films[films["note"] == ""]
    noted = noted.iloc[spread(len(noted), max(SHEET_FILMS // 2, SHEET_FILMS - len(others)))]
    places = [*noted["place"], *others["place"].iloc[spread(len(others), SHEET_FILMS - len(noted))]]
    shown = []
    for place in places:
        row = manifest.rows.iloc[place].to_dict()
        picture = thumbnail(prepare.read(row)[1][0].numpy())
        shown += [(picture, view, _caption(manifest, place, view.side, target)) for view in prepare(row).views]
    reference = average_reference(view.image for _, view, _ in shown) if settings.match_histogram else None
    finish = FinishFilm(reference, settings.mask_margin)
    panels = [Panel(picture, view, finish(view), caption) for picture, view, caption in shown]
    title = f"{len(places):,} of {len(films):,} usable {prepare.anatomy} films"
    return contact_sheet(panels, anatomy=prepare.anatomy, title=title, field=field)


def _caption(manifest: Manifest, place: int, side: str, target: str) -> str:
    """No path is shown, since an export's folders are often named after the patient."""
    text, label = manifest.understood.iloc[place], manifest.rows["label"].iloc[place]
    times = [f"{name} {text[name]}" for name in ("date", "day", "month", "visit") if text.get(name)]
    parts = [text["patient_id"][:24] or "no id", *times[:1], side, "" if pd.isna(label) else f"{target} {label:.0f}"]
    return ", ".join(part.removeprefix("date ") for part in parts if part)

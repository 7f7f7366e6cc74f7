"""How a cohort's films are prepared, and whether the film check and the anatomy model suit them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from monai_temporal.transforms.anatomy import REPLACED, UNREADABLE, UNRECOGNISED, Anatomy
from monai_temporal.transforms.prepare import PrepareFilm
from monai_temporal.utils.errors import InputError, UnusableImageError
from monai_temporal.utils.parallel import ordered_map
from monai_temporal.utils.settings import Settings

Share = Annotated[float, Field(ge=0, lt=1)]
_SAMPLE = 48
_MANY = 0.25
_MOST = 0.5


class PreparationSettings(Settings):
    """The section ``preparation``."""

    size: int = Field(default=224, ge=32)
    """The side of the square into which a chest or a knee joint is resampled."""
    polarity: bool = True
    """Turn negatives back."""
    film_check: bool = True
    """Refuse pictures that are not frontal films of the bundle's anatomy."""
    find_anatomy: bool = True
    """Segment the lungs or locate the joints where the table gives no mask or box."""
    match_histogram: bool = False
    """Match each film's histogram to the training films' average."""
    mask_margin: Share | None = None
    """Blank everything farther than this share of the width from the lungs. None blanks nothing."""

    def preparer(self, anatomy: Anatomy, reader: Mapping[str, str], *, exact: bool = True) -> PrepareFilm:
        """The transform with these settings. It decodes every pixel, unless it needn't be `exact`."""
        switches = self.model_dump(include={"size", "polarity", "film_check", "find_anatomy"})
        return PrepareFilm(anatomy, reader=reader, exact=exact, **switches)


def suit_to_cohort(
    rows: pd.DataFrame,
    anatomy: Anatomy,
    settings: PreparationSettings,
    reader: Mapping[str, str],
    *,
    stop: bool = False,
) -> tuple[PreparationSettings, list[str]]:
    """Try the film check and the anatomy model on a sample of the films. Only the user switches either off.

    Args:
        rows: the manifest's.
        anatomy: what the films should show.
        settings: as the preset and the user gave them.
        reader: the reader's options.
        stop: raise :class:`InputError` if one of them fails on most of the sample.

    Returns:
        The settings, less a lung mask that new films couldn't be given, and notes on what fails often.
    """
    notes = []
    failures = _sampled_failures(rows, settings.preparer(anatomy, reader, exact=False))
    for switch, name in {"film_check": "film check", "find_anatomy": anatomy.finder_name}.items():
        failed = failures.count(switch)
        note = f"The {name} fails on {failed} of {len(failures)} sampled {anatomy.name} films. {_remedy(switch)}"
        if stop and failed > _MOST * len(failures):
            raise InputError(f"{note} Otherwise take them out of the table: `monai-temporal check` lists them.")
        if failed > _MANY * len(failures):
            notes.append(note)
    if not settings.find_anatomy and settings.mask_margin is not None:
        settings = settings.model_copy(update={"mask_margin": None})
        notes.append("Lungs are not masked, since new films could not be masked in the same way.")
    return settings, notes


def blaming_checks(error: InputError, unusable: pd.DataFrame, anatomy: Anatomy) -> InputError:
    """An `error` about too few films, with the checks that set the `unusable` ones aside."""
    sentences = [f"{str(error).rstrip('.')}.", f"{len(unusable)} images were set aside."]
    for switch, causes in _causes(anatomy).items():
        if failed := unusable["reason"].str.startswith(causes).sum():
            sentences.append(f"{failed} of them fail `{switch}`. {_remedy(switch)}")
    return InputError(" ".join(sentences))


def _causes(anatomy: Anatomy) -> dict[str, tuple[str, ...]]:
    """Each switch of the preparation, and how the causes begin for which it sets a film aside."""
    return {"film_check": (UNRECOGNISED, UNREADABLE, REPLACED), "find_anatomy": anatomy.not_found}


def _sampled_failures(rows: pd.DataFrame, prepare: PrepareFilm) -> list[str]:
    """For each readable film of a sample, the switch that it fails, or an empty string. No label plays a part."""
    places = np.unique(np.linspace(0, len(rows) - 1, _SAMPLE).astype(int))
    sample = rows.sort_values("name").iloc[places].to_dict("records")
    return list(chain.from_iterable(ordered_map(lambda row: _failures(row, prepare), sample)))


def _failures(row: dict[str, Any], prepare: PrepareFilm) -> list[str]:
    try:
        crop = prepare(row | {"mask": None}).views[0]  # new films will come without a mask
    except UnusableImageError as error:
        return [switch for switch, causes in _causes(prepare.anatomy).items() if error.cause.startswith(causes)]
    found_nothing = prepare.finder is not None and crop.found_by == "none"
    return ["find_anatomy" if found_nothing else ""]


def _remedy(switch: str) -> str:
    return f"If the model is meant for such pictures, pass --preparation#{switch} false."

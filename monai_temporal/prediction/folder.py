"""A prediction's output folder: its table, the pictures that the table links to, and earlier results."""

from __future__ import annotations

import csv
import logging
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from monai_temporal.data.readers.own_output import is_own_output
from monai_temporal.data.tables.writing import escape
from monai_temporal.prediction.journal import UNFINISHED, Journal
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath, atomic_path
from monai_temporal.utils.output_folder import held, keep_earlier
from monai_temporal.utils.ranks import Ranks
from monai_temporal.utils.settings import Location, Settings

logger = logging.getLogger(__name__)
TABLE = "predictions.csv"
HEATMAPS = "heatmaps"
DICOM_RESULTS = "dicom_results"
LINKS = {"dicom_report": DICOM_RESULTS, "dicom_heatmap": DICOM_RESULTS, "heatmap": HEATMAPS}
"""The columns that name a picture, and the folder of each."""
ATTENTION = "attention.csv"
TIMELINE = "timeline.html"
TIMELINE_PICTURES = "timeline_pictures"
MASKS = "masks"
_PARTIAL = ".partial-"
_FOLDERS = (HEATMAPS, DICOM_RESULTS, TIMELINE_PICTURES)
_RESULTS = (TABLE, ATTENTION, TIMELINE, *_FOLDERS)


class _Destination(Settings):
    output_dir: Location


def prediction_folder(output_dir: StrPath | None, source: Any, images: Iterable[str]) -> Path:
    """The folder that ``--output_dir`` names, unless writing there would move a training's results or an input.

    Args:
        output_dir: as the user gave it.
        source: what ``--dataset_dir`` names.
        images: the films to predict.
    """
    folder = _Destination.parse({"output_dir": output_dir}).output_dir
    if (folder / "run.json").exists():
        raise InputError(f"{folder} holds a training run's results, or an evaluation's. Choose another --output_dir.")
    if isinstance(source, StrPath) and Path(source).expanduser().resolve() == (folder / TABLE).resolve():
        raise InputError(f"--output_dir {folder} would overwrite the table that --dataset_dir names")
    moved = [(folder / name).resolve() for name in _FOLDERS if (folder / name).is_dir()]
    if not moved:
        return folder
    for image in images:
        place = next(filter(Path(image).resolve().is_relative_to, moved), None)
        if place and not is_own_output(image):
            raise InputError(f"{place} holds films to predict, and results go there. Choose another --output_dir.")
    return folder


@contextmanager
def journalled(folder: Path, identity: Any, ranks: Ranks) -> Iterator[Journal]:
    """Hold a prediction's folder, and give the journal of its finished work.

    Earlier results move under ``earlier``, where their table links to its own pictures. Pictures that have no table
    are an interrupted prediction's. They stay until the block has ended, and then if this one has no use for them go.

    Args:
        folder: the output folder.
        identity: plain values that hold the model and the options.
        ranks: the processes that share the work. Each calls this.
    """
    run = ranks.from_first(uuid.uuid4().hex)
    journal = Journal(folder, identity, run, ranks.rank)
    with ExitStack() as stack:
        if ranks.is_first:
            stack.enter_context(held(folder))
        stack.enter_context(closing(journal))
        resumed = ranks.is_first and _begin(folder)
        if ranks.is_first:
            journal.gather()
        _check_agreement(journal, ranks)
        yield journal
        if resumed:
            _remove_leftovers(journal)
        if ranks.is_first:
            journal.finish()


def gather_shares(journal: Journal, films: int, ranks: Ranks) -> None:
    """Wait until every process has done its share. The first then has every film's result in its journal.

    Args:
        journal: this process's.
        films: the number of the manifest's rows.
        ranks: the processes. Each calls this.
    """
    if not ranks.is_first:
        journal.close()
    ranks.wait()
    if not ranks.is_first:
        return
    journal.gather()
    if journal.count() != films:
        raise InputError(
            f"expected the results of {films} films in {journal.folder}, and found {journal.count()}. "
            "Every process must write to that one folder. Run the same command again."
        )


def _begin(folder: Path) -> bool:
    """Clear the way for new results, and say whether a prediction was interrupted here."""
    resumed = (folder / UNFINISHED).exists()
    if resumed:
        logger.info("Going on from an unfinished prediction in %s", folder)
    if resumed and not (folder / TABLE).exists():
        (folder / ATTENTION).unlink(missing_ok=True)
        (folder / TIMELINE).unlink(missing_ok=True)
    else:
        shelf = keep_earlier(folder, _RESULTS)
        if shelf and (shelf / TABLE).is_file():
            _link_within(shelf)
    return resumed


def _check_agreement(journal: Journal, ranks: Ranks) -> None:
    """Wait for the first process, and refuse to work beside it on another job or in another folder."""
    ranks.check_same(journal.identity, "bundle, version, kind of device or option")
    if not (journal.folder / UNFINISHED).exists():
        raise InputError(
            f"process {ranks.rank} doesn't see the first process's files in {journal.folder}. "
            "Every machine must reach one --output_dir under the same path."
        )


def _remove_leftovers(journal: Journal) -> None:
    """Remove what an interrupted prediction left half written, or drew for other films or options."""
    for name in ("", MASKS, *_FOLDERS):
        if not (journal.folder / name).is_dir():
            continue
        with os.scandir(journal.folder / name) as files:  # a list of a million names is not held
            for file in files:
                is_unlinked = name in _FOLDERS and not journal.has_file(f"{name}/{file.name}")
                if file.is_file() and (file.name.startswith(_PARTIAL) or (is_unlinked and is_own_output(file))):
                    Path(file).unlink()


def _link_within(shelf: Path) -> None:
    """Point the table in `shelf` at the pictures beside it. Its other cells stay as they are."""
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""}
    with (shelf / TABLE).open(**text) as file:
        header = next(csv.reader(file), [])
    folders = {place: shelf.absolute() / LINKS[name] for place, name in enumerate(header) if name in LINKS}
    if not folders:
        return
    with atomic_path(shelf / TABLE) as partial, partial.open("w", **text) as new, (shelf / TABLE).open(**text) as old:
        rows = csv.reader(old)
        writer = csv.writer(new)
        writer.writerow(next(rows))
        for row in rows:
            for place, cell in enumerate(row):
                if cell and place in folders:
                    row[place] = escape(str(folders[place] / Path(cell).name))
            writer.writerow(row)

"""Write a lung mask for each film: the objects of the `lung_segmentation` bundle's `inference.json`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from monai.inferers import Inferer
from monai.transforms import Transform
from PIL import Image
from torch import nn

from monai_temporal.data.readers import ReadOptions, refused_view
from monai_temporal.data.readers.own_output import save_own_picture
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.networks.lung_unet import FILM_SIZE, squeeze_films
from monai_temporal.prediction.folder import MASKS, gather_shares, journalled
from monai_temporal.prediction.journal import Entry, Journal, content
from monai_temporal.prediction.listing import check_wanted
from monai_temporal.prediction.shares import numbered_rows, own_films, patient_groups
from monai_temporal.prediction.table import PredictionTable
from monai_temporal.transforms.field import cut_out, read_exposed
from monai_temporal.transforms.film_check import FilmCheck
from monai_temporal.transforms.lungs import labels_from_logits, mask_problem
from monai_temporal.transforms.prepare import REVISION
from monai_temporal.transforms.quality import picture_problem
from monai_temporal.utils.describe import describe
from monai_temporal.utils.errors import UnusableImageError
from monai_temporal.utils.files import StrPath, digest, file_digest
from monai_temporal.utils.hardware import pick_device
from monai_temporal.utils.ranks import Ranks, own_device
from monai_temporal.utils.settings import Settings
from monai_temporal.utils.weights import load_weights
from monai_temporal.workflows.inference import FilmDataset, FolderJob

_REMEDY = "(--check_film False accepts it)"


class _Reader(Settings):
    polarity: str = "header"
    orientation: str = "header"
    nifti_layout: str = "header"


class _Loading(Settings):
    reader: _Reader
    correct_polarity: bool
    check_film: bool


class LoadChestFilmd(Transform):
    """Replace the path under ``image`` by the network's square input, and add ``source_shape`` and the ``part`` shown.

    Args:
        reader: the fields of `ReadOptions`.
        correct_polarity: turn negatives back, unless `reader` states the polarity.
        check_film: refuse a picture that isn't an upright chest film.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from monai_temporal.data.phantom import draw_chest
        >>> with TemporaryDirectory() as folder:
        ...     Image.fromarray((255 * draw_chest(0).pixels).astype(np.uint8)).save(f"{folder}/chest.png")
        ...     film = LoadChestFilmd()({"image": f"{folder}/chest.png"})
        >>> film["image"].shape, film["source_shape"]
        (torch.Size([1, 192, 192]), (128, 128))
    """

    def __init__(
        self, *, reader: Mapping[str, str] | None = None, correct_polarity: bool = True, check_film: bool = True
    ) -> None:
        chosen = _Loading.parse(
            {"reader": reader or {}, "correct_polarity": correct_polarity, "check_film": check_film}
        )
        self.settings = chosen.model_dump()
        self.options = ReadOptions(**chosen.reader.model_dump())
        self.corrects = chosen.correct_polarity and self.options.polarity == "header"
        self.checks = chosen.check_film
        self.film_check = FilmCheck() if self.corrects or self.checks else None

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        path = data["image"]
        if cause := refused_view(data.get("view", "")):
            raise UnusableImageError(path, f"{cause}, and the segmenter needs a frontal film")
        radiograph, part = read_exposed(path, self.options, 2 * FILM_SIZE, bars=True)
        whole = torch.from_numpy(radiograph.pixels)[None]
        film = cut_out(whole, part)
        verdict = self.film_check.judge(film) if self.film_check else None
        if verdict and self.checks:
            if verdict.kind != "chest":
                raise UnusableImageError(path, f"it doesn't look like an upright chest film {_REMEDY}")
            if problem := picture_problem(whole, part, radiograph.source_shape):
                raise UnusableImageError(path, f"the chest {problem} {_REMEDY}")
        if verdict and self.corrects and verdict.polarity < 0:
            film = 1 - film
        return {**data, "image": squeeze_films(film[None])[0], "source_shape": radiograph.source_shape, "part": part}


class LungModel:
    """Gives a manifest row's label map (H, W) at its source's size. Raises :class:`UnusableImageError`.

    Args:
        network: untrained. It maps films (B, 1, H, W) to logits (B, 3, H, W) of the background, the right lung and
            the left lung.
        weights: its state dictionary's file, which is read on first use.
        read: reads and checks a row's film.
        inferer: calls the network.
        device: where the network runs.

    Example:
        >>> from monai.inferers import SimpleInferer
        >>> from monai_temporal.networks.lung_unet import LungUNet
        >>> from monai_temporal.utils.files import shipped_bundle
        >>> weights = shipped_bundle("lung_segmentation") / "models" / "model.pt"
        >>> model = LungModel(LungUNet(), weights, LoadChestFilmd(), SimpleInferer(), device="cpu")
        >>> model.network.training
        False
    """

    def __init__(
        self, network: nn.Module, weights: StrPath, read: LoadChestFilmd, inferer: Inferer, device: str = "auto"
    ) -> None:
        self.read = read
        self.inferer = inferer
        self.device = own_device(pick_device(device))
        self.weights = weights
        self._untrained = network

    @cached_property
    def network(self) -> nn.Module:
        """The trained network, on its device."""
        load_weights(self._untrained, self.weights)
        return self._untrained.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def load(self) -> Self:
        """Read the weights now, so that a bad file is reported before any film is."""
        _ = self.network
        return self

    def identity(self) -> list[Any]:
        """Everything but the film and its row that a mask depends on."""
        steps = describe([self.read.settings, self.network, self.inferer])
        return [file_digest(self.weights), *steps, self.device.type]

    def key(self) -> str:
        """A key for masks that outlast a command: the :meth:`identity`, and the code that reads and segments."""
        return digest(REVISION, self.identity(), describe([type(self), self.read]))

    def __call__(self, row: Mapping[str, Any]) -> np.ndarray:
        """The label map of the film whose path the `row` has under ``image``."""
        return self.segment(self.read(row), row["image"])

    @torch.no_grad()
    def segment(self, film: Mapping[str, Any], path: str) -> np.ndarray:
        """The label map (H, W) of a film that has been read. An implausible one raises :class:`UnusableImageError`.

        Args:
            film: what `read` gave.
            path: its file, for the error's message.
        """
        logits = self.inferer(film["image"][None].to(self.device), self.network)[0]
        labels = torch.zeros(1, *film["source_shape"], dtype=torch.uint8)
        exposed = cut_out(labels, film["part"])
        exposed.copy_(labels_from_logits(logits.cpu(), exposed.shape[1:]))
        if problem := mask_problem(exposed):
            raise UnusableImageError(path, f"implausible lung mask: {problem}")
        return labels[0].numpy()


class LungEvaluator(FolderJob):
    """Write `masks/` and `predictions.csv` to `output_dir`. A bad file or an implausible mask costs one row.

    Args:
        model: segments.
        dataset: the films.
        output_dir: takes the results.
    """

    def __init__(self, model: LungModel, dataset: FilmDataset, output_dir: StrPath | None) -> None:
        super().__init__(dataset, output_dir)
        self.model = model

    def _write(self, ranks: Ranks, *, keep: bool) -> PredictionTable:
        rows, folder = self._listed(ranks)
        folder = folder.resolve()
        identity = self.model.load().key()
        table = PredictionTable(folder, keep=keep)
        with journalled(folder, identity, ranks) as journal:
            numbers = own_films(len(rows), 1, ranks)
            with progress_bar("lungs", len(numbers)) as bar:
                for number, row in numbered_rows(rows, numbers):
                    self._enter(number, row, journal)
                    bar.update()
            gather_shares(journal, len(rows), ranks)
            if not ranks.is_first:
                return table
            with table:
                for group in patient_groups(rows):
                    table.add(_part(rows.iloc[group], journal.results(group), folder), group)
                table.write()
        table.report("mask")
        return table

    def _enter(self, number: int, row: Mapping[str, Any], journal: Journal) -> None:
        """Write the mask of the manifest's `row` of this `number`, unless an earlier command has."""
        key = journal.key(row)
        entry = journal.find(key)
        try:
            if not entry or any(content(journal.folder / path) != kept for path, kept in entry.files.items()):
                entry = self._write_mask(row, key, journal.folder)
            journal.add(key, entry, number)
        except UnusableImageError as error:
            journal.add(None, Entry({"mask": "", "error": error.cause}, {}), number)
        journal.flush()

    def _write_mask(self, row: Mapping[str, Any], key: str, folder: Path) -> Entry:
        """The mask's name changes with the film and the model, so a link to it stays right for good."""
        check_wanted(row)
        stem = re.sub(r"[^\w-]", "_", Path(row["image"]).stem)[:40]
        path = f"{MASKS}/{stem}_{key[:16]}.png"
        save_own_picture(Image.fromarray(self.model(row)), folder / path)
        return Entry({"mask": path, "error": ""}, {path: content(folder / path)})


def _part(rows: pd.DataFrame, outcomes: list[dict[str, str]], folder: Path) -> pd.DataFrame:
    """The rows of ``predictions.csv`` for some of a manifest's `rows`, from their `outcomes` in the journal."""
    masks = [str(folder / outcome["mask"]) if outcome["mask"] else "" for outcome in outcomes]
    errors = [outcome["error"] for outcome in outcomes]
    return pd.DataFrame({"image": rows["name"], "patient_id": rows["patient_id"], "mask": masks, "error": errors})

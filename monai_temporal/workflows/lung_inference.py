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
from monai_temporal.data.tables import write_table
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.networks.lung_unet import FILM_SIZE, squeeze_films
from monai_temporal.transforms.field import cut_out, read_exposed
from monai_temporal.transforms.film_check import CorrectPolarity, RecogniseFilm
from monai_temporal.transforms.lungs import labels_from_logits, mask_problem
from monai_temporal.transforms.quality import picture_problem
from monai_temporal.utils.errors import UnusableImageError
from monai_temporal.utils.files import StrPath, file_digest
from monai_temporal.utils.hardware import pick_device
from monai_temporal.utils.settings import Settings
from monai_temporal.utils.weights import load_weights
from monai_temporal.workflows.inference import FilmDataset
from monai_temporal.prediction.listing import check_wanted
from monai_temporal.prediction.folder import TABLE, journalled, prediction_folder, report_outcome
from monai_temporal.utils.describe import describe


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
    """

    def __init__(
        self, *, reader: Mapping[str, str] | None = None, correct_polarity: bool = True, check_film: bool = True
    ) -> None:
        chosen = _Loading.parse(
            {"reader": reader or {}, "correct_polarity": correct_polarity, "check_film": check_film}
        )
        self.settings = chosen.model_dump()
        self.options = ReadOptions(**chosen.reader.model_dump())
        self.correct = CorrectPolarity() if chosen.correct_polarity and self.options.polarity == "header" else None
        self.recognise = RecogniseFilm() if chosen.check_film else None

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        path = data["image"]
        if cause := refused_view(data.get("view", "")):
            raise UnusableImageError(path, f"{cause}, and the segmenter needs a frontal film")
        radiograph, part = read_exposed(path, self.options, 2 * FILM_SIZE, bars=True)
        whole = torch.from_numpy(radiograph.pixels)[None]
        film = cut_out(whole, part)
        if self.recognise and self.recognise(film) != "chest":
            raise UnusableImageError(path, "it doesn't look like an upright chest film (--check_film False accepts it)")
        if self.recognise and (problem := picture_problem(whole, part, radiograph.source_shape)):
            raise UnusableImageError(path, f"the chest {problem} (--check_film False accepts it)")
        film = self.correct(film) if self.correct else film
        return {**data, "image": squeeze_films(film[None])[0], "source_shape": radiograph.source_shape, "part": part}


class LungModel:
    """Gives a manifest row's label map (H, W) at its source's size. Raises :class:`UnusableImageError`."""

    def __init__(
        self, network: nn.Module, weights: StrPath, read: LoadChestFilmd, inferer: Inferer, device: str = "auto"
    ) -> None:
        self.read, self.inferer, self.device = read, inferer, pick_device(device)
        self._untrained, self.weights = network, weights

    @cached_property
    def network(self) -> nn.Module:
        load_weights(self._untrained, self.weights)
        return self._untrained.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def load(self) -> Self:
        _ = self.network
        return self

    def identity(self) -> list[Any]:
        """Everything but the film and its row that a mask depends on."""
        steps = describe([self.read.settings, self.network, self.inferer])
        return [file_digest(self.weights), *steps, self.device.type]

    @torch.no_grad()
    def __call__(self, row: Mapping[str, Any]) -> np.ndarray:
        film = self.read(row)
        logits = self.inferer(film["image"][None].to(self.device), self.network)[0]
        labels = torch.zeros(1, *film["source_shape"], dtype=torch.uint8)
        exposed = cut_out(labels, film["part"])
        exposed.copy_(labels_from_logits(logits.cpu(), exposed.shape[1:]))
        if problem := mask_problem(exposed):
            raise UnusableImageError(row["image"], f"implausible lung mask: {problem}")
        return labels[0].numpy()


class LungEvaluator:
    """Write `masks/` and `predictions.csv` to `output_dir`. A bad file or an implausible mask costs one row.

    Each finished film is recorded at once, so after an interruption the same command does only the rest.
    """

    def __init__(self, model: LungModel, dataset: FilmDataset, output_dir: StrPath | None) -> None:
        self.model, self.dataset, self.output_dir = model, dataset, output_dir

    def run(self) -> None:
        images = (row["image"] for row in self.dataset.data)
        self.output = prediction_folder(self.output_dir, self.dataset.source, images).resolve()
        self.model.load()
        rows = []
        with journalled(self.output, self.model.identity()) as journal, progress_bar("lungs", len(self.dataset)) as bar:
            self.journal = journal
            for row in self.dataset.data:
                rows.append({"image": row["name"], "patient_id": row["patient_id"], **self._outcome(row)})
                bar.update()
            table = pd.DataFrame(rows)
            write_table(table, self.output / TABLE)
        report_outcome(table, self.output, "mask")

    def _outcome(self, row: Mapping[str, Any]) -> dict[str, str]:
        try:
            return {"mask": self._segment(row), "error": ""}
        except UnusableImageError as error:
            return {"mask": "", "error": error.cause}

    def _segment(self, row: Mapping[str, Any]) -> str:
        """The mask's path. Its name changes with the film and the model, so a link to it stays right for good."""
        check_wanted(row)
        key = self.journal.key(row)
        stem = re.sub(r"[^\w-]", "_", Path(row["image"]).stem)[:40]
        path = str(self.output / "masks" / f"{stem}_{key[:16]}.png")
        if self.journal.find(key) != path:
            save_own_picture(Image.fromarray(self.model(row)), path)
            self.journal.add(key, path, [path])
        return path

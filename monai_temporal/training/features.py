"""What networks train on, computed once for all folds and arms: films in one file, and frozen encoders' features."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from monai_temporal.cohort.films import Fetch, Films
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.training.encoders import Backbone
from monai_temporal.training.stage import Setup
from monai_temporal.transforms.finish import FinishFilm, SeriesZones
from monai_temporal.utils.files import digest
from monai_temporal.utils.hardware import autocast, fast_dtype, place_network
from monai_temporal.utils.matrix_products import predicting
from monai_temporal.utils.parallel import chunks, ordered_map
from monai_temporal.utils.weights import load_tensors, save_tensors

_PART = 256
"""Features are stored in parts of this many films or series, which a killed run keeps."""
_BATCH = 16
Compute = Callable[[list[Any], Callable[[int], Any]], dict[str, torch.Tensor]]
"""Gives a part's outputs, and calls its second argument with the number of films that it has done."""


class SeriesFeatures(NamedTuple):
    series: list[torch.Tensor]
    """For each of the cohort's series, (T, zones, C) in fp16."""
    unregistered: np.ndarray
    """The rows whose registration failed."""
    key: str
    """For how they were made, whatever the films."""


def packed_films(setup: Setup, films: Films, rows: np.ndarray, finish: FinishFilm) -> Fetch:
    """Gives any of the sorted `rows` as uint8 (B, 1, S, S), from one mapped file: for films that every epoch reads."""

    def pack(folder: Path) -> None:
        with (folder / "films.u8").open("wb") as file:  # writing through a map would meet a full disk as a crash
            for pixels in ordered_map(lambda row: finish(films.crop(row)), rows):
                file.write(pixels.tobytes())

    folder = setup.store.folder("films", [films.key(rows), finish.settings], pack)
    size = films.cache.prepare.size
    packed = np.memmap(folder / "films.u8", np.uint8, "r", shape=(len(rows), 1, size, size))
    return lambda wanted: torch.from_numpy(packed[np.searchsorted(rows, wanted)])


def film_features(
    setup: Setup, films: Films, rows: np.ndarray, finish: FinishFilm, encoder: Backbone, *, mirror: bool
) -> Fetch:
    """Gives the features (B, 1, C) of any of the sorted `rows`. With `mirror` they are (B, 2, C): also the mirror's."""
    network = cache(lambda: place_network(encoder.build(), setup.device))

    def compute(part: list[int], tick: Callable[[int], Any]) -> dict[str, torch.Tensor]:
        found = []
        for batch in chunks(part, _BATCH):
            pixels = films.finished(np.array(batch), finish).to(setup.device) / 255
            versions = [pixels, pixels.flip(-1)] if mirror else [pixels]
            found.append(torch.stack([network()(version) for version in versions], dim=1).cpu())
            tick(len(batch))
        return {"features": torch.cat(found)}

    recipe = [encoder.key, encoder.spec["grid"], finish.settings, mirror]
    features = _in_parts(setup, films, "film-features", recipe, rows.tolist(), compute)["features"]
    return lambda wanted: torch.cat([features[index] for index in np.searchsorted(rows, wanted)])


def series_features(
    setup: Setup, films: Films, series: Sequence[np.ndarray], cut: SeriesZones, encoder: Backbone
) -> SeriesFeatures:
    """The `encoder`'s features of the zones into which each of the `series`, given as row numbers, is `cut`."""
    network = cache(lambda: place_network(encoder.build(), setup.device))

    def visits(part: list[np.ndarray]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for zones, failed in ordered_map(lambda rows: cut(films.crops(rows)), part, ahead=4):
            yield from zip(zones, failed, strict=True)

    def compute(part: list[np.ndarray], tick: Callable[[int], Any]) -> dict[str, torch.Tensor]:
        found = []
        failures = []
        for batch in chunks(visits(part), _BATCH):
            zones = torch.stack([visit for visit, _ in batch])
            with autocast(setup.device, fast_dtype(setup.device)):
                features = network()(zones.flatten(0, 1).to(setup.device))
            found.append(features.unflatten(0, zones.shape[:2]).half().cpu())
            failures += [failed for _, failed in batch]
            tick(len(batch))
        return {"features": torch.cat(found), "failed": torch.stack(failures)}

    recipe = [encoder.key, cut.finish.settings, cut.registration]
    found = _in_parts(setup, films, "zone-features", recipe, series, compute)
    unregistered = np.concatenate(series)[torch.cat(found["failed"]).numpy()]
    return SeriesFeatures(found["features"], unregistered, digest(recipe))


def _in_parts(
    setup: Setup, films: Films, name: str, recipe: Any, items: Sequence[Any], compute: Compute
) -> dict[str, list[torch.Tensor]]:
    """`compute`'s outputs for each of `items`, which are rows or arrays of rows. They stay in mapped files."""
    rows = np.hstack(items)

    @predicting(setup.device)
    def make(part: list[Any], tick: Callable[[int], Any], folder: Path) -> None:
        save_tensors(compute(part, tick), folder / "features.pt")

    def gather() -> dict[str, list[torch.Tensor]]:
        found: dict[str, list[torch.Tensor]] = defaultdict(list)
        with progress_bar(name.replace("-", " "), len(rows)) as bar:
            for part in chunks(items, _PART):
                sizes = [np.size(item) for item in part]
                inputs = [recipe, films.key(np.hstack(part)), sizes]
                folder = setup.store.folder(name, inputs, partial(make, part, bar.update))
                for key, values in load_tensors(folder / "features.pt", mapped=True).items():
                    found[key] += values.split(sizes)
        return found

    return setup.store.remember(name, [recipe, films.key(rows)], gather)

"""Features of frozen encoders, computed once for all folds and arms, in parts that a killed run keeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from monai_temporal.data.folds import Fold
from monai_temporal.handlers.progress import progress_bar
from monai_temporal.transforms.finish import FinishFilm, SeriesZones
from monai_temporal.utils.files import digest
from monai_temporal.utils.hardware import autocast, fast_dtype, place_network
from monai_temporal.utils.parallel import chunks, ordered_map
from monai_temporal.utils.weights import load_tensors, save_tensors
from monai_temporal.workflows.encoders import Backbone, backbone, zone_settings
from monai_temporal.workflows.films import Fetch, classifier_rows, film_reader, finishing
from monai_temporal.workflows.run import Run

_PART, _BATCH = 256, 16


class ZoneFeatures(NamedTuple):
    series: list[torch.Tensor]
    """For each of the cohort's series, (T, zones, C) in fp16."""
    unregistered: np.ndarray
    """The rows whose registration failed."""
    key: str
    """For how they were made, whatever the films."""


def snapshot_features(run: Run, encoder: Backbone, finish: FinishFilm) -> Fetch:
    """Gives rows' features (B, views, C): of each film, and with `mirror` also of its mirror image."""
    rows, mirror, read = classifier_rows(run), run.method.encoder.mirror, film_reader(run, finish)
    network = cache(lambda: encoder.build().to(run.device))

    def compute(part: list[int], tick: Callable[[int], Any]) -> dict[str, torch.Tensor]:
        found = []
        for batch in chunks(part, _BATCH):
            films = read(np.array(batch)).to(run.device) / 255
            found.append(torch.stack([network()(view) for view in [films, films.flip(-1)][: 1 + mirror]], dim=1).cpu())
            tick(len(batch))
        return {"features": torch.cat(found)}

    recipe = [encoder.key, encoder.spec["grid"], finish.settings, mirror]
    features = _in_parts(run, "film-features", recipe, rows.tolist(), compute)["features"]
    return lambda wanted: torch.cat([features[index] for index in np.searchsorted(rows, wanted)])


def zone_features(run: Run, fold: Fold) -> ZoneFeatures:
    settings, finish, series = run.method.temporal, finishing(run, fold), run.cohort.series
    encoder = backbone(run, zone_settings(settings.encoder, settings.zone_size))
    cut = SeriesZones(run.options.anatomy, finish, settings.zone_size, settings.registration)
    network = cache(lambda: place_network(encoder.build(), run.device))
    films = run.cohort.rows["film"].to_numpy()

    def compute(part: list[np.ndarray], tick: Callable[[int], Any]) -> dict[str, torch.Tensor]:
        found, failures = [], []
        cuts = ordered_map(lambda rows: cut([run.cache.view(film) for film in films[rows]]), part, ahead=4)
        for visits in chunks((visit for both in cuts for visit in zip(*both, strict=True)), _BATCH):
            zones, failed = map(torch.stack, zip(*visits, strict=True))
            with autocast(run.device, fast_dtype(run.device)):
                features = network()(zones.flatten(0, 1).to(run.device))
            found.append(features.unflatten(0, zones.shape[:2]).half().cpu())
            failures.append(failed)
            tick(len(visits))
        return {"features": torch.cat(found), "failed": torch.cat(failures)}

    recipe = [encoder.key, finish.settings, settings.registration]
    found = _in_parts(run, "zone-features", recipe, series, compute)
    return ZoneFeatures(found["features"], np.concatenate(series)[torch.cat(found["failed"]).numpy()], digest(recipe))


def _in_parts(
    run: Run, name: str, recipe: Any, items: Sequence[Any], compute: Callable[..., dict[str, torch.Tensor]]
) -> dict[str, list[torch.Tensor]]:
    """`compute`'s outputs for each of `items`, which are rows or arrays of rows. They stay in mapped files."""

    @torch.no_grad()
    def make(part: list[Any], tick: Callable[[int], Any], folder: Path) -> None:
        save_tensors(compute(part, tick), folder / "features.pt")

    def gather() -> dict[str, list[torch.Tensor]]:
        found: dict[str, list[torch.Tensor]] = defaultdict(list)
        with progress_bar(name.replace("-", " "), len(rows)) as bar:
            for part in chunks(items, _PART):
                sizes = [np.size(item) for item in part]
                inputs = [recipe, run.films(np.hstack(part)), sizes]
                folder = run.stages.run(name, inputs, partial(make, part, bar.update))
                for key, values in load_tensors(folder / "features.pt", mapped=True).items():
                    found[key] += values.split(sizes)
        return found

    rows = np.hstack(items)
    return run.remember(name, [recipe, run.films(rows)], gather)

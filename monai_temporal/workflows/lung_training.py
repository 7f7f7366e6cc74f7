"""Train the lung segmenter from tables of films and masks: the `lung_segmentation` bundle's `train.yaml`."""

from __future__ import annotations

import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from monai_temporal.cohort.copies import same_patients
from monai_temporal.data.fingerprints import fingerprint
from monai_temporal.data.readers import read_mask, read_radiograph, refused_view
from monai_temporal.data.tables import read_manifest
from monai_temporal.engines.schedule import Schedule
from monai_temporal.networks.lung_unet import FILM_SIZE, LungUNet, squeeze_films
from monai_temporal.transforms.lung_augmentation import RandWardFilms
from monai_temporal.transforms.lung_masks import LEFT, RIGHT, label_lungs, mask_problem
from monai_temporal.transforms.lungs import SegmentLungs
from monai_temporal.utils.errors import InputError, UnusableImageError, exit_on_input_error
from monai_temporal.utils.files import atomic_path, digest, file_digest, write_json, write_text
from monai_temporal.utils.hardware import pick_device
from monai_temporal.utils.settings import Settings
from monai_temporal.utils.weights import load_weights, save_weights
from monai_temporal.engines.lungs import FilmPool, LungTrainer, lung_dice
from monai_temporal.workflows.options import read_options
from monai_temporal.utils.output_folder import RESULTS, Results, locked

logger = logging.getLogger(__name__)
_COPIED = ("LICENSE", "configs/metadata.json", "configs/logging.conf", "configs/train.yaml", "configs/inference.json")


class LungTrainingOptions(Settings):
    """The values of `train.yaml`, which explains them."""

    bundle_root: Path
    manifest: Path | list[Path]
    output_dir: Path
    columns: dict[str, str] | str = Field(default_factory=dict)
    seed: NonNegativeInt = 0
    device: str = "auto"
    initial_weights: Path | None = None
    augmentation: NonNegativeFloat
    unlabelled_share: float = Field(ge=0, lt=1)
    steps_per_epoch: PositiveInt
    schedule: Schedule


def main() -> None:
    with exit_on_input_error():
        train_lungs(read_options(LungTrainingOptions))


def train_lungs(options: LungTrainingOptions) -> None:
    """Write `bundle/` and `metrics.json` to the output folder. Patients split as val or test are only scored.

    The same training goes on where it stopped. The results of another move to ``earlier/``.
    """
    device = pick_device(options.device)
    bundle = options.output_dir / "bundle"
    if bundle.resolve() == options.bundle_root.resolve():
        raise InputError(f"--output_dir {options.output_dir} would overwrite the bundle that is running")
    copied = {name: (options.bundle_root / name).read_bytes() for name in _COPIED}
    listed = _read_rows(options)
    with locked(options.output_dir):
        results = Results(options.output_dir, RESULTS)
        rows, layers = _load(listed)
        key = _key(options, rows, layers)
        if results.finished(key):
            logger.info("lungs: this training is finished already. Bundle: %s", bundle)
            return
        pool = _training_pool(rows, layers, options, device)
        counts = {"masks": int(pool.labelled.sum()), "unlabelled_films": int((~pool.labelled).sum())}
        logger.info("lungs: training on %d masks and %d unlabelled films", *counts.values())
        network = _fit(pool, options, folder=options.output_dir / "work" / key)
        with results.publish(key) as folder:
            for name, content in copied.items():
                with atomic_path(folder / "bundle" / name) as partial:
                    partial.write_bytes(content)
            weights = folder / "bundle" / "models" / "model.pt"
            save_weights(network, weights, half=True)
            held_out = layers[torch.tensor(rows["held_out"].to_numpy())]
            metrics = counts | _score(SegmentLungs(weights, device=device), held_out)
            write_json(folder / "metrics.json", metrics)
            write_text(folder / "bundle" / "docs" / "README.md", _card(options, metrics))
    logger.info("lungs: wrote %s", bundle)


def _training_pool(
    rows: pd.DataFrame, layers: torch.Tensor, options: LungTrainingOptions, device: torch.device
) -> FilmPool:
    training = torch.tensor(~rows["held_out"].to_numpy())
    return FilmPool(
        layers[training, :1].to(device),
        layers[training, 1:].to(device),
        torch.tensor(rows["table"].to_numpy())[training].to(device),
        batch_size=options.schedule.batch_size,
        steps=options.steps_per_epoch,
    )


def _read_rows(options: LungTrainingOptions) -> pd.DataFrame:
    paths = options.manifest if isinstance(options.manifest, list) else [options.manifest]
    if not paths:
        raise InputError("--manifest is required")
    tables = [read_manifest(path, columns=options.columns).rows.assign(table=index) for index, path in enumerate(paths)]
    rows = pd.concat(tables, ignore_index=True)
    rows["held_out"] = rows["patient_id"].isin(rows["patient_id"][rows["split"].isin(["val", "test"])])
    teaches_unlabelled = ~rows["held_out"] & (options.unlabelled_share > 0)
    return rows[((rows["mask"] != "") | teaches_unlabelled) & (rows["view"].map(refused_view) == "")]


def _load(rows: pd.DataFrame) -> tuple[pd.DataFrame, torch.Tensor]:
    """The usable rows and their layers (N, 3, H, W). An id that shares a film with a held-out one is held out too."""
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        loaded = list(threads.map(_layers_or_none, rows["image"], rows["mask"]))
    rows = rows.loc[[layers is not None for layers in loaded]]
    usable = [layers for layers in loaded if layers is not None]
    patients = same_patients(rows.assign(fingerprint=[fingerprint(layers[0].numpy()) for layers in usable]))
    rows = rows.assign(held_out=patients.isin(patients[rows["held_out"]]))
    if not ((rows["mask"] != "") & ~rows["held_out"]).any():
        raise InputError("--manifest: no training row has a usable lung mask. Give their paths in a `mask` column.")
    kept = (rows["mask"] != "") | ~rows["held_out"]
    return rows[kept], torch.stack(list(compress(usable, kept)))


def _layers_or_none(image: str, mask: str) -> torch.Tensor | None:
    try:
        return _layers(image, mask)
    except UnusableImageError as error:
        logger.warning("left out %s", error)
        return None


def _layers(image: str, mask: str) -> torch.Tensor:
    """The film, the right lung and the left lung as bytes, at the network's size."""
    film = read_radiograph(image, min_size=2 * FILM_SIZE)
    labels = _supplied_labels(mask, film.source_shape) if mask else torch.zeros(1, FILM_SIZE, FILM_SIZE)
    parts = (torch.from_numpy(film.pixels)[None], labels == RIGHT, labels == LEFT)
    return (torch.cat([squeeze_films(part[None])[0] for part in parts]) * 255).round().byte()


def _supplied_labels(path: str, shape: tuple[int, int]) -> torch.Tensor:
    mask = read_mask(path)
    if abs(mask.shape[0] / mask.shape[1] * shape[1] / shape[0] - 1) > 0.02:
        raise UnusableImageError(path, f"the mask's shape {mask.shape} isn't in proportion to its film's {shape}")
    if mask.max() > LEFT:
        raise UnusableImageError(path, f"expected a binary mask or labels 0, 1 and 2, got labels up to {mask.max()}")
    labels = label_lungs(torch.from_numpy(mask.copy())[None])
    if problem := mask_problem(labels):
        raise UnusableImageError(path, problem)
    return labels


def _key(options: LungTrainingOptions, rows: pd.DataFrame, layers: torch.Tensor) -> str:
    """Names the checkpoint, so that only the same training on the same pixels resumes from it."""
    paths = {"bundle_root", "manifest", "output_dir", "initial_weights"}
    return digest(
        options.model_dump(mode="json", exclude=paths | {"device"}),
        options.initial_weights and file_digest(options.initial_weights),
        rows[["table", "held_out"]].astype(int).to_numpy().tolist(),
        hashlib.sha256(layers.numpy().data).hexdigest(),
    )


def _fit(pool: FilmPool, options: LungTrainingOptions, *, folder: Path) -> LungUNet:
    torch.manual_seed(options.seed)
    network = LungUNet()
    if options.initial_weights:
        load_weights(network, options.initial_weights)
    LungTrainer(
        network,
        pool,
        options.schedule,
        augment=RandWardFilms(options.augmentation),
        unlabelled_share=options.unlabelled_share,
        seed=options.seed,
        folder=folder,
    ).run()
    return network


def _score(segment: SegmentLungs, held_out: torch.Tensor) -> dict[str, Any]:
    """Dice at the network's size, with right and left told apart."""
    scores = []
    for film, right, left in held_out / 255:
        scores.append(lung_dice(segment(film[None]), (RIGHT * (right > 0.5) + LEFT * (left > 0.5))[None]))
    if not scores:
        return {"held_out_masks": 0}
    dice = torch.cat(scores)
    return {
        "held_out_masks": len(dice),
        "mean_dice": round(dice.mean().item(), 4),
        "fifth_percentile_dice": round(dice.quantile(0.05).item(), 4),
    }


def _card(options: LungTrainingOptions, metrics: dict[str, Any]) -> str:
    facts = metrics | {"start": "given weights" if options.initial_weights else "random weights"}
    facts |= options.model_dump(include={"seed", "augmentation", "unlabelled_share", "steps_per_epoch"})
    facts |= options.schedule.model_dump(exclude_defaults=True)
    table = "".join(f"| {name} | {value} |\n" for name, value in facts.items())
    return (
        "# Lung segmentation\n\nA residual U-Net trained by `configs/train.yaml`. For research, not for diagnosis.\n"
        "The figures of the shipped segmenter don't apply to it. Credit your data here before you share it.\n\n"
        f"| Training | |\n| --- | --- |\n{table}"
    )

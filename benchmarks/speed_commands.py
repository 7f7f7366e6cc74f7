"""The speed of prediction, of an ablation, and of starting."""

from __future__ import annotations

import copy
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai import transforms as mt
from monai.bundle import run
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset as Dicom

import monai_temporal
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data import Phantom
from monai_temporal.data.phantom import draw_knee
from monai_temporal.utils.files import shipped_bundle

KNEE = shipped_bundle("knee_kl_classification")
CHEST = shipped_bundle("covid_outcome_classification")
ARMS = "preset,no_series,tcn_mean,lstm,mmd,coral,kernel_mmd,mmd_zeros,shuffled,one_visit"


def seconds(job: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    job(*arguments, **options)
    return time.perf_counter() - start


def prediction_rates(
    folder: Path, bundle: Path, device: torch.device, *, films: int, rounds: int = 2
) -> dict[str, float]:
    """Films a second with a knee bundle's network. The sides take turns on parts of the folder.

    The `product` runs ``inference.json``, and `python` is ``monai_temporal.load(bundle).predict(films)``.
    """
    _write_dicoms(folder / "sources")
    network = Bundle.open(bundle).network()
    spent = {"product": 0.0, "python": 0.0, "stock": 0.0}
    for turn in range(rounds):
        part = folder / f"films{turn}"
        part.mkdir()
        for number in range(films // rounds):
            shutil.copyfile(folder / "sources" / f"{number % 4}.dcm", part / f"{number}.dcm")
        output = folder / f"out{turn}"
        spent["product"] += seconds(_run, bundle, "inference.json", dataset_dir=part, output_dir=output, device=device)
        _require_all_predicted(pd.read_csv(output / "predictions.csv"))
        spent["python"] += seconds(_python_prediction, bundle, part, device)
        spent["stock"] += seconds(_stock_prediction, copy.deepcopy(network), part, device)
    return {name: films / total for name, total in spent.items()}


def ablation_seconds(folder: Path, device: torch.device) -> dict[str, float]:
    """The chest bundle's default preset on a phantom, each turn from an empty work folder.

    Three of the nine further arms train teachers of their own. The single arm goes last as well as first, and its
    faster turn counts, so that no download or warm-up flatters the ratio.
    """
    manifest = Phantom(patients=60, unlabelled=70, visits=(2, 4), size=224).write(folder / "chests")
    options = {"manifest": manifest, "device": device, "reference": "preset"}
    before = seconds(_run, CHEST, "ablation.yaml", arms="preset", output_dir=folder / "before", **options)
    ten = seconds(_run, CHEST, "ablation.yaml", arms=ARMS, output_dir=folder / "ten", **options)
    after = seconds(_run, CHEST, "ablation.yaml", arms="preset", output_dir=folder / "after", **options)
    return {"one": min(before, after), "ten": ten}


def start_seconds(folder: Path, *, rounds: int = 3) -> dict[str, float]:
    """Median times of whole commands, each in a new process. Three grade one film, each by another way in."""
    film = folder / "knee.png"
    Image.fromarray(np.rint(255 * draw_knee(0, severity=2, size=224).pixels).astype(np.uint8)).save(film)
    program = Path(sys.executable).with_name("monai-temporal")
    config = [f"--bundle_root={KNEE}", f"--config_file={KNEE}/configs/inference.json", f"--dataset_dir={film}"]
    script = "import sys, monai_temporal; monai_temporal.load(sys.argv[1]).predict(sys.argv[2])"
    turns = []
    for turn in range(rounds):
        output = folder / f"one_film{turn}"  # in a folder with an earlier result, the film would not be graded again
        commands = {
            "import_monai": [sys.executable, "-c", "import monai"],
            "grade_one": [sys.executable, "-m", "monai.bundle", "run", *config, f"--output_dir={output}/bundle_run"],
            "grade_one_by_command": [program, "predict", KNEE, film, f"--output_dir={output}/command"],
            "grade_one_in_python": [sys.executable, "-c", script, KNEE, film],
            "import_monai_temporal": [sys.executable, "-c", "import monai_temporal"],
            "help": [program, "--help"],
        }
        turns.append(
            {name: seconds(subprocess.run, words, check=True, capture_output=True) for name, words in commands.items()}
        )
    return {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}


def _run(bundle: Path, config: str, **options: Any) -> None:
    run(
        config_file=str(bundle / "configs" / config), bundle_root=str(bundle), **{k: str(v) for k, v in options.items()}
    )


def _python_prediction(bundle: Path, folder: Path, device: torch.device) -> None:
    _require_all_predicted(monai_temporal.load(bundle, device=str(device)).predict(folder))


def _require_all_predicted(table: pd.DataFrame) -> None:
    if table["prediction"].isna().any():
        raise RuntimeError("the product refused some films, so its time means nothing")


def _stock_prediction(network: torch.nn.Module, folder: Path, device: torch.device) -> None:
    steps = [
        mt.LoadImaged("image", ensure_channel_first=True),
        mt.Lambdad("image", lambda image: image.reshape(image.shape[:3])),  # ITK reads a DICOM film as one slice
        mt.ScaleIntensityd("image"),
        mt.Resized("image", (224, 224)),
    ]
    films = Dataset([{"image": str(path)} for path in sorted(folder.iterdir())], mt.Compose(steps))
    loader = DataLoader(films, batch_size=16, num_workers=min(torch.get_num_threads(), 8))
    SupervisedEvaluator(device, loader, network.to(device), amp=device.type == "cuda").run()


def _write_dicoms(folder: Path) -> None:
    """Four 12-bit knees of 2,500 pixels a side with a detector's noise. The odd ones are lossless JPEG 2000."""
    folder.mkdir()
    for number in range(4):
        drawn = Image.fromarray(draw_knee(number, severity=number, size=500).pixels.astype(np.float32)).resize(
            (2500, 2500)
        )
        pixels = 4095 * np.asarray(drawn) + np.random.default_rng(number).normal(0, 12, (2500, 2500))
        film = Dicom()
        film.update({"SOPClassUID": uid.ComputedRadiographyImageStorage, "Modality": "CR", "PatientID": str(number)})
        film.set_pixel_data(pixels.clip(0, 4095).astype(np.uint16), "MONOCHROME2", 12)
        if number % 2:
            film.compress(uid.JPEG2000Lossless)
        film.save_as(folder / f"{number}.dcm", enforce_file_format=True)

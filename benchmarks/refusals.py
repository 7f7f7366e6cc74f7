"""Count the real and the spoilt films that the preparation refuses: ``python benchmarks/refusals.py DATA``."""

from __future__ import annotations

import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

from monai_temporal.transforms.field import WHOLE
from monai_temporal.transforms.prepare import PrepareFilm
from monai_temporal.utils.errors import UnusableImageError

SAMPLES = {
    "knee": {"knee_oai": 2000, "knee_india": 791, "knee_whole": 266, "other_bones": 180},
    "chest": {"chest_nih": 1500, "covid_ralo": 800, "covid_hannover": 243, "covid_cohen": 210},
}
SPOILT_FILMS = 50
FAULTS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "a tenth as bright": lambda film: film.point(lambda grey: grey // 10),
    "blurred by 5 of 224 pixels": lambda film: film.filter(ImageFilter.GaussianBlur(5)),
    "28 pixels wide": lambda film: film.resize((28, 28)),
    "left half": lambda film: film.crop((0, 0, 112, 224)),
    "upper half": lambda film: film.crop((0, 0, 224, 112)),
    "lower half": lambda film: film.crop((0, 112, 224, 224)),
    "left half black": lambda film: Image.fromarray(np.pad(np.asarray(film)[:, 112:], ((0, 0), (112, 0)))),
}


def sample(folder: Path, count: int) -> list[Path]:
    """Films from outside the test split."""
    rows = pd.read_csv(folder / "manifest.csv")
    if "split" in rows:
        rows = rows[rows["split"] != "test"]
    return [folder / name for name in rows["image"].sample(count, random_state=7)]


def outcome(prepare: PrepareFilm, path: Path) -> str:
    try:
        crop = prepare({"image": path}).views[0]
    except UnusableImageError as error:
        return error.cause
    return "cut from a field" if prepare.anatomy.fills_film and crop.box != WHOLE else "accepted"


def main(data: Path, scratch: Path) -> None:
    for anatomy, sizes in SAMPLES.items():
        prepare = PrepareFilm(anatomy, find_anatomy=anatomy == "knee")  # the segmenter refuses no film
        for name, count in sizes.items():
            print(name, dict(Counter(outcome(prepare, path) for path in sample(data / name, count))))
        name = next(iter(sizes))
        for fault, spoil in FAULTS.items():
            refused = 0
            for path in sample(data / name, SPOILT_FILMS):
                spoil(Image.open(path).convert("L")).save(scratch)
                refused += outcome(prepare, scratch) not in ("accepted", "cut from a field")
            print(f"{name}, {fault}: {refused} of {SPOILT_FILMS} refused")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder, "film.png"))

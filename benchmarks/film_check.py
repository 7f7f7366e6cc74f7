"""Measure the film check and the polarity corrector: ``python benchmarks/film_check.py DATA PICTURES``."""

from __future__ import annotations

import io
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import fire
import numpy as np
import pandas as pd
import torch
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from pydicom import examples
from sklearn.datasets import load_digits, load_sample_images

from monai_temporal.data.phantom import draw_chest, draw_knee
from monai_temporal.data.readers import read_radiograph
from monai_temporal.transforms.crops import Crop
from monai_temporal.transforms.film_check import CorrectPolarity, RecogniseFilm
from monai_temporal.transforms.prepare import PrepareFilm
from monai_temporal.utils.errors import UnusableImageError


def as_film(picture: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.asarray(picture, dtype=np.float32) / 255)[None]


def as_picture(values: np.ndarray) -> Image.Image:
    return Image.fromarray((255 * (values - values.min()) / np.ptp(values)).astype(np.uint8))


def as_jpeg(picture: Image.Image) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=20)
    return Image.open(file)


CHANGES = {
    "gamma 0.5": lambda p: p.point(lambda v: 255 * (v / 255) ** 0.5),
    "gamma 2": lambda p: p.point(lambda v: 255 * (v / 255) ** 2),
    "black border 15%": lambda p: ImageOps.expand(p, (p.width * 15 // 100, p.height * 15 // 100), 0),
    "white border 15%": lambda p: ImageOps.expand(p, (p.width * 15 // 100, p.height * 15 // 100), 255),
    "64 pixels high": lambda p: p.resize((p.width * 64 // p.height, 64), Image.Resampling.LANCZOS),
    "JPEG quality 20": as_jpeg,
}
TURNS = {
    "on its side": lambda p: p.transpose(Image.Transpose.ROTATE_90),
    "upside down": lambda p: p.transpose(Image.Transpose.ROTATE_180),
}


def read_rows(folder: Path) -> pd.DataFrame:
    """A manifest with whole paths, less its train split.

    ``choice`` marks the part on which choices are made: the val split, or else every third patient in the order of ids.
    """
    rows = pd.read_csv(folder / "manifest.csv", dtype={"patient_id": str})
    if "split" in rows:
        rows = rows[rows["split"] != "train"]
        choice = rows["split"] == "val"
    else:
        choice = rows["patient_id"].isin(sorted(set(rows["patient_id"]))[::3])
    return rows.assign(image=[str(folder / name) for name in rows["image"]], choice=choice, set=folder.name)


def open_picture(path: str) -> Image.Image:
    return Image.fromarray((255 * read_radiograph(path).pixels).round().astype(np.uint8))


def views_of(prepare: PrepareFilm, path: str | Path) -> list[Crop]:
    """What a bundle makes of a file: nothing if it is refused."""
    try:
        return prepare({"image": path}).views
    except UnusableImageError:
        return []


def samples(folder: Path) -> Iterator[Image.Image]:
    yield from (Image.open(path).convert("L") for path in sorted(folder.iterdir()) if path.suffix in (".png", ".jpg"))
    yield from (Image.fromarray(pixels).convert("L") for pixels in load_sample_images().images)
    yield Image.open(cbook.get_sample_data("grace_hopper.jpg")).convert("L")


def scans() -> Iterator[Image.Image]:
    """CT, MR and ultrasound."""
    for dataset in (examples.ct, examples.mr, examples.overlay):
        yield as_picture(dataset.pixel_array * 1.0)
    yield Image.fromarray(examples.rgb_color.pixel_array).convert("L")
    yield as_picture(np.frombuffer(cbook.get_sample_data("s1045.ima.gz").read(), np.uint16).reshape(256, 256) * 1.0)


def parts(picture: Image.Image, rng: np.random.Generator) -> Iterator[Image.Image]:
    """The picture and nine parts of it."""
    yield picture
    for _ in range(9):
        extent = rng.uniform(0.4, 0.9, 2) * picture.size
        corner = rng.uniform(0, picture.size - extent)
        yield picture.crop((*corner, *(corner + extent)))


def plot(number: int, rng: np.random.Generator) -> Image.Image:
    figure, file, values = Figure(figsize=(4, 3), dpi=80), io.BytesIO(), rng.normal(size=(40, 5))
    axes = figure.subplots()
    [
        lambda: axes.plot(values.cumsum(axis=0)),
        lambda: axes.hist(values.ravel()),
        lambda: axes.scatter(values[:, 0], values[:, 1]),
        lambda: axes.pie(np.abs(values[0])),
        lambda: axes.contourf(values[:5]),
        lambda: axes.violinplot(values[:, :2]),
        lambda: axes.imshow(values[:4], interpolation="bicubic"),
        lambda: axes.table(values[:12].round(2), loc="center"),
    ][number % 8]()
    figure.savefig(file)
    return Image.open(file).convert("L")


def read_cases(data: Path, pictures: Path, scratch: Path) -> pd.DataFrame:
    """Columns ``set``, ``kind``, ``choice`` and ``image``. Pictures that have no file get one in `scratch`."""
    rng = np.random.default_rng(0)
    films = {"knee_oai": "knee", "knee_india": "knee", "covid_cohen": "chest", "chest_dicom": "chest"}
    tables = [read_rows(data / name).assign(kind=kind) for name, kind in films.items()]
    knees = [draw_knee(p, severity=p % 5, framing=("crop", "leg", "bilateral")[p // 20]).pixels for p in range(60)]
    groups = {
        ("phantom chests", "chest"): [[as_picture(draw_chest(p, severity=p % 5 / 4).pixels)] for p in range(60)],
        ("phantom knees", "knee"): [[as_picture(pixels)] for pixels in knees],
        ("sample pictures", "other"): [list(parts(picture, rng)) for picture in samples(pictures)],
        ("other scans", "other"): [list(parts(picture.resize((256, 256)), rng)) for picture in scans()],
        ("plots and tables", "other"): [[plot(number, rng)] for number in range(48)],
        ("handwritten digits", "other"): [
            [as_picture(digit).resize((128, 128), Image.Resampling.BICUBIC)] for digit in load_digits().images[:30]
        ],
    }
    for (name, kind), sources in groups.items():
        rows = []
        for at, source in enumerate(sources):
            for picture in source:
                rows.append({"choice": at % 3 == 0, "image": str(scratch / f"{name} {len(rows)}.png")})
                picture.save(rows[-1]["image"], compress_level=0)
        tables.append(pd.DataFrame(rows).assign(set=name, kind=kind))
    return pd.concat(tables, ignore_index=True)[["set", "kind", "choice", "image"]]


def alike(first: list[Crop], second: list[Crop]) -> bool:
    """The same views, to one grey level."""
    return len(first) == len(second) and all(
        np.abs(a.pixels.astype(int) - b.pixels).max() <= 1 for a, b in zip(first, second, strict=True)
    )


def measure_bundles(cases: pd.DataFrame, scratch: Path) -> None:
    """Give each file to the chest and to the knee preparation, and each film's negative to its own."""
    preparers = {kind: PrepareFilm(kind, find_anatomy=False, exact=True) for kind in ("chest", "knee")}
    negative, rows = scratch / "negative.png", []
    for case in cases.itertuples():
        views = {kind: views_of(prepare, case.image) for kind, prepare in preparers.items()}
        rows.append({"files": 1} | {f"taken as {kind}": int(bool(found)) for kind, found in views.items()})
        if case.kind != "other":
            ImageOps.invert(open_picture(case.image)).save(negative, compress_level=0)
            turned = views_of(preparers[case.kind], negative)
            rows[-1]["negative alike"] = int(bool(turned) and alike(views[case.kind], turned))
    counts = pd.DataFrame(rows, index=cases.index)
    print(counts.groupby([cases["set"], cases["choice"]]).sum().astype(int).to_string())


def measure_polarity(data: Path, correct: CorrectPolarity) -> None:
    """Which files are turned, against the ``inverted`` column. Sets without the column hold no known negative."""
    for name in ("knee_oai", "knee_india", "covid_cohen", "chest_dicom"):
        rows = pd.DataFrame({"split": "all", "inverted": 0, **pd.read_csv(data / name / "manifest.csv")})
        turned = [correct.score(as_film(open_picture(data / name / image))) < 0 for image in rows["image"]]
        print(name, rows.assign(turned=turned).groupby(["split", "inverted"])["turned"].agg(["size", "sum"]), sep="\n")
        print("turned, yet not marked:", rows["image"][np.array(turned) & (rows["inverted"] == 0)].tolist())


def measure_changes(films: pd.DataFrame, correct: CorrectPolarity, recognise: RecogniseFilm) -> None:
    pictures = films["image"].map(open_picture)
    for name, change in (CHANGES | TURNS).items():
        changed = [as_film(change(picture)) for picture in pictures]
        refused = (films["kind"] != [recognise(film) for film in changed]).groupby(films["kind"]).sum().to_dict()
        turned = "" if name in TURNS else f", {sum(correct.score(film) < 0 for film in changed)} wrongly turned"
        print(f"{name}: of {films['kind'].value_counts().to_dict()}, {refused} refused{turned}")


def main(data: str, pictures: str, *, choice_only: bool = False) -> None:
    """Print counts of what is accepted and what is turned.

    Args:
        data: the folder that holds knee_oai, knee_india, covid_cohen and chest_dicom.
        pictures: a folder of pictures that are no radiographs, such as scikit-image's ``skimage/data``.
        choice_only: look only at the part that choices are made on.
    """
    correct, recognise = CorrectPolarity(), RecogniseFilm()
    with tempfile.TemporaryDirectory() as scratch:
        cases = read_cases(Path(data), Path(pictures), Path(scratch))
        measure_bundles(cases[cases["choice"]] if choice_only else cases, Path(scratch))
    if not choice_only:
        measure_polarity(Path(data), correct)
    external = cases["set"].isin(["knee_india", "covid_cohen"])
    measure_changes(cases[external & (cases["choice"] == choice_only)].iloc[::2], correct, recognise)

    for side in (224, 2500):
        film, start = torch.rand(1, side, side), time.process_time()
        for _ in range(20):
            recognise(film)
        print(f"{side} pixels: {(time.process_time() - start) * 50:.1f} ms of CPU a call")


if __name__ == "__main__":
    fire.Fire(main)

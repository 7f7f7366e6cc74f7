"""How well fingerprints find copies of a film. DATA is a folder of cohorts, each with a ``manifest.csv``.

python benchmarks/copies.py misses DATA      altered copies of sampled films, prepared as a run prepares them
python benchmarks/copies.py links DATA       links between different ids, among all films of each cohort
python benchmarks/copies.py phantoms N SIZE  links among N different phantom chests, and the time of the search
python benchmarks/copies.py shipped DATA     write the fingerprints of the knees that the shipped grader learnt from
"""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from monai_temporal.cohort.copies import same_patients
from monai_temporal.data.fingerprints import copies, fingerprint, save_fingerprints
from monai_temporal.data.phantom import draw_chest
from monai_temporal.transforms import PrepareFilm
from monai_temporal.utils.errors import UnusableImageError
from monai_temporal.utils.files import shipped_bundle

CHESTS = ("chest_nih", "covid_ralo", "covid_cohen", "covid_hannover", "lungs_paediatric")
KNEES = ("knee_oai", "knee_india", "knee_whole")
SAMPLE = 50


def halved(film: Image.Image) -> Image.Image:
    return film.resize((film.width // 2, film.height // 2), Image.Resampling.LANCZOS)


def with_gamma(film: Image.Image, gamma: float) -> Image.Image:
    return film.point(lambda level: 255 * (level / 255) ** gamma)


def clipped(film: Image.Image, percent: float) -> Image.Image:
    low, high = np.percentile(film, [percent, 100 - percent])
    return film.point(lambda level: 255 * np.clip((level - low) / (high - low), 0, 1))


CHANGES = {  # what is done to the picture, and the JPEG quality that it is saved with; None is PNG
    "JPEG 90": (lambda film: film, 90),
    "JPEG 75": (lambda film: film, 75),
    "JPEG 40": (lambda film: film, 40),
    "half size": (halved, None),
    "gamma 0.5": (lambda film: with_gamma(film, 0.5), None),
    "gamma 2": (lambda film: with_gamma(film, 2), None),
    "10% clipped at each end": (lambda film: clipped(film, 10), None),
    "half size, gamma 0.7, JPEG 90": (lambda film: with_gamma(halved(film), 0.7), 90),
}


def preparer(cohort: str, *, locate: bool) -> PrepareFilm:
    """The lung segmenter has no effect on a fingerprint, but the joint localiser has."""
    knee = cohort in KNEES
    switches = {"polarity": False, "film_check": False, "find_anatomy": knee and locate}
    return PrepareFilm("knee" if knee else "chest", exact=True, **switches)


def fingerprints(prepare: PrepareFilm, path: Path) -> list[str]:
    """Those of a film's views, and of the whole film where it shows more."""
    try:
        film = prepare({"image": str(path)})
    except UnusableImageError:
        return []
    return list(filter(None, [film.fingerprint, *(fingerprint(view.pixels) for view in film.views)]))


def misses(data: Path) -> None:
    found = []
    for cohort in ("chest_nih", "covid_ralo", *KNEES):
        prepare = preparer(cohort, locate=True)
        for name in pd.read_csv(data / cohort / "manifest.csv")["image"].sample(SAMPLE, random_state=0):
            original = fingerprints(prepare, data / cohort / name)
            film = Image.open(data / cohort / name).convert("L")
            for change, (alter, quality) in CHANGES.items():
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, "copy.jpg" if quality else "copy.png")
                    alter(film).save(path, quality=quality, compress_level=1)
                    copy = fingerprints(prepare, path)
                if original and copy:
                    found.append({"cohort": cohort, "change": change, "missed": not len(copies(original, copy))})
    counts = pd.DataFrame(found).groupby(["change", "cohort"], sort=False)["missed"]
    print(counts.agg(lambda missed: f"{missed.sum()} of {len(missed)}").unstack().to_string())


def links(data: Path) -> None:
    for cohort in (*CHESTS, *KNEES):
        prepare = preparer(cohort, locate=cohort != "knee_oai")  # its films are crops already
        rows = pd.read_csv(data / cohort / "manifest.csv", dtype=str)
        rows["fingerprint"] = [fingerprints(prepare, data / cohort / name) for name in rows["image"]]
        rows = rows.explode("fingerprint").dropna(subset="fingerprint")
        pairs = copies(rows["fingerprint"], rows["fingerprint"])
        pairs = pairs[pairs[:, 0] < pairs[:, 1]]
        ids = rows["patient_id"].to_numpy()[pairs]
        across = sorted(set(map(tuple, rows["image"].to_numpy()[pairs[ids[:, 0] != ids[:, 1]]])))
        print(f"{cohort}: {rows['image'].nunique()} films, {len(across)} linked pairs under two ids")
        for names in across:
            print("   ", *names)


def phantoms(count: int, size: int) -> None:
    films = (draw_chest(patient, severity=0.2, size=size).pixels for patient in range(count))
    found = [fingerprint(np.rint(255 * film).astype(np.uint8)) for film in films]
    start = time.process_time()
    patients = same_patients(pd.DataFrame({"patient_id": range(count), "fingerprint": found}))
    print(f"{count} patients: {count - patients.nunique()} joined, in {time.process_time() - start:.1f} s of CPU")


def shipped(data: Path) -> None:
    """Each knee as the whole crop, and as a run prepares it: the localiser trims about one crop in a hundred."""
    preparers = [PrepareFilm("knee", film_check=False, find_anatomy=locate) for locate in (False, True)]
    names = pd.read_csv(data / "knee_oai" / "manifest.csv").query("split != 'test'")["image"]
    found = [one for name in names for prepare in preparers for one in fingerprints(prepare, data / "knee_oai" / name)]
    save_fingerprints(found, shipped_bundle("knee_kl_classification") / "models" / "fingerprints.npy")
    print(f"{len(set(found))} fingerprints of {len(names)} knees")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["misses", data]:
            misses(Path(data))
        case ["links", data]:
            links(Path(data))
        case ["phantoms", count, size]:
            phantoms(int(count), int(size))
        case ["shipped", data]:
            shipped(Path(data))
        case _:
            raise SystemExit(__doc__)

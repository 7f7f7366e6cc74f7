"""The cost of predicting an archive. It needs Linux.

    python benchmarks/archive.py growth --films 1000,10000,100000    # time and memory as the archive grows
    python benchmarks/archive.py bundles                             # a film's cost with each shipped bundle

Each figure is of a whole ``monai-temporal predict`` in a process of its own. Memory is its peak resident size.
"""

from __future__ import annotations

import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import fire
import numpy as np
import pandas as pd
from monai.utils import ensure_tuple
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset

import monai_temporal as mt
from monai_temporal.data import Phantom
from monai_temporal.data.phantom import draw_chest, draw_knee

SIDE = 32
VISITS = 4
DRAWINGS = 8
TINY = {
    "preset": "smoke",
    "folds": 2,
    "preparation": {"size": SIDE, "polarity": False, "film_check": False, "find_anatomy": False},
    "encoder": {"size": [SIDE, SIDE]},
}
SHIPPED = {"covid_severity_scoring": draw_chest, "knee_kl_classification": draw_knee, "lung_segmentation": draw_chest}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output_mb: float


def growth(films: int | Sequence[int] = (1_000, 10_000, 100_000), device: str = "cpu") -> None:
    """A tiny network on small films, so that what is measured is all the rest. Each is also run a second time.

    Args:
        films: the sizes of the archives.
        device: where the network runs.
    """
    with tempfile.TemporaryDirectory() as scratch:
        cohort = Phantom(patients=60, visits=(2, 3), size=SIDE).write(Path(scratch, "cohort"))
        bundle = mt.train("covid_outcome_classification", cohort, Path(scratch, "run"), **TINY).folder / "bundle"
        drawings = sorted(cohort.parent.glob("images/*.png"))
        print("| Films | Given as | Seconds | CPU seconds | Peak memory | Output | Repeated: seconds, memory |")
        print("| --- " * 7 + "|")
        for count in ensure_tuple(films):
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                paths = _copies(drawings, Path(folder, "films"), count)
                table = _table_of_visits(paths, Path(folder, "visits.csv"))
                for name, source in {"a folder": paths[0].parent, "a table of visits": table}.items():
                    first = _cost(bundle, source, Path(folder, name), device=device)
                    again = _cost(bundle, source, Path(folder, name), device=device)
                    print(
                        f"| {count:,} | {name} | {first.seconds:.0f} | {first.cpu_seconds:.0f} "
                        f"| {first.peak_mb:.0f} MB | {first.output_mb:.0f} MB "
                        f"| {again.seconds:.0f}, {again.peak_mb:.0f} MB |",
                        flush=True,
                    )


def bundles(films: int = 416, side: int = 2500, device: str = "cpu") -> None:
    """Each shipped bundle on uncompressed 12-bit DICOM. The cost of a run on 16 films is taken off, as the start's.

    Args:
        films: how many are predicted. More than 16.
        side: their width and height, in pixels.
        device: where the networks run.
    """
    print("| Bundle | Seconds a film | CPU seconds a film | Hours for a million | Output for a million | Peak memory |")
    print("| --- " * 6 + "|")
    for bundle, draw in SHIPPED.items():
        with tempfile.TemporaryDirectory() as scratch:
            drawings = [Path(scratch, f"{seed}.dcm") for seed in range(DRAWINGS)]
            for seed, path in enumerate(drawings):
                _write_dicom(draw(seed, size=500).pixels, side, path)
            costs = []
            for count in (16, films):
                paths = _copies(drawings, Path(scratch, f"films{count}"), count)
                costs.append(_cost(bundle, paths[0].parent, Path(scratch, f"out{count}"), device=device))
            each = Cost(*np.subtract(costs[1], costs[0]) / (films - 16))
            print(
                f"| `{bundle}` | {each.seconds:.3f} | {each.cpu_seconds:.3f} | {each.seconds * 1e6 / 3600:.1f} "
                f"| {each.output_mb * 1e3:.1f} GB | {costs[1].peak_mb:.0f} MB |",
                flush=True,
            )


def _cost(bundle: str | Path, source: Path, output: Path, **options: Any) -> Cost:
    flags = [f"--{name}={value}" for name, value in (options | {"output_dir": output}).items()]
    words = [sys.executable, "-m", "monai_temporal.apps.cli", "predict", str(bundle), str(source), *flags]
    peak_kb = 0
    start = time.perf_counter()
    cpu_before = sum(os.times()[2:4])
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(words, stderr=log) as process:
        while process.poll() is None:  # the usage that wait4 gives would count this process's memory too
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = max([peak_kb, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.05)
        log.seek(0)
        if process.returncode:
            raise SystemExit(log.read())
    seconds = time.perf_counter() - start
    if pd.read_csv(output / "predictions.csv", usecols=["error"])["error"].notna().any():
        raise SystemExit("some films were refused, so the time means nothing")
    size = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
    return Cost(seconds, sum(os.times()[2:4]) - cpu_before, peak_kb / 1024, size / 1e6)


def _copies(drawings: Sequence[Path], folder: Path, count: int) -> list[Path]:
    """Films under names of their own. They are links, so as to fill no disk."""
    folder.mkdir()
    paths = [folder / f"{number:07d}{drawings[0].suffix}" for number in range(count)]
    for path, drawing in zip(paths, itertools.cycle(drawings), strict=False):
        path.symlink_to(drawing)
    return paths


def _table_of_visits(paths: Sequence[Path], table: Path) -> Path:
    """In order of date, as an archive would list them, so that a patient's films lie far apart."""
    visits, patients = np.divmod(np.arange(len(paths)), len(paths) // VISITS)
    pd.DataFrame({"image": paths, "patient_id": patients, "day": 2 * visits}).to_csv(table, index=False)
    return table


def _write_dicom(drawing: np.ndarray, side: int, path: Path) -> None:
    enlarged = np.asarray(Image.fromarray(drawing.astype(np.float32)).resize((side, side)))
    pixels = 4095 * enlarged + np.random.default_rng(0).normal(0, 12, (side, side))
    film = Dataset()
    film.update({"SOPClassUID": uid.ComputedRadiographyImageStorage, "Modality": "CR"})
    film.set_pixel_data(pixels.clip(0, 4095).astype(np.uint16), "MONOCHROME2", 12)
    film.save_as(path, enforce_file_format=True)


if __name__ == "__main__":
    fire.Fire({"growth": growth, "bundles": bundles})

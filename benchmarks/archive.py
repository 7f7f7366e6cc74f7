"""The cost of predicting an archive. It needs Linux.

    python benchmarks/archive.py growth --films 1000,10000,100000    # time and memory as the archive grows
    python benchmarks/archive.py bundles                             # a film's cost with each shipped bundle

Each figure is of a whole ``monai-temporal predict`` in a process of its own. Memory is its peak resident size.
"""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import fire
import numpy as np
import pandas as pd
from monai.utils import ensure_tuple
from speed_commands import Job
from speed_inputs import Inputs

import monai_temporal as mt
from monai_temporal.data import Phantom

SIDE = 32
VISITS = 4
TINY = {
    "preset": "smoke",
    "folds": 2,
    "preparation": {"size": SIDE, "polarity": False, "film_check": False, "find_anatomy": False},
    "encoder": {"size": [SIDE, SIDE]},
}
SHIPPED = {"covid_severity_scoring": "chest", "knee_kl_classification": "knee", "lung_segmentation": "chest"}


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


def bundles(films: int = 316, device: str = "cpu") -> None:
    """Each shipped bundle on uncompressed 12-bit DICOM. The cost of a run on 16 films is taken off, as the start's.

    Args:
        films: how many are predicted. More than 16.
        device: where the networks run.
    """
    print("| Bundle | Seconds a film | CPU seconds a film | Hours for a million | Output for a million | Peak memory |")
    print("| --- " * 6 + "|")
    for bundle, anatomy in SHIPPED.items():
        with tempfile.TemporaryDirectory() as scratch:
            inputs = Inputs(Path(scratch), seed=0)
            costs = []
            for count in (16, films):
                folder = inputs.dicom(anatomy, count, compressed=False)
                costs.append(_cost(bundle, folder, Path(scratch, f"out{count}"), device=device))
            each = Cost(*np.subtract(costs[1], costs[0]) / (films - 16))
            print(
                f"| `{bundle}` | {each.seconds:.3f} | {each.cpu_seconds:.3f} | {each.seconds * 1e6 / 3600:.1f} "
                f"| {each.output_mb * 1e3:.1f} GB | {costs[1].peak_mb:.0f} MB |",
                flush=True,
            )


def _cost(bundle: str | Path, source: Path, output: Path, **options: Any) -> Cost:
    cost = Job("predict", bundle, source, options).run("command", output)
    size = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
    return Cost(*cost, output_mb=size / 1e6)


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


if __name__ == "__main__":
    fire.Fire({"growth": growth, "bundles": bundles})

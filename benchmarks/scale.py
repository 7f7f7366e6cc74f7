"""Time and memory of a whole run as the cohort grows: ``python benchmarks/scale.py [IMAGES ...]``. It needs Linux.

The chest bundle's smoke preset runs on small phantoms with supplied masks, so that what is measured is the pipeline
and not the networks. Every stage makes one pass over its data. Memory leaves out mapped files.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from monai_temporal.data import Phantom
from monai_temporal.utils.files import shipped_bundle

CHEST = shipped_bundle("covid_outcome_classification")
SIDE = 32
VISITS = 4
SETTINGS = {
    "preset": "smoke",
    "folds": 2,
    "preparation#size": SIDE,
    "encoder#size": f"{SIDE},{SIDE}",
    **{f"preparation#{check}": False for check in ("polarity", "film_check", "find_anatomy")},
    **{f"{stage}#epochs": 1 for stage in ("temporal", "recalibration")},
    **{f"{stage}#batch_size": 128 for stage in ("temporal", "recalibration")},
    "recalibration#inner_folds": 2,
}


def measure(images: int, folder: Path) -> str:
    manifest = Phantom(patients=images // VISITS, visits=(VISITS, VISITS), size=SIDE).write(folder)
    options = {"bundle_root": CHEST, "config_file": CHEST / "configs/pipeline.yaml", "manifest": manifest} | SETTINGS
    words = [f"--{name}={value}" for name, value in (options | {"output_dir": folder / "run"}).items()]
    start = sum(os.times()[2:4])
    peak = 0
    with subprocess.Popen([sys.executable, "-m", "monai.bundle", "run", *words], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, sum(map(int, found)))
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit("the run failed")
    return f"{images} images: {sum(os.times()[2:4]) - start:.0f} s of CPU, {peak / 1024:.0f} MB"


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (1_000, 10_000, 100_000)):
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(count, Path(scratch)), flush=True)

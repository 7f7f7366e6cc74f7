"""Time whole commands: the product beside its rivals, and each feature through each way in.

    python benchmarks/speed.py ratios --json ratios.json
    python benchmarks/speed.py features --json features.json

Run it on an idle machine, in a checkout with its history. `ratios` downloads the models that the release trains with,
needs `pip install torchxrayvision`, and draws 22 GB of films. `python benchmarks/label.py` times MONAI Label.
"""

from __future__ import annotations

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speed_commands import WAYS, measure
from speed_features import SIZES, feature_rows
from speed_inputs import Inputs
from speed_ratios import COMPARISONS, Ratios

from monai_temporal.reporting.figures import versions
from monai_temporal.utils.files import write_json
from monai_temporal.utils.hardware import pick_device


def rows(options: argparse.Namespace, scratch: Path) -> Iterator[dict[str, Any]]:
    device = pick_device(options.device)
    inputs = Inputs((options.inputs or scratch).resolve(), options.seed)
    inputs.folder.mkdir(parents=True, exist_ok=True)
    cores = len(os.sched_getaffinity(0))
    yield versions(device) | {"cores": cores, "import monai": round(measure(["-c", "import monai"]).seconds, 1)}
    if options.part == "features":
        yield from feature_rows(inputs, scratch, device, sizes=options.sizes, ways=options.ways, only=options.only)
        return
    ratios = Ratios(inputs, scratch, device, options.scale)
    for name in options.comparisons:
        yield from getattr(ratios, name)()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("ratios", "features"))
    parser.add_argument("--json", type=Path, help="where to write the figures")
    parser.add_argument("--device", default="auto", help="cpu, cuda or cuda:N")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the drawn films for the next run")
    parser.add_argument("--seed", type=int, default=0, help="another one draws other films")
    parser.add_argument("--comparisons", nargs="+", choices=COMPARISONS, default=COMPARISONS, help="of the ratios")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the ratios' numbers of films")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES, help="of the features' inputs")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS, help="by which the features are reached")
    parser.add_argument("--only", default="", help="time only the features whose names hold these words")
    options = parser.parse_args()
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        for row in rows(options, Path(scratch)):
            print(json.dumps(row), flush=True)
            found.append(row)
            if options.json:
                write_json(options.json, found)


if __name__ == "__main__":
    main()

"""The product beside a stock MONAI script and the bare network, with the sides taking turns.

    python benchmarks/speed.py --json speed.json

Run it on an idle machine. It downloads ResNet-18 and DINOv2-small, and takes about a quarter of an hour on two cores.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from speed_commands import KNEE, ablation_seconds, prediction_rates, start_seconds
from speed_training import training_rates

from monai_temporal.reporting.figures import versions
from monai_temporal.utils.hardware import fast_dtype, pick_device

PARTS = ("train", "predict", "ablation", "start")


def measure(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    device = pick_device(options.device)
    found: dict[str, Any] = {"versions": versions(device), "precision": str(fast_dtype(device))}
    if "train" in options.parts:
        rates = training_rates(folder, options.encoder, device, batch=options.batch_size, steps=options.steps, rounds=3)
        found |= {f"train_vs_{side}": rates["product"] / rates[side] for side in ("bare", "stock", "stock_cached")}
        found["train_images_per_second"] = rates
    if "predict" in options.parts:
        rates = prediction_rates(folder, options.bundle, device, films=200)
        found["predict_vs_stock"] = rates["product"] / rates["stock"]
        found["python_predict_vs_stock"] = rates["python"] / rates["stock"]
        found["predict_films_per_second"] = rates
    if "ablation" in options.parts:
        times = ablation_seconds(folder, device)
        found |= {"ablation_vs_single": times["ten"] / times["one"], "ablation_seconds": times}
    if "start" in options.parts:
        times = start_seconds(folder)
        found["cold_start_vs_import"] = times["grade_one"] / times["import_monai"]
        found["start_seconds"] = times
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", type=Path, help="where to write the figures")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--encoder", default="microsoft/resnet-18", help="the network to train")
    parser.add_argument("--bundle", type=Path, default=KNEE, help="the trained knee bundle to predict with")
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--steps", type=int, default=6, help="timed training steps in each turn")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        text = json.dumps(measure(options, Path(folder)), indent=2)
    print(text)
    if options.json:
        options.json.write_text(text + "\n")


if __name__ == "__main__":
    main()

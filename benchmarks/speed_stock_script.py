"""Prediction as MONAI's tutorials would write it: ``python speed_stock_script.py NETWORK FOLDER DEVICE``.

NETWORK is a whole pickled module, which the benchmark has just saved. The script finds no joint and checks no film.
"""

from __future__ import annotations

import sys
from pathlib import Path

import torch
from monai import transforms
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator


def main(network_file: str, folder: str, device_name: str) -> None:
    device = torch.device(device_name)
    network = torch.load(network_file, weights_only=False).to(device)
    steps = [
        transforms.LoadImaged("image", ensure_channel_first=True),
        transforms.Lambdad("image", lambda image: image.reshape(image.shape[:3])),  # ITK reads a film as one slice
        transforms.ScaleIntensityd("image"),
        transforms.Resized("image", (224, 224)),
    ]
    films = Dataset([{"image": str(path)} for path in sorted(Path(folder).iterdir())], transforms.Compose(steps))
    loader = DataLoader(films, batch_size=16, num_workers=min(torch.get_num_threads(), 8))
    SupervisedEvaluator(device, loader, network, amp=device.type == "cuda").run()


if __name__ == "__main__":
    main(*sys.argv[1:])

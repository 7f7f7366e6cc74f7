"""Scores from torchxrayvision's reader and DenseNet-121: ``python speed_torchxrayvision_script.py FOLDER DEVICE``.

The weights are random, which costs the same and needs no download. It finds no lungs and checks no film.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import torch
import torchxrayvision as xrv
from torch.utils.data import DataLoader


def read_batch(paths: list[Path]) -> torch.Tensor:
    crop = xrv.datasets.XRayCenterCrop()
    resize = xrv.datasets.XRayResizer(224)
    films = [resize(crop(xrv.utils.read_xray_dcm(path)[None])) for path in paths]
    return torch.from_numpy(np.stack(films))


@torch.no_grad()
def main(folder: str, device: str) -> None:
    network = xrv.models.DenseNet().to(device).eval()
    workers = min(torch.get_num_threads(), 8)
    loader = DataLoader(sorted(Path(folder).iterdir()), batch_size=16, num_workers=workers, collate_fn=read_batch)
    scores = [network(films.to(device)).cpu() for films in loader]
    print(torch.cat(scores).shape)


if __name__ == "__main__":
    main(*sys.argv[1:])

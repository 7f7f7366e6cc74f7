"""Films and label maps as files of one geometry, so that a viewer lays them over each other."""

from __future__ import annotations

from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import torch
from torch.nn import functional as F

from monai_temporal.data.readers import read_radiograph
from monai_temporal.utils.files import atomic_path, file_digest


def write_slice(pixels: np.ndarray, path: Path) -> None:
    """Write a picture as the axial slice that a viewer shows in the same way.

    Args:
        pixels: upright, (H, W).
        path: the NIfTI file.
    """
    with atomic_path(path) as partial:
        nib.save(nib.Nifti1Image(pixels.T[..., None], np.diag([-1.0, -1.0, 1.0, 1.0])), partial)


def write_nrrd_slice(pixels: np.ndarray, path: Path) -> None:
    """As :func:`write_slice`, but as the uncompressed NRRD file that OHIF asks for.

    Args:
        pixels: upright, (H, W).
        path: the NRRD file.
    """
    header = {"space": "left-posterior-superior", "space directions": np.eye(3), "space origin": np.zeros(3)}
    nrrd.write(str(path), pixels.T[..., None], header | {"encoding": "raw"})


def film_volume(image: str, folder: Path) -> Path:
    """The film as it is meant to be seen, with none of its header's text.

    Args:
        image: the film's path.
        folder: keeps the NIfTI file, whose path is returned.
    """
    path = folder / f"{file_digest(image)[:24]}.nii.gz"
    if not path.exists():
        film = read_radiograph(image)
        pixels = F.interpolate(torch.from_numpy(film.pixels)[None, None], film.source_shape, mode="bilinear")[0, 0]
        write_slice(np.rint(4095 * pixels.numpy()).astype(np.uint16), path)
    return path

"""The drawn films and tables on which speed is measured. Each is drawn when it is first asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset

from monai_temporal.data import Phantom
from monai_temporal.data.phantom import draw_chest, draw_knee
from monai_temporal.utils.output_folder import new_folder

ROWS = 2500
COLUMNS = 2000
"""Of a full-size film."""
_SOURCES = 8
"""Films to predict are links to so many files, since JPEG 2000 is slow to write. Each side decodes every link."""


@dataclass(frozen=True)
class Inputs:
    """Draws into a `folder`, and finds there what an earlier run drew with the same `seed`."""

    folder: Path
    seed: int

    def knee_crops(self, films: int) -> Path:
        """A folder of joint crops, as PNG files of 224 pixels."""

        def draw(folder: Path) -> None:
            for number in range(films):
                pixels = draw_knee(self._patient(number), severity=number % 5, size=224).pixels
                Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).save(folder / f"{number}.png")

        return self._drawn(f"crops_{films}", draw)

    def dicom(self, anatomy: str, films: int, *, compressed: bool, distinct: bool = False) -> Path:
        """A folder of full-size 12-bit films of a ``chest`` or a ``knee``, each of one patient.

        Args:
            anatomy: what they show.
            films: how many.
            compressed: make every second one a lossless JPEG 2000.
            distinct: no film is a copy of another, which ``check`` would look into.
        """

        def draw(folder: Path) -> None:
            for number in range(films):
                path = folder / f"{number}.dcm"
                if distinct or number < _SOURCES:
                    self._write_dicom(path, anatomy, number, compressed=compressed and number % 2 == 1)
                else:
                    path.hardlink_to(folder / f"{number % _SOURCES}.dcm")

        return self._drawn(f"dicom_{anatomy}_{films}_{compressed}_{distinct}", draw)

    def chests(self, patients: int, visits: tuple[int, int] = (1, 4), *, new: bool = False) -> Path:
        """A table of films of 224 pixels, with a label for every task. `new` patients are in no other table."""
        phantom = Phantom(patients=patients, visits=visits, events=True, size=224, seed=2 * self.seed + new)
        if visits[0] == visits[1]:  # an event would end the series
            phantom = Phantom(patients=patients, visits=visits, size=224, seed=phantom.seed)
        return self._drawn(f"chests_{patients}_{visits[1]}_{new}", partial(_write_chests, phantom)) / "manifest.csv"

    def knees(self, patients: int) -> Path:
        """A table of both knees' crops, with their grades."""
        phantom = Phantom(kind="knee", patients=patients, visits=(1, 1), size=224, seed=self.seed)
        return self._drawn(f"knees_{patients}", phantom.write) / "manifest.csv"

    def _drawn(self, name: str, draw: Callable[[Path], object]) -> Path:
        folder = self.folder / f"{name}_seed_{self.seed}"
        if not folder.exists():
            with new_folder(folder) as staging:
                draw(staging)
        return folder

    def _patient(self, number: int) -> int:
        return self.seed * 10**6 + number

    def _write_dicom(self, path: Path, anatomy: str, number: int, *, compressed: bool) -> None:
        if anatomy == "chest":
            drawn = draw_chest(self._patient(number), severity=number % 5 / 5, size=256).pixels
        else:
            drawn = draw_knee(self._patient(number), severity=number % 5, framing="leg", size=256).pixels
        rows = round(min(len(drawn), drawn.shape[1] * ROWS / COLUMNS))
        top = (len(drawn) - rows) // 2
        picture = Image.fromarray(4000 * drawn[top : top + rows].astype(np.float32))
        pixels = np.asarray(picture.resize((COLUMNS, ROWS), Image.Resampling.BILINEAR)) + _detector_noise()
        film = Dataset()
        film.update({"SOPClassUID": uid.ComputedRadiographyImageStorage, "Modality": "CR", "PatientID": str(number)})
        film.update({"WindowCenter": 2048, "WindowWidth": 4096})
        film.set_pixel_data(pixels.clip(0, 4095).astype(np.uint16), "MONOCHROME2", 12)
        if compressed:
            film.compress(uid.JPEG2000Lossless)
        film.save_as(path, enforce_file_format=True)


@cache
def _detector_noise() -> np.ndarray:
    return 12 * np.random.default_rng(0).standard_normal((ROWS, COLUMNS), np.float32)


def _write_chests(phantom: Phantom, folder: Path) -> None:
    """Without the lung masks, which a hospital's table doesn't have."""
    manifest = phantom.write(folder)
    table = pd.read_csv(manifest).drop(columns="mask")
    table["extent_score"] = (8 * table["severity"]).round(1)
    table["grade"] = pd.cut(table["severity"], [-1, 0.25, 0.5, 2], labels=False)
    table["pattern"] = table["grade"].map({0: "clear", 1: "basal", 2: "diffuse"})
    table.to_csv(manifest, index=False)

"""Phantom cohorts whose disease follows a known process.

Each patient has a hidden rate of progression, drawn from a standard normal.

Chest: consolidation starts at a level that says nothing about the rate, and rises by ``0.03 + 0.02 * rate`` of the
lungs' height a day. The first film shows the rate only as a haze on the lungs' rim, among scars, build, pose and
exposure. The label is whether the rate, blurred by noise, is above 0.3.

Knee: each knee starts at a severity from 0 to 4 and gains ``0.3 * exp(0.5 * rate)`` a year. Its grade is its severity,
rounded.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from PIL import Image

from monai_temporal.data.phantom.chest import draw_chest
from monai_temporal.data.phantom.knee import draw_knee
from monai_temporal.utils.files import StrPath

Row = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Phantom:
    """A recipe for a cohort, which `write` draws.

    Args:
        kind: chest films with lung masks and a `ventilation` label, or knee crops with a `kl_grade`.
        patients: how many have labels.
        unlabelled: further patients, who have none.
        visits: the fewest and the most visits of a patient.
        cue: for chests, the haze for each unit of rate.
        label_noise: for chests, the spread of the noise that blurs the rate before it becomes a label.
        informative: False draws each later visit's severity afresh, so that a series says nothing about the rate.
        size: each film's side in pixels.
        seed: another seed gives other patients, under other names.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     manifest = Phantom(kind="knee", patients=2, visits=(1, 1), size=32).write(folder)
        ...     pd.read_csv(manifest)["side"].tolist()
        ['R', 'L', 'R', 'L']
    """

    kind: Literal["chest", "knee"] = "chest"
    patients: int = 100
    unlabelled: int = 0
    visits: tuple[int, int] = (1, 4)
    cue: float = 0.05
    label_noise: float = 0.3
    informative: bool = True
    size: int = 128
    seed: int = 0

    def write(self, folder: StrPath) -> Path:
        """Write the films, the lung masks and ``manifest.csv``. Its `rate` and `severity` columns hold the truth.

        Args:
            folder: where they go. It is made if need be.

        Returns:
            The manifest's path.
        """
        folder = Path(folder)
        (folder / "images").mkdir(parents=True, exist_ok=True)
        rows: list[Row] = []
        for index in range(self.patients + self.unlabelled):
            rows.extend(self._patient(index, folder))
        manifest = folder / "manifest.csv"
        pd.DataFrame(rows).to_csv(manifest, index=False)
        return manifest

    def _patient(self, index: int, folder: Path) -> Iterator[Row]:
        """Write one patient's films, and give their rows."""
        rng = np.random.default_rng([self.seed, index])
        name = f"P{self.seed}-{index:04d}"
        body = int(rng.integers(2**31))
        rate = rng.standard_normal()
        common = {
            "patient_id": name,
            "sex": rng.choice(["F", "M"]),
            "age": rng.integers(30, 90),
            "rate": round(rate, 3),
        }
        later_visits = rng.integers(self.visits[0] - 1, self.visits[1])
        gaps = rng.integers(2, 6, size=later_visits)
        times = [0, *gaps.cumsum().tolist()]
        if self.kind == "chest":
            target = "ventilation"
            films = self._chests(body, rate, times, rng)
        else:
            target = "kl_grade"
            films = self._knees(body, rate, times, rng)
        for number, (row, pixels, mask) in enumerate(films):
            files = {"image": f"images/{name}_{number}.png"}
            picture = Image.fromarray(np.rint(pixels * 255).astype(np.uint8))
            picture.save(folder / files["image"], compress_level=1)
            if mask is not None:
                files["mask"] = f"masks/{name}_{number}.png"
                (folder / "masks").mkdir(exist_ok=True)
                Image.fromarray(mask).save(folder / files["mask"])
            if index >= self.patients:
                row[target] = ""
            yield files | common | row

    def _chests(
        self, body: int, rate: float, days: list[int], rng: np.random.Generator
    ) -> Iterator[tuple[Row, np.ndarray, np.ndarray | None]]:
        start = rng.uniform(0.05, 0.3)
        label = int(rate + self.label_noise * rng.standard_normal() > 0.3)
        for visit, day in enumerate(days):
            shown = rate
            if visit > 0 and not self.informative:
                shown = rng.standard_normal()
            severity = float(np.clip(start + (0.03 + 0.02 * shown) * day, 0, 1))
            film = draw_chest(body, visit, severity=severity, haze=self.cue * (shown + 1.5), size=self.size)
            yield {"day": day, "ventilation": label, "severity": round(severity, 3)}, film.pixels, film.mask

    def _knees(
        self, body: int, rate: float, steps: list[int], rng: np.random.Generator
    ) -> Iterator[tuple[Row, np.ndarray, np.ndarray | None]]:
        for side in "RL":
            start = rng.uniform(-0.5, 3.8)
            for visit, step in enumerate(steps):
                grown = start + 0.1 * np.exp(0.5 * rate) * step
                if visit > 0 and not self.informative:
                    grown = rng.uniform(0, 4)
                severity = float(np.clip(grown, 0, 4))
                film = draw_knee(body, visit, severity=severity, side=side, size=self.size)
                row = {"side": side, "month": 4 * step, "kl_grade": round(severity), "severity": round(severity, 3)}
                yield row, film.pixels, None

"""The registration figures in docs/anatomy.md.

python benchmarks/registration.py DATA [--only motion|visits]

DATA holds covid_hannover and chest_nih.
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from monai_temporal.data.readers import read_radiograph
from monai_temporal.data.tables import read_manifest
from monai_temporal.metrics.dice import lung_dice
from monai_temporal.transforms.lungs import SegmentLungs
from monai_temporal.transforms.registration import RegisterVisits

SIDE = 256


def film(path):
    pixels = torch.from_numpy(read_radiograph(path).pixels)[None, None]
    return torch.nn.functional.interpolate(pixels, (SIDE, SIDE), mode="bilinear", antialias=True)[0]


def known_motion(paths, kind):
    """Each film is moved by the full 10 degrees, 10% shift on both axes and (affine) 10% scale, and exposed anew."""
    generator, register, errors, seconds = np.random.default_rng(0), RegisterVisits(kind), [], []
    points = np.stack([*np.meshgrid(*[np.linspace(-1, 1, 17)] * 2), np.ones((17, 17))]).reshape(3, -1)
    for path in paths:
        turn, zoom, x, y = generator.choice([-1, 1], 4) * [np.radians(10), 0.1 * (kind == "affine"), 0.2, 0.2]
        linear = (1 + zoom) * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        first, back, centre = film(path), np.linalg.inv(linear)[::-1, ::-1], np.full(2, (SIDE - 1) / 2)
        moved = ndimage.affine_transform(
            first[0], back, centre - back @ (centre + np.array([y, x]) * SIDE / 2), order=1
        )
        later = torch.from_numpy(moved ** generator.uniform(0.7, 1.4) + generator.normal(0, 0.01, moved.shape))[None]
        start = time.process_time()
        found = register.estimate(first, later)
        seconds.append(time.process_time() - start)
        if found is not None:
            errors.append(np.linalg.norm((found - np.column_stack([linear, [x, y]])) @ points, axis=0).max() * SIDE / 2)
    print(
        f"{kind}: {np.sum(np.array(errors) <= 2)} of {len(paths)} within 2 pixels, {len(paths) - len(errors)} refused; "
        f"error at the worst point: median {np.median(errors):.2f}, largest {max(errors):.2f} pixels; "
        f"seconds: median {np.median(seconds):.2f}, longest {max(seconds):.2f}"
    )


def successive_visits(rows):
    """The overlap of the segmenter's masks on each two successive days, the later film registered to the earlier."""
    segment, scores, failed = SegmentLungs(), {"none": [], "rigid": [], "affine": []}, {"rigid": 0, "affine": 0}
    for _, visits in rows.drop_duplicates(["patient_id", "time"]).sort_values("time").groupby("patient_id"):
        films = [film(path) for path in visits.image] if len(visits) > 1 else []
        for pair in pairwise((image, segment(image)) for image in films):
            images, labels = (torch.stack(part) for part in zip(*pair, strict=True))
            scores["none"].append(dice(*labels))
            for kind in failed:
                registered = RegisterVisits(kind)(images, labels)
                scores[kind].append(dice(*registered.labels))
                failed[kind] += int(not registered.succeeded[1])
    for kind, values in scores.items():
        worse = np.sum(np.subtract(values, scores["none"]) < -0.02)
        print(
            f"{kind:7} {len(values)} pairs: mean Dice {np.mean(values):.3f}, median {np.median(values):.3f}, fifth "
            f"percentile {np.quantile(values, 0.05):.3f}; {failed.get(kind, 0)} refused, {worse} worse by over 0.02"
        )


def dice(one, other):
    return lung_dice(one, other).item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["motion", "visits"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    hannover, nih = (
        read_manifest(options.data / name / "manifest.csv").rows for name in ("covid_hannover", "chest_nih")
    )
    paths = [*hannover.image[8::10], *nih.image[70::137]]  # none of the films that the search was tuned on
    RegisterVisits().estimate(film(paths[0]), film(paths[0]))  # loads ITK
    if options.only != "visits":
        for kind in ("rigid", "affine"):
            known_motion(paths, kind)
    if options.only != "motion":
        successive_visits(hannover)


if __name__ == "__main__":
    main()

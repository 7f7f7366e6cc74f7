"""Training batches for the joint localiser and the film check, made from small copies of real films and drawings."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image

from monai_temporal.data.batches import Batch
from monai_temporal.data.phantom import draw_chest, draw_knee
from monai_temporal.data.phantom.knee import Framing
from monai_temporal.training.synthetic.exposure import (
    add_borders,
    add_clutter,
    chance,
    expose,
    log_uniform,
    pick,
    reframe,
    uniform,
)
from monai_temporal.training.synthetic.legs import NO_JOINT, draw_legs, film_boxes, window_boxes
from monai_temporal.training.synthetic.pictures import draw_markers, draw_other, draw_pool
from monai_temporal.utils.files import StrPath

SIZE = 64
PHANTOM_PATIENTS = range(1_000_000, 1_000_200)
"""Far from the numbers that the demo, the tests and the benchmarks draw."""


def _shrink(pictures: Iterable[Image.Image], size: int) -> torch.Tensor:
    small = [np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR).convert("L")) for picture in pictures]
    return torch.from_numpy(np.stack(small))[:, None]


def _drawn(pixels: Iterable[np.ndarray], size: int) -> torch.Tensor:
    return _shrink((Image.fromarray((255 * values).astype(np.uint8)) for values in pixels), size)


def read_pool(manifest: StrPath, size: int) -> torch.Tensor:
    """A manifest's 8-bit pictures as bytes (N, 1, size, size): its train split if it has one, negatives turned back.

    Args:
        manifest: a CSV file with `image`, and perhaps `split` and `inverted`.
        size: the pictures' side in pixels.
    """
    rows = pd.read_csv(manifest)
    if "split" in rows:
        rows = rows[rows["split"] == "train"]
    pool = _shrink((Image.open(Path(manifest).parent / name) for name in rows["image"]), size)
    if "inverted" in rows:
        inverted = torch.tensor(rows["inverted"].to_numpy() == 1).view(-1, 1, 1, 1)
        pool = torch.where(inverted, 255 - pool, pool)
    return pool


@dataclass(frozen=True)
class Pools:
    """Bytes (N, 1, S, S) to draw from. Films are bone bright.

    Args:
        crops: knee joint crops.
        chests: chest films, in one pool for each source, so that a small source isn't lost among the large.
        phantom_legs: drawn films of one leg or of both.
        others: pictures that are no radiographs.
        markers: letters and rulers, white on black.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from monai_temporal.data.phantom import Phantom
        >>> with TemporaryDirectory() as folder:
        ...     knees = Phantom(kind="knee", patients=1).write(folder)
        ...     pools = Pools.read(knees, chests=[], drawings=4, seed=0)
        >>> localiser_batch(pools, count=16, best=0.5)["boxes"].shape
        torch.Size([16, 2, 4])
    """

    crops: torch.Tensor
    chests: Sequence[torch.Tensor]
    phantom_legs: torch.Tensor
    others: torch.Tensor
    markers: torch.Tensor

    @classmethod
    def read(cls, knees: StrPath, chests: Sequence[StrPath], *, drawings: int, seed: int) -> Pools:
        """Read real films, and draw the rest.

        Args:
            knees: a manifest of joint crops.
            chests: a manifest of chest films for each source.
            drawings: how many pictures to draw that are no radiographs. One phantom patient is drawn for each 50.
            seed: of the drawings.
        """
        rng = np.random.default_rng(seed)
        patients = PHANTOM_PATIENTS[: max(drawings // 50, 2)]
        crops = [draw_knee(p, severity=rng.uniform(0, 4)).pixels for p in patients]
        legs = []
        for patient in patients:
            framing: Framing = "leg" if patient % 2 else "bilateral"
            legs.append(draw_knee(patient, severity=rng.uniform(0, 4), framing=framing, size=48).pixels)
        trunks = [draw_chest(p, severity=rng.uniform(0, 1), haze=rng.uniform(0, 0.2)).pixels for p in patients]
        return cls(
            crops=torch.cat([read_pool(knees, SIZE), _drawn(crops, SIZE)]),
            chests=[*(read_pool(manifest, 80) for manifest in chests), _drawn(trunks, 80)],
            phantom_legs=_drawn(legs, 80),
            others=draw_pool(draw_other, drawings, 80, rng),
            markers=draw_pool(draw_markers, max(drawings // 20, 2), SIZE, rng),
        )

    def pick_chests(self, count: int) -> torch.Tensor:
        """Draw chest films. Each source's share follows the square root of its size.

        Args:
            count: how many to draw.
        """
        weights = torch.tensor([len(pool) ** 0.5 for pool in self.chests])
        sources = weights.multinomial(count, replacement=True)
        pictures = []
        for source, pool in enumerate(self.chests):
            from_source = int((sources == source).sum())
            pictures.append(pick(pool, from_source))
        return torch.cat(pictures)[torch.randperm(count)]

    def finish(self, pictures: torch.Tensor, *, widest_border: float) -> torch.Tensor:
        """Give pictures another exposure, markers and borders.

        Args:
            pictures: (B, 1, 64, 64) in [0, 1].
            widest_border: the largest share of the side that one border covers.
        """
        pictures = expose(pictures)
        pictures = add_clutter(pictures, self.markers)
        return add_borders(pictures, widest=widest_border)


def localiser_batch(pools: Pools, count: int, best: float) -> Batch:
    """``image`` (B, 1, 64, 64) and ``boxes`` (B, 2, 4). About a fifth show no joint, or one far too large.

    Args:
        pools: the pictures to draw from.
        count: the batch size, B.
        best: the joint's side, as a share of the picture's, that the localiser should know best.
    """
    spare = max(count // 16, 1)
    boxes = window_boxes(count - 2 * spare, best)
    away = boxes[:spare]
    huge = boxes[spare : spare + spare // 2]
    distance = 1.3 + away[:, :, 3] * uniform(spare, 0, 2).view(-1, 1)
    away[:, :, 1] = distance * torch.randn(spare, 1).sign()  # the joint lies above or below the picture
    huge[:, :, 2:] = log_uniform(len(huge), 2.2, 5).view(-1, 1, 1)
    huge[:, 1, 0] = NO_JOINT
    legs = draw_legs(pools.crops, boxes, SIZE, cut=0.5)
    huge[:, 0, 0] = NO_JOINT  # it was drawn, but is too large to count
    chests = reframe(pools.pick_chests(spare), SIZE, zoom=(0.8, 3), shift=0.4)
    others = reframe(pick(pools.others, spare), SIZE, zoom=(0.9, 2), shift=0.2)
    nothing = torch.tensor([NO_JOINT, 0, 1, 1]).expand(2 * spare, 2, 4)
    pictures = pools.finish(torch.cat([legs, chests, others]), widest_border=0.1)
    return {"image": pictures, "boxes": torch.cat([boxes, nothing])}


def _turned(pictures: torch.Tensor) -> torch.Tensor:
    """On one side or upside down."""
    pictures = torch.where(chance(len(pictures), 0.6), pictures.transpose(2, 3), pictures.flip(2))
    return torch.where(chance(len(pictures), 0.5), pictures.flip(3), pictures)


def _shuffled(pictures: torch.Tensor) -> torch.Tensor:
    """Made of nine tiles from anywhere: a radiograph's texture without its anatomy."""
    tiles = reframe(_turned(pictures.repeat_interleave(9, dim=0)), 22, zoom=(2, 3.5), shift=0.6)
    columns = tiles.view(len(pictures), 9, -1).transpose(1, 2)
    mosaics = F.fold(columns, output_size=66, kernel_size=22, stride=22)
    return mosaics[..., :SIZE, :SIZE]


def film_batch(pools: Pools, count: int) -> Batch:
    """``image`` (B, 1, 64, 64), ``kind`` (B,) as in `FILM_KINDS`, and ``positive`` (B,): 1 where bone is bright.

    Args:
        pools: the pictures to draw from.
        count: about the batch size. Each kind of picture comes in a whole number of 32nds of it.
    """
    unit = max(count // 32, 1)

    def chests(units: int) -> torch.Tensor:
        return reframe(pools.pick_chests(units * unit), SIZE, zoom=(0.75, 1.4), shift=0.15)

    def crops(units: int) -> torch.Tensor:
        return reframe(pick(pools.crops, units * unit), SIZE, zoom=(0.85, 1.3), shift=0.15)

    legs = draw_legs(pools.crops, film_boxes(7 * unit), SIZE)
    phantoms = reframe(pick(pools.phantom_legs, max(unit // 2, 1)), SIZE, zoom=(0.9, 1.2), shift=0.1)
    others = reframe(pick(pools.others, 11 * unit), SIZE, zoom=(0.9, 1.8), shift=0.25)
    films = torch.cat([chests(1), crops(1)])
    turned = _turned(films)
    step = 2 * unit // max(unit // 2, 1)
    shuffled = _shuffled(films[::step])
    chest_group = chests(8)
    knee_group = torch.cat([crops(3), legs, phantoms])
    other_group = torch.cat([others, turned, shuffled])
    groups = [chest_group, knee_group, other_group]
    pictures = pools.finish(torch.cat(groups), widest_border=0.22)
    positive = chance(len(pictures), 0.5)
    kind = torch.cat([torch.full((len(group),), at) for at, group in enumerate(groups)])
    return {
        "image": torch.where(positive, pictures, 1 - pictures),
        "kind": kind,
        "positive": positive.flatten().float(),
    }

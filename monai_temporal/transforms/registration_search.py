"""Search with ITK for the pose at which two films share the most information (Mattes et al., IEEE TMI 2003).

Points are measured from a film's centre, in halves of its longer side.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch.nn import functional

Kind = Literal["rigid", "affine"]
Parameters = list[float]


class _Level(NamedTuple):
    side: int
    first_step: float
    most_steps: int


_LEVELS = (_Level(32, 0.03, 40), _Level(64, 0.02, 100), _Level(128, 0.012, 150))
_BINS = 24  # of the joint histogram
_RIM = 0.1  # the share of each edge of the first film that is left out
_DESCENTS = 4  # how many starting poses are optimised
_LOADING = threading.Lock()


def find_pose(pair: torch.Tensor, kind: Kind) -> np.ndarray | None:
    """The map (2, 3) from a point in the first film to the same anatomy in the second, or None if ITK gives up.

    Args:
        pair: two float32 films (2, 1, H, W) on the CPU.
        kind: ``rigid`` or ``affine``.
    """
    itk = _itk()
    try:
        return _search(itk, pair, kind)
    except RuntimeError:  # ITK's one exception: the films slid apart, or are too small to take a gradient of
        return None


def _search(itk: SimpleNamespace, pair: torch.Tensor, kind: Kind) -> np.ndarray:
    """Descend from the most promising starts on tiny films, then refine the best of them on larger ones."""
    transform = itk.Affine.New() if kind == "affine" else itk.Rigid.New()
    coarsest, *finer = _LEVELS
    metric = _metric(itk, transform, pair, coarsest.side)
    starts = sorted(_starts(kind), key=lambda start: _cost(metric, start))[:_DESCENTS]
    ends = []
    for start in starts:
        with suppress(RuntimeError):
            ends.append(_descend(itk, metric, start, coarsest))
    best = min([*ends, starts[0]], key=lambda end: _cost(metric, end))
    for level in finer:
        best = _descend(itk, _metric(itk, transform, pair, level.side), best, level)
    origin = np.array(transform.TransformPoint((0, 0)))
    along_x = np.array(transform.TransformPoint((1, 0)))
    along_y = np.array(transform.TransformPoint((0, 1)))
    return np.column_stack([along_x - origin, along_y - origin, origin])


@cache
def _itk() -> SimpleNamespace:
    with _LOADING:  # ITK loads its modules on first use, which takes seconds
        import itk

        image = itk.Image[itk.F, 2]
        return SimpleNamespace(
            image_from_array=itk.image_from_array,
            Rigid=itk.Euler2DTransform[itk.D],
            Affine=itk.AffineTransform[itk.D, 2],
            Metric=itk.MattesMutualInformationImageToImageMetricv4[image, image],
            Optimizer=itk.RegularStepGradientDescentOptimizerv4[itk.D],
        )


def shrink(pair: torch.Tensor, side: int) -> torch.Tensor:
    """Resize two films, keeping their proportions.

    Args:
        pair: (2, 1, H, W).
        side: the result's longer side, in pixels.
    """
    size = [max(round(length * side / max(pair.shape[2:])), 1) for length in pair.shape[2:]]
    return functional.interpolate(pair, size, mode="bilinear", antialias=True)


def _starts(kind: Kind) -> Iterator[Parameters]:
    """ITK's parameters for a lattice of poses. In half-sides each moves the film alike, so none needs a scale."""
    turns = np.radians([0, -10, 10])
    shifts = (0.0, -0.1, 0.1, -0.2, 0.2)
    for turn, x, y in product(turns, shifts, shifts):
        if kind == "rigid":
            yield [turn, x, y]
            continue
        for scale in (1.0, 0.9, 1.1):
            cos = scale * np.cos(turn)
            sin = scale * np.sin(turn)
            yield [cos, -sin, sin, cos, x, y]


def _metric(itk: SimpleNamespace, transform: Any, pair: torch.Tensor, side: int) -> Any:
    """Mutual information over the middle of the first film. Its rim shows collimators and labels, not the patient."""
    first, later = shrink(pair, side)[:, 0].numpy()
    size = np.array(first.shape[::-1])
    height, width = pair.shape[2:]
    half = np.array([width, height]) / max(height, width)
    spacing = 2 * half / size
    rim = (_RIM * size).astype(int)
    fixed = itk.image_from_array(first[rim[1] : size[1] - rim[1], rim[0] : size[0] - rim[0]].copy())
    moving = itk.image_from_array(later)
    for image, corner in ((fixed, rim), (moving, 0)):
        image.SetSpacing(spacing.tolist())
        image.SetOrigin((spacing * (corner + 0.5) - half).tolist())
    metric = itk.Metric.New(FixedImage=fixed, MovingImage=moving, MovingTransform=transform)
    metric.SetNumberOfHistogramBins(_BINS)
    metric.SetUseFixedImageGradientFilter(False)
    metric.SetMaximumNumberOfWorkUnits(1)  # the order of a sum over threads would change the result
    metric.Initialize()
    return metric


def _place(metric: Any, parameters: Parameters) -> None:
    itk_array = type(metric.GetParameters())
    values = itk_array(len(parameters))
    for index, value in enumerate(parameters):
        values[index] = float(value)
    metric.SetParameters(values)


def _cost(metric: Any, parameters: Parameters) -> float:
    _place(metric, parameters)
    try:
        return metric.GetValue()
    except RuntimeError:
        return np.inf


def _descend(itk: SimpleNamespace, metric: Any, start: Parameters, level: _Level) -> Parameters:
    _place(metric, start)
    optimizer = itk.Optimizer.New(Metric=metric, LearningRate=level.first_step, NumberOfIterations=level.most_steps)
    optimizer.SetNumberOfWorkUnits(1)
    optimizer.SetMinimumStepLength(0.05 / level.side)
    optimizer.SetRelaxationFactor(0.7)
    optimizer.StartOptimization()
    return [metric.GetParameters()[index] for index in range(len(start))]

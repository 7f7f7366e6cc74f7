"""Register a patient's visits to the first by mutual information (Mattes et al., IEEE TMI 2003), with ITK."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import product
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from monai.transforms import MapTransform, Transform
from torch.nn import functional

from monai_temporal.transforms.lung_masks import plain
from monai_temporal.utils.errors import InputError, suggestion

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
_MOST_STRETCH = 1.5
_MOST_TURN = np.radians(35)
_MOST_SHIFT = 0.7  # in halves of the longer side
_LEAST_CORRELATION = 0.3
_LOADING = threading.Lock()


class Registered(NamedTuple):
    """A series in the frame of its first visit.

    Args:
        images: (T, 1, H, W).
        labels: (T, 1, H, W), if label maps were given.
        succeeded: (T,), boolean. False marks a visit that was left as it came. The first is True.

    Example:
        >>> RegisterVisits()(torch.zeros(2, 1, 32, 32)).succeeded  # blank films can't be registered
        tensor([ True, False])
    """

    images: torch.Tensor
    labels: torch.Tensor | None
    succeeded: torch.Tensor


class RegisterVisits(Transform):
    """Move each later film of a series onto the first, which is never altered.

    Each film is registered alone, and no sampling is random, so a pair always gives the same result. A film stays as
    it came if it is blank, if ITK gives up, if no patient could have moved so, or if it still doesn't match the first.

    Args:
        kind: ``rigid`` turns and shifts. ``affine`` also scales and shears, as a change of distance or tilt does.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> film = torch.from_numpy(draw_chest(0).pixels)[None]
        >>> series = torch.stack([film, torch.zeros_like(film)])  # the second visit is blank
        >>> registered = RegisterVisits(kind="rigid")(series)
        >>> registered.images.shape, registered.succeeded.tolist()
        (torch.Size([2, 1, 128, 128]), [True, False])
    """

    def __init__(self, kind: Kind = "affine") -> None:
        if kind not in ("rigid", "affine"):
            raise InputError(f"unknown kind of registration {kind!r}. {suggestion(str(kind), ('rigid', 'affine'))}")
        self.kind = kind

    def __call__(self, images: torch.Tensor, labels: torch.Tensor | None = None) -> Registered:
        """Register a series.

        Args:
            images: float films (T, 1, H, W), in time order.
            labels: their label maps (T, 1, H, W), which follow them and don't steer the search.
        """
        if images.ndim != 4 or images.shape[1] != 1 or not len(images) or not images.is_floating_point():
            raise InputError(f"expected a float series of shape (T, 1, H, W), got {images.dtype} {tuple(images.shape)}")
        if labels is not None and labels.shape != images.shape:
            raise InputError(f"expected label maps of shape {tuple(images.shape)}, got {tuple(labels.shape)}")
        images = plain(images).clone()
        if labels is not None:
            labels = plain(labels).clone()
        succeeded = torch.ones(len(images), dtype=torch.bool)
        for visit in range(1, len(images)):
            matrix = self.estimate(images[0], images[visit])
            if matrix is None:
                succeeded[visit] = False
                continue
            images[visit] = move(images[visit], matrix)
            if labels is not None:
                labels[visit] = move(labels[visit], matrix, mode="nearest")
        return Registered(images, labels, succeeded)

    def estimate(self, first: torch.Tensor, later: torch.Tensor) -> np.ndarray | None:
        """The map (2, 3) from a point (x, y) in `first` (1, H, W) to the same anatomy in `later`, or None.

        Points are measured from the film's centre, in halves of its longer side.

        Args:
            first: the film (1, H, W) that stays.
            later: the film (1, H, W) to move.
        """
        pair = torch.stack([plain(first), plain(later)]).detach().float().cpu()
        if not pair.isfinite().all() or (pair.flatten(1).std(dim=1) < 1e-6).any():
            return None
        itk = _itk()
        try:
            matrix = self._search(itk, pair)
        except RuntimeError:  # ITK's one exception: the films slid apart, or are too small to take a gradient of
            return None
        return matrix if _is_plausible(matrix) and _matches(_shrink(pair, 64), matrix) else None

    def _search(self, itk: SimpleNamespace, pair: torch.Tensor) -> np.ndarray:
        """Descend from the most promising starts on tiny films, then refine the best of them on larger ones."""
        transform = itk.Affine.New() if self.kind == "affine" else itk.Rigid.New()
        coarsest, *finer = _LEVELS
        metric = _metric(itk, transform, pair, coarsest.side)
        starts = sorted(_starts(self.kind), key=lambda start: _cost(metric, start))[:_DESCENTS]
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


def move(picture: torch.Tensor, matrix: np.ndarray, *, mode: str = "bilinear") -> torch.Tensor:
    """Resample a picture. What comes from outside it is zero.

    Args:
        picture: (C, H, W).
        matrix: a map (2, 3) from `RegisterVisits.estimate`.
        mode: ``bilinear`` for a film, ``nearest`` for a label map.

    Example:
        >>> shift = np.array([[1.0, 0.0, 0.5], [0.0, 1.0, 0.0]])
        >>> move(torch.tensor([[[1, 2, 3, 4]]]), shift, mode="nearest")
        tensor([[[2, 3, 4, 0]]])
    """
    height, width = picture.shape[1:]
    half = np.array([width, height]) / max(height, width)
    theta = torch.tensor(matrix * np.append(half, 1) / half[:, None], dtype=torch.float32, device=picture.device)
    grid = functional.affine_grid(theta[None], [1, *picture.shape], align_corners=False)
    moved = functional.grid_sample(picture[None].float(), grid, mode=mode, align_corners=False)
    return moved[0].to(picture.dtype)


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


def _shrink(pair: torch.Tensor, side: int) -> torch.Tensor:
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
    first, later = _shrink(pair, side)[:, 0].numpy()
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


def _is_plausible(matrix: np.ndarray) -> bool:
    if not np.isfinite(matrix).all() or np.linalg.det(matrix[:, :2]) <= 0:
        return False
    scales = np.linalg.svd(matrix[:, :2], compute_uv=False)
    stretch = np.abs(np.log(scales)).max()
    turn = abs(np.arctan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1]))
    return bool(stretch <= np.log(_MOST_STRETCH) and turn <= _MOST_TURN and np.hypot(*matrix[:, 2]) <= _MOST_SHIFT)


def _matches(pair: torch.Tensor, matrix: np.ndarray) -> bool:
    """Whether the moved film correlates with the first, in either polarity, where the two overlap."""
    moved, covered = move(torch.cat([pair[1], torch.ones_like(pair[1])]), matrix)
    overlap = covered > 0.99
    if overlap.float().mean() < 0.3:
        return False
    pixels = torch.stack([pair[0, 0][overlap], moved[overlap]])
    correlation = torch.corrcoef(pixels)[0, 1]
    return bool(correlation.abs() >= _LEAST_CORRELATION)


class RegisterVisitsd(MapTransform):
    """Dictionary form of `RegisterVisits`.

    Args:
        image_key: the series (T, 1, H, W).
        mask_key: its label maps (T, 1, H, W), if they are to move with it.
        succeeded_key: where each visit's success (T,) goes.
        kind: ``rigid`` or ``affine``.

    Example:
        >>> RegisterVisitsd()({"image": torch.zeros(2, 1, 32, 32)})["registered"]
        tensor([ True, False])
    """

    def __init__(
        self,
        image_key: str = "image",
        *,
        mask_key: str | None = None,
        succeeded_key: str = "registered",
        kind: Kind = "affine",
    ) -> None:
        super().__init__(image_key)
        self.mask_key = mask_key
        self.succeeded_key = succeeded_key
        self.register = RegisterVisits(kind)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image_key = self.keys[0]
        labels = None if self.mask_key is None else data[self.mask_key]
        registered = self.register(data[image_key], labels)
        result = dict(data)
        result[image_key] = registered.images
        result[self.succeeded_key] = registered.succeeded
        if self.mask_key is not None:
            result[self.mask_key] = registered.labels
        return result

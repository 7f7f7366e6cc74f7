"""Find the knee joints on a frontal film, and crop them as the grader's training images are cropped.

A film is a float tensor (1, H, W) in [0, 1], upright and bone bright. A box is x0, y0, x1, y1 in its pixels, where the
whole film is 0, 0, W, H. Threads may share a transform.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform

from monai_temporal.networks.joint_localiser import JointLocaliser, pool_votes
from monai_temporal.transforms.lung_masks import check_film, plain
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath, shipped_weights
from monai_temporal.utils.weights import load_weights

__all__ = ["CropJoint", "CropJointd", "Joint", "LocateJoints", "LocateJointsd"]

Box = tuple[float, float, float, float]

CROP_MM = (85.0, 110.0)
"""The range of the OAI crops' sides on the detector. They follow the size of the bones."""
_PLAUSIBLE_MM = (65.0, 145.0)  # a spacing that puts a joint's box outside this is wrong, as after a resize
_SEARCH_SIDES = ((56, 112), (224,))  # the film is searched at these square roots of its area
_WORKING_SIDE = 640
_CANDIDATES = 5
_CONFIDENT = 0.5
_CERTAIN = 0.95  # the best guess on a film must pass this: elbows and halves of knees get less
_NATURAL_STRETCH = 0.12  # the logarithm of a box's aspect ratio that anatomy and error explain


@dataclass(frozen=True)
class Joint:
    box: Box
    """Centred and scaled like an OAI crop, so it may reach past the film. Square unless the film is stretched."""
    side: Literal["R", "L", ""]
    """The patient's, on a bilateral film."""
    framing: Literal["crop", "single", "bilateral"]


class _Guess(NamedTuple):
    score: float
    x: float
    y: float
    width: float
    height: float

    def box(self, margin: float = 1.0) -> Box:
        across, down = margin * self.width / 2, margin * self.height / 2
        return self.x - across, self.y - down, self.x + across, self.y + down

    def scaled(self, across: float, down: float) -> _Guess:
        return _Guess(self.score, self.x * across, self.y * down, self.width * across, self.height * down)

    def repeats(self, other: _Guess) -> bool:
        near = max(abs(self.x - other.x) / other.width, abs(self.y - other.y) / other.height) < 0.3
        return near and abs(math.log(self.width / other.width)) < 0.4

    def stands_beside(self, other: _Guess) -> bool:
        apart = abs(self.x - other.x) > 0.4 * (self.width + other.width)
        return apart and abs(self.y - other.y) < other.height and abs(math.log(self.width / other.width)) < 0.45


def _weights(start: float, stop: float, size: int, length: int) -> tuple[torch.Tensor, slice]:
    """Triangle filters (size, n) that resample start..stop of an axis, and the n pixels that they read."""
    step = (stop - start) / size
    radius = max(step, 1.0)
    centres = (start + step * (torch.arange(size, dtype=torch.float64) + 0.5)).clamp(0.5, length - 0.5)
    read = slice(max(math.floor(centres[0] - radius), 0), min(math.ceil(centres[-1] + radius), length))
    weights = (1 - (torch.arange(read.start, read.stop) + 0.5 - centres[:, None]).abs() / radius).clamp_min(0)
    return (weights / weights.sum(dim=1, keepdim=True)).float(), read


def _resample(film: torch.Tensor, box: Sequence[float], size: int) -> torch.Tensor:
    """The box at (1, size, size), antialiased and to a fraction of a pixel. The edge is repeated beyond the film."""
    down, rows = _weights(box[1], box[3], size, film.shape[1])
    across, columns = _weights(box[0], box[2], size, film.shape[2])
    with torch.autocast(film.device.type, enabled=False):
        return down.to(film.device) @ film[:, rows, columns].float() @ across.to(film.device).T


def _with_area(film: torch.Tensor, side: int) -> torch.Tensor:
    scale = side / math.sqrt(film.shape[1] * film.shape[2])
    shape = [min(max(round(scale * length), JointLocaliser.stride), 4 * side) for length in film.shape[1:]]
    return F.interpolate(film[None], shape, mode="bilinear", antialias=True)[0]


def _guess(vote: torch.Tensor, box: Box, shape: Sequence[int]) -> _Guess:
    """A vote (5,) on a picture of `shape` that shows `box`, in the pixels that `box` is given in."""
    logit, x, y, log_width, log_height = vote.tolist()
    across, down = (box[2] - box[0]) / shape[-1], (box[3] - box[1]) / shape[-2]
    score = (1 + math.tanh(logit / 2)) / 2
    return _Guess(
        score, box[0] + x * across, box[1] + y * down, math.exp(log_width) * across, math.exp(log_height) * down
    )


class LocateJoints(Transform):
    """Find one joint, or the two of a bilateral film with the patient's right first, or none.

    A picture that is a joint crop already gets the whole picture as its box. Sides assume the usual display, with the
    patient's right on the picture's left. A mirrored film gets the mirrored boxes.

    Args:
        weights: a `JointLocaliser` state dictionary; by default the shipped one.
    """

    def __init__(self, weights: StrPath | None = None) -> None:
        with torch.random.fork_rng(devices=[]):  # building a network draws numbers, which would shift a seeded run
            self.network = JointLocaliser()
        load_weights(self.network, weights or shipped_weights("joint_localiser.pt"))
        self.network.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, image: torch.Tensor, spacing: float | None = None) -> list[Joint]:
        """`spacing` is a pixel's side in mm. Where plausible, it makes the box square and keeps it within `CROP_MM`."""
        check_film(image)
        height, width = image.shape[1:]
        film = plain(image).detach().float()
        small = (_with_area(film, _WORKING_SIDE) if film.numel() > _WORKING_SIDE**2 else film).cpu()
        with torch.autocast("cpu", enabled=False), torch.inference_mode():
            found = [guess.scaled(width / small.shape[2], height / small.shape[1]) for guess in self._find(small)]
        if not found or found[0].score < _CERTAIN:
            return []
        if len(found) == 2:
            right, left = (_framed(guess, spacing) for guess in sorted(found, key=lambda guess: guess.x))
            return [Joint(right, "R", "bilateral"), Joint(left, "L", "bilateral")]
        if _fills(found[0], width, height):
            return [Joint((0.0, 0.0, float(width), float(height)), "", "crop")]
        return [Joint(_framed(guess, spacing), "", "single") for guess in found]

    def _find(self, film: torch.Tensor) -> list[_Guess]:
        """Try the cheapest explanation first: a ready crop, then large joints, then small ones."""
        height, width = film.shape[1:]
        if _is_square(width, height):
            found = self._confirm(film, [_Guess(1.0, width / 2, height / 2, width, height)])
            if found and _fills(found[0], width, height):
                return found
        for sides in _SEARCH_SIDES:
            if found := self._confirm(film, self._propose(film, sides)):
                return found[:1] + [guess for guess in found[1:] if guess.stands_beside(found[0])][:1]
        return []

    def _confirm(self, film: torch.Tensor, guesses: list[_Guess]) -> list[_Guess]:
        for least in (_CONFIDENT / 5, _CONFIDENT):
            guesses = _distinct([guess for guess in self._refine(film, guesses) if guess.score > least])
        return guesses

    def _propose(self, film: torch.Tensor, sides: Sequence[int]) -> list[_Guess]:
        """The strongest peaks of the votes at these scales, on the film and on its mirror image."""
        guesses, (height, width) = [], film.shape[1:]
        for side in sides:
            level = _with_area(film, side)
            both = pool_votes(self.network(torch.stack([level, level.flip(-1)])))
            both[1, 1] = level.shape[2] - both[1, 1]
            for votes in both:
                peaks = votes[:, (votes[:1] == F.max_pool2d(votes[:1], 3, 1, 1))[0] & (votes[0] > -3)]
                guesses += [_guess(vote, (0, 0, width, height), level.shape) for vote in peaks.T]
        return _distinct(guesses)[:_CANDIDATES]

    def _refine(self, film: torch.Tensor, guesses: list[_Guess]) -> list[_Guess]:
        """Look again at each guess, and at its mirror image, centred and at the size that the network knows best."""
        if not guesses:
            return []
        side = self.network.window
        boxes = [guess.box(side / self.network.best_size) for guess in guesses]
        windows = torch.stack([_resample(film, box, side) for box in boxes])
        votes = pool_votes(self.network(torch.cat([windows, windows.flip(-1)])))[..., 2:-1, 2:-1].flatten(2)
        direct, mirrored = votes.take_along_dim(votes[:, :1].argmax(dim=2, keepdim=True), dim=2)[..., 0].chunk(2)
        mirrored[:, 1] = side - mirrored[:, 1]
        return [_guess(vote, box, windows.shape) for vote, box in zip((direct + mirrored) / 2, boxes, strict=True)]


def _distinct(guesses: list[_Guess]) -> list[_Guess]:
    """The best guess at each place and size, best first."""
    kept: list[_Guess] = []
    for guess in sorted(guesses, reverse=True):
        if not any(guess.repeats(better) for better in kept):
            kept.append(guess)
    return kept


def _is_square(width: int, height: int) -> bool:
    return max(width, height) < 1.35 * min(width, height)


def _fills(guess: _Guess, width: int, height: int) -> bool:
    """Whether the picture differs from the guess by no more than the OAI crops differ among themselves."""
    centred = max(abs(guess.x / width - 0.5), abs(guess.y / height - 0.5)) < 0.1
    sized = abs(math.log(guess.width / width)) < 0.16 and abs(math.log(guess.height / height)) < 0.22
    return centred and sized and _is_square(width, height)


def _framed(guess: _Guess, spacing: float | None) -> Box:
    """The width sets the scale, since the bones' edges show it. The height departs from it only on good evidence."""
    if spacing and _PLAUSIBLE_MM[0] < guess.width * spacing < _PLAUSIBLE_MM[1]:
        side = min(max(guess.width, CROP_MM[0] / spacing), CROP_MM[1] / spacing)
        return guess._replace(width=side, height=side).box()
    stretch = math.log(guess.height / guess.width)
    kept = min(max(abs(stretch) / _NATURAL_STRETCH - 1, 0), 1)
    return guess._replace(height=guess.width * math.exp(kept * stretch)).box()


class CropJoint(Transform):
    """Resample a box to a square, antialiased. Where it reaches past the film, the edge's pixels are repeated.

    Args:
        size: the side of the result.
    """

    def __init__(self, size: int = 224) -> None:
        if size < 1:
            raise InputError(f"size is a number of pixels, at least 1, got {size}")
        self.size = size

    def __call__(self, image: torch.Tensor, box: Sequence[float]) -> torch.Tensor:  # type: ignore[override]
        """A film (1, H, W) to (1, size, size)."""
        check_film(image)
        corners, (height, width) = [float(value) for value in box], image.shape[1:]
        if len(corners) != 4 or not all(map(math.isfinite, corners)):
            raise InputError(f"expected a box as four numbers x0 y0 x1 y1, got {corners}")
        x0, y0, x1, y1 = corners
        if min(x1, width) <= max(x0, 0) or min(y1, height) <= max(y0, 0):
            raise InputError(f"the box {x0:g} {y0:g} {x1:g} {y1:g} holds none of the {width} x {height} picture")
        return _resample(plain(image), corners, self.size)


class LocateJointsd(MapTransform):
    """Dictionary form of `LocateJoints`. The list for ``image`` goes under ``image_joints``.

    A box that is already under `box_key` wins, and a pixel spacing is read from `spacing_key`.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        box_key: str = "box",
        spacing_key: str = "spacing",
        weights: StrPath | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.box_key, self.spacing_key, self.locate = box_key, spacing_key, LocateJoints(weights)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        box, spacing = data.get(self.box_key), data.get(self.spacing_key)
        joints: dict[Hashable, list[Joint]] = {
            f"{key}_joints": self.locate(data[key], spacing) if box is None else [Joint(tuple(box), "", "single")]
            for key in self.key_iterator(data)
        }
        return {**data, **joints}


class CropJointd(MapTransform):
    """Dictionary form of `CropJoint`, with the box under `box_key`."""

    def __init__(
        self, keys: KeysCollection, *, box_key: str = "box", size: int = 224, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.box_key, self.crop = box_key, CropJoint(size)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.crop(data[key], data[self.box_key]) for key in self.key_iterator(data)}}

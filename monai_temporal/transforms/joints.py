"""Find the knee joints on a frontal film, and frame them as the grader's training images are framed.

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
from monai_temporal.transforms.joint_crop import resample_box
from monai_temporal.transforms.lung_masks import check_film, plain
from monai_temporal.utils.files import StrPath, shipped_weights
from monai_temporal.utils.weights import load_weights

__all__ = ["Joint", "LocateJoints", "LocateJointsd"]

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
    """A knee joint on a film.

    Args:
        box: x0, y0, x1, y1 in pixels. It is centred and scaled like an OAI crop, so it may reach past the film. It is
            square unless the film is stretched.
        side: the patient's, on a bilateral film. Otherwise empty.
        framing: whether the picture is a joint crop already, or a film of one knee or of both.

    Example:
        >>> Joint((20.0, 60.0, 120.0, 160.0), "R", "bilateral").side
        'R'
    """

    box: Box
    side: Literal["R", "L", ""]
    framing: Literal["crop", "single", "bilateral"]


class _Candidate(NamedTuple):
    """A candidate joint: its probability, and its centre and size in pixels."""

    score: float
    x: float
    y: float
    width: float
    height: float

    def box(self, margin: float = 1.0) -> Box:
        across = margin * self.width / 2
        down = margin * self.height / 2
        return self.x - across, self.y - down, self.x + across, self.y + down

    def scaled(self, across: float, down: float) -> _Candidate:
        return _Candidate(self.score, self.x * across, self.y * down, self.width * across, self.height * down)

    def repeats(self, other: _Candidate) -> bool:
        near = max(abs(self.x - other.x) / other.width, abs(self.y - other.y) / other.height) < 0.3
        return near and abs(math.log(self.width / other.width)) < 0.4

    def stands_beside(self, other: _Candidate) -> bool:
        apart = abs(self.x - other.x) > 0.4 * (self.width + other.width)
        return apart and abs(self.y - other.y) < other.height and abs(math.log(self.width / other.width)) < 0.45


def _with_area(film: torch.Tensor, side: int) -> torch.Tensor:
    scale = side / math.sqrt(film.shape[1] * film.shape[2])
    shape = [min(max(round(scale * length), JointLocaliser.stride), 4 * side) for length in film.shape[1:]]
    return F.interpolate(film[None], shape, mode="bilinear", antialias=True)[0]


def _guess(vote: torch.Tensor, box: Box, shape: Sequence[int]) -> _Candidate:
    """A vote (5,) on a picture of `shape` that shows `box`, in the pixels that `box` is given in."""
    logit, x, y, log_width, log_height = vote.tolist()
    scale_x = (box[2] - box[0]) / shape[-1]
    scale_y = (box[3] - box[1]) / shape[-2]
    return _Candidate(
        score=(1 + math.tanh(logit / 2)) / 2,  # the sigmoid, in a form that can't overflow
        x=box[0] + x * scale_x,
        y=box[1] + y * scale_y,
        width=math.exp(log_width) * scale_x,
        height=math.exp(log_height) * scale_y,
    )


class LocateJoints(Transform):
    """Find one joint, or the two of a bilateral film with the patient's right first, or none.

    A picture that is a joint crop already gets the whole picture as its box. Sides assume the usual display, with the
    patient's right on the picture's left. A mirrored film gets the mirrored boxes.

    Args:
        weights: a `JointLocaliser` state dictionary; by default the shipped one.

    Example:
        >>> from monai_temporal.data.phantom import draw_knee
        >>> film = torch.from_numpy(draw_knee(0, framing="bilateral").pixels)[None]
        >>> [joint.side for joint in LocateJoints()(film)]
        ['R', 'L']
    """

    def __init__(self, weights: StrPath | None = None) -> None:
        with torch.random.fork_rng(devices=[]):  # building a network draws numbers, which would shift a seeded run
            self.network = JointLocaliser()
        load_weights(self.network, weights or shipped_weights("joint_localiser.pt"))
        self.network.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, image: torch.Tensor, spacing: float | None = None) -> list[Joint]:
        """Find the joints.

        Args:
            image: the film (1, H, W).
            spacing: a pixel's side in mm. Where plausible, it makes the box square and keeps it within `CROP_MM`.
        """
        check_film(image)
        height, width = image.shape[1:]
        film = plain(image).detach().float()
        if film.numel() > _WORKING_SIDE**2:
            film = _with_area(film, _WORKING_SIDE)
        with torch.autocast("cpu", enabled=False), torch.inference_mode():
            guesses = self._find(film.cpu())
        found = [guess.scaled(width / film.shape[2], height / film.shape[1]) for guess in guesses]
        if not found or found[0].score < _CERTAIN:
            return []
        if len(found) == 2:
            right, left = sorted(found, key=lambda guess: guess.x)
            return [Joint(_framed(right, spacing), "R", "bilateral"), Joint(_framed(left, spacing), "L", "bilateral")]
        if _fills(found[0], width, height):
            return [Joint((0.0, 0.0, float(width), float(height)), "", "crop")]
        return [Joint(_framed(found[0], spacing), "", "single")]

    def _find(self, film: torch.Tensor) -> list[_Candidate]:
        """Try the cheapest explanation first: a ready crop, then large joints, then small ones."""
        height, width = film.shape[1:]
        if _is_square(width, height):
            found = self._confirm(film, [_Candidate(1.0, width / 2, height / 2, width, height)])
            if found and _fills(found[0], width, height):
                return found
        for sides in _SEARCH_SIDES:
            found = self._confirm(film, self._propose(film, sides))
            if not found:
                continue
            best = found[0]
            for other in found[1:]:
                if other.stands_beside(best):
                    return [best, other]
            return [best]
        return []

    def _confirm(self, film: torch.Tensor, guesses: list[_Candidate]) -> list[_Candidate]:
        for least in (_CONFIDENT / 5, _CONFIDENT):
            guesses = _distinct([guess for guess in self._refine(film, guesses) if guess.score > least])
        return guesses

    def _propose(self, film: torch.Tensor, sides: Sequence[int]) -> list[_Candidate]:
        """The strongest peaks of the votes at these scales, on the film and on its mirror image."""
        guesses: list[_Candidate] = []
        height, width = film.shape[1:]
        for side in sides:
            level = _with_area(film, side)
            both = pool_votes(self.network(torch.stack([level, level.flip(-1)])))
            both[1, 1] = level.shape[2] - both[1, 1]
            for votes in both:
                logits = votes[0]
                highest_nearby = F.max_pool2d(logits[None], kernel_size=3, stride=1, padding=1)[0]
                peaks = votes[:, (logits == highest_nearby) & (logits > -3)]
                guesses += [_guess(vote, (0, 0, width, height), level.shape) for vote in peaks.T]
        return _distinct(guesses)[:_CANDIDATES]

    def _refine(self, film: torch.Tensor, guesses: list[_Candidate]) -> list[_Candidate]:
        """Look again at each guess, and at its mirror image, centred and at the size that the network knows best."""
        if not guesses:
            return []
        side = self.network.window
        boxes = [guess.box(side / self.network.best_size) for guess in guesses]
        windows = torch.stack([resample_box(film, box, side) for box in boxes])
        votes = pool_votes(self.network(torch.cat([windows, windows.flip(-1)])))
        central = votes[..., 2:-1, 2:-1].flatten(2)
        strongest = central[:, :1].argmax(dim=2, keepdim=True)
        best_votes = central.take_along_dim(strongest, dim=2)[..., 0]
        direct, mirrored = best_votes.chunk(2)
        mirrored[:, 1] = side - mirrored[:, 1]
        averaged = (direct + mirrored) / 2
        return [_guess(vote, box, windows.shape) for vote, box in zip(averaged, boxes, strict=True)]


def _distinct(guesses: list[_Candidate]) -> list[_Candidate]:
    """The best guess at each place and size, best first."""
    kept: list[_Candidate] = []
    for guess in sorted(guesses, reverse=True):
        if not any(guess.repeats(better) for better in kept):
            kept.append(guess)
    return kept


def _is_square(width: int, height: int) -> bool:
    return max(width, height) < 1.35 * min(width, height)


def _fills(guess: _Candidate, width: int, height: int) -> bool:
    """Whether the picture differs from the guess by no more than the OAI crops differ among themselves."""
    centred = max(abs(guess.x / width - 0.5), abs(guess.y / height - 0.5)) < 0.1
    sized = abs(math.log(guess.width / width)) < 0.16 and abs(math.log(guess.height / height)) < 0.22
    return centred and sized and _is_square(width, height)


def _framed(guess: _Candidate, spacing: float | None) -> Box:
    """The width sets the scale, since the bones' edges show it. The height departs from it only on good evidence."""
    if spacing and _PLAUSIBLE_MM[0] < guess.width * spacing < _PLAUSIBLE_MM[1]:
        side = min(max(guess.width, CROP_MM[0] / spacing), CROP_MM[1] / spacing)
        return guess._replace(width=side, height=side).box()
    stretch = math.log(guess.height / guess.width)
    kept = min(max(abs(stretch) / _NATURAL_STRETCH - 1, 0), 1)
    return guess._replace(height=guess.width * math.exp(kept * stretch)).box()


class LocateJointsd(MapTransform):
    """Dictionary form of `LocateJoints`. The list for ``image`` goes under ``image_joints``.

    Args:
        keys: the films (1, H, W) to search.
        box_key: a box x0, y0, x1, y1 in pixels under this key is taken as the joint, with no search.
        spacing_key: the entry, if there is one, that holds a pixel's side in mm.
        weights: a `JointLocaliser` state dictionary; by default the shipped one.
        allow_missing_keys: skip a key that the data lacks.

    Example:
        >>> from monai_temporal.data.phantom import draw_knee
        >>> film = torch.from_numpy(draw_knee(0, framing="leg").pixels)[None]
        >>> LocateJointsd("image")({"image": film})["image_joints"][0].framing
        'single'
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
        self.box_key = box_key
        self.spacing_key = spacing_key
        self.locate = LocateJoints(weights)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        box = data.get(self.box_key)
        spacing = data.get(self.spacing_key)
        result = dict(data)
        for key in self.key_iterator(data):
            if box is None:
                result[f"{key}_joints"] = self.locate(data[key], spacing)
            else:
                result[f"{key}_joints"] = [Joint(tuple(box), "", "single")]
        return result

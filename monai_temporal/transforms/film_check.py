"""Turn negatives back, and tell a chest film from a knee film from anything else.

A film is a float tensor (1, H, W) in [0, 1], of any size. Threads may share a transform.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform

from monai_temporal.networks.film_classifier import FILM_KINDS, FilmClassifier
from monai_temporal.transforms.lung_masks import check_film, plain
from monai_temporal.transforms.thumbnail import square_thumbnail
from monai_temporal.transforms.twin import DictionaryTwin
from monai_temporal.utils.files import StrPath, shipped_weights
from monai_temporal.utils.weights import load_weights

__all__ = ["CorrectPolarity", "CorrectPolarityd", "RecogniseFilm", "RecogniseFilmd"]


class Verdict(NamedTuple):
    """What the film check makes of a picture."""

    polarity: float
    """Above zero where bone is bright. A negative's is minus its positive's."""
    probabilities: dict[str, float]
    """Of "chest", "knee" and "other". A negative has the same."""

    @property
    def kind(self) -> str:
        """The likeliest of those."""
        return max(self.probabilities, key=lambda kind: self.probabilities[kind])


class FilmCheck:
    """Judges a picture's polarity and its kind in one pass.

    Args:
        weights: a `FilmClassifier` state dictionary; by default the shipped one.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> verdict = FilmCheck().judge(1 - torch.from_numpy(draw_chest(0).pixels)[None])
        >>> verdict.kind, verdict.polarity > 0
        ('chest', False)
    """

    def __init__(self, weights: StrPath | None = None) -> None:
        with torch.random.fork_rng(devices=[]):  # building a network draws numbers, which would shift a seeded run
            self.network = FilmClassifier()
        load_weights(self.network, weights or shipped_weights("film_check.pt"))
        self.network.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def judge(self, image: torch.Tensor) -> Verdict:
        """The verdict from the picture and its negative, each averaged with its mirror image.

        Args:
            image: the picture (1, H, W).
        """
        check_film(image)
        small = square_thumbnail(plain(image).detach().float(), self.network.size).cpu()
        both = torch.stack([small, 1 - small])
        with torch.autocast("cpu", enabled=False), torch.inference_mode():
            logits = self.network(torch.cat([both, both.flip(-1)])).view(2, 2, -1).mean(dim=0)
        as_given, inverted = logits[:, -1].tolist()  # the last output is the polarity
        probabilities = logits[:, :-1].mean(dim=0).softmax(dim=0).tolist()
        return Verdict(as_given - inverted, dict(zip(FILM_KINDS, probabilities, strict=True)))


class CorrectPolarity(FilmCheck, Transform):
    """Make bone bright on a chest or knee film. A film and its negative come out the same.

    Args:
        weights: a `FilmClassifier` state dictionary; by default the shipped one.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> film = torch.from_numpy(draw_chest(0).pixels)[None]
        >>> torch.allclose(CorrectPolarity()(1 - film), film, atol=1e-6)
        True
    """

    def score(self, image: torch.Tensor) -> float:
        """Above zero where bone is bright. A negative's score is minus its positive's.

        Args:
            image: the film (1, H, W).
        """
        return self.judge(image).polarity

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        return 1 - image if self.score(image) < 0 else image


class RecogniseFilm(FilmCheck, Transform):
    """Name a picture "chest", "knee" or "other". A film on its side is "other", as are most that are upside down.

    Args:
        weights: a `FilmClassifier` state dictionary; by default the shipped one.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> film = torch.from_numpy(draw_chest(0).pixels)[None]
        >>> RecogniseFilm()(film)
        'chest'
    """

    def probabilities(self, image: torch.Tensor) -> dict[str, float]:
        """The probability of "chest", "knee" and "other".

        Args:
            image: the picture (1, H, W).
        """
        return self.judge(image).probabilities

    def __call__(self, image: torch.Tensor) -> str:
        return self.judge(image).kind


class CorrectPolarityd(DictionaryTwin):
    """Dictionary form of `CorrectPolarity`.

    Args:
        keys: the entries to transform.
        allow_missing_keys: skip a key that the data lacks.
        options: `weights`, as for `CorrectPolarity`.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> film = torch.from_numpy(draw_chest(0).pixels)[None]
        >>> torch.equal(CorrectPolarityd("image")({"image": film})["image"], film)
        True
    """

    array_form = CorrectPolarity


class RecogniseFilmd(MapTransform):
    """Dictionary form of `RecogniseFilm`. The answer for ``image`` goes under ``image_kind``.

    Args:
        keys: the pictures (1, H, W) to name.
        weights: a `FilmClassifier` state dictionary; by default the shipped one.
        allow_missing_keys: skip a key that the data lacks.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> film = torch.from_numpy(draw_chest(0).pixels)[None]
        >>> RecogniseFilmd("image")({"image": film})["image_kind"]
        'chest'
    """

    def __init__(
        self, keys: KeysCollection, *, weights: StrPath | None = None, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.recognise = RecogniseFilm(weights)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            result[f"{key}_kind"] = self.recognise(data[key])
        return result

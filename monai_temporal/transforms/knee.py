"""Intensities, sides and halves of a knee joint crop (1, H, W) (Konwer et al., CVPR 2022, section 4.1)."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform
from torch.nn import functional as F

from monai_temporal.transforms.twin import DictionaryTwin

KNEE_ZONES = ("lateral", "medial")


class NormaliseKnee(Transform):
    """Clip at two percentiles, then stretch to [0, 1].

    Args:
        lower: the percentile, from 0 to 100, that becomes black.
        upper: the percentile that becomes white.

    Example:
        >>> NormaliseKnee(lower=0, upper=100)(torch.tensor([[[2.0, 3.0, 6.0]]]))
        tensor([[[0.0000, 0.2500, 1.0000]]])
    """

    def __init__(self, lower: float = 5, upper: float = 99) -> None:
        self.percentiles = (lower, upper)

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        low, high = np.percentile(np.asarray(image.detach().cpu()), self.percentiles).tolist()
        return (image.clamp(low, high) - low) / max(high - low, 1e-6)


class MirrorKnee(Transform):
    """Mirror a left knee, so that the lateral side of every knee is on the picture's left. An unknown side stays.

    Example:
        >>> MirrorKnee()(torch.tensor([[[1, 2, 3]]]), side="L")
        tensor([[[3, 2, 1]]])
    """

    def __call__(self, image: torch.Tensor, side: str = "") -> torch.Tensor:
        """Mirror the knee if it is a left one.

        Args:
            image: the joint crop (1, H, W).
            side: the patient's: ``L``, ``R``, or empty where it is unknown.
        """
        if side not in ("L", "R", ""):
            raise ValueError(f"expected the side L, R or an empty string, got {side!r}")
        return image.flip(-1) if side == "L" else image


class KneeHalves(Transform):
    """Cut a knee that :class:`MirrorKnee` has seen into its `KNEE_ZONES`, as (2, 1, size, size).

    The medial half is mirrored, so that both have their outer rim on the left.

    Args:
        size: the side of each half, in pixels.

    Example:
        >>> KneeHalves(size=16)(torch.zeros(1, 64, 64)).shape
        torch.Size([2, 1, 16, 16])
    """

    def __init__(self, size: int = 128) -> None:
        self.size = size

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        half = (image.shape[-1] + 1) // 2
        halves = torch.stack([image[..., :half], image.flip(-1)[..., :half]])
        return F.interpolate(halves, (self.size, self.size), mode="bilinear", antialias=True)


class NormaliseKneed(DictionaryTwin):
    """Dictionary form of :class:`NormaliseKnee`.

    Args:
        keys: the entries to transform.
        allow_missing_keys: skip a key that the data lacks.
        options: `lower` and `upper`, as for :class:`NormaliseKnee`.

    Example:
        >>> NormaliseKneed("image")({"image": torch.tensor([[[2.0, 6.0]]])})["image"].round()
        tensor([[[0., 1.]]])
    """

    array_form = NormaliseKnee


class KneeHalvesd(DictionaryTwin):
    """Dictionary form of :class:`KneeHalves`.

    Args:
        keys: the entries to transform.
        allow_missing_keys: skip a key that the data lacks.
        options: `size`, as for :class:`KneeHalves`.

    Example:
        >>> KneeHalvesd("image", size=16)({"image": torch.zeros(1, 64, 64)})["image"].shape
        torch.Size([2, 1, 16, 16])
    """

    array_form = KneeHalves


class MirrorKneed(MapTransform):
    """Dictionary form of :class:`MirrorKnee`.

    Args:
        keys: the entries to transform.
        side_key: the entry that holds ``L``, ``R`` or an empty string.
        allow_missing_keys: skip a key that the data lacks.

    Example:
        >>> MirrorKneed("image")({"image": torch.tensor([[[1, 2, 3]]]), "side": "L"})["image"]
        tensor([[[3, 2, 1]]])
    """

    def __init__(self, keys: KeysCollection, *, side_key: str = "side", allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.side_key = side_key
        self.mirror = MirrorKnee()

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            result[key] = self.mirror(data[key], data[self.side_key])
        return result

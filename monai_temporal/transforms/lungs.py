"""Find the lungs, check the mask, and blank the rest of a chest film.

A film is a float tensor (1, H, W) in [0, 1], bone bright. A label map is uint8 (1, H, W): 0 for the background, 1 for
the patient's right lung, which is on the left of the picture, and 2 for the left lung.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform
from scipy import ndimage
from torch.nn import functional

from monai_temporal.networks.lung_unet import LungUNet, squeeze_films
from monai_temporal.transforms.lung_masks import LEFT, RIGHT, check_film, coarse, label_lungs, mask_problem, plain
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import StrPath, shipped_bundle
from monai_temporal.utils.weights import load_weights

__all__ = ["MaskLungs", "MaskLungsd", "SegmentLungs", "SegmentLungsd", "label_lungs", "mask_problem"]


class SegmentLungs(Transform):
    """Label the right and left lung of a frontal chest film, each as one piece without holes.

    Any picture gets an answer: pass it to `mask_problem` before relying on it. Threads may share one instance.

    Args:
        weights: a `LungUNet` state dictionary; by default the one in the `lung_segmentation` bundle.
        device: where the network runs. The labels are returned on the film's device.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> film = torch.from_numpy(draw_chest(0).pixels)[None]
        >>> SegmentLungs()(film).unique().tolist()
        [0, 1, 2]
    """

    def __init__(self, weights: StrPath | None = None, *, device: str | torch.device = "cpu") -> None:
        with torch.random.fork_rng(devices=[]):  # building a network draws numbers, which would shift a seeded run
            self.network = LungUNet()
        load_weights(self.network, weights or shipped_bundle("lung_segmentation") / "models" / "model.pt")
        self.network.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = device

    @torch.no_grad()
    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        """A film (1, H, W) to its label map (1, H, W)."""
        check_film(image)
        logits = self.network(squeeze_films(plain(image)[None]).to(self.device))[0]
        return labels_from_logits(logits.float().cpu(), image.shape[1:]).to(image.device)


def labels_from_logits(logits: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    """Logits (3, h, w) to a label map (1, *size). Scores are enlarged before the cut, so that outlines stay smooth.

    Args:
        logits: of the background, the right lung and the left lung, on the CPU.
        size: the film's height and width, in pixels.
    """
    labels = torch.zeros((1, *size), dtype=torch.uint8)
    for lung, other in ((RIGHT, LEFT), (LEFT, RIGHT)):
        margin = _one_piece(logits[lung] - torch.maximum(logits[0], logits[other]))
        enlarged = functional.interpolate(margin[None, None], tuple(size), mode="bilinear")[0]
        labels.masked_fill_(enlarged > 0, lung)
    return labels


def _one_piece(score: torch.Tensor) -> torch.Tensor:
    """Change signs in a score (h, w) so that only its largest positive region is left, with the holes filled."""
    pieces, count = ndimage.label(score.numpy() > 0)
    if count == 0:
        return score
    areas = np.bincount(pieces.ravel())[1:]
    largest = pieces == areas.argmax() + 1
    around, _ = ndimage.label(np.pad(~largest, 1, constant_values=True))
    filled = around[1:-1, 1:-1] != around[0, 0]  # all that the outside doesn't reach
    return torch.where(torch.from_numpy(filled), score.abs(), -score.abs())


class SegmentLungsd(MapTransform):
    """Dictionary form of `SegmentLungs`. A mask that is already under `mask_key` wins, and is split into sides.

    Args:
        keys: the key of one film (1, H, W).
        mask_key: where the label map (1, H, W) goes.
        weights: a `LungUNet` state dictionary; by default the shipped one.
        device: where the network runs.

    Example:
        >>> from monai_temporal.data.phantom import draw_chest
        >>> film = torch.from_numpy(draw_chest(0).pixels)[None]
        >>> SegmentLungsd()({"image": film})["mask"].shape
        torch.Size([1, 128, 128])
    """

    def __init__(
        self,
        keys: KeysCollection = "image",
        *,
        mask_key: str = "mask",
        weights: StrPath | None = None,
        device: str | torch.device = "cpu",
    ) -> None:
        super().__init__(keys)
        if len(self.keys) != 1:
            raise InputError(f"expected the key of one film, got {self.keys}")
        self.mask_key = mask_key
        self.segment = SegmentLungs(weights, device=device)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        supplied = data.get(self.mask_key)
        labels = self.segment(data[self.keys[0]]) if supplied is None else label_lungs(supplied)
        return {**data, self.mask_key: labels}


class MaskLungs(Transform):
    """Set a film to zero outside the lungs.

    Args:
        margin: how far to grow the lungs first, as a fraction of the film's width.

    Example:
        >>> MaskLungs()(torch.ones(1, 1, 4), labels=torch.tensor([[[0, 1, 0, 2]]]))
        tensor([[[0., 1., 0., 1.]]])
    """

    def __init__(self, margin: float = 0.0) -> None:
        if not 0 <= margin <= 1:
            raise InputError(f"margin is a fraction of the width, from 0 to 1, got {margin}")
        self.margin = margin

    def __call__(self, image: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        """A film (1, H, W) and its label map (1, H, W) to the masked film."""
        check_film(image, labels)
        inside = plain(labels) > 0
        if self.margin > 0 and inside.any():
            inside = inside | self._near(inside[0].cpu().numpy()).to(inside.device)
        return image * inside.to(image.device)

    def _near(self, inside: np.ndarray) -> torch.Tensor:
        small = coarse(inside)
        distance = ndimage.distance_transform_edt(~small, sampling=np.divide(inside.shape, small.shape))
        enlarged = functional.interpolate(torch.from_numpy(distance).float()[None, None], inside.shape, mode="bilinear")
        return enlarged[0] <= self.margin * inside.shape[1]


class MaskLungsd(MapTransform):
    """Dictionary form of `MaskLungs`.

    Args:
        keys: the entries to transform.
        mask_key: the label map (1, H, W).
        margin: how far to grow the lungs first, as a fraction of the film's width.
        allow_missing_keys: skip a key that the data lacks.

    Example:
        >>> MaskLungsd("image")({"image": torch.ones(1, 1, 4), "mask": torch.tensor([[[0, 1, 0, 2]]])})["image"]
        tensor([[[0., 1., 0., 1.]]])
    """

    def __init__(
        self, keys: KeysCollection, *, mask_key: str = "mask", margin: float = 0.0, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.mask_key = mask_key
        self.mask = MaskLungs(margin)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            result[key] = self.mask(data[key], data[self.mask_key])
        return result

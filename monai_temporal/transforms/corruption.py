"""The corruptions that SiT learns to undo (Atito et al., 2021; Konwer et al., CVPR 2022, section 3.3)."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import torch
from monai.transforms import MapTransform, Randomizable, RandomizableTransform
from torch.nn import functional as F

Block = tuple[Any, slice, slice]


class RandCorrupt(RandomizableTransform):
    """Blur one block of an image (C, H, W), fill others with noise, and take yet others from another image.

    The input is left as it is.

    Args:
        share: noise and foreign blocks each cover a share of the area drawn from zero to this.
        sides: the range of a block's sides, as shares of the image's.

    Example:
        >>> image = torch.zeros(1, 32, 32)
        >>> corrupted = RandCorrupt().set_random_state(0)(image, other=torch.ones(1, 32, 32))
        >>> bool(corrupted.any()), bool(image.any())
        (True, False)
    """

    def __init__(self, *, share: float = 0.3, sides: tuple[float, float] = (0.05, 0.25)) -> None:
        super().__init__()
        self.share = share
        self.sides = sides

    def __call__(self, image: torch.Tensor, other: torch.Tensor | None = None) -> torch.Tensor:
        result = image.clone()
        block = self._block(image)
        result[block] = self._blur(image[block])
        for block in self._cover(image):
            noise = torch.from_numpy(self.R.random_sample(result[block].shape).astype(np.float32))
            result[block] = noise.to(image.device, non_blocking=True)
        if other is not None:
            for block in self._cover(image):
                result[block] = other[block]
        return result

    def _block(self, image: torch.Tensor) -> Block:
        spans = []
        for length in image.shape[1:]:
            side = max(round(self.R.uniform(*self.sides) * length), 1)
            start = self.R.randint(length - side + 1)
            spans.append(slice(start, start + side))
        return ..., spans[0], spans[1]

    def _cover(self, image: torch.Tensor) -> Iterator[Block]:
        covered = np.zeros(image.shape[1:], bool)
        goal = self.R.uniform(0, self.share)
        while np.count_nonzero(covered) < goal * covered.size:
            block = self._block(image)
            covered[block] = True
            yield block

    def _blur(self, block: torch.Tensor) -> torch.Tensor:
        radius = self.R.randint(1, 8)
        sigma = self.R.uniform(0.1, 5.1)
        offsets = torch.arange(-radius, radius + 1, device=block.device)
        gaussian = (-(offsets**2) / (2 * sigma**2)).softmax(dim=0)
        kernel = torch.outer(gaussian, gaussian)
        padded = F.pad(block[:, None], (radius, radius, radius, radius), mode="replicate")
        return F.conv2d(padded, kernel[None, None])[:, 0]


class RandCorruptd(Randomizable, MapTransform):
    """Dictionary form of :class:`RandCorrupt`.

    Args:
        key: the image (C, H, W). It stays as it is, to be the target.
        corrupted_key: where the corrupted copy goes.
        other_key: the image (C, H, W) that gives the foreign blocks. None leaves those out.
        options: `share` and `sides`, as for :class:`RandCorrupt`.

    Example:
        >>> list(RandCorruptd().set_random_state(0)({"image": torch.zeros(1, 32, 32)}))
        ['image', 'corrupted']
    """

    def __init__(
        self, key: str = "image", *, corrupted_key: str = "corrupted", other_key: str | None = None, **options: Any
    ) -> None:
        MapTransform.__init__(self, key)
        self.corrupted_key = corrupted_key
        self.other_key = other_key
        self.corrupt = RandCorrupt(**options)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        self.corrupt.set_random_state(seed, state)
        return self

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        other = None if self.other_key is None else data[self.other_key]
        return {**data, self.corrupted_key: self.corrupt(data[self.keys[0]], other)}

"""Load a radiograph as a correct viewer shows it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform

from monai_temporal.data.readers.options import DEFAULT_OPTIONS, ReadOptions
from monai_temporal.data.readers.radiograph import read_radiograph
from monai_temporal.utils.files import StrPath


class LoadRadiograph(Transform):
    """A path to a float32 (1, H, W) tensor in [0, 1], upright and with square pixels.

    Unlike ``LoadImage``, it applies the file's window, polarity and orientation, raises `UnusableImageError` for what
    is no frontal radiograph, and attaches nothing from the header to the tensor.

    Args:
        options: settle what a header leaves open.
        min_size: allows a smaller picture, whose shorter side is at least this long. That is much faster.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from monai_temporal.data.phantom import Phantom
        >>> with TemporaryDirectory() as folder:
        ...     manifest = Phantom(patients=1).write(folder)
        ...     film = LoadRadiograph()(manifest.parent / "images" / "P0-0000_0.png")
        >>> film.shape
        torch.Size([1, 128, 128])
    """

    def __init__(self, *, options: ReadOptions = DEFAULT_OPTIONS, min_size: int | None = None) -> None:
        self.options = options
        self.min_size = min_size

    def __call__(self, data: StrPath) -> torch.Tensor:
        film = read_radiograph(data, options=self.options, min_size=self.min_size)
        return torch.from_numpy(film.pixels)[None]


class LoadRadiographd(MapTransform):
    """Dictionary form of `LoadRadiograph`.

    Args:
        keys: the paths to replace by their films.
        options: settle what a header leaves open.
        min_size: allows a smaller picture, whose shorter side has at least this many pixels.
        allow_missing_keys: skip a key that the data lacks.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from monai_temporal.data.phantom import Phantom
        >>> with TemporaryDirectory() as folder:
        ...     manifest = Phantom(patients=1).write(folder)
        ...     data = LoadRadiographd("image")({"image": manifest.parent / "images" / "P0-0000_0.png"})
        >>> data["image"].shape
        torch.Size([1, 128, 128])
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        options: ReadOptions = DEFAULT_OPTIONS,
        min_size: int | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.load = LoadRadiograph(options=options, min_size=min_size)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            result[key] = self.load(data[key])
        return result

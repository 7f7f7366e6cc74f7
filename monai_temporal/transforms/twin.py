"""The dictionary form of a transform that needs nothing but the image."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from monai.config import KeysCollection
from monai.transforms import MapTransform


class DictionaryTwin(MapTransform):
    """Applies `array_form`, built from the keyword options, to each of `keys`.

    Args:
        keys: the entries to transform.
        allow_missing_keys: skip a key that the data lacks.
        options: the arguments of `array_form`.

    Example:
        >>> import torch
        >>> from monai.transforms import Flip
        >>> class Mirrord(DictionaryTwin):
        ...     array_form = Flip
        >>> Mirrord("image", spatial_axis=1)({"image": torch.tensor([[[1.0, 2.0]]])})["image"].tolist()
        [[[2.0, 1.0]]]
    """

    array_form: Callable[..., Callable[[Any], Any]]

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False, **options: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = self.array_form(**options)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            result[key] = self.transform(data[key])
        return result

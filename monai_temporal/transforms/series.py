"""Transforms over a whole series. A series is a tensor, array or list whose first axis is its visits in time order."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable


class EachVisit(Randomizable):
    """Apply an image transform to every visit and stack the results. A random one makes the same draw for all.

    Args:
        transform: from one visit to a tensor, of the same shape for every visit.

    Example:
        >>> from monai.transforms import RandFlip
        >>> series = EachVisit(RandFlip(prob=0.5))([torch.arange(4.0).view(1, 2, 2)] * 8)
        >>> bool((series == series[0]).all())
        True
    """

    def __init__(self, transform: Callable[[Any], Any]) -> None:
        self.transform = transform

    def __call__(self, series: Any) -> torch.Tensor:
        return self.apply(series, self.draw())

    def draw(self) -> int:
        """The seed for one series."""
        return int(self.R.randint(2**31))

    def apply(self, series: Any, seed: int) -> torch.Tensor:
        """Transform a series with a given draw.

        Args:
            series: its T visits, in time order.
            seed: a random transform is set to it before each visit.
        """
        visits = []
        for visit in series:
            if isinstance(self.transform, Randomizable):
                self.transform.set_random_state(seed)
            own = visit.clone() if isinstance(visit, torch.Tensor) else visit  # some transforms work in place
            visits.append(torch.as_tensor(self.transform(own)).as_subclass(torch.Tensor))
        return torch.stack(visits)


class _RandVisits(Randomizable):
    def __call__(self, series: Any) -> Any:
        return self.apply(series, self.choose(len(series)))

    def choose(self, visits: int) -> list[int]:
        raise NotImplementedError

    @staticmethod
    def apply(series: Any, kept: list[int]) -> Any:
        return [series[index] for index in kept] if isinstance(series, list | tuple) else series[kept]


class RandDropVisits(_RandVisits):
    """Drop visits at random. The first always stays.

    Args:
        prob: the probability that each later visit is dropped.
        most: further visits are dropped at random until this many are left. None sets no limit.

    Example:
        >>> RandDropVisits(prob=1.0).set_random_state(0)(["day 0", "day 3", "day 7"])
        ['day 0']
    """

    def __init__(self, prob: float = 0.2, *, most: int | None = None) -> None:
        self.prob = prob
        self.most = most

    def choose(self, visits: int) -> list[int]:
        later = 1 + np.flatnonzero(self.R.random_sample(visits - 1) >= self.prob)
        most = self.most or visits
        kept = self.R.permutation(later)[: most - 1]
        return [0, *sorted(kept.tolist())]


class RandTruncateVisits(_RandVisits):
    """Keep a series up to a random visit.

    Args:
        fewest: keep at least this many visits, where the series has as many.

    Example:
        >>> RandTruncateVisits(fewest=2).set_random_state(0)(["day 0", "day 3", "day 7"])
        ['day 0', 'day 3']
    """

    def __init__(self, fewest: int = 1) -> None:
        self.fewest = fewest

    def choose(self, visits: int) -> list[int]:
        count = self.R.randint(min(self.fewest, visits), visits + 1)
        return list(range(count))


class EachVisitd(Randomizable, MapTransform):
    """Dictionary form of :class:`EachVisit`. All keys share the draw.

    Args:
        keys: the series to transform.
        transform: from one visit to a tensor.
        allow_missing_keys: skip a key that the data lacks.

    Example:
        >>> from monai.transforms import RandFlip
        >>> series = torch.arange(8.0).view(2, 1, 2, 2)
        >>> flip = EachVisitd(["image", "mask"], RandFlip(prob=0.5)).set_random_state(0)
        >>> data = flip({"image": series, "mask": series})
        >>> torch.equal(data["image"], data["mask"])
        True
    """

    def __init__(self, keys: KeysCollection, transform: Callable[[Any], Any], allow_missing_keys: bool = False) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        self.each = EachVisit(transform)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.each.R = self.R
        seed = self.each.draw()
        result = dict(data)
        for key in self.key_iterator(data):
            result[key] = self.each.apply(data[key], seed)
        return result


class _RandVisitsd(Randomizable, MapTransform):
    array_form: Callable[..., _RandVisits]

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False, **options: Any) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        self.visits = self.array_form(**options)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        lengths = {key: len(data[key]) for key in self.key_iterator(data)}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"expected the same number of visits under each key, got {lengths}")
        self.visits.R = self.R
        kept = self.visits.choose(max(lengths.values()))
        result = dict(data)
        for key in lengths:
            result[key] = self.visits.apply(data[key], kept)
        return result


class RandDropVisitsd(_RandVisitsd):
    """Dictionary form of :class:`RandDropVisits`. All keys lose the same visits.

    Args:
        keys: series of one length.
        allow_missing_keys: skip a key that the data lacks.
        options: `prob` and `most`, as for :class:`RandDropVisits`.

    Example:
        >>> RandDropVisitsd(["image", "day"], prob=1.0).set_random_state(0)({"image": ["a", "b"], "day": [0, 3]})
        {'image': ['a'], 'day': [0]}
    """

    array_form = RandDropVisits


class RandTruncateVisitsd(_RandVisitsd):
    """Dictionary form of :class:`RandTruncateVisits`. All keys end at the same visit.

    Args:
        keys: series of one length.
        allow_missing_keys: skip a key that the data lacks.
        options: `fewest`, as for :class:`RandTruncateVisits`.

    Example:
        >>> RandTruncateVisitsd(["image", "day"]).set_random_state(0)({"image": ["a", "b"], "day": [0, 3]})
        {'image': ['a'], 'day': [0]}
    """

    array_form = RandTruncateVisits

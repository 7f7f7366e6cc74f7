"""Batches of series of unequal length."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate


def collate_series(samples: Sequence[Mapping[str, Any]], keys: Sequence[str] = ("image",)) -> dict[str, Any]:
    """Pad the series under `keys` with zeros on the right, to (B, T, ...), and add their boolean ``mask`` (B, T).

    Other entries are collated as usual.

    Args:
        samples: B dictionaries. Under each of `keys` is a series (T, ...), whose length may differ between samples.
        keys: the entries that hold a series. Within a sample they have the same length.

    Example:
        >>> collate_series([{"image": torch.ones(2, 8)}, {"image": torch.ones(1, 8)}])["mask"].tolist()
        [[True, True], [True, False]]
    """
    lengths = [{len(sample[key]) for key in keys} for sample in samples]
    if any(len(found) != 1 or 0 in found for found in lengths):
        raise ValueError(f"expected one positive number of visits under {tuple(keys)} in each sample, got {lengths}")
    if "mask" in samples[0]:
        raise ValueError("the key `mask` is taken by the mask of real visits: rename the samples' own")
    other_entries = []
    for sample in samples:
        other_entries.append({key: value for key, value in sample.items() if key not in keys})
    batch = default_collate(other_entries)
    for key in keys:
        series = [torch.as_tensor(sample[key]).as_subclass(torch.Tensor) for sample in samples]
        batch[key] = pad_sequence(series, batch_first=True)
    visits = torch.tensor([max(found) for found in lengths])
    positions = torch.arange(int(visits.max()))
    batch["mask"] = positions < visits[:, None]
    return batch

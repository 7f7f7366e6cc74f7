"""A label from a series whose visits are cut into zones."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import nn

from monai_temporal.networks.attention_tcn import AttentionTCN
from monai_temporal.networks.recurrent import SeriesLSTM
from monai_temporal.networks.series_encoder import SeriesEncoder
from monai_temporal.networks.standardise import Standardise
from monai_temporal.networks.temporal_transformer import TemporalTransformer

SeriesNetwork = Literal["tcn", "tcn_last_attention", "tcn_mean", "lstm", "bilstm", "bilstm_attention", "transformer"]
_ENCODERS: dict[str, Callable[..., SeriesEncoder]] = {
    "tcn": AttentionTCN,
    "tcn_last_attention": partial(AttentionTCN, attention="last"),
    "tcn_mean": partial(AttentionTCN, attention="none"),
    "lstm": SeriesLSTM,
    "bilstm": partial(SeriesLSTM, bidirectional=True),
    "bilstm_attention": partial(SeriesLSTM, bidirectional=True, attention=True),
    "transformer": TemporalTransformer,
}


class SeriesOutput(NamedTuple):
    """What :class:`SeriesClassifier` gives for each zone of each series."""

    embeddings: torch.Tensor
    """(B, zones, width)"""
    logits: torch.Tensor
    """(B, zones, classes). A series' logits are the mean of its zones'."""
    attention: torch.Tensor
    """(B, zones, T): each visit's weight in the embedding."""


class SeriesClassifier(nn.Module):
    """Runs one series network over each zone's sequence of visits.

    Args:
        zones: the number of zones in a film.
        features: the length of a zone's feature vector.
        classes: the number of logits.
        network: the network over visits, one of `SeriesNetwork`.
        width: the embedding's length.
        timed: read the visits' times, and not only their order.
        dropout: the share of the input features that is dropped in training.

    Shapes:
        Features (B, T, zones, features), a mask (B, T) that is True for a real visit, and times (B, T) in days, to a
        :class:`SeriesOutput`.

    Example:
        >>> classifier = SeriesClassifier(zones=6, features=8, width=8)
        >>> mask = torch.tensor([[True, True, False]])
        >>> classifier(torch.zeros(1, 3, 6, 8), mask, torch.tensor([[0.0, 2.0, 0.0]])).logits.shape
        torch.Size([1, 6, 2])
    """

    def __init__(
        self,
        *,
        zones: int,
        features: int = 512,
        classes: int = 2,
        network: SeriesNetwork = "tcn",
        width: int = 512,
        timed: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.standardise = Standardise(zones, features)
        self.dropout = nn.Dropout(dropout)
        self.encoder = _ENCODERS[network](features, width, timed=timed)
        self.classify = nn.Linear(width, classes)

    def forward(self, features: torch.Tensor, mask: torch.Tensor, times: torch.Tensor) -> SeriesOutput:
        series, _, zones, _ = features.shape
        visits = self.dropout(self.standardise(features.float()))
        zone_visits = visits.transpose(1, 2).flatten(0, 1)
        zone_mask = mask.repeat_interleave(zones, 0)
        zone_times = times.repeat_interleave(zones, 0)
        embeddings, attention = self.encoder.attend(zone_visits, zone_mask, zone_times)
        embeddings = embeddings.unflatten(0, (series, zones))
        attention = attention.unflatten(0, (series, zones))
        return SeriesOutput(embeddings, self.classify(embeddings), attention)

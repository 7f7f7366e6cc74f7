"""The recurrent networks that Konwer et al. compare with their TCN."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from monai_temporal.networks.series_encoder import SeriesEncoder
from monai_temporal.utils.masking import last_visit_weights, masked_softmax, weighted_sum


class SeriesLSTM(SeriesEncoder):
    """An LSTM or biLSTM, summarised by its final states or by a learned weighting of all states.

    Args:
        features: the length of a visit's feature vector.
        width: the embedding's length.
        bidirectional: also read the visits backwards. Each direction gives half of the embedding.
        attention: weigh all states, and don't take the final ones.
        timed: also take `times` (B, T), in days.

    Shapes:
        Features (B, T, features) and a mask (B, T), True for a real visit, to embeddings (B, width).

    Example:
        >>> SeriesLSTM(8, 4, bidirectional=True)(torch.zeros(2, 3, 8)).shape
        torch.Size([2, 4])
    """

    def __init__(
        self,
        features: int = 512,
        width: int = 512,
        *,
        bidirectional: bool = False,
        attention: bool = False,
        timed: bool = False,
    ) -> None:
        super().__init__(features, width, timed)
        directions = 2 if bidirectional else 1
        self.lstm = nn.LSTM(width, width // directions, batch_first=True, bidirectional=bidirectional)
        self.score: nn.Module | None = None
        if attention:
            self.score = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1))

    def pool(self, x: torch.Tensor, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        lengths = mask.sum(dim=1).cpu()
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        output, (final, _) = self.lstm(packed)
        if self.score is None:
            return final.transpose(0, 1).flatten(1), last_visit_weights(mask)
        states, _ = pad_packed_sequence(output, batch_first=True, total_length=x.shape[1])
        weights = masked_softmax(self.score(states).squeeze(-1), mask)
        return weighted_sum(states, weights), weights

"""One pass of prepared crops through a trained network."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from monai.inferers import Inferer, SimpleInferer

from monai_temporal.networks.features import FeatureTap
from monai_temporal.networks.snapshot import SingleFilmNetwork
from monai_temporal.targets import Target
from monai_temporal.transforms.crops import Crop
from monai_temporal.utils.matrix_products import predicting
from monai_temporal.utils.parallel import chunks, ordered_map
from monai_temporal.visualize.saliency import explain

_MOST_FOR_A_THREAD = 8
"""Each CPU thread takes crops of its own. A team of threads would wait on any that is decoding a film."""


class Outputs(NamedTuple):
    """What a network gives for N crops."""

    logits: np.ndarray
    """(N, outputs), uncalibrated."""
    features: np.ndarray
    """(N, features), as the network's ``embed`` gives them."""
    heat: np.ndarray
    """(N, S, S) in [0, 1], or (N, 0, 0) where no heat maps were asked for."""

    @classmethod
    def joined(cls, parts: Sequence[Outputs]) -> Outputs:
        """The outputs of consecutive `parts` of the crops, as one."""
        return cls(
            np.concatenate([part.logits for part in parts]),
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.heat for part in parts]),
        )


@dataclass(frozen=True, eq=False)
class ForwardPass:
    """Gives crops' logits, features and heat maps from a single pass through the encoder.

    Args:
        network: trained, in evaluation mode.
        inputs: turns B crops into the network's input (B, 1, S, S), on its device.
        task: says what a heat map explains.
        inferer: calls the network.
        device: where the network is.
    """

    network: SingleFilmNetwork
    inputs: Callable[[Sequence[Crop]], torch.Tensor]
    task: Target
    inferer: Inferer
    device: torch.device

    def __call__(self, crops: Sequence[Crop], *, with_heat: bool = False) -> Outputs:
        """The outputs for one or more `crops`, `with_heat` maps or without."""
        threads = torch.get_num_threads()
        if self.device.type != "cpu" or len(crops) < threads:
            return self._outputs(crops, with_heat)
        size = min(math.ceil(len(crops) / threads), _MOST_FOR_A_THREAD)
        parts = ordered_map(lambda share: self._outputs(share, with_heat), chunks(crops, size))
        return Outputs.joined(list(parts))

    def _outputs(self, crops: Sequence[Crop], with_heat: bool) -> Outputs:
        films = self.inputs(crops)
        with predicting(self.device), FeatureTap(self.network) as tap:
            if with_heat:
                logits, heat = explain(self.network, films, self.task.evidence, additive=self.task.additive_heat)
            else:
                logits = self.network(films)
                heat = torch.zeros(len(films), 0, 0)
        if type(self.inferer) is not SimpleInferer:  # another one may answer otherwise than the network does
            with predicting(self.device):
                logits = self.inferer(films, self.network)
        return Outputs(logits.cpu().numpy(), tap.features.cpu().numpy(), heat.cpu().numpy())

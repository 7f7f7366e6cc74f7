"""A network's outputs over many batches."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import Any

import torch
from monai.engines import Evaluator
from torch import nn

from monai_temporal.data.batches import Batch
from monai_temporal.utils.hardware import autocast, to_device
from monai_temporal.utils.matrix_products import predicting

Step = Callable[[Batch], dict[str, torch.Tensor]]


class CollectingEvaluator(Evaluator):
    """Runs `step` on each batch, with `network` in evaluation mode, and joins its outputs on the CPU in fp32.

    Args:
        network: is moved to `device`.
        batches: give dictionaries, whose tensors are moved there too.
        step: gives a batch's outputs by name, each with the batch's axis first.
        device: where to compute.
        dtype: the precision to compute in.
    """

    def __init__(
        self,
        network: nn.Module,
        batches: Iterable[Batch],
        step: Step,
        *,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(device, batches, decollate=False)
        self.logger.setLevel(logging.CRITICAL)
        self.network = network.to(device)
        self.step = step
        self.dtype = dtype

    def collect(self) -> dict[str, torch.Tensor]:
        self.outputs: list[dict[str, torch.Tensor]] = []
        with self.mode(self.network), predicting(self.state.device), autocast(self.state.device, self.dtype):
            self.run()
        return {name: torch.cat([part[name] for part in self.outputs]).cpu() for name in self.outputs[0]}

    def _iteration(self, engine: Any, batchdata: Batch) -> dict[str, torch.Tensor]:
        output = self.step(to_device(batchdata, self.state.device))
        self.outputs.append({name: value.float() for name, value in output.items()})
        return output

"""Stage one: self-supervised pretraining."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from monai_temporal.data.batches import Batch
from monai_temporal.engines.parts import Augmentation
from monai_temporal.engines.schedule import EncoderSchedule
from monai_temporal.engines.trainer import Losses, StageTrainer
from monai_temporal.losses.sit import SiTLoss
from monai_temporal.networks.sit import SiT
from monai_temporal.transforms.augment import RandAugmentBatch
from monai_temporal.transforms.corruption import RandCorrupt


class SiTTrainer(StageTrainer):
    """Trains SiT to restore two corrupted views of each film, and to tell them from other patients'.

    Args:
        network: the encoder with its two heads.
        batches: give `image` (B, 1, S, S) as uint8, and `patient` (B,) as numbers.
        schedule: how it is optimised.
        view: cuts and resizes the augmented films to what the encoder sees.
        loss: is called as :class:`SiTLoss`, which is the default.
        augment: makes the two views. By default a :class:`RandAugmentBatch`.
        options: for :class:`StageTrainer`.
    """

    network: SiT
    schedule: EncoderSchedule

    def __init__(
        self,
        network: SiT,
        batches: Iterable[Batch],
        schedule: EncoderSchedule,
        *,
        view: Callable[[torch.Tensor], torch.Tensor] = lambda films: films,
        loss: Callable[..., torch.Tensor] | None = None,
        augment: Augmentation | None = None,
        **options: Any,
    ) -> None:
        self.augment = augment or RandAugmentBatch()
        self.corrupt = RandCorrupt()
        self.view = view
        self.loss = loss or SiTLoss()
        super().__init__(network, batches, schedule, randomizables=[self.augment, self.corrupt], **options)

    def parameters(self) -> Iterator[tuple[nn.Parameter, float]]:
        return self.schedule.rates(self.network, self.network.encoder)

    def losses(self, batch: Batch) -> Losses:
        views = self.view(self.augment(batch["image"].repeat(2, 1, 1, 1) / 255))
        donors = views.roll(1, dims=0)
        corrupted = torch.stack([self.corrupt(view, donor) for view, donor in zip(views, donors, strict=True)])
        restored, projections = self.forward(corrupted)
        return {"loss": self.loss(restored, views, projections, batch["patient"])}

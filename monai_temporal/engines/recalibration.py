"""Stage three: the single-image classifier, recalibrated by series."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from monai_temporal.data.batches import Batch
from monai_temporal.engines.schedule import EncoderSchedule
from monai_temporal.engines.trainer import Losses, StageTrainer
from monai_temporal.losses.recalibration import RecalibrationLoss
from monai_temporal.networks.embedder import ImageEmbedder
from monai_temporal.networks.recalibration import RecalibrationMLP
from monai_temporal.transforms.augment import RandAugmentBatch
from monai_temporal.utils.hardware import autocast
from monai_temporal.utils.ranks import whole_batch


class Student(nn.Module):
    """What stage three trains. It gives embeddings, logits, and the logits that follow the teacher.

    Args:
        embedder: None where the inputs are a frozen encoder's features.
        auxiliary: a head for a teacher that predicts something other than the target. It is not deployed.
    """

    def __init__(self, head: RecalibrationMLP, embedder: ImageEmbedder | None, auxiliary: nn.Module | None) -> None:
        super().__init__()
        self.embedder, self.head, self.auxiliary = embedder, head, auxiliary

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        embeddings, logits = self.head(inputs if self.embedder is None else self.embedder(inputs))
        return embeddings, logits, logits if self.auxiliary is None else self.auxiliary(embeddings)


class RecalibrationTrainer(StageTrainer):
    """Trains a :class:`Student`.

    Batches hold `inputs`, which are uint8 films (B, 1, S, S) or features (B, C), whether each film is to be
    `augmented`, and the `labels`, `teacher` and `trains` of :class:`RecalibrationLoss`, with the batch's axis first.
    Under ``torchrun`` the loss sees every rank's samples.

    Args:
        mentors: gives probabilities for the augmented films. The cross-entropy with them is added to the loss.
    """

    network: Student
    schedule: EncoderSchedule

    def __init__(
        self,
        network: Student,
        batches: Iterable[Batch],
        schedule: EncoderSchedule,
        *,
        loss: RecalibrationLoss,
        augment: RandAugmentBatch | None = None,
        mentors: nn.Module | None = None,
        **options: Any,
    ) -> None:
        on_images = network.embedder is not None
        super().__init__(
            network, batches, schedule, mixed=on_images, randomizables=[augment] if augment else [], **options
        )
        self.loss, self.augment = loss.to(self.state.device), augment
        self.mentors = mentors and mentors.to(self.state.device)

    def parameters(self) -> Iterator[tuple[nn.Parameter, float]]:
        embedder = self.network.embedder
        return self.schedule.rates(self.network, embedder.encoder if embedder else None)

    def losses(self, batch: Batch) -> Losses:
        inputs = batch["inputs"]
        if self.network.embedder is not None:
            inputs = self.augment.some(inputs / 255, batch["augmented"]) if self.augment else inputs / 255
        own = self.forward(inputs)
        outputs = (whole_batch(output.float().transpose(0, 1)).transpose(0, 1) for output in own)
        labels, teacher, trains = (whole_batch(batch[name]) for name in ("labels", "teacher", "trains"))
        losses = self.loss(*outputs, labels=labels, teacher=teacher.transpose(0, 1), trains=trains.T)
        if self.mentors is None:
            return losses
        with autocast(self.state.device, self.dtype):
            advice = self.mentors(inputs)
        mentoring = F.cross_entropy(own[1][0].float(), advice)
        return losses | {"mentoring": mentoring, "loss": losses["loss"] + mentoring}

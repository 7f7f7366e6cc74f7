"""Training the image and text branches on a fine-tuned encoder."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torch import nn

from monai_temporal.data.batches import Batch
from monai_temporal.engines.parts import Augmentation
from monai_temporal.engines.schedule import Schedule
from monai_temporal.engines.trainer import Losses, StageTrainer
from monai_temporal.losses.labelled import Loss, labelled_loss
from monai_temporal.networks.text_guided import TextGuidedClassifier


class TextTrainer(StageTrainer):
    """Trains a :class:`TextGuidedClassifier`.

    Args:
        network: its encoder is frozen.
        batches: give uint8 `inputs` (B, 1, S, S), their `labels` (B,), and whether each is to be `augmented` (B,).
        schedule: how it is optimised.
        augment: changes the films.
        loss: of logits (B, classes) and labels (B,). By default the cross-entropy.
        options: for :class:`StageTrainer`.
    """

    def __init__(
        self,
        network: TextGuidedClassifier,
        batches: Iterable[Batch],
        schedule: Schedule,
        *,
        augment: Augmentation,
        loss: Loss | None = None,
        **options: Any,
    ) -> None:
        super().__init__(network, batches, schedule, randomizables=[augment], **options)
        self.augment = augment
        self.loss = self.on_device(loss or nn.CrossEntropyLoss(reduction="none"))

    def losses(self, batch: Batch) -> Losses:
        films = self.augment.some(batch["inputs"] / 255, batch["augmented"])
        logits = self.forward(films, batch["labels"]).float()
        return {"loss": labelled_loss(self.loss, logits, batch["labels"]) / len(logits)}

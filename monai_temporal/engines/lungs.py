"""The lung segmenter's training loop, which also learns from films that have no mask.

Self-training follows Xie et al. (Noisy Student, CVPR 2020): the network outlines the plain films, and then has to
find the same outlines once the films have been made hard.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import torch
from ignite.engine import Events
from monai.losses import DiceLoss
from torch import nn
from torch.nn import functional

from monai_temporal.data.batches import Batch
from monai_temporal.engines.schedule import Schedule
from monai_temporal.engines.trainer import Losses, StageTrainer
from monai_temporal.transforms.lung_augmentation import RandWardFilms
from monai_temporal.utils.hardware import autocast

WARM_UP = 0.25
"""The share of the epochs that learn from supplied masks alone."""
LEAST_AGREEMENT = 0.9
"""The Dice that the outlines of a film and of its mirror image must reach for the film to teach."""


class FilmPool:
    """Films and their lungs, held as bytes on the training device and drawn from at random.

    Args:
        films: uint8 (N, 1, H, W).
        lungs: uint8 (N, 2, H, W), each pixel's share of right and left lung. Zero for a film with no mask.
        tables: (N,), the table that each film is from. A table is drawn from in proportion to the fourth root of its
            size, so that a few adults aren't drowned by many children.
    """

    def __init__(
        self, films: torch.Tensor, lungs: torch.Tensor, tables: torch.Tensor, *, batch_size: int, steps: int
    ) -> None:
        self.films, self.lungs, self.batch_size, self.steps = films, lungs, batch_size, steps
        self.labelled = lungs.flatten(1).amax(dim=1) > 0
        groups = 2 * tables + self.labelled
        self.balance = groups.bincount()[groups].float() ** -0.75
        self.chances = self.balance * self.labelled

    def admit(self, trusted: torch.Tensor, share: float) -> None:
        """Give `share` of each batch to the films marked in `trusted` (N,)."""
        supplied, own = (functional.normalize(self.balance * kind, p=1, dim=0) for kind in (self.labelled, trusted))
        self.chances = (1 - share) * supplied + share * own

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        for chosen in self.chances.multinomial(self.steps * self.batch_size, replacement=True).split(self.batch_size):
            yield {"image": self.films[chosen] / 255, "lungs": self.lungs[chosen] / 255}


class LungTrainer(StageTrainer):
    """Train on Dice plus cross-entropy. Films with no mask fill `unlabelled_share` of each batch after the warm-up."""

    def __init__(
        self,
        network: nn.Module,
        pool: FilmPool,
        schedule: Schedule,
        *,
        augment: RandWardFilms,
        unlabelled_share: float,
        seed: int = 0,
        folder: Path | None = None,
    ) -> None:
        device = pool.films.device
        super().__init__(
            network, pool, schedule, device=device, seed=seed, name="lungs", folder=folder, randomizables=[augment]
        )
        self.pool, self.augment, self.unlabelled_share = pool, augment, unlabelled_share
        self.dice = DiceLoss(softmax=True, include_background=False, soft_label=True)
        if unlabelled_share and not pool.labelled.all():
            self.add_event_handler(Events.EPOCH_STARTED, self._outline_unlabelled)

    def losses(self, batch: Batch) -> Losses:
        films, lungs = self.augment(batch["image"], batch["lungs"])
        target = torch.cat([(1 - lungs.sum(dim=1, keepdim=True)).clamp(min=0), lungs], dim=1)
        logits = self.forward(films).float().contiguous()
        return {"loss": self.dice(logits, target) + functional.cross_entropy(logits, target)}

    @torch.no_grad()
    def _outline_unlabelled(self) -> None:
        """Outline afresh from the present weights alone, so that a resumed training repeats an unbroken one."""
        if self.state.epoch <= max(WARM_UP * self.schedule.epochs, 1):
            return
        self.kept.eval()
        trusted = torch.zeros_like(self.pool.labelled)
        for chosen in (~self.pool.labelled).nonzero()[:, 0].split(self.schedule.batch_size):
            films = self.pool.films[chosen] / 255
            with autocast(self.state.device, self.dtype):
                direct, mirrored = self.kept(films).float(), self.kept(films.flip(3)).float().flip(3)
            mirrored = torch.cat([mirrored[:, :1], mirrored[:, 1:].flip(1)], dim=1)
            # Adding the logits sharpens them. With their mean, the outlines would blur further in each round.
            self.pool.lungs[chosen] = ((direct + mirrored).softmax(dim=1)[:, 1:] * 255).round().byte()
            trusted[chosen] = lung_dice(direct.argmax(dim=1), mirrored.argmax(dim=1)) >= LEAST_AGREEMENT
        self.pool.admit(trusted, self.unlabelled_share)


def lung_dice(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """The Dice (B,) of label maps (B, H, W). A pixel agrees if it is the same lung in both; two empty maps score 0."""
    shared = ((one == other) & (one > 0)).sum(dim=(1, 2))
    return 2 * shared / ((one > 0).sum(dim=(1, 2)) + (other > 0).sum(dim=(1, 2))).clamp(min=1)

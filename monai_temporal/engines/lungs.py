"""The lung segmenter's training loop, which also learns from films that have no mask.

Self-training follows Xie et al. (Noisy Student, CVPR 2020): the network outlines the plain films, and then has to
find the same outlines once the films have been made hard.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from ignite.engine import Events
from torch import nn
from torch.nn import functional

from monai_temporal.data.batches import Batch
from monai_temporal.engines.schedule import Schedule
from monai_temporal.engines.trainer import Losses, StageTrainer
from monai_temporal.losses.lungs import LungLoss
from monai_temporal.metrics.dice import lung_dice
from monai_temporal.transforms.each_film_and_lungs import RandEachFilmAndLungs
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
        batch_size: the films in a batch.
        steps: the batches in an epoch.

    Example:
        >>> films = torch.zeros(3, 1, 8, 8, dtype=torch.uint8)
        >>> lungs = torch.ones(3, 2, 8, 8, dtype=torch.uint8)
        >>> pool = FilmPool(films, lungs, torch.tensor([0, 0, 1]), batch_size=4, steps=1)
        >>> [batch["lungs"].shape for batch in pool]
        [torch.Size([4, 2, 8, 8])]
    """

    def __init__(
        self, films: torch.Tensor, lungs: torch.Tensor, tables: torch.Tensor, *, batch_size: int, steps: int
    ) -> None:
        self.films = films
        self.lungs = lungs
        self.batch_size = batch_size
        self.steps = steps
        self.labelled = lungs.flatten(1).amax(dim=1) > 0
        groups = 2 * tables + self.labelled  # each table's films with a mask, and its films without
        group_sizes = groups.bincount()[groups]
        self.balance = group_sizes.float() ** -0.75
        self.chances = self.balance * self.labelled

    def admit(self, trusted: torch.Tensor, share: float) -> None:
        """Let films whose lungs the network has outlined into the batches.

        Args:
            trusted: marks those films, (N,).
            share: of each batch that goes to them.
        """
        supplied = functional.normalize(self.balance * self.labelled, p=1, dim=0)
        outlined = functional.normalize(self.balance * trusted, p=1, dim=0)
        self.chances = (1 - share) * supplied + share * outlined

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        drawn = self.chances.multinomial(self.steps * self.batch_size, replacement=True)
        for chosen in drawn.split(self.batch_size):
            yield {"image": self.films[chosen] / 255, "lungs": self.lungs[chosen] / 255}


class LungTrainer(StageTrainer):
    """Trains a segmenter on the device that holds its films.

    Args:
        network: maps films (B, 1, H, W) to logits (B, 3, H, W) of the background, the right lung and the left lung.
        pool: the films.
        schedule: the optimiser's settings, and when to stop.
        augment: changes a batch's films and lungs together.
        unlabelled_share: of each batch that films with no mask fill after the warm-up.
        loss: takes the logits, and each pixel's share of the three classes. By default :class:`LungLoss`.
        options: for :class:`StageTrainer`, such as `seed`, `folder`, `optimizer` and `handlers`.

    Example:
        >>> films = torch.zeros(1, 1, 32, 32, dtype=torch.uint8)
        >>> lungs = torch.ones(1, 2, 32, 32, dtype=torch.uint8)
        >>> pool = FilmPool(films, lungs, torch.tensor([0]), batch_size=2, steps=1)
        >>> network = nn.Conv2d(1, 3, 1)
        >>> trainer = LungTrainer(network, pool, Schedule(epochs=1), augment=RandWardFilms(), unlabelled_share=0)
        >>> trainer.run()
        >>> trainer.kept_epoch
        1
    """

    def __init__(
        self,
        network: nn.Module,
        pool: FilmPool,
        schedule: Schedule,
        *,
        augment: RandWardFilms | RandEachFilmAndLungs,
        unlabelled_share: float,
        loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None,
        **options: Any,
    ) -> None:
        device = pool.films.device
        super().__init__(network, pool, schedule, device=device, name="lungs", randomizables=[augment], **options)
        self.pool = pool
        self.augment = augment
        self.unlabelled_share = unlabelled_share
        self.loss = self.on_device(LungLoss() if loss is None else loss)
        if unlabelled_share and not pool.labelled.all():
            self.add_event_handler(Events.EPOCH_STARTED, self._outline_unlabelled)

    def losses(self, batch: Batch) -> Losses:
        films, lungs = self.augment(batch["image"], batch["lungs"])
        background = (1 - lungs.sum(dim=1, keepdim=True)).clamp(min=0)
        target = torch.cat([background, lungs], dim=1)
        logits = self.forward(films).float().contiguous()
        return {"loss": self.loss(logits, target).mean()}

    @torch.no_grad()
    def _outline_unlabelled(self) -> None:
        """Outline afresh from the present weights alone, so that a resumed training repeats an unbroken one."""
        if self.state.epoch <= max(WARM_UP * self.schedule.epochs, 1):
            return
        self.kept.eval()
        trusted = torch.zeros_like(self.pool.labelled)
        unlabelled = (~self.pool.labelled).nonzero()[:, 0]
        for chosen in unlabelled.split(self.schedule.batch_size):
            films = self.pool.films[chosen] / 255
            with autocast(self.state.device, self.dtype):
                direct = self.kept(films).float()
                mirrored = self.kept(films.flip(3)).float().flip(3)
            mirrored = torch.cat([mirrored[:, :1], mirrored[:, 1:].flip(1)], dim=1)  # a mirror swaps the lungs
            # Adding the logits sharpens them. With their mean, the outlines would blur further in each round.
            shares = (direct + mirrored).softmax(dim=1)
            self.pool.lungs[chosen] = (shares[:, 1:] * 255).round().byte()
            agreement = lung_dice(direct.argmax(dim=1), mirrored.argmax(dim=1))
            trusted[chosen] = agreement >= LEAST_AGREEMENT
        self.pool.admit(trusted, self.unlabelled_share)

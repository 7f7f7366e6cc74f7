"""The training loop that every stage shares."""

from __future__ import annotations

import copy
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Trainer
from monai.handlers import TensorBoardStatsHandler
from monai.transforms import Randomizable
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from monai_temporal.data.batches import Batch
from monai_temporal.engines.schedule import Schedule
from monai_temporal.handlers.best import BestEpochHandler
from monai_temporal.handlers.progress import ProgressHandler
from monai_temporal.handlers.resume import ResumeHandler
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.hardware import autocast, fast_dtype, place_network, suggesting_smaller_batch, to_device
from monai_temporal.utils.heap import keeping_freed_memory
from monai_temporal.utils.ranks import is_writer

logger = logging.getLogger(__name__)
Losses = dict[str, torch.Tensor]


class StageTrainer(Trainer):
    """MONAI's trainer with mixed precision on CPU and CUDA, early stopping, logs and exact resumption.

    A subclass gives :meth:`losses`. After :meth:`run` the network holds the weights to keep, in evaluation mode.
    Every random source is reseeded at the start of each epoch, so a resumed training repeats an unbroken one.

    Args:
        network: what to train. Parameters that need no gradient are left alone.
        batches: gives dictionaries, whose tensors are moved to `device`. It has a length.
        folder: takes the checkpoint and the TensorBoard log. None writes nothing.
        validate: gives a network's validation loss. Without it, the last epoch is kept.
        randomizables: MONAI transforms to reseed.
        mixed: use 16 bits where the device gains. Networks on feature vectors are too small to.
    """

    def __init__(
        self,
        network: nn.Module,
        batches: Iterable[Batch],
        schedule: Schedule,
        *,
        device: torch.device,
        seed: int = 0,
        name: str = "training",
        folder: Path | None = None,
        validate: Callable[[nn.Module], float] | None = None,
        randomizables: Sequence[Randomizable] = (),
        mixed: bool = True,
    ) -> None:
        length = schedule.epoch_length(len(batches))  # type: ignore[arg-type]
        super().__init__(device, schedule.epochs, batches, epoch_length=length, decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would log each epoch, and each error a second time
        self.schedule, self.seed, self.name, self.folder = schedule, seed, name, folder
        self.randomizables = randomizables
        self.dtype = fast_dtype(device) if mixed else torch.float32
        self._heap = keeping_freed_memory if mixed and device.type == "cpu" else nullcontext
        self.network = place_network(network, device)
        self.parallel = self.network
        if idist.get_world_size() > 1:
            self.parallel = idist.auto_model(network, sync_bn=device.type == "cuda", find_unused_parameters=True)
        self.optimizer = schedule.make_optimizer(self.parameters())
        steps = length * schedule.epochs
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: schedule.factor(step, steps))
        self.grad_scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.kept = copy.deepcopy(self.network) if schedule.averaging else self.network
        self.best = None
        if validate and (schedule.keep_best or schedule.patience):
            self.best = BestEpochHandler(self.kept, validate, schedule.patience)

    def losses(self, batch: Batch) -> Losses:
        """The loss to minimise under ``"loss"``, and any parts of it to log."""
        raise NotImplementedError

    def parameters(self) -> Iterator[tuple[nn.Parameter, float]]:
        """The parameters to train, each with its multiple of the learning rate."""
        return ((parameter, 1.0) for parameter in self.network.parameters() if parameter.requires_grad)

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """The network's output in mixed precision. Losses are computed outside it, in fp32."""
        with autocast(self.state.device, self.dtype):
            return self.parallel(*inputs, **options)

    def run(self) -> None:  # type: ignore[override]
        writer = self._attach_handlers()
        finished = self.state.epoch >= self.schedule.epochs or (
            self.best and self.best.out_of_patience(self.state.epoch)
        )
        try:
            if not finished:
                if self.state.epoch:
                    logger.info("%s: going on after epoch %d", self.name, self.state.epoch)
                with suggesting_smaller_batch(self.name, self.schedule.batch_size), self._heap():
                    super().run()
        finally:
            if writer:
                writer.close()
        best = self.best and self.best.best["weights"]
        self.network.load_state_dict(best or self.kept.state_dict())
        self.network.eval()

    @property
    def kept_epoch(self) -> int:
        """The epoch whose weights the network holds after :meth:`run`."""
        return self.best.best["epoch"] if self.best else self.state.epoch

    @torch.no_grad()
    def _update_average(self) -> None:
        # torch's AveragedModel reads its step count back from the GPU, and remembers the first weights for too long.
        decay = min(self.schedule.averaging, (self.state.iteration - 1) / (self.state.iteration + 9))
        averaged, current = (
            [t for t in chain(n.parameters(), n.buffers()) if t.is_floating_point()] for n in (self.kept, self.network)
        )
        torch._foreach_lerp_(averaged, current, 1 - decay)

    def _attach_handlers(self) -> SummaryWriter | None:
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        if self.best:
            self.best.attach(self)
        ProgressHandler(self.name).attach(self)
        if self.folder is None:
            return None
        writer = SummaryWriter(self.folder / "tensorboard") if is_writer() else None
        if writer:
            TensorBoardStatsHandler(writer, iteration_log=False).attach(self)
        parts = {"network": self.network, "optimizer": self.optimizer, "scheduler": self.scheduler}
        optional = {
            "scaler": self.grad_scaler,
            "average": self.kept if self.schedule.averaging else None,
            "best": self.best,
        }
        parts |= {name: part for name, part in optional.items() if part is not None}
        ResumeHandler(self.folder / "checkpoint.pt", parts).attach(self)
        return writer

    def _start_epoch(self) -> None:
        entropy = np.random.SeedSequence([self.seed, self.state.epoch, idist.get_rank()])
        first, *others = entropy.generate_state(1 + len(self.randomizables)).tolist()
        torch.manual_seed(first)
        for transform, seed in zip(self.randomizables, others, strict=True):
            transform.set_random_state(seed)
        self.set_data(self.data_loader)  # a shortened epoch must not read on in the last one's order
        self.network.train()
        self.sums: Losses = {}

    def _iteration(self, engine: Any, batchdata: Batch) -> Losses:
        losses = self.losses(to_device(batchdata, self.state.device))
        self.optimizer.zero_grad()
        self.grad_scaler.scale(losses["loss"]).backward()
        if self.schedule.clip:
            self.grad_scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.clip)
        self.grad_scaler.step(self.optimizer)
        self.grad_scaler.update()
        self.scheduler.step()
        if self.schedule.averaging:
            self._update_average()
        self.sums = {name: self.sums.get(name, 0.0) + value.detach() for name, value in losses.items()}
        return losses

    def _end_epoch(self) -> None:
        self.state.metrics = {name: total.item() / self.state.epoch_length for name, total in self.sums.items()}
        if not math.isfinite(self.state.metrics["loss"]):
            raise InputError(f"{self.name}: the loss is not finite in epoch {self.state.epoch}. Lower learning_rate.")

"""The training loop that every stage shares."""

from __future__ import annotations

import copy
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Trainer
from monai.handlers import TensorBoardStatsHandler
from monai.inferers import Inferer, SimpleInferer
from monai.transforms import Randomizable
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from monai_temporal.data.batches import Batch
from monai_temporal.engines.schedule import OptimizerKind, Schedule, preset_optimizer
from monai_temporal.handlers.best import BestEpochHandler
from monai_temporal.handlers.progress import ProgressHandler
from monai_temporal.handlers.resume import ResumeHandler
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.hardware import autocast, fast_dtype, place_network, suggesting_smaller_batch, to_device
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
        schedule: the optimiser's settings, and when to stop.
        device: where to train.
        seed: of the shuffling and of every transform.
        name: for the progress bar and for messages. A handler can read it as ``engine.name``.
        folder: takes the checkpoint and the TensorBoard log. None writes nothing.
        validate: gives a network's validation loss. Without it, the last epoch is kept.
        randomizables: MONAI transforms to reseed.
        mixed: use 16 bits where the device gains. Networks on feature vectors are too small to.
        optimizer: an optimiser's class. By default the one that the schedule names.
        inferer: calls the network.
        handlers: further handlers, each with ``attach(engine)``. They find the step's losses, by name, in
            ``engine.state.output[0]``, and the epoch's in ``engine.state.metrics``.

    Example:
        >>> class Fit(StageTrainer):
        ...     def losses(self, batch):
        ...         return {"loss": (self.forward(batch["x"]) - 1).square().mean()}
        >>> trainer = Fit(nn.Linear(1, 1), [{"x": torch.ones(1, 1)}], Schedule(epochs=3), device=torch.device("cpu"))
        >>> trainer.run()
        >>> trainer.kept_epoch
        3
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
        optimizer: OptimizerKind = preset_optimizer,
        inferer: Inferer | None = None,
        handlers: Sequence[Any] = (),
    ) -> None:
        length = schedule.epoch_length(len(batches))  # type: ignore[arg-type]
        super().__init__(device, schedule.epochs, batches, epoch_length=length, decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would log each epoch, and each error a second time
        self.schedule = schedule
        self.seed = seed
        self.name = name
        self.folder = folder
        self.inferer = inferer or SimpleInferer()
        self.handlers = handlers
        self.randomizables = randomizables
        self.dtype = fast_dtype(device) if mixed else torch.float32
        self.network = place_network(network, device)
        self.parallel = self.network
        if idist.get_world_size() > 1:
            self.parallel = idist.auto_model(network, sync_bn=device.type == "cuda", find_unused_parameters=True)
        self.optimizer = schedule.make_optimizer(self.parameters(), optimizer)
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

    def on_device(self, loss: Any) -> Any:
        """A loss, with any tensors of its own on the training's device."""
        return loss.to(self.state.device) if isinstance(loss, nn.Module) else loss

    def forward(self, inputs: Any, *more: Any) -> Any:
        """The network's output in mixed precision. Losses are computed outside it, in fp32."""
        with autocast(self.state.device, self.dtype):
            return self.inferer(inputs, self.parallel, *more)

    def run(self) -> None:  # type: ignore[override]
        writer = self._attach_handlers()
        stopped_early = self.best is not None and self.best.out_of_patience(self.state.epoch)
        try:
            if self.state.epoch < self.schedule.epochs and not stopped_early:
                if self.state.epoch:
                    logger.info("%s: going on after epoch %d", self.name, self.state.epoch)
                with suggesting_smaller_batch(self.name, self.schedule.batch_size):
                    super().run()
        finally:
            if writer:
                writer.close()
        best_weights = self.best.best["weights"] if self.best else None
        self.network.load_state_dict(best_weights or self.kept.state_dict())
        self.network.eval()

    @property
    def kept_epoch(self) -> int:
        """The epoch whose weights the network holds after :meth:`run`."""
        return self.best.best["epoch"] if self.best else self.state.epoch

    @torch.no_grad()
    def _update_average(self) -> None:
        # torch's AveragedModel reads its step count back from the GPU, and remembers the first weights for too long.
        decay = min(self.schedule.averaging, (self.state.iteration - 1) / (self.state.iteration + 9))
        torch._foreach_lerp_(_floating_tensors(self.kept), _floating_tensors(self.network), 1 - decay)

    def _attach_handlers(self) -> SummaryWriter | None:
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        if self.best:
            self.best.attach(self)
        ProgressHandler(self.name).attach(self)
        for handler in self.handlers:
            handler.attach(self)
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

    def _iteration(self, engine: Any, batchdata: Batch) -> Any:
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
        if not self.handlers:  # reading a loss makes a GPU wait
            return None
        return [{name: value.item() for name, value in losses.items()}]

    def _end_epoch(self) -> None:
        self.state.metrics = {name: total.item() / self.state.epoch_length for name, total in self.sums.items()}
        if not math.isfinite(self.state.metrics["loss"]):
            raise InputError(f"{self.name}: the loss is not finite in epoch {self.state.epoch}. Lower learning_rate.")


def _floating_tensors(network: nn.Module) -> list[torch.Tensor]:
    return [tensor for tensor in chain(network.parameters(), network.buffers()) if tensor.is_floating_point()]

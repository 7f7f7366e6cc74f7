"""Train the joint localiser: ``python -m monai_temporal.workflows.localiser_training --help``."""

from __future__ import annotations

from pathlib import Path

import fire
import torch
from torch.nn import functional

from monai_temporal.data.batches import Batch, batch_loader
from monai_temporal.engines.schedule import Schedule
from monai_temporal.engines.trainer import Losses, StageTrainer
from monai_temporal.networks.joint_localiser import JointLocaliser
from monai_temporal.training.synthetic.films import Pools, localiser_batch
from monai_temporal.utils.errors import exit_on_input_error
from monai_temporal.utils.weights import save_weights


def vote_losses(votes: torch.Tensor, boxes: torch.Tensor) -> Losses:
    """The localiser's loss, and its two parts. Each cell answers for the joint that is nearest to it.

    Args:
        votes: each cell's logit for a joint, that joint's centre in pixels, and the logarithms of its width and
            height, (B, 5, h, w).
        boxes: (B, K, 4). Each has its centre, from -1 to 1 across the window, and its width and height as shares
            of the window.

    Example:
        >>> list(vote_losses(torch.zeros(1, 5, 8, 8), torch.tensor([[[0.0, 0.0, 0.5, 0.5]]])))
        ['loss', 'presence', 'box']
    """
    half = JointLocaliser.window / 2
    centres = (boxes[..., :2, None, None] + 1) * half
    sizes = boxes[..., 2:, None, None] * 2 * half
    distances = (JointLocaliser.cell_centres(votes) - centres).square().sum(dim=2, keepdim=True)
    distance, nearest = distances.min(dim=1, keepdim=True)
    centre = centres.take_along_dim(nearest, dim=1)[:, 0]
    size = sizes.take_along_dim(nearest, dim=1)[:, 0]
    closeness = (-distance[:, 0] / (2 * JointLocaliser.stride**2)).clamp_min(-30).exp()
    presence = functional.binary_cross_entropy_with_logits(votes[:, :1], (1.3 * closeness).clamp_max(1))
    weights = closeness * (closeness > 0.1)
    centre_errors = 2 * (votes[:, 1:3] - centre) / size
    size_errors = votes[:, 3:] - size.log()
    errors = torch.cat([centre_errors, size_errors], dim=1)
    box = (errors.abs() * weights).sum() / weights.sum().clamp_min(1)
    return {"loss": 5 * presence + box, "presence": presence, "box": box}


class LocaliserTrainer(StageTrainer):
    """Trains on :func:`vote_losses`. It takes the arguments of :class:`StageTrainer`."""

    def losses(self, batch: Batch) -> Losses:
        return vote_losses(self.forward(batch["image"]), batch["boxes"])


@fire.decorators.SetParseFn(str)  # fire would read a path as Python
@fire.decorators.SetParseFns(steps=int, drawings=int, seed=int)
def train_localiser(
    knees: str, *chests: str, output_dir: str, steps: int = 2000, drawings: int = 4000, seed: int = 0
) -> None:
    """Write joint_localiser.pt into `output_dir`.

    Args:
        knees: a manifest of joint crops, all centred at one scale.
        chests: manifests of chest films, as pictures without a joint.
        output_dir: also takes the checkpoint, from which a killed training goes on.
        steps: batches of 64 fresh pictures.
        drawings: how many pictures that are no radiographs to draw.
        seed: for the drawings, the first weights and the batches.
    """
    pools = Pools.read(knees, chests, drawings=drawings, seed=seed)
    schedule = Schedule(
        epochs=min(10, steps), batch_size=64, learning_rate=4e-3, weight_decay=0.03, warmup=0.04, cosine=True
    )
    best = JointLocaliser.best_size / JointLocaliser.window
    batches = batch_loader(
        steps // schedule.epochs * schedule.batch_size,
        lambda indices: localiser_batch(pools, len(indices), best),
        batch_size=schedule.batch_size,
    )
    torch.manual_seed(seed)
    network = JointLocaliser()
    folder = Path(output_dir)
    trainer = LocaliserTrainer(
        network, batches, schedule, device=torch.device("cpu"), seed=seed, name="localiser", folder=folder / "localiser"
    )
    trainer.run()
    save_weights(network, folder / "joint_localiser.pt", half=True)


if __name__ == "__main__":
    with exit_on_input_error():
        fire.Fire(train_localiser)

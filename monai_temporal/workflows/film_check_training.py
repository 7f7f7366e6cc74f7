"""Train the film check: ``python -m monai_temporal.workflows.film_check_training --help``."""

from __future__ import annotations

from pathlib import Path

import fire
import torch
from torch.nn import functional

from monai_temporal.data.batches import Batch, batch_loader
from monai_temporal.engines.schedule import Schedule
from monai_temporal.engines.trainer import Losses, StageTrainer
from monai_temporal.networks.film_classifier import FILM_KINDS, FilmClassifier
from monai_temporal.training.synthetic.films import Pools, film_batch
from monai_temporal.utils.errors import exit_on_input_error
from monai_temporal.utils.weights import save_weights


class FilmCheckTrainer(StageTrainer):
    """Trains on a picture's kind and, for a film, its polarity. It takes the arguments of :class:`StageTrainer`."""

    def losses(self, batch: Batch) -> Losses:
        logits = self.forward(batch["image"])
        kind = functional.cross_entropy(logits[:, :-1], batch["kind"], label_smoothing=0.01)
        is_film = batch["kind"] != FILM_KINDS.index("other")
        polarity = functional.binary_cross_entropy_with_logits(logits[is_film, -1], batch["positive"][is_film])
        return {"loss": kind + polarity / 2, "kind": kind, "polarity": polarity}


@fire.decorators.SetParseFn(str)  # fire would read a path as Python
@fire.decorators.SetParseFns(steps=int, drawings=int, seed=int)
def train_film_check(
    knees: str, *chests: str, output_dir: str, steps: int = 4000, drawings: int = 12000, seed: int = 0
) -> None:
    """Write film_check.pt into `output_dir`.

    Args:
        knees: a manifest of joint crops.
        chests: manifests of frontal chest films.
        output_dir: also takes the checkpoint, from which a killed training goes on.
        steps: batches of 64 fresh pictures.
        drawings: how many pictures that are no radiographs to draw.
        seed: for the drawings, the first weights and the batches.
    """
    pools = Pools.read(knees, chests, drawings=drawings, seed=seed)
    schedule = Schedule(
        epochs=min(10, steps), batch_size=64, learning_rate=3e-3, weight_decay=0.05, warmup=0.04, cosine=True
    )
    batches = batch_loader(
        steps // schedule.epochs * schedule.batch_size,
        lambda indices: film_batch(pools, len(indices)),
        batch_size=schedule.batch_size,
    )
    torch.manual_seed(seed)
    network = FilmClassifier()
    folder = Path(output_dir)
    trainer = FilmCheckTrainer(
        network,
        batches,
        schedule,
        device=torch.device("cpu"),
        seed=seed,
        name="film check",
        folder=folder / "film_check",
    )
    trainer.run()
    save_weights(network, folder / "film_check.pt", half=True)


if __name__ == "__main__":
    with exit_on_input_error():
        fire.Fire(train_film_check)

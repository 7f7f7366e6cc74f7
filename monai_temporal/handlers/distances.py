"""How near snapshots come to series during training (Konwer et al., CVPR 2022, figure 12)."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from ignite.engine import Engine, Events

from monai_temporal.utils.files import read_json, write_json


class PairDistanceHandler:
    """After each epoch, write the mean distance from a snapshot's embedding to three kinds of series' embeddings.

    Args:
        snapshots: gives the current embeddings (N, C) of the first films of `series`.
        series: the series' embeddings (N, C).
        labels: the series' classes (N,).
        path: the JSON file. Epochs that it already holds are kept.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> series = torch.tensor([[0.0], [3.0]])
        >>> engine = Engine(lambda engine, batch: None)
        >>> with TemporaryDirectory() as folder:
        ...     path = Path(folder) / "distances.json"
        ...     PairDistanceHandler(lambda: series, series, np.array([0, 1]), path).attach(engine)
        ...     state = engine.run([0])
        ...     read_json(path)
        {'1': {'own series': 0.0, 'other class': 3.0}}
    """

    def __init__(
        self, snapshots: Callable[[], torch.Tensor], series: torch.Tensor, labels: np.ndarray, path: Path
    ) -> None:
        self.snapshots = snapshots
        self.series = series
        self.path = path
        own = np.eye(len(labels), dtype=bool)
        alike = labels[:, None] == labels
        self.pairs = {"own series": own, "same class": alike & ~own, "other class": ~alike}
        self.epochs = read_json(path) if path.exists() else {}

    def attach(self, engine: Engine) -> None:
        """Measure after each of `engine`'s epochs."""
        engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        distances = torch.cdist(self.snapshots(), self.series).nan_to_num(0).numpy()
        means = {name: float(distances[pairs].mean()) for name, pairs in self.pairs.items() if pairs.any()}
        self.epochs[str(engine.state.epoch)] = means
        write_json(self.path, self.epochs)

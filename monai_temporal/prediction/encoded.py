"""The network's outputs for a cohort's films, kept so that no film is encoded twice."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from monai_temporal.prediction.forward import Outputs
from monai_temporal.utils.files import atomic_path


class EncodedFilms:
    """Gives the outputs for rows of a cohort. It encodes only the films that neither it nor its file has yet.

    Args:
        path: the ``.npz`` file. What another model has left there is replaced.
        model: a key for all that the outputs depend on, but for the films.
        names: (N,), a key for each row's prepared pixels.
        encode: runs the network on rows.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> def encode(rows):
        ...     print("encoding", rows.tolist())
        ...     return Outputs(rows[:, None], rows[:, None], np.zeros((len(rows), 0, 0)))
        >>> with TemporaryDirectory() as folder:
        ...     outputs_of = EncodedFilms(Path(folder, "outputs.npz"), "a model", np.array(["a", "b"]), encode)
        ...     first = outputs_of(np.array([1]))
        ...     both = outputs_of(np.array([0, 1]))
        encoding [1]
        encoding [0]
    """

    def __init__(self, path: Path, model: str, names: np.ndarray, encode: Callable[[np.ndarray], Outputs]) -> None:
        self.path = path
        self.names = np.char.add(f"{model}/", names.astype(str))
        self.encode = encode
        self._known: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        try:
            with path.open("rb") as file, np.load(file) as kept:
                stored = zip(kept["names"], zip(kept["logits"], kept["features"], strict=True), strict=True)
                wanted = set(self.names)
                self._known = {name: outputs for name, outputs in stored if name in wanted}
        except Exception:  # absent or damaged: zipfile and NumPy have many errors for that
            self._known = {}

    def __call__(self, rows: np.ndarray) -> Outputs:
        """The logits and features of one or more `rows`."""
        names = pd.Index(self.names[rows])
        new = rows[~names.isin(self._known) & ~names.duplicated()]
        if len(new):
            logits, features, _ = self.encode(new)
            self._known.update(zip(self.names[new], zip(logits, features, strict=True), strict=True))
            self._save()
        return self._stacked(names.tolist())

    def _stacked(self, names: list[str]) -> Outputs:
        logits = np.stack([self._known[name][0] for name in names])
        features = np.stack([self._known[name][1] for name in names])
        return Outputs(logits, features, np.zeros((len(names), 0, 0)))

    def _save(self) -> None:
        names = list(self._known)
        logits, features, _ = self._stacked(names)
        with atomic_path(self.path) as partial:
            np.savez(partial, names=names, logits=logits, features=features)

"""A fitted model scores each film once."""

from types import SimpleNamespace

import numpy as np
import torch

from monai_temporal.training.fitted import stored
from monai_temporal.training.stage import StageStore

FILMS = SimpleNamespace(key=lambda rows: rows.tolist())


def test_overlapping_sets_of_rows_are_scored_once_and_a_second_run_scores_nothing(tmp_path):
    computed = []

    def score(rows):
        computed.extend(rows)
        return {"logits": 10.0 * torch.from_numpy(rows)[:, None]}

    for _ in range(2):
        scores = stored(score, StageStore(tmp_path), FILMS, tmp_path / "model")
        for rows in ([4, 2], [2, 7, 4, 7, 1], [1, 2]):
            assert scores(np.array(rows))["logits"][:, 0].tolist() == [10 * row for row in rows]
    assert computed == [4, 2, 7, 1]

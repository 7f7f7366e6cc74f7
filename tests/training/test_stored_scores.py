"""A fitted model scores each film once."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from monai_temporal.training.fitted import Supervision, stored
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


@pytest.mark.parametrize("is_survival", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_nobody_validated_is_matched_on_a_sample_with_the_cohorts_share_of_events(is_survival, seed):
    random = np.random.default_rng(seed)
    events = random.permutation(np.arange(20_000) < 400).astype(int)
    labels = np.column_stack([random.random(len(events)), events]) if is_survival else events
    task = SimpleNamespace(unvalidated=lambda logits, matched: matched[:, 1] if is_survival else matched)
    supervision = Supervision(task, labels, *[None] * 5)
    rows = np.arange(len(labels))
    matched = supervision.calibration(rows[:0], None, rows, lambda some: {"logits": torch.zeros(len(some), 2)})
    assert (len(matched), matched.sum()) == (1000, 20)

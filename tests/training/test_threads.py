import threading

import numpy as np
import pandas as pd
import pytest
import torch
from running import CHEST, QUICK, edited, predictions, run_config


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_copies_of_one_file_train_on_several_threads(chest_manifest, tmp_path, two_threads, monkeypatch):
    def with_a_copy(table):
        first = table.head(1)
        (tmp_path / "copy.png").write_bytes((chest_manifest.parent / first["image"][0]).read_bytes())
        return pd.concat([first.assign(image=tmp_path / "copy.png"), table])

    save = np.savez
    both_written = threading.Barrier(2, timeout=60)
    first_two = threading.Semaphore(2)

    def save_in_step(*arguments, **arrays):
        """Hold the two copies until both are written, as happens by chance."""
        save(*arguments, **arrays)
        if first_two.acquire(blocking=False):
            both_written.wait()

    monkeypatch.setattr(np, "savez", save_in_step)
    manifest = edited(chest_manifest, with_a_copy, tmp_path / "m.csv")
    run_config(CHEST, "pipeline.yaml", manifest=manifest, output_dir=tmp_path / "run", **QUICK)
    assert len(predictions(tmp_path / "run")) == 60

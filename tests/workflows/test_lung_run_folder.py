"""Training the segmenter loses no earlier result, and scores no film that it learnt from."""

import numpy as np
import pytest
from PIL import Image
from running import metrics, run_config

from monai_temporal.data.phantom import draw_chest
from monai_temporal.utils.files import file_digest, shipped_bundle
from monai_temporal.utils.output_folder import locked

BRIEFLY = {"steps_per_epoch": 1, "schedule#epochs": 1, "schedule#batch_size": 2, "device": "cpu"}
WEIGHTS = "bundle/models/model.pt"


@pytest.fixture
def train(tmp_path):
    for patient in range(2):
        chest = draw_chest(patient)
        for suffix in ("png", "jpg"):
            Image.fromarray(np.rint(255 * chest.pixels).astype(np.uint8)).save(tmp_path / f"{patient}.{suffix}")
        Image.fromarray(chest.mask).save(tmp_path / f"mask{patient}.png")

    def run(rows="0.png,a,mask0.png,train\n", **options):
        (tmp_path / "masks.csv").write_text("image,patient_id,mask,split\n" + rows)
        paths = {"manifest": tmp_path / "masks.csv", "output_dir": tmp_path / "run"}
        run_config(shipped_bundle("lung_segmentation"), "train.yaml", **paths, **BRIEFLY, **options)
        return tmp_path / "run"

    return run


def test_another_training_keeps_the_earlier_one_and_the_same_one_changes_nothing(train):
    folder = train()
    first = file_digest(folder / WEIGHTS)
    train(seed=1)
    assert file_digest(folder / "earlier/1" / WEIGHTS) == first != file_digest(folder / WEIGHTS)
    assert (folder / "earlier/1/metrics.json").exists()
    written = (folder / WEIGHTS).stat().st_mtime_ns
    train(seed=1)
    assert (folder / WEIGHTS).stat().st_mtime_ns == written


def test_a_busy_folder_is_refused(train, tmp_path):
    with locked(tmp_path / "run"), pytest.raises(SystemExit, match="another run is using"):
        train()


def test_a_copy_of_a_scored_film_is_not_trained_on(train):
    folder = train("0.png,a,mask0.png,train\n1.jpg,b,mask1.png,train\n1.png,c,mask1.png,test\n")
    assert metrics(folder)["masks"] == 1

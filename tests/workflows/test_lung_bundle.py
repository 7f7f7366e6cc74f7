import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from running import run_config, run_in_monai

from monai_temporal.data.phantom import draw_chest, draw_knee
from monai_temporal.utils.files import file_digest, shipped_bundle

BUNDLE = shipped_bundle("lung_segmentation")
WEIGHTS = str(BUNDLE / "models" / "model.pt")
BRIEFLY = {"steps_per_epoch": 1, "schedule#epochs": 1, "schedule#batch_size": 2, "device": "cpu"}


def run_bundle(config, root=BUNDLE, **options):
    run_in_monai(root, config, **options)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(255.0 * pixels).astype(np.uint8)).save(path)


def predictions(folder):
    return pd.read_csv(folder / "predictions.csv", dtype=str, keep_default_na=False)


def test_the_shipped_weights_are_small():
    assert Path(WEIGHTS).stat().st_size <= 10_000_000


def test_each_film_gets_a_mask_of_its_own_size_and_a_bad_file_costs_one_row(tmp_path):
    chest = draw_chest(1, size=256)
    save(chest.pixels, tmp_path / "a" / "film.png")
    save(1 - chest.pixels[:240], tmp_path / "b" / "film.png")
    save(draw_knee(0).pixels, tmp_path / "c.png")
    (tmp_path / "d.png").write_bytes((tmp_path / "c.png").read_bytes()[:200])
    for _ in range(2):  # the second run must not take the first one's masks for films
        run_bundle("inference.json", dataset_dir=tmp_path, output_dir=tmp_path)
        rows = predictions(tmp_path).sort_values("image", ignore_index=True)
        assert list(rows) == ["image", "patient_id", "mask", "error"]
        assert (rows["error"] == "").tolist() == (rows["mask"] != "").tolist() == [True, True, False, False]
    assert "chest film" in rows["error"][2]
    for path, truth in zip(rows["mask"], (chest.mask, chest.mask[:240]), strict=False):
        assert (np.asarray(Image.open(path)) == truth).mean() > 0.92


def test_an_implausible_mask_is_an_error_and_is_not_written(tmp_path):
    save(draw_chest(0).pixels, tmp_path / "a.png")
    torch.save({name: 0 * value for name, value in torch.load(WEIGHTS).items()}, tmp_path / "blind.pt")
    with pytest.raises(SystemExit, match="implausible lung mask"):
        run_bundle(
            "inference.json",
            dataset_dir=tmp_path / "a.png",
            output_dir=tmp_path,
            **{"model#weights": tmp_path / "blind.pt"},
        )
    assert predictions(tmp_path)["mask"].tolist() == [""]
    assert not (tmp_path / "masks").exists()


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("inference.json", {"output_dri": "x"}, "Did you mean --output_dir"),
        ("inference.json", {"output_dir": "x"}, "--dataset_dir is required"),
        ("inference.json", {"reader#polarty": "bone_low"}, "Did you mean --reader#polarity"),
        ("train.yaml", {"schedule#epoch": 1}, "Did you mean --schedule#epochs"),
        ("train.yaml", {"output_dir": "x"}, "--manifest is required"),
        ("train.yaml", {"output_dir": "x", "manifest": []}, "--manifest is required"),
        ("evaluate.yaml", {"output_dir": "x"}, "--manifest is required"),
    ],
)
def test_a_wrong_option_is_named(config, options, message):
    with pytest.raises(SystemExit, match=message):
        run_config(BUNDLE, config, **options)


@pytest.fixture
def cohort(tmp_path):
    for patient in range(5):
        chest = draw_chest(patient)
        save(chest.pixels, tmp_path / f"{patient}.png")
        save(chest.mask == 1 if patient == 1 else chest.mask > 0, tmp_path / f"mask{patient}.png")
    rows = "0.png,a,mask0.png,train\n1.png,b,mask1.png,train\n2.png,c,,train\n3.png,d,mask3.png,val\n4.png,d,,val\n"
    (tmp_path / "masks.csv").write_text("image,patient_id,mask,split\n" + rows)
    return tmp_path / "masks.csv"


def test_fine_tuning_writes_a_bundle_that_predicts(cohort, tmp_path, caplog):
    shipped, trained = BUNDLE / "models" / "model.pt", tmp_path / "run" / "bundle"
    gently = {"initial_weights": shipped, "unlabelled_share": 0.5, "schedule#learning_rate": 1e-5}
    run_bundle("train.yaml", manifest=cohort, output_dir=trained.parent, **gently, **BRIEFLY)
    metrics = json.loads((trained.parent / "metrics.json").read_text())
    assert (metrics["masks"], metrics["unlabelled_films"], metrics["held_out_masks"]) == (1, 1, 1)
    assert metrics["mean_dice"] > 0.8
    assert "mask1.png: only one lung" in caplog.text
    assert file_digest(trained / "models" / "model.pt") != file_digest(shipped)
    run_bundle("inference.json", trained, dataset_dir=cohort, output_dir=tmp_path / "out")
    assert predictions(tmp_path / "out")[["patient_id", "error"]].to_numpy().tolist() == [[id, ""] for id in "abcdd"]


def test_training_without_a_mask_is_refused(cohort, tmp_path):
    cohort.write_text("image,patient_id\n0.png,a\n")
    with pytest.raises(SystemExit, match="no training row has a usable lung mask"):
        run_bundle("train.yaml", manifest=cohort, output_dir=tmp_path / "run", **BRIEFLY)


def test_a_small_chest_in_a_black_field_gets_its_mask_where_it_lies(tmp_path):
    chest = draw_chest(1, size=192)
    save(np.pad(chest.pixels, ((100, 220), (250, 70))), tmp_path / "film.png")
    run_bundle("inference.json", dataset_dir=tmp_path / "film.png", output_dir=tmp_path / "out")
    found = np.asarray(Image.open(predictions(tmp_path / "out")["mask"][0]))
    drawn = np.pad(chest.mask, ((100, 220), (250, 70)))
    assert ((found == drawn) & (drawn > 0)).sum() / ((found > 0) | (drawn > 0)).sum() > 0.8

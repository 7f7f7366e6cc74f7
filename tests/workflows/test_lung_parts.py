"""The lung bundle's training takes a user's own parts, and its evaluation scores only unseen patients."""

import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from ignite.engine import Events
from monai.bundle import ConfigWorkflow
from monai.networks.nets import UNet
from monai.transforms import RandFlip, RandFlipd, Resized
from PIL import Image
from running import metrics, predictions, run_config, run_in_monai
from torch import nn

import monai_temporal as mt
from monai_temporal.apps.cli import main
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data.phantom import draw_chest, draw_knee
from monai_temporal.metrics.dice import mean_dice
from monai_temporal.transforms.each_film_and_lungs import RandEachFilmAndLungs
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.utils.weights import load_tensors

LUNGS = shipped_bundle("lung_segmentation")
BRIEFLY = {"steps_per_epoch": 1, "schedule#epochs": 1, "schedule#batch_size": 2, "device": "cpu"}
SMALL = {"spatial_dims": 2, "in_channels": 1, "out_channels": 3, "channels": [4, 8], "strides": [2]}
TINY = partial(nn.Conv2d, 1, 3, 1)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    for patient in range(12):
        chest = draw_chest(patient)
        for suffix in ("png", "jpg"):
            Image.fromarray(np.rint(255 * chest.pixels).astype(np.uint8)).save(folder / f"{patient}.{suffix}")
        Image.fromarray(chest.mask).save(folder / f"mask{patient}.png")
    Image.fromarray(np.rint(255 * draw_knee(0, size=128).pixels).astype(np.uint8)).save(folder / "knee.png")
    (folder / "masks.csv").write_text("image,patient_id,mask,split\n0.png,a,mask0.png,train\n1.png,b,mask1.png,test\n")
    return folder


@pytest.fixture(scope="module")
def trained(films):
    return mt.train("lung_segmentation", films / "masks.csv", films / "run", network=TINY, **BRIEFLY).folder / "bundle"


def table(films, *rows):
    frame = pd.DataFrame(rows, columns=["image", "patient_id", "mask"])
    for column in ("image", "mask"):
        frame[column] = [str(films / name) if name else "" for name in frame[column]]
    return frame


def weights(run):
    return load_tensors(run / "bundle/models/model.pt")


def test_the_training_config_has_what_monai_expects():
    workflow = ConfigWorkflow(str(LUNGS / "configs/train.yaml"), workflow_type="train", logging_file=False)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_a_network_from_a_second_config_is_the_one_that_predicts(films, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps({"network": {"_target_": "UNet", **SMALL}}))
    flags = [f"--{name}={value}" for name, value in BRIEFLY.items()]
    paths = [str(films / "masks.csv"), f"--output_dir={tmp_path / 'run'}", f"--config_file={tmp_path / 'own.json'}"]
    main(["train", "lung_segmentation", *paths, *flags])
    assert weights(tmp_path / "run").keys() == UNet(**SMALL).state_dict().keys()
    with pytest.raises(SystemExit, match="implausible lung mask"):  # from the network, which has taken one step
        main(["predict", str(tmp_path / "run/bundle"), str(films / "2.png"), f"--output_dir={tmp_path / 'out'}"])


def test_a_ready_network_keeps_its_weights(films, tmp_path):
    network = TINY()
    nn.init.constant_(network.weight, 7)
    mt.train(LUNGS, films / "masks.csv", tmp_path, network=network, **BRIEFLY)
    torch.testing.assert_close(weights(tmp_path)["weight"].float(), network.weight, atol=0.1, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": partial(nn.Conv2d, 1, 2, 1)}, r"--network: expected logits of shape \(3, 192, 192\).*got \(2,"),
        ({"network": lambda: nn.Conv2d(1, 3, 1)}, "--network: .*a bundle could not build it again"),
        ({"loss": "dice"}, "--loss: expected a loss"),
        ({"train_transforms": RandFlip()}, "dictionary transforms.*got RandFlip"),
        ({"train_transforms": Resized("image", (96, 96))}, r"expected the shape \(1, 192, 192\) back"),
        ({"handlers": ["mlflow"]}, "--handlers: expected objects"),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_any_epoch(films, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        mt.train(LUNGS, films / "masks.csv", tmp_path, **BRIEFLY, **options)
    assert not list(tmp_path.rglob("*.pt"))


@pytest.mark.parametrize(
    "part",
    [
        {"loss": {"_target_": "DiceLoss", "softmax": True}},
        {"optimizer": {"_target_": "torch.optim.SGD", "lr": 0.5}},
        {"train_transforms": {"_target_": "RandGaussianNoised", "keys": "image", "prob": 1}},
    ],
)
def test_a_replaced_part_makes_another_training(films, tmp_path, part):
    steps = BRIEFLY | {"steps_per_epoch": 3}  # Adam's first step depends only on the gradient's sign
    mt.train(LUNGS, films / "masks.csv", tmp_path / "run", network=TINY, **steps)
    usual = weights(tmp_path / "run")["bias"]
    mt.train(LUNGS, films / "masks.csv", tmp_path / "run", network=TINY, **steps, **part)
    assert not torch.equal(weights(tmp_path / "run")["bias"], usual)


def test_a_dictionary_transform_moves_the_lungs_with_their_film():
    films = torch.rand(8, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    augment = RandEachFilmAndLungs(RandFlipd(["image", "label"], prob=0.5, spatial_axis=0)).set_random_state(0)
    moved, lungs = augment(films, films.repeat(1, 2, 1, 1))
    assert torch.equal(moved, lungs[:, 1:])
    assert 0 < (moved != films).flatten(1).any(dim=1).sum() < 8


def test_a_handler_sees_each_epoch_of_max_epochs(films, tmp_path):
    epochs = []

    class Counter:
        def attach(self, engine):
            engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: epochs.append(engine.state.epoch))

    options = BRIEFLY | {"train#trainer#max_epochs": 2}
    run = mt.train(LUNGS, table(films, ("0.png", "a", "mask0.png")), tmp_path, handlers=[Counter()], **options)
    assert epochs == [1, 2]
    assert run.metrics["summary"] == "No patient was scored."


def test_a_config_of_format_1_trains_the_same_weights(films, tmp_path):
    old = shutil.copytree(LUNGS, tmp_path / "old")
    today = yaml.safe_load((LUNGS / "configs/train.yaml").read_text())
    values = ("bundle_root", "manifest", "output_dir", "columns", "seed", "device", "steps_per_epoch", "schedule")
    config = {name: today[name] for name in values}
    config |= {"imports": ["$from monai_temporal.workflows.lung_training import main"], "run": ["$main()"]}
    (old / "configs/train.yaml").write_text(yaml.safe_dump(config))
    for bundle, run in ((old, "a"), (LUNGS, "b")):
        run_in_monai(bundle, "train.yaml", manifest=films / "masks.csv", output_dir=tmp_path / run, seed=4, **BRIEFLY)
    torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), atol=0, rtol=0)


def test_evaluation_scores_the_masks_that_prediction_writes(films, tmp_path):
    rows = [(f"{patient}.png", f"p{patient}", f"mask{patient}.png") for patient in range(11)]
    table(films, *rows, ("knee.png", "k", "mask0.png"), ("11.png", "u", "")).to_csv(tmp_path / "t.csv", index=False)
    main(["evaluate", "lung_segmentation", str(tmp_path / "t.csv"), f"--output_dir={tmp_path / 'scores'}"])
    main(["predict", "lung_segmentation", str(films / "3.png"), f"--output_dir={tmp_path / 'masks'}"])
    found = np.asarray(Image.open(predictions(tmp_path / "masks")["mask"][0]))
    drawn = draw_chest(3).mask
    scores = predictions(tmp_path / "scores")
    assert list(scores) == ["image", "patient_id", "dice", "error"]
    assert scores["dice"][3] == pytest.approx(2 * (found == drawn)[drawn > 0].sum() / np.count_nonzero([found, drawn]))
    assert scores["dice"].isna().tolist() == (scores["error"] != "").tolist() == [False] * 11 + [True]
    figures = metrics(tmp_path / "scores")
    dice = figures["pooled"]["dice"]
    assert dice["low"] < dice["value"] == pytest.approx(scores["dice"].mean())
    assert dice["value"] < dice["high"]
    assert "doesn't record which films" in figures["notes"][0]
    assert figures["summary"] in (tmp_path / "scores/report.html").read_text()


def test_an_implausible_mask_scores_nothing_and_only_the_test_split_counts(films, trained, tmp_path):
    run_config(trained, "evaluate.yaml", manifest=films / "masks.csv", output_dir=tmp_path)
    assert predictions(tmp_path)[["patient_id", "dice"]].to_numpy().tolist() == [["b", 0]]
    notes = " ".join(metrics(tmp_path)["notes"])
    assert "implausible" in notes
    assert "doesn't record" not in notes


@pytest.mark.parametrize(
    "rows", [[("0.jpg", "renamed", "mask0.png")], [("2.png", "a", "mask2.png"), ("0.png", "a", "")]]
)
def test_a_patient_who_was_learnt_from_is_refused(films, trained, tmp_path, rows):
    with pytest.raises(SystemExit, match="has learnt from 1 of the patients"):
        run_config(trained, "evaluate.yaml", manifest=table(films, *rows), output_dir=tmp_path)


def test_evaluation_leaves_a_training_alone_and_needs_masks(films, trained, tmp_path):
    with pytest.raises(SystemExit, match="holds the bundle's own training"):
        run_config(trained, "evaluate.yaml", manifest=films / "masks.csv", output_dir=trained.parent)
    with pytest.raises(SystemExit, match="none has a lung mask"):
        run_config(trained, "evaluate.yaml", manifest=table(films, ("2.png", "c", "")), output_dir=tmp_path)


def test_fine_tuning_inherits_what_its_start_has_seen(films, trained, tmp_path):
    start = {"network": TINY, "initial_weights": trained / "models/model.pt", **BRIEFLY}
    cohort = table(films, ("2.png", "c", "mask2.png"), ("0.png", "a", "mask0.png"))
    mt.train(LUNGS, cohort[:1], tmp_path / "tuned", **start)
    assert set(Bundle.open(tmp_path / "tuned/bundle").seen()) > set(Bundle.open(trained).seen()) != set()
    with pytest.raises(InputError, match="has learnt from 1 of the patients"):
        mt.train(LUNGS, cohort.assign(split=["train", "test"]), tmp_path / "leaky", **start)


def test_the_interval_counts_patients_and_not_films():
    dice = np.random.default_rng(0).normal(0.9, 0.02, 100)
    once = mean_dice(dice, np.arange(100))
    assert once["high"] - once["low"] == pytest.approx(2 * 1.96 * dice.std() / 10, rel=0.1)
    assert mean_dice(dice.repeat(5), np.arange(100).repeat(5)) == pytest.approx(once)
    assert mean_dice(dice, np.arange(100) % 9)["low"] is None
    assert mean_dice(np.zeros(20), np.arange(20))["low"] is None

import numpy as np
import pytest
import torch
from PIL import Image

from monai_temporal.data.phantom import draw_chest, draw_knee
from monai_temporal.networks.film_classifier import FilmClassifier
from monai_temporal.networks.joint_localiser import JointLocaliser
from monai_temporal.training.synthetic.films import read_pool
from monai_temporal.training.synthetic.legs import NO_JOINT, draw_legs, window_boxes
from monai_temporal.utils.files import shipped_weights
from monai_temporal.utils.weights import load_tensors, load_weights
from monai_temporal.workflows.film_check_training import train_film_check
from monai_temporal.workflows.localiser_training import train_localiser, vote_losses


@pytest.fixture
def manifests(tmp_path):
    knee = (255 * draw_knee(0).pixels).astype(np.uint8)
    Image.fromarray(knee).save(tmp_path / "knee.png")
    Image.fromarray(255 - knee).save(tmp_path / "negative.png")
    Image.fromarray((255 * draw_chest(0).pixels).astype(np.uint8)).save(tmp_path / "chest.png")
    (tmp_path / "knees.csv").write_text("image,split,inverted\nknee.png,train,0\nnegative.png,train,1\nx.png,test,0\n")
    (tmp_path / "chests.csv").write_text("image\nchest.png\n")
    return str(tmp_path / "knees.csv"), str(tmp_path / "chests.csv")


def test_only_the_train_split_is_read_and_negatives_are_turned_back(manifests):
    positive, turned = read_pool(manifests[0], 32).int()
    assert (positive - turned).abs().max() <= 1


def test_a_crop_is_drawn_in_its_box():
    torch.manual_seed(0)
    pool = torch.zeros(1, 1, 64, 64, dtype=torch.uint8)
    pool[..., 28:36, 28:36] = 255
    boxes = window_boxes(32, 0.7)
    boxes[:, 1, 0] = NO_JOINT
    spots = (draw_legs(pool, boxes, 64)[:, 0] > 0.75).float()
    at = (torch.arange(64) + 0.5) / 32 - 1
    centres = torch.stack([spots.sum(dim=1) @ at, spots.sum(dim=2) @ at], dim=1) / spots.sum(dim=(1, 2))[:, None]
    torch.testing.assert_close(centres, boxes[:, 0, :2], atol=0.04, rtol=0)


def test_the_box_loss_is_zero_only_for_the_true_box():
    boxes = torch.tensor([[[0.25, -0.5, 0.5, 0.75], [NO_JOINT, 0, 1, 1]]])
    votes = torch.tensor([0, 40, 16, np.log(32), np.log(48)], dtype=torch.float32).view(1, 5, 1, 1).repeat(1, 1, 8, 8)
    assert vote_losses(votes, boxes)["box"] == pytest.approx(0, abs=1e-6)
    votes[:, 1] += 4
    assert vote_losses(votes, boxes)["box"] == pytest.approx(2 * 4 / 32)


@pytest.mark.parametrize(
    ("train", "name", "network"),
    [(train_localiser, "joint_localiser.pt", JointLocaliser), (train_film_check, "film_check.pt", FilmClassifier)],
)
def test_training_is_repeatable_and_its_weights_load(manifests, tmp_path, train, name, network):
    for run in "ab":
        train(*manifests, output_dir=str(tmp_path / run), steps=2, drawings=20)
    load_weights(network(), tmp_path / "a" / name)
    torch.testing.assert_close(load_tensors(tmp_path / "a" / name), load_tensors(tmp_path / "b" / name), atol=0, rtol=0)


@pytest.mark.parametrize(("name", "megabytes"), [("joint_localiser.pt", 5), ("film_check.pt", 1.5)])
def test_shipped_weights_are_small(name, megabytes):
    assert shipped_weights(name).stat().st_size <= megabytes * 1e6

import numpy as np
import pytest
import torch
from running import KNEE
from scipy.ndimage import binary_dilation
from torch.nn import functional as F

from monai_temporal.bundle.reader import Bundle, build_network
from monai_temporal.data.phantom import draw_knee
from monai_temporal.networks import SnapshotClassifier
from monai_temporal.networks.pretrained import TINY
from monai_temporal.transforms import NormaliseKnee
from monai_temporal.transforms.crops import Crop
from monai_temporal.visualize.overlay import heat_on_film
from monai_temporal.visualize.saliency import grad_cam


def as_films(knees):
    return torch.stack([NormaliseKnee()(torch.tensor(knee.pixels).float()[None]) for knee in knees])


def shipped_vit():
    bundle = Bundle.open(KNEE)
    network = bundle.network()
    untrained = build_network(bundle.inference["network_def"])
    untrained.head = network.head  # a new one is zero
    return network, untrained, 224


def small_resnet():
    trained, untrained = (SnapshotClassifier({"architecture": TINY["tiny-resnet"], "size": (96, 96)}, {}) for _ in "ab")
    films = as_films([draw_knee(patient, severity=4 * (patient % 2), size=96) for patient in range(64)])
    optimizer = torch.optim.Adam(trained.parameters(), 1e-3)
    for picked in torch.randint(64, (60, 16)):
        optimizer.zero_grad()
        F.cross_entropy(trained(films[picked]), picked % 2).backward()
        optimizer.step()
    return trained, untrained, 96


@pytest.mark.parametrize("make", [shipped_vit, small_resnet])
def test_a_map_lands_on_the_lesion_and_changes_when_the_weights_are_randomised(make):
    torch.manual_seed(0)
    *networks, size = make()
    knees = [draw_knee(patient, severity=3.5, size=size) for patient in range(100, 106)]
    maps, random = (grad_cam(network.eval().requires_grad_(False), as_films(knees)).numpy() for network in networks)
    lesions = np.array([binary_dilation(knee.lesion, iterations=size // 22) for knee in knees])  # by about one patch
    assert maps[lesions].mean() > 3 * maps[~lesions].mean()
    assert sum(lesion.flat[heat.argmax()] for lesion, heat in zip(lesions, maps, strict=True)) >= 5
    assert np.corrcoef(maps.ravel(), random.ravel())[0, 1] < 0.5


def test_a_left_knees_map_is_mirrored_back_into_its_box():
    heat = np.zeros((1, 10, 10), np.float32)
    heat[0, :5, :5] = 1
    placed = heat_on_film((40, 80), [Crop(np.zeros((10, 10)), (0.5, 0.0, 1.0, 1.0), side="L")], heat)
    assert placed[:18, 62:].min() == 1 and not placed[:, :58].any() and not placed[22:].any()

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor
from scipy import ndimage

from monai_temporal.transforms.lungs import MaskLungs, MaskLungsd, label_lungs, labels_from_logits, mask_problem
from monai_temporal.transforms.zones import LUNG_ZONES, LungZones, LungZonesd, zone_boxes
from monai_temporal.utils.errors import InputError


def lungs(height=120, width=100, *, apart=0.45, turn=0.0, scale=1.0):
    y, x = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
    x, y = (x * np.cos(turn) - y * np.sin(turn)) / scale, (x * np.sin(turn) + y * np.cos(turn)) / scale
    inside = ((x.abs() - apart) / 0.33) ** 2 + (y / 0.7) ** 2 < 1
    return (inside * (1 + (x > 0))).to(torch.uint8)[None]


@given(st.integers(64, 600), st.floats(0.95, 1.3), st.floats(0.3, 0.5), st.floats(-0.3, 0.3))
def test_a_binary_mask_is_split_by_side_even_where_the_lungs_touch(height, aspect, apart, turn):
    truth = lungs(height, int(height * aspect), apart=apart, turn=turn)
    labels = label_lungs(truth > 0)
    assert labels.dtype == torch.uint8
    assert torch.equal(labels > 0, truth > 0)
    assert (labels == truth)[truth > 0].float().mean() > 0.98
    assert mask_problem(labels) is None


def test_a_mask_gives_the_same_labels_however_it_is_stored():
    truth = lungs()
    for mask in (truth, truth.float(), (truth > 0).byte() * 255, (truth > 0).float(), MetaTensor(truth)):
        assert torch.equal(label_lungs(mask), truth)


@pytest.mark.parametrize("side", [1, 2])
def test_a_single_lung_is_not_cut_in_two(side):
    lung = lungs() == side
    lung[:, 58:62] = False  # its two pieces lie one above the other
    assert torch.equal(label_lungs(lung), lung.byte() * side)


def scattered():
    labels = lungs()
    labels[:, ::20] = 0
    return labels


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (lungs() * 0, "no lungs"),
        (lungs() * (lungs() == 2), "only one"),
        (lungs(scale=0.2), "lungs are tiny"),
        (torch.where(torch.arange(100) < 50, lungs(), lungs(scale=0.4)), "one lung is tiny"),
        (lungs().flip(2), "crossed"),
        (lungs().transpose(1, 2), "above"),
        ((lungs() == 0) * (1 + (torch.arange(100) >= 50)), "inverted"),
        (torch.ones(1, 120, 100) * (1 + (torch.arange(100) >= 50)), "cover 100%"),
        (scattered(), "scattered"),
    ],
)
def test_an_implausible_mask_is_named(labels, words):
    assert words in mask_problem(labels)
    assert mask_problem(label_lungs(labels)) == mask_problem(labels)


def test_islands_are_dropped_and_holes_are_filled():
    truth = lungs()
    noisy = truth.clone()
    noisy[:, :4, :4], noisy[:, 55:60, 25:30] = 2, 0
    logits = torch.nn.functional.one_hot(noisy[0].long()).permute(2, 0, 1).float()
    assert torch.equal(labels_from_logits(logits, (120, 100)), truth)


@pytest.mark.parametrize(("shape", "margin"), [((120, 100), 0.0), ((120, 100), 0.05), ((700, 900), 0.03)])
def test_masking_keeps_what_lies_within_the_margin(shape, margin):
    labels, image = lungs(*shape), torch.rand(1, *shape) * 0.9 + 0.1
    distance, slack = torch.from_numpy(ndimage.distance_transform_edt(labels == 0)), max(shape) // 256 * 2
    masked = MaskLungs(margin)(image, labels)
    near = distance <= margin * shape[1] - slack
    assert torch.equal(masked[near], image[near])
    assert not masked[distance > margin * shape[1] + slack].any()
    assert torch.equal(MaskLungsd("image", margin=margin)({"image": image, "mask": labels})["image"], masked)


def test_zones_are_thirds_of_each_lungs_own_height_in_brixia_order():
    labels, image = torch.zeros(1, 100, 100, dtype=torch.uint8), torch.zeros(1, 100, 100)
    labels[:, 10:70, 10:40], labels[:, 6:96, 55:95] = 1, 2
    for third in range(3):
        image[:, 10 + 20 * third : 30 + 20 * third, 10:40] = third
        image[:, 6 + 30 * third : 36 + 30 * third, 55:95] = 3 + third
    zones = LungZonesd("image", size=16)({"image": image, "mask": labels})["image"]
    torch.testing.assert_close(zones, torch.arange(6.0).view(6, 1, 1, 1).expand(6, 1, 16, 16))
    assert (LUNG_ZONES[0], LUNG_ZONES[2], LUNG_ZONES[3]) == ("right_upper", "right_lower", "left_upper")


def test_without_lungs_the_zones_are_a_grid_in_the_same_order():
    image = torch.arange(100.0)[:, None] + 1000 * torch.arange(100.0)[None, None]
    zones = LungZones(8)(image)
    assert torch.equal(zones, LungZones(8)(image, torch.zeros(1, 100, 100)))
    assert zones.mean(dim=(1, 2, 3)).argsort().tolist() == list(range(6))


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_any_label_map_gives_six_boxes_inside_the_film(height, width, seed):
    labels = torch.from_numpy(np.random.default_rng(seed).choice(3, (1, height, width), p=[0.9, 0.05, 0.05]))
    boxes = zone_boxes(labels.shape, labels)
    assert [0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height for x0, y0, x1, y1 in boxes] == [True] * 6


@pytest.mark.parametrize("transform", [MaskLungs(), LungZones()])
def test_a_mask_of_another_size_is_refused(transform):
    with pytest.raises(InputError, match=r"\(1, 60, 50\), got \(1, 120, 100\)"):
        transform(torch.rand(1, 60, 50), lungs())

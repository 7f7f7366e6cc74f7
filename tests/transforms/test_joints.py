from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from PIL import Image

from monai_temporal.data.phantom import draw_knee
from monai_temporal.transforms.joint_crop import CropJoint, CropJointd
from monai_temporal.transforms.joints import CROP_MM, Joint, LocateJoints, LocateJointsd
from monai_temporal.utils.errors import InputError


@pytest.fixture(scope="module")
def locate():
    return LocateJoints()


def tensor(film):
    return torch.from_numpy(film.pixels).float()[None]


def read(path):
    return torch.from_numpy(np.asarray(Image.open(path), dtype=np.float32) / 255)[None]


def resized(image, shape):
    return F.interpolate(image[None], shape, mode="bilinear", antialias=True)[0]


def sides(joint):
    return joint.box[2] - joint.box[0], joint.box[3] - joint.box[1]


@pytest.mark.parametrize("size", [64, 128, 700])
@pytest.mark.parametrize("grade", [0, 2, 4])
def test_a_ready_crop_keeps_its_framing(locate, size, grade):
    film = resized(tensor(draw_knee(grade, severity=grade)), (size, size))
    assert locate(film) == locate(film, spacing=120 / size) == [Joint((0, 0, size, size), "", "crop")]


@pytest.mark.parametrize("patient", range(5))
def test_the_joint_of_a_whole_leg_is_found(locate, patient):
    film = draw_knee(patient, severity=patient, framing="leg")
    (joint,) = locate(tensor(film))
    assert (joint.side, joint.framing) == ("", "single")
    assert joint.box == pytest.approx(film.boxes["R"], abs=13)
    assert sides(joint)[0] == pytest.approx(sides(joint)[1])


@pytest.mark.parametrize("scale", [0.6, 1, 5])
def test_a_bilateral_film_gives_each_side_at_any_resolution(locate, scale):
    film = draw_knee(7, severity=2, framing="bilateral")
    joints = locate(resized(tensor(film), [round(scale * length) for length in film.pixels.shape]))
    assert [(joint.side, joint.framing) for joint in joints] == [("R", "bilateral"), ("L", "bilateral")]
    for joint in joints:
        assert np.divide(joint.box, scale) == pytest.approx(film.boxes[joint.side], abs=13)


@pytest.mark.parametrize("framing", ["crop", "leg", "bilateral"])
@pytest.mark.parametrize("patient", range(3))
def test_a_mirrored_film_gets_the_mirrored_boxes(locate, framing, patient):
    film = tensor(draw_knee(patient, severity=2 * patient, framing=framing, size=101))
    width, joints = film.shape[2], locate(film)
    mirrored = [(width - x1, y0, width - x0, y1) for x0, y0, x1, y1 in (joint.box for joint in locate(film.flip(-1)))]
    assert len(joints) == (2 if framing == "bilateral" else 1)
    np.testing.assert_allclose(mirrored[::-1], [joint.box for joint in joints], atol=0.01)


@pytest.mark.parametrize("framing", ["leg", "bilateral"])
def test_the_resolution_of_decoding_leaves_the_boxes_alone(locate, framing):
    film = tensor(draw_knee(5, severity=3, framing=framing, size=480))
    boxes = [joint.box for joint in locate(film)]
    for factor in (2, 4):
        joints = locate(F.avg_pool2d(film, factor))
        np.testing.assert_allclose([np.multiply(joint.box, factor) for joint in joints], boxes, atol=0.01 * 480)


def test_a_stretched_film_gets_a_stretched_box(locate):
    film = tensor(draw_knee(3, framing="leg"))
    (joint,) = locate(resized(film, (film.shape[1], round(1.5 * film.shape[2]))))
    assert sides(joint)[0] / sides(joint)[1] == pytest.approx(1.5, rel=0.15)


def test_plausible_spacing_bounds_the_scale_and_other_spacing_is_ignored(locate):
    film = tensor(draw_knee(3, framing="leg"))
    (free,) = locate(film)
    for measured, expected in [(72, CROP_MM[0]), (100, 100), (135, CROP_MM[1])]:
        spacing = measured / sides(free)[0]
        assert np.multiply(sides(locate(film, spacing)[0]), spacing) == pytest.approx([expected] * 2)
    for spacing in (0.0, -1.0, 0.1, 25.4, float("nan")):
        assert locate(film, spacing) == [free]


@pytest.mark.parametrize("shape", [(1, 1), (200, 200), (2, 5000), (900, 3)])
def test_a_picture_without_a_joint_gives_none(locate, shape):
    assert locate(torch.full((1, *shape), 0.4)) == []
    assert locate(torch.rand(1, *shape, generator=torch.Generator().manual_seed(0))) == []


def test_threads_autocast_and_metadata_change_nothing(locate):
    films = [tensor(draw_knee(patient, framing="leg", size=64)) for patient in range(4)]
    expected = [locate(film) for film in films]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(locate, films)) == expected
    with torch.autocast("cpu"):
        assert locate(MetaTensor(films[0].double())) == expected[0]


def test_a_supplied_box_wins():
    data = {"image": tensor(draw_knee(1, framing="bilateral", size=64)), "box": (10, 20, 50, 60)}
    transform = LocateJointsd("image")
    assert [joint.box for joint in transform(data)["image_joints"]] == [(10, 20, 50, 60)]
    assert len(transform({"image": data["image"]})["image_joints"]) == 2
    assert torch.equal(CropJointd("image", size=40)(data)["image"], data["image"][:, 20:60, 10:50])


@pytest.mark.parametrize("shape", [(224, 224), (500, 333), (90, 120)])
def test_cropping_the_whole_picture_is_an_antialiased_resize(shape):
    image = torch.rand(1, *shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(CropJoint()(image, (0, 0, *shape[::-1])), resized(image, (224, 224)), atol=1e-4, rtol=0)


def test_a_crop_repeats_the_edge_beyond_the_film():
    image = torch.rand(1, 6, 10, generator=torch.Generator().manual_seed(0))
    expected = F.pad(image[:, :, 2:], (0, 2, 3, 1), mode="replicate")
    torch.testing.assert_close(CropJoint(10)(image, (2, -3, 12, 7)), expected)


@pytest.mark.parametrize("box", [(5, 5, 5, 9), (9, 0, 2, 8), (20, 0, 30, 8), (0, 0, float("nan"), 8), (0, 0, 8)])
def test_a_box_that_holds_nothing_is_refused(box):
    with pytest.raises(InputError, match="box"):
        CropJoint()(torch.zeros(1, 10, 10), box)


def test_real_crops_keep_their_framing(locate, shared):
    folder = shared / "data" / "knee_oai"
    rows = pd.read_csv(folder / "manifest.csv").query("split == 'val' and inverted == 0")[::8]
    assert np.mean([locate(read(folder / name)) == [Joint((0, 0, 224, 224), "", "crop")] for name in rows.image]) > 0.97


def test_real_bilateral_films_give_two_joints(locate, shared):
    folder = shared / "data" / "knee_india"
    rows = pd.read_csv(folder / "manifest.csv").query("view == 'bilateral'")
    assert np.mean([len(locate(read(folder / name))) == 2 for name in rows.image]) >= 0.95

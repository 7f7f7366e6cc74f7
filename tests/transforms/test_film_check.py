import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_sample_images

from monai_temporal.data.phantom import draw_chest, draw_knee
from monai_temporal.transforms.film_check import CorrectPolarity, CorrectPolarityd, RecogniseFilm, RecogniseFilmd
from monai_temporal.utils.errors import InputError

PHANTOMS = {
    "chest": ("chest", lambda: draw_chest(1, severity=0.7)),
    "crop": ("knee", lambda: draw_knee(2, severity=4)),
    "leg": ("knee", lambda: draw_knee(3, framing="leg")),
    "bilateral": ("knee", lambda: draw_knee(4, framing="bilateral")),
}


@pytest.fixture(scope="module")
def correct():
    return CorrectPolarity()


@pytest.fixture(scope="module")
def recognise():
    return RecogniseFilm()


def tensor(values):
    return torch.tensor(np.asarray(values), dtype=torch.float32)[None]


@pytest.mark.parametrize("name", PHANTOMS)
def test_a_phantom_is_recognised_and_its_negative_turned_back(correct, recognise, name):
    kind, draw = PHANTOMS[name]
    film = tensor(draw().pixels)
    assert recognise(film) == recognise(torch.nn.functional.pad(film, [12] * 4, value=1)) == kind
    assert torch.equal(correct(film), film)
    torch.testing.assert_close(correct(1 - film), film)


@given(st.integers(0, 1000), st.integers(1, 150), st.integers(1, 150))
def test_any_picture_and_its_negative_have_opposite_scores(correct, seed, height, width):
    picture = torch.rand(1, height, width, generator=torch.Generator().manual_seed(seed))
    assert correct.score(1 - picture) == pytest.approx(-correct.score(picture), abs=0.01)


def test_pictures_that_are_no_radiographs_are_other(recognise):
    ramp = torch.linspace(0, 1, 200).expand(1, 150, 200)
    noise = torch.rand(1, 300, 300, generator=torch.Generator().manual_seed(0))
    photographs = [tensor(pixels.mean(axis=2) / 255) for pixels in load_sample_images().images]
    pictures = [ramp, ramp.mT, noise, torch.zeros(1, 99, 99), torch.ones(1, 1, 1), *photographs]
    assert [recognise(picture) for picture in pictures] == ["other"] * len(pictures)


def test_the_dictionary_forms_work_in_a_row():
    film = tensor(draw_chest(5).pixels)
    result = RecogniseFilmd("image")(CorrectPolarityd("image")({"image": 1 - film, "id": 5}))
    torch.testing.assert_close(result.pop("image"), film)
    assert result == {"image_kind": "chest", "id": 5}


def test_a_colour_picture_is_refused(recognise):
    with pytest.raises(InputError, match=r"\(1, H, W\)"):
        recognise(torch.zeros(3, 64, 64))


def test_building_the_check_leaves_a_seeded_run_alone():
    before = torch.get_rng_state()
    RecogniseFilm()
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(("name", "kind", "step"), [("covid_cohen", "chest", 1), ("knee_india", "knee", 4)])
def test_films_of_other_hospitals_are_accepted_as_they_are(correct, recognise, shared, name, kind, step):
    folder = shared / "data" / name
    names = pd.read_csv(folder / "manifest.csv").image[::step]
    films = [tensor(Image.open(folder / name).convert("L")) / 255 for name in names]
    assert np.mean([recognise(film) == kind for film in films]) >= 0.99
    assert np.mean([correct.score(film) > 0 for film in films]) >= 0.99

"""The savings on full-size films leave the results as they were."""

import numpy as np
import pytest
import torch
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset
from torch.nn import functional as F

from monai_temporal.data.phantom import draw_chest
from monai_temporal.data.readers import read_radiograph
from monai_temporal.transforms import PrepareFilm
from monai_temporal.transforms.crops import as_bytes
from monai_temporal.transforms.thumbnail import square_thumbnail


@pytest.mark.parametrize("shape", [(300, 260), (1001, 900), (2503, 2001)])
def test_a_thumbnail_is_that_of_a_plain_resize(shape):
    chest = torch.from_numpy(draw_chest(0).pixels)[None, None]
    noise = 0.05 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    film = F.interpolate(chest, shape, mode="bilinear")[0] + noise
    plain = F.interpolate(film[None], (64, 64), mode="bilinear", antialias=True)[0]
    assert (square_thumbnail(film, 64) - plain).abs().mean() < 0.002


def test_bytes_are_rounded_and_clipped_in_every_row():
    image = torch.linspace(-0.1, 1.1, 200 * 31).view(1, 200, 31).transpose(1, 2).repeat(1, 5, 1)
    assert np.array_equal(as_bytes(image), np.rint(255 * image[0].numpy()).clip(0, 255))


def test_one_pass_of_the_film_check_turns_a_negative_and_names_it(tmp_path):
    pixels = np.rint(255 * draw_chest(0).pixels).astype(np.uint8)
    Image.fromarray(255 - pixels).save(tmp_path / "negative.png")
    prepare = PrepareFilm("chest", size=128, find_anatomy=False)
    passes = []
    prepare.film_check.network.register_forward_hook(lambda *_: passes.append(1))
    (crop,) = prepare({"image": tmp_path / "negative.png"}).views
    assert np.array_equal(crop.pixels, pixels)
    assert len(passes) == 1


@pytest.mark.parametrize("min_size", [100, 150, 230])
def test_a_reduced_dicom_film_is_the_full_one_reduced(min_size, tmp_path):
    film = Dataset()
    film.update({"SOPClassUID": uid.ComputedRadiographyImageStorage, "WindowCenter": 2000, "WindowWidth": 1500})
    film.set_pixel_data(np.random.default_rng(0).integers(0, 4096, (613, 467), np.uint16), "MONOCHROME2", 12)
    film.save_as(tmp_path / "film.dcm", enforce_file_format=True)
    reduced = read_radiograph(tmp_path / "film.dcm", min_size=min_size).pixels
    full = Image.fromarray(read_radiograph(tmp_path / "film.dcm").pixels)
    expected = full.resize(reduced.shape[::-1], Image.Resampling.LANCZOS, reducing_gap=1.0)
    np.testing.assert_allclose(reduced, np.asarray(expected).clip(0, 1), atol=1e-5)

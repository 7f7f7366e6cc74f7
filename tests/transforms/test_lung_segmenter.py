from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from ignite.engine import Events
from torch import nn

from monai_temporal.data.phantom import draw_chest
from monai_temporal.data.readers import read_mask, read_radiograph
from monai_temporal.engines.lungs import FilmPool, LungTrainer
from monai_temporal.engines.schedule import Schedule
from monai_temporal.metrics.dice import lung_dice
from monai_temporal.transforms.lung_augmentation import RandWardFilms, RandWardFilmsd
from monai_temporal.transforms.lungs import SegmentLungs, SegmentLungsd, mask_problem


@pytest.fixture(scope="module")
def segment():
    return SegmentLungs()


def phantoms(count, size=64):
    drawn = [draw_chest(patient, size=size) for patient in range(count)]
    films, labels = (
        torch.from_numpy(np.stack([getattr(d, name) for d in drawn]))[:, None] for name in ("pixels", "mask")
    )
    return films.float(), torch.cat([labels == 1, labels == 2], dim=1).float()


def test_the_shipped_weights_label_each_side_at_the_films_size(segment):
    chest = draw_chest(0, size=256)
    labels = segment(torch.from_numpy(chest.pixels[:, 8:-8])[None])
    assert (labels.shape, labels.dtype) == ((1, 256, 240), torch.uint8)
    assert lung_dice(labels, torch.from_numpy(chest.mask[:, 8:-8])[None]) > 0.9
    assert mask_problem(labels) is None


def test_the_shipped_weights_outline_films_from_other_hospitals(segment, shared):
    folder, scores = shared / "data" / "covid_cohen", []
    for row in pd.read_csv(folder / "manifest.csv").dropna(subset="mask")[::8].itertuples():
        found = segment(torch.from_numpy(read_radiograph(folder / row.image).pixels)[None])
        scores.append(lung_dice(found > 0, torch.from_numpy(read_mask(folder / row.mask))[None] > 0))
    assert torch.cat(scores).mean() > 0.96


def test_threads_share_a_segmenter(segment):
    films = phantoms(4)[0]
    with ThreadPoolExecutor(4) as threads:
        assert all(map(torch.equal, threads.map(segment, films), map(segment, films)))


def test_a_supplied_mask_wins_and_a_seeded_run_is_not_disturbed():
    (film,), (lungs,) = phantoms(1)
    lungs[:, 40:] = 0
    state = torch.get_rng_state()
    transform = SegmentLungsd()
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(transform({"image": film, "mask": lungs.sum(0)[None]})["mask"][0], lungs[0] + 2 * lungs[1])
    assert transform({"image": film})["mask"][:, 40:].any()


def test_augmentation_moves_the_lungs_with_the_film_and_keeps_the_right_lung_on_the_left():
    lungs = phantoms(16)[1]
    films, moved = RandWardFilms(0).set_random_state(0)(lungs.sum(dim=1, keepdim=True), lungs)
    assert (moved - lungs).abs().mean() > 0.03
    assert (films - moved.sum(dim=1, keepdim=True)).abs().mean() < 0.01
    columns = (moved * torch.arange(64)).sum(dim=(2, 3)) / moved.sum(dim=(2, 3))
    assert (columns[:, 0] < columns[:, 1]).all()


def test_augmentation_follows_its_seed_and_stays_in_range():
    batch = dict(zip(("image", "lungs"), phantoms(8), strict=True))
    one, again, other = (RandWardFilmsd(strength=3).set_random_state(seed)(batch)["image"] for seed in (1, 1, 2))
    assert torch.equal(one, again)
    assert not torch.equal(one, other)
    assert one.min() >= 0 and one.max() <= 1


def pool(steps=2):
    films, lungs = ((255 * part).byte() for part in phantoms(8, size=32))
    lungs[5:] = 0
    return FilmPool(films, lungs, torch.tensor([0, 0, 0, 0, 1, 1, 1, 1]), batch_size=4, steps=steps)


def test_a_small_table_is_drawn_by_the_fourth_root_of_its_size_and_doubted_films_never():
    films = pool()
    films.admit(torch.arange(8) == 6, 0.25)
    small = 0.75 / (1 + 4**0.25)
    torch.testing.assert_close(films.chances, torch.tensor([(0.75 - small) / 4] * 4 + [small, 0, 0.25, 0]))


class Halves(nn.Module):
    """Calls the middle of the picture's left half the right lung, and so on: its mirror image always agrees."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(1, 3, 1)
        labels = torch.zeros(32, 32, dtype=torch.long)
        labels[4:28, 4:14], labels[4:28, 18:28] = 1, 2
        self.prior = 6.0 * nn.functional.one_hot(labels).permute(2, 0, 1)

    def forward(self, films):
        return self.convolution(films) + self.prior


def trainer(folder=None):
    torch.manual_seed(0)
    schedule = Schedule(epochs=3, batch_size=4, averaging=0.9)
    return LungTrainer(Halves(), pool(), schedule, augment=RandWardFilms(), unlabelled_share=0.5, folder=folder)


def test_self_training_outlines_the_unlabelled_films_alone():
    training = trainer()
    training.run()
    assert torch.equal(training.pool.lungs[:5], pool().lungs[:5])
    assert torch.equal(training.pool.lungs[5:] > 127, (Halves().prior[1:] > 0).expand(3, -1, -1, -1))
    assert training.pool.chances[5:].sum().item() == pytest.approx(0.5)


def test_a_resumed_self_training_repeats_an_unbroken_one(tmp_path):
    whole, killed, resumed = trainer(), trainer(tmp_path), trainer(tmp_path)
    whole.run()
    killed.add_event_handler(Events.ITERATION_STARTED(once=6), lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        killed.run()
    resumed.run()
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)

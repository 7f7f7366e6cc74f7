import numpy as np
import pytest
import torch
from monai.transforms import RandAffine, RandCoarseDropout

from monai_temporal import transforms as tt
from monai_temporal.data import collate_series

FILM = torch.rand(1, 64, 64, generator=torch.Generator().manual_seed(0))


def test_matching_gives_the_average_histogram_and_keeps_the_order_of_greys():
    reference = tt.average_reference([FILM * 0.4, FILM * 0.8])
    matched = tt.MatchHistogramd("image", reference=reference)({"image": 0.2 + 0.7 * FILM**2})["image"]
    np.testing.assert_allclose(np.quantile(matched, [0.25, 0.5, 0.9]), [0.15, 0.3, 0.54], atol=0.02)
    assert (matched.flatten()[FILM.flatten().argsort()].diff() >= 0).all()


def test_a_knee_is_clipped_at_the_5th_and_99th_percentiles_and_stretched():
    ramp = torch.linspace(0, 100, 101).view(1, 1, -1)
    assert tt.NormaliseKnee()(ramp)[0, 0, [0, 5, 52, 99, 100]].tolist() == pytest.approx([0, 0, 0.5, 1, 1])


def test_a_left_knee_has_the_halves_of_its_right_twin_lateral_first():
    right = tt.KneeHalves(32)(tt.MirrorKnee()(FILM, "R"))
    left = tt.KneeHalvesd("image", size=32)(tt.MirrorKneed("image")({"image": FILM.flip(-1), "side": "L"}))["image"]
    assert right.equal(left)
    fibula = (torch.arange(64) < 32).float().expand(1, 64, 64)
    assert tt.KneeHalves(8)(fibula).mean(dim=(1, 2, 3)).tolist() == pytest.approx([1, 0])


def test_corruption_covers_the_papers_shares_and_leaves_its_input():
    corrupt, grey, foreign, noise = tt.RandCorrupt().set_random_state(0), torch.full((1, 64, 64), 2.0), [], []
    for _ in range(100):
        result = corrupt(grey, torch.full_like(grey, 3.0))
        foreign.append((result == 3).float().mean())
        noise.append((result <= 1).float().mean())
    assert (grey == 2).all()
    assert 0.13 < np.mean(foreign) < 0.2 and 0.1 < np.mean(noise) < 0.2 and max(foreign + noise) < 0.37


def test_one_block_is_blurred():
    data = tt.RandCorruptd(share=0).set_random_state(1)({"image": FILM})
    changed = data["corrupted"] != data["image"]
    assert 0 < changed.float().mean() <= 1 / 16 and data["corrupted"][changed].std() < FILM[changed].std()


@pytest.mark.parametrize("transform", [RandAffine(1, rotate_range=0.5), RandCoarseDropout(2, 8, fill_value=0, prob=1)])
def test_all_visits_share_one_draw_and_the_next_series_gets_another(transform):
    each, series = tt.EachVisitd(("a", "b"), transform).set_random_state(0), FILM.repeat(3, 1, 1, 1)
    first, second = each({"a": series, "b": series}), each({"a": series, "b": series})
    assert (first["a"] == first["b"][0]).all() and not first["a"].equal(second["a"])
    assert (series == FILM).all()


def test_dropping_keeps_the_first_visit_the_order_and_the_keys_together():
    drop, counts = tt.RandDropVisitsd(("days", "names"), prob=0.5, most=4).set_random_state(0), set()
    for _ in range(300):
        kept = drop({"days": torch.arange(6), "names": list("012345")})
        assert kept["days"].tolist() == sorted(map(int, kept["names"])) and kept["days"][0] == 0
        counts.add(len(kept["days"]))
    assert counts == {1, 2, 3, 4}


def test_truncation_keeps_a_start_of_the_series():
    cut = tt.RandTruncateVisits(fewest=2).set_random_state(0)
    assert {"".join(cut(list("abcd"))) for _ in range(30)} == {"ab", "abc", "abcd"}


def test_batch_augmentation_follows_its_seed_and_differs_between_films():
    films = FILM.repeat(4, 1, 1, 1)
    first, again = (tt.RandAugmentBatch().set_random_state(3)(films) for _ in range(2))
    assert first.equal(again) and not first[0].equal(first[1]) and 0 <= first.min() < first.max() <= 1
    torch.testing.assert_close(tt.RandAugmentBatch(0, flip=False)(films), films, atol=2e-4, rtol=0)


def test_collation_pads_on_the_right_with_a_mask():
    batch = collate_series([{"image": torch.ones(1, 2), "label": 0}, {"image": torch.ones(3, 2), "label": 1}])
    assert batch["image"][..., 0].tolist() == batch["mask"].tolist() == [[1, 0, 0], [1, 1, 1]]
    assert batch["label"].tolist() == [0, 1]

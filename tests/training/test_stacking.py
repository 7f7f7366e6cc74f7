import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from monai_temporal.training.stacking import StackedTeacher, paces

LABELLED, SERIES, ZONES, CHANNELS = 60, 240, 2, 24


def cohort(seed, *, informative=True):
    """Series that start anywhere and drift along one channel at their own rate, which the first visit faintly shows."""
    rng = np.random.default_rng(seed)
    rates, series = rng.standard_normal(SERIES), []
    for rate in rates:
        visits = rng.integers(2, 5)
        features = rng.normal(0, 2, CHANNELS) + rng.normal(0, 0.5, (visits, ZONES, CHANNELS))
        features[:, :, 0] += np.arange(visits)[:, None] * (1.5 + (rate if informative else rng.standard_normal()))
        features[0, :, 1] += rate
        series.append(torch.from_numpy(features).half())
    return series, rates


def judged(series, labels, *, pace=True, classes=2):
    """The judgement with three networks that know nothing."""
    labels = np.where(np.arange(SERIES) < LABELLED, labels, -1)
    held = (np.arange(SERIES) % 3 == np.arange(3)[:, None]) & (labels >= 0)
    return StackedTeacher(series, pace=pace).judge(
        labels, held, np.random.default_rng(0).standard_normal((3, SERIES, classes))
    )


def test_the_pace_finds_the_rate_of_progression_with_no_label():
    series, rates = cohort(0)
    assert np.corrcoef(paces(series), rates)[0, 1] > 0.7


def test_the_pace_ignores_what_stays_the_same_and_is_zero_for_one_visit():
    series = cohort(0)[0]
    visits = [features.float() for features in series]
    expected = paces(visits)
    np.testing.assert_allclose(paces([features + 7 for features in visits]), expected, atol=1e-4)
    assert paces([*visits, visits[0][:1]]).tolist() == pytest.approx([*expected, 0])
    assert not paces([features[:1] for features in series]).any()


def test_one_long_series_does_not_set_everybodys_pace():
    series = cohort(0)[0]
    drifting = torch.zeros(100, ZONES, CHANNELS)
    drifting[:, :, 5] = torch.arange(100)[:, None] / 10
    assert np.corrcoef(paces([*series, drifting])[:-1], paces(series))[0, 1] > 0.95


def test_the_pace_improves_the_judgement_of_unlabelled_series():
    series, rates = cohort(0)
    with_pace, without = (judged(series, (rates > 0) * 1, pace=pace) for pace in (True, False))
    first, second = (roc_auc_score(rates[LABELLED:] > 0, j.probabilities[LABELLED:, 1]) for j in (with_pace, without))
    assert first > 0.9 and second < 0.75
    assert with_pace.p_value < 0.001


def test_later_visits_that_are_noise_seldom_pass_the_test():
    cohorts = (cohort(seed, informative=False) for seed in range(100))
    p_values = np.array([judged(series, (rates > 0) * 1).p_value for series, rates in cohorts])
    assert (p_values < 0.05).sum() <= 10 and 0.3 < np.median(p_values) < 0.9


@pytest.mark.parametrize("later", ["noise", "repeats"])
def test_a_network_that_reads_one_zone_of_the_first_film_does_not_pass_for_later_visits(later):
    p_values = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        labels = rng.integers(2, size=120)
        series = rng.standard_normal((120, 3, 6, 8))
        series[:, 0, 0] += labels[:, None] * 0.7
        if later == "repeats":
            series[:, 1:] = series[:, :1]
        held = np.arange(120) % 3 == np.arange(3)[:, None]
        logits = np.stack([np.outer(series[:, 0, 0].sum(axis=1), [0, 1])] * 3)
        p_values.append(
            StackedTeacher(list(torch.from_numpy(series).float()), pace=True).judge(labels, held, logits).p_value
        )
    assert np.sum(np.array(p_values) < 0.05) <= 4


def test_a_grade_that_no_series_has_keeps_its_place_and_gets_no_probability():
    series, rates = cohort(0)
    probabilities = judged(series, np.where(rates > 0, 4, 1), classes=5).probabilities
    assert (probabilities.mean(dim=0) > 0.02).tolist() == [False, True, False, False, True]
    assert roc_auc_score(rates > 0, probabilities[:, 4]) > 0.9

"""Each loss against its formula, written out in plain loops."""

import itertools
import math

import numpy as np
import pytest
import torch

from monai_temporal import losses

X, Y = (torch.randn(rows, 4, generator=torch.Generator().manual_seed(rows)).double() for rows in (5, 7))
x, y = X.numpy(), Y.numpy()


def softmax(vector):
    return np.exp(vector) / np.exp(vector).sum()


def test_mmd_is_the_squared_distance_between_means():
    expected = sum((sum(x[:, c]) / 5 - sum(y[:, c]) / 7) ** 2 for c in range(4))
    assert losses.MMDLoss()(X, Y).item() == pytest.approx(expected)


def test_kernel_mmd_is_grettons_biased_estimate_and_sees_more_than_a_mean():
    spread = np.mean([((a - b) ** 2).sum() for a, b in itertools.product([*x, *y], repeat=2)])

    def kernel(first, second):
        return np.mean([math.exp(-((a - b) ** 2).sum() / (s * spread)) for a in first for b in second for s in (1, 2)])

    assert losses.KernelMMDLoss((1, 2))(X, Y).item() == pytest.approx(kernel(x, x) + kernel(y, y) - 2 * kernel(x, y))
    centred = X - X.mean(dim=0)
    assert losses.MMDLoss()(centred, 5 * centred) < 1e-12 < 0.1 < losses.KernelMMDLoss()(centred, 5 * centred)


def test_conditional_mmd_averages_over_the_classes_in_both_sets():
    ours, theirs = np.array([0, 0, 1, 2, -1]), np.array([0, 1, 1, 0, -1, 1, 0])
    expected = np.mean([((x[ours == k].mean(0) - y[theirs == k].mean(0)) ** 2).sum() for k in (0, 1)])
    assert losses.ConditionalMMDLoss(3)(X, Y, torch.tensor(ours), torch.tensor(theirs)) == pytest.approx(expected)


def test_coral_compares_covariances():
    assert losses.CoralLoss()(X, Y).item() == pytest.approx(((np.cov(x.T) - np.cov(y.T)) ** 2).sum() / (4 * 4**2))


def test_kl_and_bhattacharyya_compare_mean_softmaxes():
    p, q = (np.mean([softmax(row) for row in rows], axis=0) for rows in (x, y))
    assert losses.KLAlignmentLoss()(X, Y).item() == pytest.approx((q * np.log(q / p)).sum())
    assert losses.BhattacharyyaLoss()(X, Y).item() == pytest.approx(-math.log(np.sqrt(p * q).sum()))


def test_the_ordinal_loss_follows_chens_matrix():
    logits, grades = Y.T[:, :5], [0, 3, 4, 2]
    each = [
        sum(((2 * abs(grade - k) + 2) * p) ** 2 for k, p in enumerate(softmax(row.numpy())) if k != grade)
        for row, grade in zip(logits, grades, strict=True)
    ]
    assert losses.OrdinalLoss()(logits, torch.tensor(grades)).item() == pytest.approx(np.mean(each))
    uniform = losses.OrdinalLoss(reduction="none")(torch.zeros(5, 5), torch.arange(5))
    assert uniform.tolist() == pytest.approx([8.64, 5.28, 4.16, 5.28, 8.64])
    with pytest.raises(ValueError, match="grades from 0 to 4"):
        losses.OrdinalLoss()(torch.zeros(1, 5), torch.tensor([5]))


def test_soft_targets_fall_with_each_grade():
    target = np.array([0.2, 1, 0.2, 0.04]) / 1.44
    found = losses.PredictionLoss(softness=0.2)(X[:1], torch.tensor([1]))
    assert found.item() == pytest.approx(-(target * np.log(softmax(x[0]))).sum(), rel=1e-5)


@pytest.mark.parametrize("patients", [[0, 1, 2], [0, 1, 0]])
def test_nt_xent_takes_no_negative_from_the_same_patient(patients):
    views, owners = [row / np.linalg.norm(row) for row in y[:6]], patients * 2
    each = []
    for i, view in enumerate(views):
        positive = math.exp(view @ views[(i + 3) % 6] / 0.5)
        negatives = sum(math.exp(view @ other / 0.5) for j, other in enumerate(views) if owners[j] != owners[i])
        each.append(-math.log(positive / (positive + negatives)))
    assert losses.NTXentLoss()(Y[:3], Y[3:6], torch.tensor(patients)).item() == pytest.approx(np.mean(each), rel=1e-5)


def test_the_sit_loss_weighs_l1_and_contrast():
    restored, originals = torch.zeros(6, 1, 2, 2), Y[:6].float().view(6, 1, 2, 2)
    expected = 2 * np.abs(y[:6]).mean() + 3 * losses.NTXentLoss()(Y[:3], Y[3:6]).item()
    assert losses.SiTLoss(reconstruction=2, contrast=3)(restored, originals, Y[:6]).item() == pytest.approx(expected)


def test_the_recalibration_loss_adds_its_parts_and_leaves_out_held_samples():
    logits, labels, trains = X[None, :, :2], [0, 1, -1, 1, 0], [True, True, True, False, True]
    teacher = torch.tensor([[0.3, 0.7]]).repeat(5, 1)
    log_p = np.log([softmax(row) for row in x[:, :2]])
    expected = (
        -(log_p[0, 0] + log_p[1, 1] + log_p[4, 0]) / 4
        + 0.5 * ((x.mean(0) - y.mean(0)) ** 2).sum()
        - 2 * (log_p[trains] @ [0.3, 0.7]).mean()
    )
    alignment = losses.BankAlignment("mmd", Y, torch.zeros(7), 2)
    loss = losses.RecalibrationLoss(losses.PredictionLoss(), alignment, weight=0.5, distillation=2)
    found = loss(X[None], logits, logits, labels=torch.tensor(labels), teacher=teacher, trains=torch.tensor([trains]))
    assert found["loss"].item() == pytest.approx(expected, rel=1e-5)


def test_losses_of_16_bit_inputs_are_finite():
    large = (300 * X).half()
    assert losses.MMDLoss()(large, -large).isfinite() and losses.NTXentLoss(0.01)(large, large.flip(0)).isfinite()

from typing import get_args

import numpy as np
import pytest
import torch

from monai_temporal.networks import AttentionTCN, SeriesClassifier
from monai_temporal.networks.attention_tcn import CausalConvolution, VisitAttention
from monai_temporal.networks.series_classifier import SeriesNetwork


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("kind", get_args(SeriesNetwork))
def test_padding_and_batch_mates_change_no_embedding(kind, training):
    network = SeriesClassifier(zones=2, features=12, width=16, network=kind, timed=True).train(training)
    for module in network.modules():
        module.p = 0.0
        if isinstance(module, torch.nn.MultiheadAttention):
            module.dropout = 0.0
    features, times = torch.randn(3, 6, 2, 12), torch.rand(3, 6).cumsum(dim=1)
    mask = torch.arange(6) < torch.tensor([[3], [6], [1]])
    features[~mask], times[~mask] = torch.nan, torch.nan
    together = network(features, mask, times)
    for row, visits in enumerate((3, 6, 1)):
        alone = network(*(part[row : row + 1, :visits] for part in (features, mask, times)))
        torch.testing.assert_close(together.embeddings[row], alone.embeddings[0], atol=1e-5, rtol=1e-4)
        assert not together.attention[row, :, visits:].any()


def test_the_convolution_is_equation_4():
    convolution, x = CausalConvolution(4, 3, dilation=2), torch.randn(1, 7, 4)
    for t in range(7):
        taps = [convolution.weight[:, :, 2 - i] @ x[0, t - 2 * i] for i in range(3) if t - 2 * i >= 0]
        torch.testing.assert_close(convolution(x)[0, t], sum(taps) + convolution.bias)


def test_the_attention_is_equations_5_and_6():
    layer, x = VisitAttention(4, heads=2), torch.randn(1, 3, 4)
    q, k, v = (x[0] @ layer.attention.in_proj_weight.T + layer.attention.in_proj_bias).chunk(3, dim=1)
    heads = [((q[:, h] @ k[:, h].T) / 2**0.5).softmax(dim=1) @ v[:, h] for h in (slice(0, 2), slice(2, 4))]
    expected = x[0] + layer.attention.out_proj(torch.cat(heads, dim=1))
    torch.testing.assert_close(layer(x, torch.ones(1, 3, dtype=torch.bool))[0][0], expected)


def test_pooling_weighs_each_visit_by_the_attention_that_it_receives():
    network, seen = AttentionTCN(16, 16).eval(), []
    network.attentions["2"].register_forward_hook(lambda module, inputs, output: seen.extend(output))
    embedding, weights = network.attend(torch.randn(1, 5, 16))
    states, attention = (part[0].detach().numpy() for part in seen)
    received = np.exp([sum(attention[query, key] for query in range(5)) for key in range(5)])
    np.testing.assert_allclose(weights[0].detach(), received / received.sum(), atol=1e-6)
    np.testing.assert_allclose(embedding[0].detach(), received @ states / received.sum(), atol=1e-5)
    assert weights.max() - weights.min() > 0.01


def test_time_counts_from_the_first_visit_and_gaps_matter():
    network, features = AttentionTCN(8, 8, timed=True).eval(), torch.randn(1, 3, 8)
    plain, shifted, slower = (network(features, times=torch.tensor([t])) for t in ([0, 2, 5], [90, 92, 95], [0, 9, 99]))
    assert plain.equal(shifted) and not torch.allclose(plain, slower)


@pytest.mark.parametrize("mask", [[[False, True]], [[False, False]], [[1, 1]]])
def test_a_mask_that_is_not_boolean_and_padded_on_the_right_is_refused(mask):
    with pytest.raises(ValueError, match="expected"):
        AttentionTCN(8, 8)(torch.randn(1, 2, 8), torch.tensor(mask))

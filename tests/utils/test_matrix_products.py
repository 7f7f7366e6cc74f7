"""Linear layers give the same values by the faster way, and keep their gradients where a heat map needs them."""

import pytest
import torch
from torch import nn

from monai_temporal.utils.matrix_products import HAS_AVX512, predicting

CPU = torch.device("cpu")


def operations(job):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        job()
    return {event.key for event in profile.key_averages()}


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(256,), (0, 256), (1, 256), (2, 7, 256), (2, 3, 5, 256)])
def test_the_values_are_those_of_the_plain_layer(shape, bias):
    torch.manual_seed(0)
    layer = nn.Linear(256, 192, bias=bias)
    inputs = torch.randn(*shape[:-1], 512)[..., ::2]  # not contiguous
    with predicting(CPU):
        found = layer(inputs)
    torch.testing.assert_close(found, layer(inputs), atol=1e-5, rtol=0)


@pytest.mark.skipif(not HAS_AVX512, reason="needs a processor with AVX-512")
def test_only_a_large_layer_within_the_block_goes_to_onednn():
    large = nn.Linear(256, 256)
    inputs = torch.ones(4, 256)
    in_block = predicting(CPU)
    assert "mkldnn::_linear_pointwise" in operations(in_block(lambda: large(inputs)))
    assert "mkldnn::_linear_pointwise" not in operations(in_block(lambda: nn.Linear(256, 5)(inputs)))
    assert "mkldnn::_linear_pointwise" not in operations(lambda: large(inputs))


def test_a_gradient_that_is_asked_for_is_kept():
    layer = nn.Linear(256, 256).requires_grad_(False)
    inputs = torch.ones(2, 256, requires_grad=True)
    with predicting(CPU), torch.enable_grad():
        (gradient,) = torch.autograd.grad(layer(inputs).sum(), inputs)
    torch.testing.assert_close(gradient[0], layer.weight.sum(dim=0))


def test_mixed_precision_and_doubles_keep_their_types():
    layer = nn.Linear(256, 256)
    with predicting(CPU), torch.autocast("cpu", torch.bfloat16):
        assert layer(torch.ones(2, 256)).dtype == torch.bfloat16
    with predicting(CPU):
        assert layer.double()(torch.ones(2, 256).double()).dtype == torch.float64

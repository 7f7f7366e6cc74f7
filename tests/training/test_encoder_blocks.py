"""``--encoder#blocks`` cuts a ViT short."""

import pytest
import torch

from monai_temporal.training.encoders import load_backbone
from monai_temporal.training.settings import EncoderSettings
from monai_temporal.utils.errors import InputError


def backbone(name="tiny-vit", **settings):
    return load_backbone(EncoderSettings(name=name, size=(32, 32), **settings))


def test_the_summary_is_the_class_token_after_the_blocks_that_are_kept():
    films = torch.rand(2, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    whole = backbone().build().encoder
    expected = whole.norm(whole.blocks[0](whole.stem(whole.normalise(films))))[:, 0]
    torch.testing.assert_close(backbone(blocks=1).build()(films), expected)
    assert backbone(blocks=1).key != backbone().key == backbone(blocks=2).key


@pytest.mark.parametrize(
    ("name", "blocks", "words"), [("tiny-vit", 3, "at most .* 2, got 3"), ("tiny-resnet", 1, "ViT")]
)
def test_blocks_that_an_encoder_does_not_have_are_refused(name, blocks, words):
    with pytest.raises(InputError, match=words):
        backbone(name, blocks=blocks)

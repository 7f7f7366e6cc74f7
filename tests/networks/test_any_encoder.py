"""Any backbone of ``transformers``, and any torch module, as the encoder."""

import copy
import json
import random
from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf
from monai.bundle import ConfigParser
from monai.networks import nets
from monai.networks.blocks import Convolution
from torch import nn
from torch.nn import functional as F

from monai_temporal.networks import (
    SiT,
    SnapshotClassifier,
    TextGuidedClassifier,
    ZoneFeatures,
    build_encoder,
    load_encoder,
    wrap_encoder,
)
from monai_temporal.networks.pretrained import TINY
from monai_temporal.utils.errors import InputError
from monai_temporal.visualize.saliency import grad_cam

SIZE = (64, 96)
TEXT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
VIT = TEXT | {"image_size": 32, "patch_size": 8}
BACKBONES = {  # a config, and the side of a cell
    "swin": (lambda: hf.SwinConfig(embed_dim=8, depths=[1, 2], num_heads=[1, 2], window_size=2, image_size=32), 8),
    "convnext": (lambda: hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 2]), 8),
    "deit": (lambda: hf.DeiTConfig(**VIT), 8),
    "beit": (lambda: hf.BeitConfig(**VIT, use_relative_position_bias=True), 8),
    "mobilenet": (lambda: hf.MobileNetV2Config(depth_multiplier=0.1, finegrained_output=False), 32),
    "efficientnet": (lambda: hf.EfficientNetConfig(width_coefficient=0.1, depth_coefficient=0.1, hidden_dim=128), 32),
    "clip": (lambda: hf.CLIPConfig(vision_config=VIT, text_config=TEXT), 8),
    "siglip": (lambda: hf.SiglipConfig(vision_config=VIT, text_config=TEXT), 8),
    "mae": (lambda: hf.ViTMAEConfig(**VIT), 8),
    "grey vit without biases": (lambda: hf.ViTConfig(**VIT, qkv_bias=False, num_channels=1), 8),
    "dinov2 with swiglu": (lambda: hf.Dinov2Config(**VIT, use_swiglu_ffn=True), 8),
    "short resnet": (lambda: hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1]), 8),
}


class Pooled(nn.Module):
    """Lists its layers out of order, works in place, and flattens with `view`."""

    def __init__(self, width=4, dropout=0.0):
        super().__init__()
        self.width = width
        self.head = nn.Linear(width * 4, 6)
        self.dropout = nn.Dropout(dropout)
        self.convolution = nn.Conv2d(1, width, 3, stride=2)

    def forward(self, images):
        images -= 0.5
        pooled = F.adaptive_avg_pool2d(self.convolution(images).relu(), 2)
        return self.head(self.dropout(pooled.view(images.shape[0], -1)))


class Forgetful(nn.Module):
    def __init__(self, width=4, gain=1.0, rate=0.0):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, width, 3), nn.Dropout(rate))
        self.factor = gain

    def forward(self, images):
        return self.factor * self.layers(images)


class Frozen(nn.Conv2d):
    def forward(self, images):
        with torch.no_grad():
            return super().forward(images)


def convolutions():
    """Its grid of 7 x 11 cells divides no image evenly."""
    first = [nn.Conv2d(1, 4, 5, stride=3, bias=False), nn.BatchNorm2d(4), nn.ReLU(inplace=True)]
    return nn.Sequential(*first, nn.Conv2d(4, 6, 3), nn.GroupNorm(2, 6), nn.MaxPool2d((5, 5), 2), nn.Dropout(0.1))


def perceptron():
    return nn.Sequential(nn.AvgPool2d(8), nn.Flatten(), nn.Linear(96, 6), nn.LayerNorm(6))


DENSENET = {"spatial_dims": 2, "in_channels": 1, "out_channels": 6}
MODULES = {
    "sequential": convolutions,
    "perceptron": perceptron,
    "own class": lambda: Pooled(8, dropout=0.2),
    "partial": lambda: partial(Pooled, 8, dropout=0.2),
    "function": lambda: convolutions,
    "short name": lambda: {"_target_": "DenseNet121", **DENSENET, "block_config": (1, 1), "growth_rate": 4},
    "nested": lambda: {
        "_target_": "monai_temporal.networks.module_config.sequential",
        "layers": [{"_target_": "Convolution", **DENSENET, "strides": 4}, {"_target_": "torch.nn.ReLU"}],
    },
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def save(config, folder):
    model = hf.AutoModel.from_config(config).eval()
    if config.model_type == "efficientnet":  # no signal gets through its own random start
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
                layer.reset_parameters()
    model.save_pretrained(folder)
    return model


def check_every_use(encoder, architecture):
    films = torch.rand(2, 1, 96, 96)
    images = films[:, :, 16:80].clone()
    architecture = json.loads(json.dumps(architecture))
    embedder = {"architecture": architecture, "size": SIZE, "field": 2 / 3, "grid": [3, 2]}
    definition = {"_target_": "monai_temporal.networks.SnapshotClassifier", "embedder": embedder, "head": {}}
    network = ConfigParser({"network": definition}).get_parsed_content("network").eval()
    network.embedder.encoder.load_state_dict(encoder.state_dict())
    features = network.embed(films)
    assert features.shape == (2, network.embedder.features) == (2, encoder.channels * (7 if encoder.has_grid else 1))
    torch.testing.assert_close(features[:, : encoder.channels], encoder(images)[0])

    heat = grad_cam(network.requires_grad_(False), films)
    assert heat.shape == (2, 96, 96) and heat.isfinite().all() and heat.max() > 0 and not heat[:, :16].any()

    tuned = nn.utils.convert_conv2d_weight_memory_format(copy.deepcopy(encoder), torch.channels_last)
    in_stages = [parameter for stage in tuned.stages() for parameter in stage.parameters()]
    assert len(in_stages) == len(list(tuned.parameters())) and set(in_stages) == set(tuned.parameters())
    tuned.train_last(1)
    with torch.autocast("cpu", torch.bfloat16):
        restored, projections = SiT(tuned, projection=4).train()(images)
    assert restored.shape == images.shape
    (restored.float().square().mean() + projections.float().square().mean()).backward()
    assert all(parameter.grad is not None for parameter, _ in tuned.rates(1.0, 0.5))

    assert TextGuidedClassifier(embedder, width=8, layers=1, heads=2).eval()(films).shape == (2, 5)


@pytest.mark.parametrize("family", BACKBONES)
def test_any_backbone_computes_what_transformers_does_and_has_every_use(family, tmp_path):
    make_config, stride = BACKBONES[family]
    source = save(make_config(), tmp_path)
    encoder, architecture = load_encoder(str(tmp_path), SIZE)
    assert architecture["family"] == "transformers" and str(tmp_path) not in json.dumps(architecture)
    assert encoder.stride == stride and len(encoder.stages()) >= 3
    check_every_use(encoder, architecture)

    images = torch.rand(2, 1, 32, 32)
    square = build_encoder(architecture, (32, 32)).eval()
    square.load_state_dict(encoder.state_dict())
    options = {}
    if family == "mae":
        source.config.mask_ratio = 0.0
        options["noise"] = torch.linspace(0, 1, 16).expand(2, -1)
    tower = getattr(source, "vision_model", source)
    states = tower(pixel_values=square.normalise(images), **options).last_hidden_state
    expected = states[:, -16:].transpose(1, 2) if states.ndim == 3 else states.flatten(2)
    torch.testing.assert_close(
        square(images)[1].flatten(2), expected, rtol=1e-3, atol=1e-4 * expected.abs().max().item()
    )


@pytest.mark.parametrize(
    ("processor", "expected"),
    [
        ({"do_flip_channel_order": True}, 0.2),
        ({"image_mean": 0.5, "image_std": 0.25, "include_top": True}, (0.2 - 0.5) / 0.25 / 0.25),
        (
            {"image_mean": 0.5, "image_std": 0.25, "rescale_offset": True, "rescale_factor": 2 / 255},
            (-0.6 - 0.5) / 0.25,
        ),
    ],
)
def test_a_wrapped_backbone_sees_a_grey_level_as_its_processor_gives_it(processor, expected, tmp_path):
    save(hf.DeiTConfig(**VIT), tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    encoder, _ = load_encoder(str(tmp_path), SIZE)
    assert encoder.normalise(torch.full((1, 1, 1, 1), 0.2)).flatten().tolist() == pytest.approx([expected] * 3)


def test_a_backbones_weights_are_the_same_at_every_load(tmp_path):
    hf.DeiTForImageClassification(hf.DeiTConfig(**VIT)).save_pretrained(tmp_path)  # it has no pooler
    first = ZoneFeatures.pretrained(str(tmp_path), 32)
    second = ZoneFeatures.pretrained(str(tmp_path), 32)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert first(torch.rand(2, 3, 1, 32, 32)).shape == (2, 3, 16)


@pytest.mark.parametrize(
    ("config", "size", "message"),
    [
        (lambda: hf.BertConfig(**TEXT, vocab_size=8), SIZE, "expected a model that takes pictures, got .* bert"),
        (lambda: hf.ViTConfig(**VIT), (32, 36), r"expected multiples of 8, got \(32, 36\)"),
        (lambda: hf.DeiTConfig(**VIT), (32, 36), r"expected multiples of 8, got \(32, 36\)"),
        (BACKBONES["convnext"][0], (4, 4), r"can't take pictures of size \(4, 4\)"),
    ],
)
def test_a_model_or_size_that_cannot_work_is_refused(config, size, message, tmp_path):
    save(config(), tmp_path)
    with pytest.raises(InputError, match=message):
        load_encoder(str(tmp_path), size)


@pytest.mark.parametrize("form", MODULES)
def test_a_module_in_any_form_has_every_use(form):
    encoder, architecture = wrap_encoder(MODULES[form](), SIZE)
    assert "." in architecture["network"]["_target_"]
    check_every_use(encoder, architecture)
    first = next(build_encoder(architecture, SIZE).parameters())
    second = next(build_encoder(architecture, SIZE).parameters())
    assert not first.equal(second)


@pytest.mark.parametrize(
    "make",
    [
        convolutions,
        lambda: nets.DenseNet121(**DENSENET),
        lambda: nets.resnet10(spatial_dims=2, n_input_channels=1, feed_forward=False, widen_factor=0.125),
        lambda: nn.Sequential(Convolution(2, 1, 4, strides=2, dropout=0.1), nn.Flatten(), nn.LazyLinear(3)),
    ],
)
def test_a_ready_module_keeps_its_weights_and_is_not_changed(make):
    module = make()
    images = torch.rand(2, 1, *SIZE)
    module(images)
    before = copy.deepcopy(module.state_dict())
    encoder, _ = wrap_encoder(module, SIZE)
    assert module.training and not set(module.parameters()) & set(encoder.parameters())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(encoder.network(images), module.eval()(images))


def test_a_config_gives_the_same_weights_each_time_and_leaves_the_random_state():
    def draw():
        return torch.rand(1).item(), np.random.rand(), random.random()

    def seed():
        torch.manual_seed(5)
        np.random.seed(5)
        random.seed(5)

    first, _ = wrap_encoder(Pooled, SIZE)
    seed()
    expected = draw()
    seed()
    second, _ = wrap_encoder(Pooled, SIZE)
    assert draw() == expected
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_the_last_block_is_the_last_to_run_with_its_norm():
    for module, expected in [(Pooled(), {"head"}), (convolutions(), {"3", "4"})]:
        encoder, _ = wrap_encoder(module, SIZE)
        encoder.train_last(1)
        trainable = [name for name, parameter in encoder.network.named_parameters() if parameter.requires_grad]
        assert {name.split(".")[0] for name in trainable} == expected
    assert not encoder.train().network[1].training


def local_class():
    class Local(nn.Conv2d):
        pass

    return Local


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Forgetful(width=8), "weights of other shapes.*_target_ dict or a functools.partial"),
        (Forgetful(gain=2.0), "other outputs.*_target_ dict or a functools.partial"),
        (Forgetful(rate=0.5), "other outputs"),
        (nn.Conv2d(3, 4, 3), "takes three channels"),
        (nn.Flatten(2), r"\(B, C\) or \(B, C, h, w\), got \(2, 1, 6144\)"),
        (nn.MaxPool2d(2, return_indices=True), "got a tuple"),
        (nn.Linear(5, 5), r"fails on images of shape \(2, 1, 64, 96\)"),
        (partial(local_class(), 1, 4, 3), "Local can't be imported by that name"),
        (local_class()(1, 4, 3), "Local can't be imported by that name"),
        ({"_target_": "DenseNet122"}, "can't import DenseNet122"),
        ({"_target_": "torch.nn.Conv2d", "in_channels": 1}, "can't build the encoder.*out_channels"),
        ({"in_channels": 1}, "to have a _target_"),
        (partial(Forgetful, gain=torch.ones(1)), "got a Tensor"),
        ("DenseNet121", "expected the encoder's network to be"),
    ],
)
def test_a_module_that_cannot_work_is_refused(network, message):
    with pytest.raises(InputError, match=message):
        wrap_encoder(network, SIZE)


@pytest.mark.parametrize("make", [convolutions, Pooled])
def test_a_classifier_with_a_users_module_scripts_and_exports(make, tmp_path):
    _, architecture = wrap_encoder(make(), (32, 32))
    network = SnapshotClassifier({"architecture": architecture, "size": (32, 32), "grid": (2, 2)}, {}).eval()
    films = torch.rand(2, 1, 32, 32)
    expected = network(films).detach()
    torch.jit.script(network).save(str(tmp_path / "model.ts"))
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(films), expected)
    runtime = pytest.importorskip("onnxruntime")
    torch.onnx.export(network, (films,), tmp_path / "model.onnx", input_names=["films"])
    (logits,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"films": films.numpy()})
    np.testing.assert_allclose(logits, expected, atol=1e-5)


@pytest.mark.parametrize("source", ["grid", "activation", "input", "tokens", "no gradient"])
def test_a_map_lands_on_the_spot_that_the_evidence_names(source, tmp_path):
    layers = [nn.Conv2d(1, 8, 4, stride=4), nn.ReLU(inplace=True)]
    if source == "activation":
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    if source == "no gradient":
        layers = [Frozen(1, 8, 4, stride=4), nn.ReLU(inplace=True)]
    if source == "input":
        layers = [nn.AvgPool2d(16), nn.Flatten(), nn.Linear(4, 8)]
    _, architecture = wrap_encoder(nn.Sequential(*layers), (32, 32))
    if source == "tokens":
        save(hf.DeiTConfig(**VIT), tmp_path)
        _, architecture = load_encoder(str(tmp_path), (32, 32))
    network = SnapshotClassifier({"architecture": architecture, "size": (32, 32)}, {"hidden": 16, "width": 16})
    films = 0.1 * torch.rand(16, 1, 32, 32)
    films[8:, :, 8:16, 16:24] += 0.9
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(40):
        optimizer.zero_grad()
        F.cross_entropy(network(films), torch.arange(16) // 8).backward()
        optimizer.step()
    network.eval()
    heat = grad_cam(network, films[8:])
    assert heat[:, 8:16, 16:24].mean() > 3 * heat.mean()
    against = grad_cam(network, films[8:], evidence=lambda logits: logits[:, 0] - logits[:, 1])
    assert against[:, 10:14, 18:22].max() == 0


@pytest.mark.parametrize("mirror", [False, True])
def test_a_film_and_its_mirror_image_have_one_embedding_only_if_asked(mirror):
    network = SnapshotClassifier({"architecture": TINY["tiny-vit"], "size": (16, 16)}, {}, mirror).eval()
    films = torch.rand(2, 1, 16, 16)
    plain = network.embedder(films)
    expected = (plain + network.embedder(films.flip(-1))) / 2 if mirror else plain
    assert network.embed(films).equal(expected)
    assert network.embed(films).equal(network.embed(films.flip(-1))) == mirror

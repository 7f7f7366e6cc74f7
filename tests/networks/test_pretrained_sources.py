"""A pretrained model's revision and its image processor. The hub is a local cache, read offline."""

import json

import huggingface_hub
import pytest
import torch
import transformers
import yaml
from running import CHEST, KNEE, TEXT, begin

from monai_temporal.networks import load_encoder
from monai_temporal.training.settings import Method
from monai_temporal.utils.errors import InputError

OLD = "a" * 40
NEW = "b" * 40


def save_model(folder, seed=0, **processor):
    torch.manual_seed(seed)
    config = transformers.ViTConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8, image_size=16, patch_size=8
    )
    model = transformers.AutoModel.from_config(config)
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model.embeddings.cls_token


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a model in the cache as a repository's newest commit."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))

    def put(repository, commit, seed):
        root = tmp_path / f"models--{repository.replace('/', '--')}"
        (root / "refs").mkdir(parents=True, exist_ok=True)
        (root / "refs" / "main").write_text(commit)
        return save_model(root / "snapshots" / commit, seed, image_mean=[seed] * 3, image_std=[1] * 3)

    return put


@pytest.mark.parametrize(
    ("processor", "expected"),
    [
        ({}, (51 / 255 - 0.5) / 0.25),
        ({"do_normalize": False}, 51 / 255),
        ({"do_rescale": False}, (51 - 0.5) / 0.25),
        ({"do_rescale": False, "do_normalize": False}, 51),
        ({"rescale_factor": 1 / 127.5}, (51 / 127.5 - 0.5) / 0.25),
        ({"image_mean": 0.1, "image_std": 0.5}, (51 / 255 - 0.1) / 0.5),
    ],
)
def test_an_encoder_sees_a_grey_level_as_its_image_processor_gives_it(processor, expected, tmp_path):
    save_model(tmp_path, **{"image_mean": [0.5] * 3, "image_std": [0.25] * 3} | processor)
    seen = load_encoder(str(tmp_path), (16, 16))[0].normalise(torch.full((1, 1, 1, 1), 51 / 255))
    assert seen.flatten().tolist() == pytest.approx([expected] * 3, rel=1e-5)


def test_weights_and_processor_come_from_the_named_revision(publish):
    token = publish("lab/named", OLD, seed=1)
    publish("lab/named", NEW, seed=2)
    encoder, architecture = load_encoder(f"lab/named@{OLD}", (16, 16))
    assert encoder.stem.token.equal(token)
    assert architecture["mean"] == [1, 1, 1]


def test_a_change_on_the_hub_does_not_reach_a_presets_model(publish):
    token = publish("google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3", seed=1)
    publish("google/vit-base-patch16-224", NEW, seed=2)
    assert load_encoder("google/vit-base-patch16-224", (16, 16))[0].stem.token.equal(token)


@pytest.mark.parametrize("bundle", [CHEST, KNEE, TEXT])
def test_every_hub_model_of_the_presets_is_pinned(bundle):
    from monai_temporal.networks.hub import PINNED

    for preset in yaml.safe_load((bundle / "configs" / "presets.yaml").read_text()).values():
        method = Method.parse(preset)
        names = {method.encoder.name, method.temporal.encoder, method.text.model}
        assert {name for name in names if "/" in name} <= set(PINNED)


def test_a_run_records_the_commit_that_it_loaded(publish, chest_manifest, tmp_path):
    publish("lab/recorded", OLD, seed=1)
    encoder = {"name": "lab/recorded", "size": (16, 16), "grid": (0, 0)}
    run = begin(CHEST, manifest=chest_manifest, output_dir=tmp_path / "run", encoder=encoder)
    publish("lab/recorded", NEW, seed=2)
    assert run.hub_revisions() == {"lab/recorded": OLD}


def test_an_image_processor_that_was_not_downloaded_is_not_replaced_by_other_statistics(publish, tmp_path):
    publish("lab/partial", OLD, seed=1)
    next(tmp_path.rglob("preprocessor_config.json")).unlink()
    with pytest.raises(InputError, match="wasn't downloaded"):
        load_encoder("lab/partial", (16, 16))

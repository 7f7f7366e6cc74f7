import pytest
import torch
import transformers
import yaml
from running import TEXT

from monai_temporal.engines import EncoderSchedule, RecalibrationTrainer, Schedule, TextTrainer
from monai_temporal.engines.recalibration import Student
from monai_temporal.losses import PredictionLoss, RecalibrationLoss
from monai_temporal.networks import RecalibrationMLP, TextGuidedClassifier, load_encoder
from monai_temporal.networks.pretrained import TINY
from monai_temporal.networks.text_guided import embed_texts
from monai_temporal.training.fitted import with_copies
from monai_temporal.training.settings import Method
from monai_temporal.transforms import RandAugmentBatch
from monai_temporal.utils.errors import InputError

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIGS = {
    "vit": lambda: transformers.ViTConfig(**SMALL, intermediate_size=24, image_size=32, patch_size=8),
    "dinov2": lambda: transformers.Dinov2Config(**SMALL, image_size=32, patch_size=8, layerscale_value=0.5),
    "resnet": lambda: transformers.ResNetConfig(hidden_sizes=[64, 72, 80, 88], depths=[1] * 4, layer_type="basic"),
}


@pytest.mark.parametrize("family", CONFIGS)
def test_an_encoder_from_a_folder_computes_what_transformers_does(family, tmp_path):
    torch.manual_seed(0)
    source, films = transformers.AutoModel.from_config(CONFIGS[family]()).eval(), torch.rand(2, 1, 32, 32)
    source.save_pretrained(tmp_path)
    encoder = load_encoder(str(tmp_path), (32, 32))[0]
    states = source(encoder.normalise(films)).last_hidden_state
    expected = states.mean(dim=(2, 3)) if family == "resnet" else states[:, 0]
    torch.testing.assert_close(encoder(films)[0], expected, atol=1e-4, rtol=1e-4)


def test_pretrained_weights_that_do_not_fit_are_refused(tmp_path):
    transformers.AutoModel.from_config(config := CONFIGS["vit"]()).save_pretrained(tmp_path)
    config.num_hidden_layers = 3
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="the weights don't fit the network"):
        load_encoder(str(tmp_path), (32, 32))


def test_a_description_is_embedded_by_berts_first_token_whatever_its_neighbours(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "normal", "severe", "knee"]
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(tmp_path)
    bert = transformers.BertModel(transformers.BertConfig(**SMALL, vocab_size=8, intermediate_size=16)).eval()
    bert.save_pretrained(tmp_path)
    found = embed_texts(["normal", "severe knee knee"], str(tmp_path))
    torch.testing.assert_close(found[0], bert(torch.tensor([[2, 5, 3]])).last_hidden_state[0, 0])


@pytest.mark.parametrize("form", ["fusion", "descriptions", "plain"])
def test_shuffling_the_labels_of_a_validation_batch_changes_no_prediction(form):
    torch.manual_seed(0)
    embedder = {"architecture": TINY["tiny-vit"], "size": (16, 16)}
    network = TextGuidedClassifier(embedder, form=form, width=8, layers=1, heads=2)
    network.set_texts(torch.randn(5, 768))
    films, grades = torch.rand(10, 1, 16, 16), torch.arange(10) % 5

    def same_under_shuffling():
        with torch.random.fork_rng():
            first = network(films, grades)
        return first.equal(network(films, grades.roll(1)))

    assert same_under_shuffling() == (form != "fusion")  # in training, fusion does read the text
    network.eval()
    assert same_under_shuffling()


def test_minority_grades_get_augmented_copies_up_to_the_largest_class():
    labels = torch.tensor([0] * 6 + [1] * 2 + [2] * 4 + [3]).numpy()
    samples, augmented = with_copies(labels, (1, 3, 4))
    assert torch.tensor(labels[samples]).bincount().tolist() == [6, 6, 4, 6]
    assert set(labels[samples[augmented]]) == {1, 3} and augmented.sum() == 9


def test_the_rate_warms_up_and_then_follows_a_cosine():
    factors = [Schedule(warmup=0.2, cosine=True).factor(step, 10) for step in (0, 1, 2, 6, 10)]
    assert factors == pytest.approx([0.5, 1, 1, 0.5, 0])


def test_the_text_bundles_paper_preset_takes_training_steps_at_the_papers_sizes():
    torch.manual_seed(0)
    method = Method.parse(yaml.safe_load((TEXT / "configs" / "presets.yaml").read_text())["paper"])
    vit_b = {"family": "vit", "patch": 16, "width": 768, "depth": 12, "heads": 12, "hidden": 3072}
    sizes = method.text.model_dump(include={"form", "width", "layers", "heads"})
    assert sizes == {"form": "fusion", "width": 768, "layers": 12, "heads": 12}
    network = TextGuidedClassifier({"architecture": vit_b, "size": method.encoder.size}, **sizes, text_dropout=0.01)
    network.set_texts(torch.randn(5, 768))
    batch = {
        "inputs": torch.randint(256, (1, 1, 224, 224)),
        "labels": torch.tensor([3]),
        "augmented": torch.tensor([True]),
    }
    batch |= {"teacher": torch.zeros(1, 1, 5), "trains": torch.tensor([[True]])}
    watched = [network.embedder.encoder.blocks[0].qkv, network.image_encoder.embed, network.text_encoder.embed]
    before, options = (
        [layer.weight.clone() for layer in watched],
        {"device": torch.device("cpu"), "augment": RandAugmentBatch()},
    )
    tuning = EncoderSchedule(
        **method.recalibration.model_dump(include=set(EncoderSchedule.model_fields)) | {"epochs": 1}
    )
    student = Student(RecalibrationMLP(768, 5, hidden=0), network.embedder, None)
    RecalibrationTrainer(student, [batch] * 2, tuning, loss=RecalibrationLoss(PredictionLoss()), **options).run()
    network.embedder.encoder.train_last(0)
    TextTrainer(network, [batch], method.text.model_copy(update={"epochs": 1}), **options).run()
    assert all(
        layer.weight.isfinite().all() and not layer.weight.equal(old)
        for layer, old in zip(watched, before, strict=True)
    )

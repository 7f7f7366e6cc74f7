"""A user's own encoder, loss, optimiser, transforms and handlers."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.inferers import SimpleInferer
from monai.losses import FocalLoss
from monai.transforms import RandGaussianNoise
from running import QUICK, predictions, probabilities
from torch import nn

import monai_temporal as mt
from monai_temporal.apps.cli import main
from monai_temporal.bundle.config import Config
from monai_temporal.bundle.reader import Bundle
from monai_temporal.training.own_parts import take_parts
from monai_temporal.utils.errors import InputError

CHEST = "covid_outcome_classification"
SECOND_CONFIG = """
encoder#network:
  _target_: monai.networks.nets.Regressor
  in_shape: [1, 96, 96]
  out_shape: [12]
  channels: [4, 8]
  strides: [4, 4]
loss:
  _target_: torch.nn.CrossEntropyLoss
  label_smoothing: 0.1
optimizer:
  _target_: torch.optim.RMSprop
handlers:
  - _target_: MLFlowHandler
    tracking_uri: $'sqlite:///' + @output_dir + '.db'
    iteration_log: true
"""


class Watcher:
    """Notes the kind of each trainer that finishes."""

    def __init__(self):
        self.trainers = set()

    def attach(self, engine):
        engine.add_event_handler(Events.COMPLETED, lambda: self.trainers.add(type(engine).__name__))


@pytest.fixture
def train(chest_run, chest_manifest, tmp_path):
    """Trains with the smoke run's finished stages at hand."""
    work = shutil.copytree(chest_run / "work", tmp_path / "work")

    def start(name="run", **options):
        return mt.train(CHEST, chest_manifest, tmp_path / name, work_dir=work, **QUICK | options)

    return start


def test_a_handler_is_attached_to_the_trainer_of_every_stage_and_changes_nothing(chest_run, chest_manifest, tmp_path):
    watcher = Watcher()
    trained = mt.train(CHEST, chest_manifest, tmp_path, handlers=[watcher], **QUICK)
    assert watcher.trainers == {"SiTTrainer", "TemporalTrainer", "RecalibrationTrainer"}
    np.testing.assert_allclose(probabilities(trained.predictions), probabilities(predictions(chest_run)), atol=1e-6)


@pytest.mark.parametrize(
    "part",
    [
        {"loss": partial(FocalLoss, to_onehot_y=True, use_softmax=True)},
        {"loss": nn.CrossEntropyLoss(weight=torch.tensor([1.0, 5.0]))},
        {"optimizer": torch.optim.RMSprop},
        {"train_transforms": RandGaussianNoise(prob=1, std=0.2)},
    ],
    ids=["focal loss", "weighted loss", "optimizer", "transform"],
)
def test_a_replaced_part_trains_another_classifier_on_the_same_earlier_stages(part, train, chest_run, tmp_path):
    found = probabilities(train(recalibration={"epochs": 10}, **part).predictions)
    assert not np.allclose(found, probabilities(predictions(chest_run)), atol=1e-3)
    for stage in ("pretraining", "temporal"):
        assert len(list(tmp_path.glob(f"work/stages/{stage}-*"))) == len(list(chest_run.glob(f"work/stages/{stage}-*")))


def test_a_ready_module_is_the_encoder_of_a_bundle_that_can_be_moved(train, chest_manifest, tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 6, 8, stride=8), nn.ReLU())
    trained = train(encoder={"network": network}, pretraining={"epochs": 0})
    film = chest_manifest.parent / "images/P0-0000_0.png"
    expected = trained.model.predict(film)
    moved = mt.load(shutil.move(trained.folder / "bundle", tmp_path / "moved"))
    assert moved.predict(film).equals(expected)
    assert any(weight.equal(network[0].weight) for weight in moved.film_model.network.parameters())


class Stem(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(1, 6, 8, stride=8)

    def forward(self, films):
        return self.convolution(films).relu()


def test_a_bundle_whose_encoders_code_has_changed_or_gone_does_not_open(train, monkeypatch):
    bundle = train(encoder={"network": Stem}, pretraining={"epochs": 0}, half_weights=True).folder / "bundle"
    assert mt.load(bundle).standing.metric == "auc"
    monkeypatch.setattr(Stem, "forward", lambda self, films: self.convolution(films).tanh())
    with pytest.raises(InputError, match="its code has changed"):
        mt.load(bundle)
    monkeypatch.delattr(f"{__name__}.Stem")
    with pytest.raises(InputError, match=r"Stem.*put it on PYTHONPATH"):
        mt.load(bundle)


def test_a_second_config_replaces_the_parts_and_logs_to_mlflow(chest_manifest, tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(SECOND_CONFIG)
    words = ["train", CHEST, chest_manifest, "--output_dir", tmp_path / "run", "--config_file", "mine.yaml"]
    main([*map(str, words), "--preset", "smoke", "--folds", "2", "--pretraining#epochs", "0"])
    settings = json.dumps(mt.load(tmp_path / "run/bundle").bundle.inference)
    assert "Regressor" in settings
    assert "RMSprop" in (tmp_path / "run/bundle/docs/settings.json").read_text()
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/run.db")
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    assert any(run.data.metrics for run in runs)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"handlers": [print]}, "--handlers: expected objects with a method attach"),
        ({"optimizer": torch.optim.SGD([nn.Parameter(torch.zeros(1))])}, "Each fold builds its own"),
        ({"handlers": [Watcher]}, r"Give Watcher\(\)"),
        ({"encoder": nn.Identity()}, "Give your own network as"),
        ({"loss": nn.BCEWithLogitsLoss()}, r"expected a loss of logits \(B, 2\)"),
        ({"loss": 3}, "--loss: expected a loss"),
        ({"encoder": {"network": nn.Conv2d(3, 4, 3)}}, "encoder"),
    ],
)
def test_a_part_that_cant_work_is_refused_before_any_film_is_read(part, message, chest_manifest, tmp_path):
    with pytest.raises(InputError, match=message):
        mt.train(CHEST, chest_manifest, tmp_path, **QUICK | part)
    assert not (tmp_path / "work/films").exists()


def test_a_section_as_a_dictionary_keeps_what_a_second_config_put_there(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "encoder#network: {_target_: torch.nn.Identity}\nrecalibration#trainable_blocks: null"
    )
    options = {"manifest": "m.csv", "output_dir": "out", "config_file": tmp_path / "mine.yaml", "preset": "smoke"}
    options |= {"encoder": {"size": [64, 64]}, "recalibration": {"epochs": 5}}
    recipe = Config.of(Bundle.open(CHEST), "pipeline.yaml", options).build("train#trainer").recipe()
    assert recipe.parts.encoder == {"_target_": "torch.nn.Identity"}
    assert (recipe.method.recalibration.trainable_blocks, recipe.method.recalibration.epochs) == (None, 5)


def test_another_inferer_does_not_reuse_a_stage():
    class Doubling(SimpleInferer):
        def __call__(self, inputs, network, *more):
            return network(2 * inputs, *more)

    plain, own = (take_parts({"inferer": inferer})[1].stages for inferer in (SimpleInferer(), Doubling()))
    assert all(own[stage].key and not plain[stage].key for stage in plain)

"""A batch that is unlike the training films is said to be so, once."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from running import run_config

import monai_temporal as mt
from monai_temporal.apps.cli import main
from monai_temporal.apps.label.grader import Grader
from monai_temporal.apps.label.studies import Studies
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data import Phantom
from monai_temporal.metrics.training_summary import TrainingSummary, balanced_sample
from monai_temporal.prediction.notice import UNLIKE
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.weights import load_tensors, save_tensors


@pytest.fixture(scope="module")
def like(tmp_path_factory):
    return Phantom(patients=24, visits=(1, 1), cue=0.1, size=96, seed=41).write(tmp_path_factory.mktemp("like"))


@pytest.fixture(scope="module")
def unlike(like, tmp_path_factory):
    """The same films from a site that sharpens them."""
    folder = shutil.copytree(like.parent, tmp_path_factory.mktemp("unlike") / "site")
    for path in (folder / "images").iterdir():
        Image.open(path).convert("L").filter(ImageFilter.UnsharpMask(2, 400, 0)).save(path)
    return folder / like.name


@pytest.fixture
def bundle(chest_run, tmp_path):
    return shutil.copytree(chest_run / "bundle", tmp_path / "bundle")


def in_python(bundle, films, folder):
    mt.load(bundle).predict(films)


def by_config(bundle, films, folder):
    run_config(bundle, "inference.json", dataset_dir=films, output_dir=folder, batch_size=4)


def in_evaluation(bundle, films, folder):
    mt.load(bundle).evaluate(films, folder)


def in_monai_label(bundle, films, folder):
    grader = Grader(bundle, folder, "cpu")
    studies = Studies(films)
    for image in studies.ids:
        grader.examine(studies.of(image))
    assert grader.notice() == grader.notice()


@pytest.mark.parametrize("predict", [in_python, by_config, in_evaluation, in_monai_label])
def test_every_way_says_it_once_and_only_of_unlike_films(predict, bundle, like, unlike, tmp_path, caplog):
    caplog.set_level("INFO", "monai_temporal")
    predict(bundle, like, tmp_path / "like")
    assert "finetune" not in caplog.text
    predict(bundle, unlike, tmp_path / "unlike")
    assert caplog.text.count(UNLIKE) == 1


def test_a_bundle_with_no_summary_of_its_own_weights_says_nothing(bundle, unlike, caplog):
    weights = load_tensors(bundle / "models" / "model.pt")
    weights["head.classify.bias"] += 1
    save_tensors(weights, bundle / "models" / "model.pt")
    mt.load(bundle).predict(unlike)
    (bundle / "models" / "training_summary.pt").unlink()
    assert mt.load(bundle).predict(unlike)["p_1"].notna().all()
    assert UNLIKE not in caplog.text


def test_the_command_gives_an_older_bundle_its_summary(bundle, chest_manifest, like, unlike, caplog):
    (bundle / "models" / "training_summary.pt").unlink()
    main(["summarise", str(bundle), str(chest_manifest)])
    mt.load(bundle).predict(like)
    assert UNLIKE not in caplog.text
    mt.load(bundle).predict(unlike)
    assert UNLIKE in caplog.text
    with pytest.raises(SystemExit, match="30 patients or more, got 24"):
        main(["summarise", str(bundle), str(like)])


def test_a_damaged_summary_is_named(bundle):
    (bundle / "models" / "training_summary.pt").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"training_summary\.pt: damaged"):
        mt.load(bundle)


def test_a_summary_holds_far_fewer_vectors_than_patients(bundle):
    summary = Bundle.open(bundle).summary()
    assert len(summary.directions) <= summary.patients / 10


def test_the_shift_is_the_mean_cosine_between_different_patients():
    draw = np.random.default_rng(0).normal
    summary = TrainingSummary(np.zeros(8), np.ones(8), directions=np.eye(8)[:2], patients=30)
    features = draw(0.5, size=(6, 8))
    patients = np.array(list("AABBCC"))
    residuals = features[:, 2:] / np.linalg.norm(features[:, 2:], axis=1, keepdims=True)
    cosines = residuals @ residuals.T
    assert summary.shift(features, patients) == pytest.approx(cosines[patients[:, None] != patients].mean())


def test_neither_very_ill_patients_nor_one_patients_films_are_far():
    draw = np.random.default_rng(0).normal
    disease = draw(size=100)
    summary = TrainingSummary.fit(draw(size=(200, 100)) + draw(size=(200, 1)) * disease)
    assert not summary.is_far(draw(size=(50, 100)) + 3 * disease, np.arange(50))
    assert not summary.is_far(draw(size=(50, 100)) + draw(size=100), np.zeros(50))
    assert summary.is_far(draw(size=(50, 100)) + draw(size=100), np.arange(50))


def test_a_rare_grade_gets_its_share_of_the_sample():
    grades = np.repeat([0, 1, 4], [2000, 1000, 50])
    sample = balanced_sample(np.arange(len(grades)), grades)
    assert pd.Series(grades[sample]).value_counts().to_dict() == {0: 103, 1: 103, 4: 50}

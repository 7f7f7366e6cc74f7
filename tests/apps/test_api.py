"""The three ways in give the same results, and Python's takes and gives DataFrames."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from running import QUICK, command, edited, metrics, predictions, probabilities

import monai_temporal as mt
from monai_temporal.apps.cli import main
from monai_temporal.utils.errors import InputError


def as_frame(manifest, folder):
    return pd.read_csv(edited(manifest, pd.DataFrame.copy, folder / "absolute.csv"))


def test_the_import_loads_no_large_library():
    program = "import sys, monai_temporal; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "monai_temporal" in loaded
    assert not {"torch", "monai", "numpy", "pandas"} & set(loaded)


def test_a_dataframe_trains_the_model_that_its_file_does(chest_run, chest_manifest, tmp_path):
    work = shutil.copytree(chest_run / "work", tmp_path / "work")
    cohort = as_frame(chest_manifest, tmp_path)
    untouched = cohort.copy()
    trained = mt.train("covid_outcome_classification", cohort, tmp_path / "run", work_dir=work, **QUICK)
    np.testing.assert_allclose(probabilities(trained.predictions), probabilities(predictions(chest_run)), atol=1e-6)
    assert trained.report.is_file()
    assert trained.model.standing.figure == trained.metrics["pooled"]["auc"]
    assert cohort.equals(untouched)


def test_the_train_command_trains_the_same_model(chest_run, chest_manifest, tmp_path):
    shutil.copytree(chest_run / "work", tmp_path / "work")
    words = ["train", "covid_outcome_classification", chest_manifest, "--output_dir", tmp_path]
    main([*map(str, words), "--preset", "smoke", "--folds=2", "--device", "cpu"])
    assert (tmp_path / "predictions.csv").read_text() == (chest_run / "predictions.csv").read_text()


def test_every_way_of_predicting_gives_the_same_rows(chest_run, chest_manifest, tmp_path):
    bundle = chest_run / "bundle"
    films = edited(chest_manifest, lambda table: table.head(8), tmp_path / "films.csv")
    subprocess.run(command(bundle, "inference.json", dataset_dir=films, output_dir=tmp_path / "monai"), check=True)
    main(["predict", str(bundle), str(films), "--output_dir", str(tmp_path / "command")])
    model = mt.load(bundle)
    expected = predictions(tmp_path / "monai")
    assert expected["history_p_1"].notna().any()
    for found in (
        predictions(tmp_path / "command"),
        model.predict(films),
        model.predict(pd.read_csv(films)),
        model.predict(films, output_dir=tmp_path / "python"),
    ):
        assert found.columns.tolist() == expected.columns.tolist()
        np.testing.assert_allclose(found[["p_1", "history_p_1"]], expected[["p_1", "history_p_1"]], atol=1e-5)


def test_a_file_a_list_and_a_folder_are_predicted_and_a_bad_film_costs_one_row(knee_run, knee_manifest, tmp_path):
    film = shutil.copy(knee_manifest.parent / "images/P0-0000_0.png", tmp_path / "a.png")
    (tmp_path / "b.png").write_bytes(film.read_bytes()[:200])
    model = mt.load(knee_run / "bundle")
    alone = model.predict(film)
    for films in (tmp_path, [film, tmp_path / "b.png"]):
        table = model.predict(films)
        assert (table["error"] != "").tolist() == [False, True]
        np.testing.assert_allclose(probabilities(table.head(1)), probabilities(alone), atol=1e-6)


def test_an_embedding_belongs_to_its_film(knee_run, knee_manifest):
    films = sorted((knee_manifest.parent / "images").iterdir())[:3]
    model = mt.load(knee_run / "bundle")
    table = model.embed(films)
    features = table.filter(regex=r"^e_\d+$").to_numpy()
    assert table.columns[:3].tolist() == ["image", "side", "e_0"]
    assert len(np.unique(features, axis=0)) == 3
    np.testing.assert_allclose(model.embed(films[2]).filter(regex=r"^e_\d+$"), features[2:], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda out: mt.load("knee_kl_clasification"), "Did you mean knee_kl_classification"),
        (lambda out: mt.load("covid_outcome_classification"), "Give a trained bundle"),
        (lambda out: mt.load("knee_kl_classification", devise="cpu"), "Did you mean --device"),
        (lambda out: mt.load("knee_kl_classification").predict(out, colums=""), "Did you mean columns"),
        (lambda out: mt.train("knee_kl_classification", "m.csv", out, targt="kl"), "Did you mean --target"),
        (lambda out: mt.train("knee_kl_classification", "m.csv", out, temporal={"epoch": 1}), "temporal#epochs"),
        (lambda out: mt.train("knee_kl_classification", 3, out), "manifest"),
    ],
)
def test_a_mistake_raises_an_input_error_and_writes_nothing(call, message, tmp_path):
    with pytest.raises(InputError, match=message):
        call(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_lung_segmenter_writes_masks_and_has_no_features(chest_manifest, tmp_path):
    film = chest_manifest.parent / "images/P0-0000_0.png"
    model = mt.load("lung_segmentation")
    (mask,) = model.predict(film, output_dir=tmp_path)["mask"]
    assert np.unique(Image.open(mask)).tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="outlines lungs"):
        model.embed(film)


def test_a_result_stays_the_same_after_another_run_in_its_folder(chest_run, chest_manifest, tmp_path):
    folder = shutil.copytree(chest_run, tmp_path / "run")
    first = mt.train("covid_outcome_classification", chest_manifest, folder, **QUICK)
    loaded = mt.load(folder / "bundle")
    second = mt.train("covid_outcome_classification", chest_manifest, folder, recalibration={"epochs": 1}, **QUICK)
    assert first.metrics == metrics(chest_run) != second.metrics
    assert first.model.standing == loaded.standing != second.model.standing
    with pytest.raises(InputError, match="has changed since it was loaded"):
        loaded.predict(chest_manifest, output_dir=tmp_path / "out")


def test_a_side_and_a_box_are_read_as_a_tables_cells_are(knee_run, knee_manifest):
    film = knee_manifest.parent / "images/P0-0000_0.png"
    model = mt.load(knee_run / "bundle")
    expected = model.predict(film, side="L", box=(2, 2, 94, 94))
    assert expected[["side", "error"]].to_numpy().tolist() == [["L", ""]]
    assert model.predict(film, side="left", box="2 2 94 94").equals(expected)
    with pytest.raises(InputError, match="L or R"):
        model.predict(film, side="up")


def test_each_bundle_runs_its_own_scripts(knee_run, tmp_path):
    for name in ("first", "second"):
        bundle = shutil.copytree(knee_run / "bundle", tmp_path / name)
        (bundle / "scripts").mkdir()
        source = f"from monai.inferers import SimpleInferer\nclass Mine(SimpleInferer):\n    name = {name!r}\n"
        (bundle / "scripts/inferer.py").write_text(source)
    for name in ("first", "second", "first"):
        model = mt.load(tmp_path / name, inferer={"_target_": "scripts.inferer.Mine"})
        assert model.film_model.inferer.name == name

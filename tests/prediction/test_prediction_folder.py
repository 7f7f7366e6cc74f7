"""A prediction loses no work, and never mixes up films and results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from radiograph_variants import image, levels, save
from running import edited, predictions, run_config, run_in_monai

from monai_temporal.data.phantom import draw_chest
from monai_temporal.data.readers import scan_folder
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.workflows.film_model import FilmModel
from monai_temporal.workflows.forecast import HistoryModel
from monai_temporal.workflows.history import CorrectedHistory
from monai_temporal.workflows.lung_inference import LungModel

LUNGS = shipped_bundle("lung_segmentation")


def predict(bundle, source, output, run=run_config, **options):
    run(bundle, "inference.json", dataset_dir=source, output_dir=output, **options)
    return predictions(output)


class Calls:
    """Counts a method's calls, and does `then` before the call that follows `after` others."""

    def __init__(self, monkeypatch, owner, name, after, then):
        self.count = 0
        method = getattr(owner, name)

        def counted(*arguments, **options):
            self.count += 1
            if self.count == after + 1:
                then()
            return method(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def bundle(chest_run, tmp_path):
    return shutil.copytree(chest_run / "bundle", tmp_path / "bundle")


@pytest.fixture
def films(chest_manifest, tmp_path):
    (tmp_path / "films").mkdir()
    for number in range(6):
        shutil.copyfile(chest_manifest.parent / f"images/P0-000{number}_0.png", tmp_path / f"films/{number}.png")
    return tmp_path / "films"


@pytest.fixture
def interrupted(bundle, films, tmp_path, monkeypatch):
    """Interrupts a prediction of six films after four. Gives a function that runs it again, and counts the films."""
    (films / "m.csv").write_text("image,patient_id\n" + "".join(f"{number}.png,P{number}\n" for number in range(6)))
    calls = Calls(monkeypatch, FilmModel, "inputs", 4, interrupt)

    def again(output=tmp_path / "out", **options):
        before = calls.count
        table = predict(bundle, films / "m.csv", output, **{"batch_size": 1, "heatmaps": True} | options)
        return table, calls.count - before

    with pytest.raises(KeyboardInterrupt):
        again()
    return again


def test_after_an_interruption_the_same_command_does_only_the_rest(interrupted, tmp_path):
    for journal in (tmp_path / "out").glob("*.jsonl"):  # as a kill in the middle of a line leaves it
        journal.write_text(journal.read_text() + '\n{"key": "0')
    table, done = interrupted()
    assert done == 2
    whole = interrupted(tmp_path / "whole")[0]
    pd.testing.assert_frame_equal(table.drop(columns="heatmap"), whole.drop(columns="heatmap"))
    assert [Path(p).read_bytes() for p in table["heatmap"]] == [Path(p).read_bytes() for p in whole["heatmap"]]
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"predictions.csv", "heatmaps"}


@pytest.mark.parametrize("change", ["film", "row", "heat map"])
def test_a_film_that_changed_since_the_interruption_is_predicted_again(interrupted, films, tmp_path, change):
    if change == "film":
        shutil.copyfile(films / "5.png", films / "0.png")
    elif change == "row":
        (films / "m.csv").write_text((films / "m.csv").read_text().replace("P0", "Q0"))
    else:
        (tmp_path / "out/heatmaps/00001_0.png").unlink()
    table, done = interrupted()
    assert done == 3
    assert (table["p_1"][0] == table["p_1"][5]) == (change == "film")
    assert all(Path(path).exists() for path in table["heatmap"])


@pytest.mark.parametrize("option", [{"preprocessing#exact": True}, {"network_def#mirror": True}, {"heatmaps": False}])
def test_no_row_is_reused_under_other_options(interrupted, tmp_path, option):
    table, done = interrupted(**option)
    assert done == 6
    assert len(list(tmp_path.glob("out/heatmaps/*"))) == 6 * ("heatmap" in table)


@pytest.mark.parametrize("name", ["calibration.json", "model.pt"])
def test_no_row_is_reused_for_another_model(interrupted, bundle, name):
    path = bundle / "models" / name
    if name == "model.pt":
        weights = torch.load(path)
        last = [key for key in weights if key.endswith("bias")][-1]
        torch.save(weights | {last: weights[last] + 1}, path)
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"bias": [0, 1]}))
    assert interrupted()[1] == 6


def test_an_interruption_among_the_histories_keeps_the_finished_ones(
    zone_history_bundle, chest_manifest, tmp_path, monkeypatch
):
    manifest = edited(chest_manifest, lambda table: table[table["patient_id"] < "P0-0003"], tmp_path / "m.csv")
    whole = predict(zone_history_bundle, manifest, tmp_path / "whole", run_in_monai)
    calls = Calls(monkeypatch, HistoryModel, "__call__", 2, interrupt)
    with pytest.raises(KeyboardInterrupt):
        predict(zone_history_bundle, manifest, tmp_path / "out", run_in_monai)
    pd.testing.assert_frame_equal(predict(zone_history_bundle, manifest, tmp_path / "out", run_in_monai), whole)
    assert calls.count == 3 + 1
    assert (tmp_path / "out/attention.csv").read_text() == (tmp_path / "whole/attention.csv").read_text()


def test_a_history_needs_no_film_that_is_finished(bundle, chest_manifest, tmp_path, monkeypatch):
    manifest = edited(chest_manifest, lambda table: table[table["patient_id"] < "P0-0003"], tmp_path / "m.csv")
    whole = predict(bundle, manifest, tmp_path / "whole", timeline=False)
    Calls(monkeypatch, CorrectedHistory, "with_columns", 0, interrupt)
    with pytest.raises(KeyboardInterrupt):
        predict(bundle, manifest, tmp_path / "out", timeline=False)
    Calls(monkeypatch, FilmModel, "prepared", 0, interrupt)
    pd.testing.assert_frame_equal(predict(bundle, manifest, tmp_path / "out", timeline=False), whole)


def test_the_lung_bundle_does_only_the_rest(films, tmp_path, monkeypatch):
    calls = Calls(monkeypatch, LungModel, "__call__", 4, interrupt)
    with pytest.raises(KeyboardInterrupt):
        predict(LUNGS, films, tmp_path / "out")
    assert all(Path(mask).exists() for mask in predict(LUNGS, films, tmp_path / "out")["mask"])
    assert calls.count == 5 + 2


def test_a_film_that_is_removed_before_its_heat_map_still_gets_it(bundle, films, tmp_path, monkeypatch):
    Calls(monkeypatch, FilmModel, "inputs", 0, (films / "3.png").unlink)
    table = predict(bundle, films, tmp_path / "out", heatmaps=True)
    assert table["p_1"].notna().all() and all(Path(path).exists() for path in table["heatmap"])


def test_a_film_that_is_removed_before_its_history_costs_one_row(zone_history_bundle, films, tmp_path, monkeypatch):
    rows = "".join(f"{number}.png,P{number // 3},{number}\n" for number in range(6))
    (films / "m.csv").write_text("image,patient_id,day\n" + rows)
    Calls(monkeypatch, HistoryModel, "__call__", 0, (films / "4.png").unlink)
    table = predict(zone_history_bundle, films / "m.csv", tmp_path / "out", run_in_monai)
    assert table.index[table["error"] != ""].tolist() == table.index[table["p_1"].isna()].tolist() == [4]
    assert table["history_visits"].dropna().tolist() == [1, 2, 3, 1, 2]


def test_the_products_own_output_is_never_a_film(bundle, chest_run, films, tmp_path):
    pytest.importorskip("highdicom")
    save(image(levels(draw_chest(1, size=200).pixels, 4095)), films / "a.dcm")
    real = scan_folder(films)
    for _ in range(2):
        first = predict(bundle, films, films / "results", heatmaps=True, dicom=True)
    predict(LUNGS, films, films / "lungs")
    shutil.copytree(chest_run, films / "run")
    shutil.copyfile(first["heatmap"][0], films / "renamed.png")
    shutil.copyfile(first["dicom_heatmap"][6], films / "IM0001")
    Image.new("RGB", (96, 96)).save(films / "results/heatmaps/00009_unmarked.png")
    assert scan_folder(films) == real
    assert predict(bundle, films, tmp_path / "out")["image"].tolist() == list(map(str, real))
    (films / "m.csv").write_text("image\n0.png\nrenamed.png\n")
    assert "a result" in predict(bundle, films / "m.csv", tmp_path / "listed")["error"][1]


def test_films_in_the_output_folder_are_predicted(bundle, films):
    (films / "site").mkdir()
    (films / "0.png").rename(films / "site/0.png")
    assert len(predict(bundle, films, films / "site")) == 6


@pytest.mark.parametrize("column", ["heatmap", "mask"])
def test_an_archived_table_links_to_its_own_pictures(bundle, films, tmp_path, column):
    chosen, options = (bundle, {"heatmaps": True}) if column == "heatmap" else (LUNGS, {})
    first = predict(chosen, films / "0.png", tmp_path / "out", **options)
    picture = np.asarray(Image.open(first[column][0]))
    shutil.copyfile(films / "1.png", films / "0.png")
    predict(chosen, films / "0.png", tmp_path / "out", **options)
    archived = predictions(tmp_path / "out/earlier/1")
    np.testing.assert_array_equal(Image.open(archived[column][0]), picture)
    pd.testing.assert_frame_equal(archived.drop(columns=column), first.drop(columns=column))


def test_a_folder_in_which_nothing_can_be_read_is_a_failure_with_reasons(bundle, films, tmp_path):
    for film in films.iterdir():
        film.write_bytes(b"")
    with pytest.raises(SystemExit, match="no film got a prediction"):
        predict(bundle, films, tmp_path / "out")
    assert predictions(tmp_path / "out")["error"].tolist() == ["the file is empty"] * 6


def test_the_table_of_films_is_not_moved_aside_as_an_earlier_result(bundle, films):
    (films / "predictions.csv").write_text("image\n0.png\n")
    with pytest.raises(SystemExit, match="would overwrite the table"):
        predict(bundle, films / "predictions.csv", films)


def test_a_heat_map_is_no_film_from_python_either(bundle, films, tmp_path):
    predict(bundle, films / "0.png", tmp_path / "out", heatmaps=True)
    (heat_map,) = (tmp_path / "out" / "heatmaps").iterdir()
    assert "a result that monai_temporal wrote" in FilmModel.from_bundle(bundle).predict(heat_map)["error"].item()

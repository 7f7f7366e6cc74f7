"""A prediction of several visits writes a timeline, at little cost, whatever else its table holds."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from radiograph_variants import image, levels, save
from running import predictions, probabilities, run_config

from monai_temporal.data.phantom import draw_chest
from monai_temporal.data.readers import scan_folder
from monai_temporal.data.tables import Question, sources
from monai_temporal.prediction import listing
from monai_temporal.prediction.events import dated_events
from monai_temporal.prediction.listing import list_films
from monai_temporal.prediction.thumbnails import save_thumbnails
from monai_temporal.transforms.crops import Crop
from monai_temporal.transforms.prepare import PrepareFilm
from monai_temporal.visualize.overlay import colour_overlay
from monai_temporal.workflows.film_model import FilmModel


def predict(run, source, output, **options):
    run_config(run / "bundle", "inference.json", dataset_dir=source, output_dir=output, **options)
    return predictions(output)


def patients(folder):
    """What the page in a `folder` holds."""
    data = re.search(r'type="application/json">(.*?)</script>', (folder / "timeline.html").read_text())[1]
    return json.loads(data)["patients"]


def pictures(folder):
    return {film[name] for patient in patients(folder) for film in patient["films"] for name in ("picture", "heat")}


@pytest.fixture
def ward(chest_manifest, tmp_path):
    """A table of two patients with two visits each, among its films."""
    folder = tmp_path / "films"
    folder.mkdir()
    for number in range(4):
        shutil.copyfile(chest_manifest.parent / f"images/P0-000{number}_0.png", folder / f"{number}.png")
    (folder / "m.csv").write_text("image,patient_id,day\n0.png,A,0\n1.png,A,3\n2.png,B,0\n3.png,B,1\n")
    return folder / "m.csv"


def test_the_timeline_costs_no_reading_and_no_encoding_and_changes_no_prediction(
    chest_run, ward, tmp_path, monkeypatch
):
    calls = []
    for owner, name in ((PrepareFilm, "read"), (FilmModel, "inputs")):

        def counted(*arguments, name=name, method=getattr(owner, name)):  # noqa: B008
            calls.append(name)
            return method(*arguments)

        monkeypatch.setattr(owner, name, counted)
    without = predict(chest_run, ward, tmp_path / "without", **{"evaluator#timeline": False})
    needed = sorted(calls)
    calls.clear()
    pd.testing.assert_frame_equal(predict(chest_run, ward, tmp_path / "with"), without, atol=1e-5)
    assert sorted(calls) == needed
    assert not list((tmp_path / "without").glob("timeline*"))
    shown = [film["points"][0][0] for patient in patients(tmp_path / "with") for film in patient["films"]]
    assert shown == pytest.approx(without["p_1"].tolist(), abs=1e-5)


@pytest.mark.parametrize("run", ["chest_run", "knee_run", "text_run"])
def test_threads_that_share_a_network_get_the_logits_and_maps_of_one(run, request):
    model = FilmModel.from_bundle(request.getfixturevalue(run) / "bundle", **{"network_def#mirror": True})
    size = model.prepare.size
    crops = [Crop(levels(draw_chest(seed, size=size).pixels, 255, "u1"), (0, 0, 1, 1)) for seed in range(12)]
    alone = np.concatenate([model.heat_maps([crop]) for crop in crops])
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        logits, _, heat = model.outputs(crops, with_heat=True)
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_allclose(logits, model.logits(crops), atol=1e-4)
    np.testing.assert_allclose(heat, alone, atol=1e-3)


def test_single_visits_get_no_timeline(chest_run, ward, tmp_path):
    ward.write_text("image,patient_id,day\n0.png,A,0\n1.png,A,0\n2.png,B,4\n3.png,,5\n")
    predict(chest_run, ward, tmp_path / "table")
    predict(chest_run, ward.parent, tmp_path / "pictures")
    assert not list(tmp_path.glob("*/timeline*"))


def test_a_moved_and_an_earlier_timeline_show_their_own_pictures(chest_run, ward, tmp_path, browser):
    predict(chest_run, ward, tmp_path / "out")
    ward.write_text("image,patient_id,day\n2.png,C,0\n3.png,C,1\n0.png,C,2\n")
    predict(chest_run, ward, tmp_path / "out")
    moved = (tmp_path / "out").rename(tmp_path / "else where #1")
    for folder, count in ((moved, 3), (moved / "earlier" / "1", 2)):
        browser.get((folder / "timeline.html").as_uri())
        decoded = "Promise.all([...document.images].map((one) => one.decode())).then((all) => arguments[0](all.length))"
        assert browser.execute_async_script(decoded) == 2 * count


def test_its_pictures_are_no_films(chest_run, ward):
    films = scan_folder(ward.parent)
    predict(chest_run, ward, ward.parent)
    assert len(pictures(ward.parent)) == 8
    assert scan_folder(ward.parent) == films


def test_it_goes_on_after_an_interruption(chest_run, ward, tmp_path, monkeypatch):
    calls = []
    inputs = FilmModel.inputs

    def interrupted(model, crops):
        calls.append(crops)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return inputs(model, crops)

    monkeypatch.setattr(FilmModel, "inputs", interrupted)
    with pytest.raises(KeyboardInterrupt):
        predict(chest_run, ward, tmp_path / "out", batch_size=1)
    min((tmp_path / "out/timeline_pictures").iterdir()).unlink()
    predict(chest_run, ward, tmp_path / "out", batch_size=1)
    assert len(calls) == 4 + 2
    predict(chest_run, ward, tmp_path / "whole", batch_size=1)
    for name in ("timeline.html", *pictures(tmp_path / "whole")):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_labels_that_cant_be_read_cost_only_their_event(chest_run, ward, tmp_path):
    table = pd.read_csv(ward).assign(ventilation=["perhaps", 1, 0, 7], ventilation_day="soon")
    table.assign(death=[1, 1, 0, 0], death_day=[9, 9, None, None]).to_csv(ward, index=False)
    assert predict(chest_run, ward, tmp_path / "out")["p_1"].notna().all()
    assert [patient["events"] for patient in patients(tmp_path / "out")] == [[{"name": "death", "time": 9}], []]


def test_a_survival_model_reads_a_table_whatever_its_labels_hold():
    table = pd.DataFrame({"image": ["a.png", "b.png"], "patient_id": 1, "day": [0, 1], "icu": "?!", "icu_day": "x"})
    question = Question(kind="survival", horizons=(3,), time_unit="day")
    assert list_films(table, target="icu", question=question, require_target=False)["time"].tolist() == [0, 1]


def test_an_event_that_is_derived_from_a_score_is_shown():
    table = pd.DataFrame({"image": [*"abc"], "patient_id": 1, "day": [0, 2, 5], "score": [2, 7, 8]})
    question = Question(kind="survival", horizons=(3,), time_unit="day", event_at=6)
    rows = list_films(table, target="score", question=question, require_target=False)
    assert dated_events(table, rows, "score", question).to_dict("list") == {"score reached 6": [2, 2, 2]}


def test_the_table_is_opened_once_for_all_events_beside_the_target(monkeypatch):
    table = pd.DataFrame({"image": ["a.png"], "patient_id": 1, "day": 0})
    table = table.assign(icu=1, icu_day=2, death="yes", death_day=9, sepsis="perhaps", sepsis_day=4)
    rows = list_films(table)
    opened = []
    read_sheet = sources.read_sheet
    monkeypatch.setattr(sources, "read_sheet", lambda *given: opened.append(1) or read_sheet(*given))
    assert dated_events(table, rows, "ventilation", Question()).to_dict("list") == {"icu": [2], "death": [9]}
    assert len(opened) == 1


def test_a_left_knee_is_shown_as_on_its_film_under_the_usual_colours(tmp_path):
    ramp = np.tile(np.linspace(0, 1, 96, dtype=np.float32), (96, 1))
    crop = Crop(levels(ramp, 255, "u1"), box=(0.5, 0, 1, 0.5), side="L")
    paths = save_thumbnails(crop, ramp, (400, 800), tmp_path, "knee")
    film, heat = (Image.open(tmp_path / path).convert("RGBA") for path in paths.values())
    assert film.size == (96, 48)
    shown = Image.alpha_composite(film, heat.resize(film.size)).convert("RGB")
    expected = colour_overlay(ramp[:48, ::-1], ramp[:48, ::-1])
    np.testing.assert_allclose(np.asarray(shown, float), np.asarray(expected, float), atol=5)


@pytest.fixture
def export(tmp_path):
    """A folder of DICOM films, whose names are out of order. Two studies are of one day."""
    folder = tmp_path / "export"
    folder.mkdir()
    studies = [("A", "20210305", "180000"), ("A", "20210301", "090000"), ("A", "20210305", "060000")]
    for number, (patient, date, time) in enumerate([*studies, ("B", "20210302", "120000")]):
        pixels = levels(draw_chest(number, size=128).pixels, 4095)
        save(image(pixels, PatientID=patient, StudyDate=date, StudyTime=time), folder / f"IM{number}")
    return folder


def test_a_dicom_folder_is_predicted_as_the_table_of_its_headers_is(chest_run, export, tmp_path):
    dates = ["2021-03-05 18:00", "2021-03-01", "2021-03-05 06:00", "2021-03-02"]
    table = pd.DataFrame({"image": sorted(map(str, export.iterdir())), "patient_id": [*"AAAB"], "date": dates})
    model = FilmModel.from_bundle(chest_run / "bundle")
    expected = model.predict(table)
    found = predict(chest_run, export, tmp_path / "out")
    assert found["history_visits"].tolist() == [3, 1, 2, 1]
    np.testing.assert_allclose(found["history_p_1"], expected["history_p_1"], atol=1e-5)
    np.testing.assert_allclose(probabilities(found), probabilities(expected), atol=1e-5)
    pd.testing.assert_frame_equal(model.predict(sorted(export.iterdir())), expected)
    assert [film["name"][-3:] for film in patients(tmp_path / "out")[0]["films"]] == ["IM1", "IM2", "IM0"]
    assert "Doe" not in (tmp_path / "out/timeline.html").read_text()


def test_a_folder_takes_its_rows_from_its_own_table_and_still_lists_every_film(tmp_path):
    for name in "abc":
        Image.new("L", (8, 8)).save(tmp_path / f"{name}.png")
    (tmp_path / "manifest.csv").write_text("image,patient_id,day,exclude\nb.png,7,0,1\na.png,7,3,0\ngone.png,7,5,0\n")
    rows = list_films(tmp_path)
    assert rows["patient_id"].tolist() == ["7", "7", ""]
    assert rows["time"].fillna(-1).tolist() == [3, 0, -1]
    assert rows["exclude"].tolist() == [False, True, False]
    (tmp_path / "manifest.csv").write_text("something,else\n1,2\n")
    assert list_films(tmp_path)["time"].isna().tolist() == [True] * 3


def test_a_folders_table_without_times_keeps_the_dates_of_the_headers(export):
    alone = list_films(export)
    (export / "manifest.csv").write_text(f"image,patient_id\n{alone['image'][0]},somebody\n")
    rows = list_films(export)
    assert rows["time"].equals(alone["time"])
    assert rows["patient_id"].tolist() == ["somebody", *alone["patient_id"][1:]]


def test_an_id_on_too_many_studies_is_no_patients(export, monkeypatch):
    monkeypatch.setattr(listing, "MAX_VISITS", 2)
    assert list_films(export)["time"].notna().tolist() == [False, False, False, True]

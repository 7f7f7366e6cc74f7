"""The server takes a bundle of any task, and keeps the user's own names for classes."""

import numpy as np
import pytest
from running import CHEST, QUICK, edited

pytest.importorskip("monailabel", reason="needs MONAI Label: `make test-label` installs it and runs these")

from reading_page import Page
from selenium.webdriver import Keys
from serving import serve_command, started

import monai_temporal as mt
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.tuning import tune
from monai_temporal.data import Phantom
from monai_temporal.data.tables import read_manifest, read_results
from monai_temporal.targets.severity import Severity
from monai_temporal.training.fine_tuning import FineTuning
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import shipped_bundle

SMALL = QUICK | {"pretraining": {"epochs": 0}, "preparation": {"size": 64, "film_check": False}}


@pytest.fixture(scope="module")
def train(event_manifest, tmp_path_factory):
    """Trains on each patient's first film, which is quick."""

    def first_films(table):
        table = table.drop_duplicates("patient_id")
        status = table["dense"].map({0: "well", 1: "ill"})
        return table.assign(status=status, stage=table["grade"].map({"mild": 1, "moderate": 2, "severe": 3}))

    folder = tmp_path_factory.mktemp("tasks")
    table = edited(event_manifest, first_films, folder / "first.csv")

    def trained(**options):
        return mt.train(CHEST, table, tmp_path_factory.mktemp("run"), work_dir=folder / "work", **SMALL, **options)

    return trained


@pytest.fixture
def studies(event_manifest, tmp_path):
    return edited(event_manifest, lambda table: table.head(5), tmp_path / "studies.csv")


def room_of(run, studies):
    return ReadingRoom(run.folder / "bundle", studies, studies.parent / "work" / "target", "cpu")


def without(studies, *columns):
    return edited(studies, lambda table: table.drop(columns=list(columns), errors="ignore"), studies)


def test_classes_are_shown_saved_exported_and_learnt_by_their_names(train, event_manifest, tmp_path, browser):
    run = train(task="multiclass", target="first_pattern")
    studies = edited(event_manifest, lambda table: table.drop_duplicates("patient_id").head(4), tmp_path / "a.csv")
    expected = run.model.predict(without(studies, "first_pattern")).set_index("image")
    with started(serve_command(run.folder / "bundle", studies), tmp_path / "log") as client:
        page = Page(browser, client.url)
        first = page.film
        assert client.infer(first)["prediction"] == expected["prediction"][first]
        assert expected["prediction"][first] in page.text(".predicted")
        page.press("1")
        second = page.film
        page.click(".choice", 2)
        third = page.film
        assert "one of '$clear #1'" in client.save(third, 0).json()["detail"]
        assert client.save(third, "$clear #1").ok
        assert client.ok("POST", "/train/classification", run_sync=True).json()["trained_images"] == 3
        (tmp_path / "export.csv").write_bytes(client.ok("GET", "/review/manifest.csv").content)
    exported = read_results(tmp_path / "export.csv").set_index("image")["first_pattern"]
    assert exported[exported != ""].to_dict() == {first: "<b>white</b>", second: "@patchy", third: "$clear #1"}


def test_a_value_is_typed_or_clicked(train, studies, tmp_path, browser):
    run = train(task="regression", target="score", level="image", covariates="age")
    expected = run.model.predict(without(studies, "score")).set_index("image")
    with started(serve_command(run.folder / "bundle", studies), tmp_path / "log") as client:
        page = Page(browser, client.url)
        first = page.film
        answer = client.infer(first)
        assert answer["prediction"] == pytest.approx(expected["prediction"][first], abs=1e-4)
        assert page.text(".answer") == answer["words"]["answer"]
        page.press("-", Keys.ENTER)
        assert "expected a number" in page.text("#status")
        page.press("2", ".", "7", Keys.BACKSPACE, "5", Keys.ENTER)
        second = page.film
        page.click(".keypad button", 4)
        page.click(".keypad button", 13)
        scores = client.export().set_index("image")["score"]
        assert scores[scores != ""].to_dict() == {first: "2.5", second: "4"}
        refused = client.call("POST", "/train/classification", run_sync=True)
        assert refused.status_code == 400 and "needs 10 labelled patients" in refused.json()["detail"]


def test_a_risk_is_shown_and_not_graded(train, studies, tmp_path, browser):
    run = train(task="survival", target="deterioration", horizons="3,7")
    expected = run.model.predict(studies).set_index("image")
    with started(serve_command(run.folder / "bundle", studies), tmp_path / "log") as client:
        page = Page(browser, client.url)
        assert client.infer(page.film)["risk_7"] == pytest.approx(expected["risk_7"][page.film], abs=1e-4)
        assert "Within 7 days" in page.text("#answers")
        for refused in (client.save(page.film, 1), client.call("POST", "/train/classification", run_sync=True)):
            assert refused.status_code == 400
            assert "task is survival" in refused.json()["detail"]


def test_each_lung_is_scored_and_the_course_is_followed(tmp_path, browser):
    studies = Phantom(patients=1, visits=(3, 3), size=224).write(tmp_path / "chests")
    bundle = shipped_bundle("covid_severity_scoring")
    expected = mt.load(bundle).predict(studies)
    with started(serve_command(bundle, studies), tmp_path / "log") as client:
        page = Page(browser, client.url)
        page.choose("#order", "patient")
        assert page.text("#asked") == "Right lung: extent"
        page.press("3")
        assert page.text("#asked") == "Left lung: extent"
        page.press("1")
        page.click("#answers input")
        for row, score in enumerate([4, 2, 3, 3]):
            page.click(".scores button", 5 * row + score)
        page.wait_for("#answers", f"Change: {expected['extent_change'][2]:+.1f}")
        assert page.texts("#visits .graded")[:2] == ["4 (R 3, L 1)", "6 (R 4, L 2), opacity 6"]
        first, second, third = expected["image"]
        assert "from 0 to 4" in client.save(third, {"right_extent": 5, "left_extent": 0}).json()["detail"]
        assert client.save(first, {"right_extent": 4, "left_extent": 1}, reader="Ben").ok
        assert client.save(second, {"right_extent": 2, "left_extent": 2}, reader="Ben").ok
        assert client.ok("GET", "/review/agreement").json()[0]["figures"]["Mean difference"] == 1.5
        export = client.export()
    assert export[["extent_score", "right_extent", "left_extent"]].iloc[0].tolist() == ["4.5", "3.5", "1"]
    assert export["graded_by"].tolist() == ["Ada, Ben", "disputed by Ada, Ben", ""]
    rows = read_manifest(export, target="extent_score", question=Severity().question).rows
    np.testing.assert_array_equal(Severity().labels(rows)[0], [4.5, np.nan, 2.5])


@pytest.mark.parametrize(
    ("options", "given", "saved", "wrong"),
    [
        ({"task": "ordinal", "target": "stage"}, ["3", 1], ["3", "1"], 0),
        ({"target": "status", "classes": "well,ill"}, ["ill", 0], ["ill", "well"], "yes"),
    ],
)
def test_a_grade_is_the_users_own_and_not_its_place(options, given, saved, wrong, train, event_manifest, tmp_path):
    studies = edited(event_manifest, lambda table: table.drop_duplicates("patient_id").head(2), tmp_path / "a.csv")
    room = room_of(train(**options), studies)
    for film, grade in zip(room.archive.studies.films.values(), given, strict=True):
        room.save(film, "Ada", {"": grade})
    assert room.export()[options["target"]].tolist() == saved
    assert tune(room, FineTuning(epochs=1))["trained_images"] == 2
    with pytest.raises(InputError, match="expected one of"):
        room.scale.checked(wrong)

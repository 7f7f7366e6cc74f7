"""Saved grades are fine-tuned on as their export would be. None of this needs MONAI Label."""

import numpy as np
import pandas as pd
import pytest
from knee_studies import write_knee
from running import KNEE, edited

import monai_temporal as mt
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.tuning import TrainingProgress, is_better, tune
from monai_temporal.data import Phantom
from monai_temporal.data.tables import write_table
from monai_temporal.training.fine_tuning import FineTuning
from monai_temporal.utils.errors import InputError


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Phantom(patients=36, visits=(1, 1), cue=0.1, size=96, seed=51).write(tmp_path_factory.mktemp("site"))


def graded_room(bundle, table, grades, work):
    room = ReadingRoom(bundle, table, work / "target", "cpu")
    for film, grade in zip(room.archive.studies.films.values(), grades, strict=False):
        room.save(film, "Ada", {"": int(grade)})
    return room


def test_the_server_gets_the_figures_and_the_bundle_of_finetune_and_spares_the_test_split(chest_run, site, tmp_path):
    def unlabelled(table):
        return table.drop(columns="ventilation").assign(split=["test"] * 4 + ["train"] * 32)

    table = edited(site, unlabelled, tmp_path / "site.csv")
    room = graded_room(chest_run / "bundle", table, 1 - pd.read_csv(site)["ventilation"], tmp_path)
    record = tune(room, FineTuning(epochs=1))
    write_table(room.export(), tmp_path / "export.csv")
    run = mt.finetune(chest_run / "bundle", tmp_path / "export.csv", tmp_path / "site", epochs=1, device="cpu")
    assert record["held_out_patients"] == record["trained_images"] == 32
    assert [one["reason"] for one in record["left_out"]] == ["in the test split"] * 4
    assert record["verdict"] == run.metrics["fine_tuning"]["verdict"]
    assert record["adopted"] and room.grader.bundles.in_use == 1
    np.testing.assert_allclose(room.grader.model.predict(site)["p_1"], run.model.predict(site)["p_1"], atol=1e-5)
    assert TrainingProgress(room.archive.work).read().items() >= {"epoch": 6, "total_epochs": 6}.items()


def test_a_model_that_does_no_better_on_held_out_patients_is_not_put_to_use(chest_run, site, tmp_path):
    own_answers = mt.load(chest_run / "bundle").predict(site)["prediction"]
    table = edited(site, lambda table: table[["image"]], tmp_path / "site.csv")
    room = graded_room(chest_run / "bundle", table, own_answers, tmp_path)
    record = tune(room, FineTuning(epochs=1, learning_rate=0.3))
    assert record["after"]["accuracy"]["value"] < record["before"]["accuracy"]["value"]
    in_use = room.grader.bundles.root(room.grader.bundles.in_use)
    assert (in_use / "models/model.pt").read_bytes() == (chest_run / "bundle/models/model.pt").read_bytes()
    assert "no patient id" in record["caveats"][0]


@pytest.mark.parametrize(
    ("kept", "metric", "expected"),
    [
        ("original", "accuracy", False),
        ("recalibrated", "accuracy", False),
        ("fine-tuned", "accuracy", True),
        ("recalibrated", "mae", True),
        ("fine-tuned", "mae", False),
    ],
)
def test_the_model_that_finetune_keeps_must_also_answer_no_worse(kept, metric, expected):
    values = {"before": 0.7, "recalibrated": 0.6, "after": 0.8}
    figures = {name: {metric: {"value": value}, "auc": {"value": 0.9}} for name, value in values.items()}
    assert is_better({"held_out_patients": 20, "kept": kept, **figures}, {}, "auc") == expected


@pytest.mark.parametrize(("auc", "accuracy", "expected"), [(0.95, 0.8, True), (0.8, 0.8, False), (0.95, 0.7, False)])
def test_a_model_that_beats_the_served_one_does_not_replace_a_better_tuned_one(auc, accuracy, expected):
    def record(auc, accuracy):
        before = {"auc": {"value": 0.7}, "accuracy": {"value": 0.6}}
        after = {"auc": {"value": auc}, "accuracy": {"value": accuracy}}
        return {"held_out_patients": 20, "kept": "fine-tuned", "before": before, "after": after}

    assert is_better(record(auc, accuracy), {}, "auc")
    assert is_better(record(auc, accuracy), record(0.9, 0.8), "auc") == expected


def test_a_model_that_nobody_could_measure_is_used_only_by_choice(chest_run, site, tmp_path):
    table = edited(site, lambda table: table[["image"]], tmp_path / "site.csv")
    room = graded_room(chest_run / "bundle", table, [1] * 8, tmp_path)
    before = room.grader.model.predict(site)["p_1"]
    record = tune(room, FineTuning(epochs=1))
    assert record["before"] is None and not record["adopted"]
    assert room.grader.model.predict(site)["p_1"].equals(before)
    room.grader.bundles.use(record["number"])
    assert (room.grader.model.predict(site)["p_1"] > before).all()
    assert not room.grader.model.standing.calibrated
    room.grader.bundles.use(0)
    assert room.grader.model.predict(site)["p_1"].equals(before)
    with pytest.raises(InputError, match=r"one of the models \[0, 1\]"):
        room.grader.bundles.use(2)


def test_grades_that_cant_teach_are_named(tmp_path):
    write_knee(tmp_path / "films/replaced.png", 0, implant="total", size=224)
    room = graded_room(KNEE, tmp_path / "films", [4], tmp_path)
    with pytest.raises(InputError, match="prosthesis"):
        tune(room, FineTuning(epochs=1))
    write_knee(tmp_path / "films/fine.png", 1, size=224)
    write_knee(tmp_path / "films/open.png", 2, size=224)
    room = graded_room(KNEE, tmp_path / "films", [1, 2], tmp_path)
    room.save(room.archive.studies.film("open.png"), "Ben", {"": 3})
    record = tune(room, FineTuning(epochs=1, trainable_blocks=0))
    reasons = {one["image"]: one["reason"] for one in record["left_out"]}
    assert record["trained_images"] == 1
    assert reasons.keys() == {"open.png", "replaced.png"}
    assert "disagree" in reasons["open.png"] and "prosthesis" in reasons["replaced.png"]

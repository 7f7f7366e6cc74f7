import json
import shutil

import numpy as np
import pandas as pd
import pytest
from running import CHEST, KNEE, QUICK, TEXT, begin, configured, edited, metrics, predictions, probabilities, run_config
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from monai_temporal.reporting.training_figures import run_notes
from monai_temporal.training.fold_stages import FoldStages


def scored_rows(run):
    return run.cohort.scored_rows(run.plan.scored)


def stages(folder):
    return {path.parent.name.rsplit("-", 1)[0] for path in folder.glob("work/stages/*/done")}


def test_each_labelled_patient_is_scored_once_on_their_first_film(chest_run, chest_manifest):
    table, listed = predictions(chest_run), pd.read_csv(chest_manifest).dropna(subset="ventilation")
    first = listed.sort_values("day").drop_duplicates("patient_id").set_index("image")["ventilation"]
    assert table.set_index("image")["label"].to_dict() == first.to_dict()
    assert set(table["fold"]) == {0, 1}
    np.testing.assert_allclose(probabilities(table).sum(axis=1), 1, atol=1e-5)


def auc_within_folds(table, risk):
    folds = [fold for _, fold in table.groupby("fold")]
    pairs = [fold["label"].sum() * (1 - fold["label"]).sum() for fold in folds]
    return np.average([roc_auc_score(fold["label"], fold[risk]) for fold in folds], weights=pairs)


def test_the_reported_auc_is_that_of_the_predictions_within_each_fold(chest_run):
    table, auc = predictions(chest_run), metrics(chest_run)["pooled"]["auc"]
    assert auc["value"] == pytest.approx(auc_within_folds(table, "p_1"))
    assert auc["low"] < auc["value"] < auc["high"] and auc["value"] > 0.6
    gain = metrics(chest_run)["series"]["without_series"]["gain"]["auc"]["value"]
    assert gain == pytest.approx(auc["value"] - auc_within_folds(table, "without_series_p_1"))


def test_every_knee_is_scored_and_a_patient_stays_in_one_fold(knee_run, knee_manifest):
    table, kappa = predictions(knee_run), metrics(knee_run)["pooled"]["quadratic_kappa"]["value"]
    assert len(table) == pd.read_csv(knee_manifest)["kl_grade"].count()
    assert table.groupby("patient_id")["fold"].nunique().eq(1).all()
    assert kappa == pytest.approx(cohen_kappa_score(table["label"], table["prediction"], weights="quadratic"))


@pytest.mark.parametrize("run", ["chest_run", "knee_run"])
def test_all_three_stages_run_and_log(run, request):
    folder = request.getfixturevalue(run)
    for stage in ("pretraining", "temporal", "recalibration"):
        assert list(folder.glob(f"work/stages/{stage}-*/tensorboard/events*"))
    assert all(fold["used_series"] for fold in metrics(folder)["folds"])


def test_the_bundle_holds_no_patient_and_no_path(chest_run, chest_manifest):
    assert json.loads((chest_run / "run.json").read_text())["format_version"] == 2
    for path in filter(lambda path: path.is_file(), (chest_run / "bundle").rglob("*")):
        for secret in ("P0-00", str(chest_manifest.parent), str(chest_run)):
            assert secret.encode() not in path.read_bytes(), path


def test_one_seed_gives_one_result_whatever_the_order_of_rows(chest_run, chest_manifest, tmp_path):
    shuffled = chest_manifest.with_name("shuffled.csv")
    pd.read_csv(chest_manifest).sample(frac=1, random_state=0).to_csv(shuffled, index=False)
    run_config(CHEST, "pipeline.yaml", manifest=shuffled, output_dir=tmp_path, **QUICK)
    assert (tmp_path / "predictions.csv").read_text() == (chest_run / "predictions.csv").read_text()


def test_another_seed_draws_other_folds(chest_manifest, tmp_path):
    first, second = (begin(CHEST, manifest=chest_manifest, output_dir=tmp_path, seed=seed) for seed in (0, 1))
    assert first.plan.folds[0].test != second.plan.folds[0].test


def test_each_stage_runs_alone_and_builds_on_the_last(chest_manifest, tmp_path):
    options = {"manifest": chest_manifest, "output_dir": tmp_path, **QUICK}
    run_config(CHEST, "pretrain.yaml", **options)
    assert stages(tmp_path) == {"pretraining"}
    run_config(CHEST, "temporal.yaml", **options)
    assert stages(tmp_path) == {"pretraining", "zone-features", "temporal"}
    early = set(tmp_path.glob("work/stages/*"))
    run_config(CHEST, "train.yaml", **options)
    assert not [path for path in set(tmp_path.glob("work/stages/*")) - early if path.name.startswith(("pre", "temp"))]
    assert (tmp_path / "bundle" / "models" / "model.pt").is_file()
    assert not (tmp_path / "predictions.csv").exists()


def test_a_cohort_without_series_trains_the_snapshot_model_and_says_so(chest_manifest, tmp_path):
    manifest = edited(chest_manifest, lambda table: table.drop_duplicates("patient_id"), tmp_path / "m.csv")
    run_config(CHEST, "pipeline.yaml", manifest=manifest, output_dir=tmp_path, **QUICK)
    assert "snapshot model alone" in metrics(tmp_path)["notes"][0]
    assert "temporal" not in stages(tmp_path)
    assert "played no part" in metrics(tmp_path)["series"]["verdict"]


def test_a_tiny_cohort_uses_the_folds_it_can_and_is_not_calibrated(chest_manifest, tmp_path):
    def few(table):
        ill = table.query("ventilation == 1")["patient_id"].unique()
        return table[~table["patient_id"].isin(ill[3:])]

    manifest = edited(chest_manifest, few, tmp_path / "m.csv")
    run_config(CHEST, "pipeline.yaml", manifest=manifest, output_dir=tmp_path, **QUICK | {"folds": 5})
    found = metrics(tmp_path)
    assert len(found["folds"]) == 3
    assert found["calibration"]["rows"] == 0
    assert "not calibrated" in (tmp_path / "report.html").read_text()


def test_films_from_the_event_on_are_never_scored(chest_manifest, tmp_path):
    def with_events(table):
        early = table["patient_id"].isin(table.query("ventilation == 1")["patient_id"].unique()[:4])
        return table.assign(ventilation_day=np.where(early, 0, np.where(table["ventilation"] == 1, 1, np.nan)))

    run = begin(CHEST, manifest=edited(chest_manifest, with_events, tmp_path / "m.csv"), output_dir=tmp_path)
    rows = run.cohort.rows
    after = rows["time"] >= rows["event_time"]
    assert len(scored_rows(run)) == 56
    assert after.sum() > 4 and not after.iloc[scored_rows(run)].any() and not rows["eligible"][after].any()


def test_identical_pixels_under_two_ids_are_one_patient(chest_manifest, tmp_path):
    manifest = edited(chest_manifest, lambda t: pd.concat([t, t.head(1).assign(patient_id="twin")]), tmp_path / "m.csv")
    table = pd.read_csv(manifest)
    table.iloc[-1, 0] = str(shutil.copy(table.iloc[0, 0], tmp_path / "copy.png"))
    table.to_csv(manifest, index=False)
    rows = begin(CHEST, manifest=manifest, output_dir=tmp_path).cohort.rows
    assert rows.set_index("patient_id")["patient"]["twin"] == table["patient_id"][0]


def test_separate_tables_teach_and_are_never_scored(chest_manifest, tmp_path):
    def part(name, numbers, change=lambda table: table):
        def pick(table):
            return change(table[table["patient_id"].str[-4:].astype(int).isin(numbers)])

        return edited(chest_manifest, pick, tmp_path / name)

    run = begin(
        CHEST,
        manifest=part(
            "main.csv", range(40), lambda t: t.drop_duplicates("patient_id").rename(columns={"image": "Path"})
        ),
        temporal_manifest=part(
            "series.csv",
            range(35, 60),
            lambda t: t.assign(bad=t["severity"].gt(0.4) * 1).rename(columns={"image": "Path"}),
        ),
        pretrain_manifest=part(
            "extra.csv", range(60, 76), lambda t: t[["image", "patient_id"]].rename(columns={"image": "Path"})
        ),
        columns="image=Path",
        temporal_target="bad",
        output_dir=tmp_path,
    )
    assert set(run.cohort.rows["table"].iloc[scored_rows(run)]) == {"manifest"}
    assert any(note.startswith("5 ids appear in more than one table") for note in run_notes(run))
    fold = run.plan.folds[0]
    shared = {f"P0-{number:04d}" for number in range(35, 40)}
    assert len(FoldStages(run, fold).teaching().labels) == 25 - len(shared & fold.test)


def test_a_split_column_is_followed(knee_manifest, tmp_path):
    def split(table):
        number = table["patient_id"].str[-4:].astype(int)
        return table.assign(split=np.select([number < 6, number < 12], ["test", "val"], "train"))

    manifest = edited(knee_manifest, split, tmp_path / "m.csv")
    run_config(KNEE, "pipeline.yaml", manifest=manifest, output_dir=tmp_path, **QUICK | {"folds": None})
    table = predictions(tmp_path)
    assert set(table["patient_id"]) == {f"P0-{number:04d}" for number in range(6)}
    assert set(table["fold"]) == {"test"}


@pytest.mark.parametrize("form", ["fusion", "descriptions"])
def test_the_text_method_trains_and_predicts_from_the_image_alone(form, knee_manifest, tmp_path):
    options = {"manifest": knee_manifest, "output_dir": tmp_path, "text#form": form, **QUICK}
    run_config(TEXT, "pipeline.yaml", **options)
    assert {"precision_grade_4", "recall_grade_0", "f1_grade_2", "macro_f1"} <= set(metrics(tmp_path)["pooled"])
    assert "PCA of the descriptions" in (tmp_path / "report.html").read_text()
    film = knee_manifest.parent / "images" / "P0-0000_0.png"
    run_config(tmp_path / "bundle", "inference.json", dataset_dir=film, output_dir=tmp_path / "out")
    assert probabilities(predictions(tmp_path / "out")).sum() == pytest.approx(1, abs=1e-5)


def test_mentors_change_what_a_model_learns(knee_run, knee_manifest, tmp_path):
    options = {"manifest": knee_manifest, "work_dir": shutil.copytree(knee_run / "work", tmp_path / "work"), **QUICK}
    run_config(KNEE, "train.yaml", output_dir=tmp_path / "alone", **options)
    run_config(
        KNEE, "train.yaml", output_dir=tmp_path / "led", recalibration={"mentors": str(knee_run / "bundle")}, **options
    )
    alone, led = ((tmp_path / name / "bundle") for name in ("alone", "led"))
    assert (alone / "models" / "model.pt").read_bytes() != (led / "models" / "model.pt").read_bytes()
    assert str(knee_run) not in (led / "docs" / "settings.json").read_text()


@pytest.mark.parametrize(("asked", "epochs"), [({}, 1), ({"epochs": 0}, 0), ({"epochs": 3}, 3)])
def test_a_table_for_pretraining_switches_it_on_unless_told_otherwise(asked, epochs):
    options = {"manifest": "m.csv", "output_dir": "run", "preset": "default", "pretraining": asked}
    assert configured(CHEST, pretrain_manifest="more.csv", **options).method.pretraining.epochs == epochs
    assert configured(CHEST, **options).method.pretraining.epochs == asked.get("epochs", 0)

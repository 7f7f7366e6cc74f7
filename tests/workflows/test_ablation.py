import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from running import CHEST, KNEE, QUICK, TEXT, begin, metrics, predictions, run_config

from monai_temporal.training.fold_stages import FoldStages
from monai_temporal.training.settings import Method, merged

ARMS = [
    "preset",
    "mmd_weight_zero",
    "mmd",
    "mmd_zeros",
    "coral",
    "kl",
    "bhattacharyya",
    "kernel_mmd",
    "conditional_mmd",
]


@pytest.fixture(scope="module")
def ablation(chest_run, chest_manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ablation")
    shutil.copytree(chest_run / "work", folder / "work")
    run_config(CHEST, "ablation.yaml", manifest=chest_manifest, output_dir=folder, arms=",".join(ARMS), **QUICK)
    return folder, json.loads((folder / "ablation.json").read_text())["arms"]


def test_arms_share_the_pipelines_folds_and_stages(ablation, chest_run):
    (folder, arms), found = ablation, metrics(chest_run)
    assert arms["preset"]["difference"]["auc"] == found["series"]["without_series"]["gain"]["auc"]
    for stage in ("pretraining", "film-features", "zone-features"):
        assert len(list(folder.glob(f"work/stages/{stage}-*"))) == len(list(chest_run.glob(f"work/stages/{stage}-*")))
    added = len(list(folder.glob("work/stages/temporal-*"))) - len(list(chest_run.glob("work/stages/temporal-*")))
    assert added == 2  # one bank for each fold serves every alignment
    assert [arms[name]["folds_with_series"] for name in ("preset", "no_series")] == [2, 0]
    each = pd.read_csv(folder / "ablation_predictions.csv").query("arm == 'preset'")
    np.testing.assert_allclose(each["p_1"], predictions(chest_run)["p_1"], atol=1e-6)
    assert all(name in (folder / "ablation.html").read_text() for name in ARMS)


def test_a_weight_of_zero_is_the_model_without_series_and_no_other_arm_is(ablation):
    changes = {name: arm["difference"]["calibration_error"]["value"] for name, arm in ablation[1].items()}
    assert {name for name, change in changes.items() if change == 0} == {"no_series", "mmd_weight_zero"}


@pytest.mark.parametrize("bundle", [CHEST, KNEE, TEXT], ids=lambda bundle: bundle.name)
def test_every_arm_of_every_preset_is_a_valid_method(bundle):
    presets, config = (yaml.safe_load((bundle / "configs" / f"{n}.yaml").read_text()) for n in ("presets", "ablation"))
    for preset in presets.values():
        methods = {name: Method.parse(merged(preset, changes)) for name, changes in config["definitions"].items()}
        assert len(set(map(repr, methods.values()))) > len(methods) / 2


def test_controls_take_the_series_information_away(chest_run, chest_manifest, tmp_path):
    run = begin(CHEST, manifest=chest_manifest, output_dir=shutil.copytree(chest_run, tmp_path / "run"))
    real, zeros, shuffled, single, untrained = (
        FoldStages(run.using(run.method.changed(temporal={"control": control})), run.plan.folds[0]).teaching()
        for control in ("none", "zeros", "shuffled", "one_visit", "untrained")
    )
    assert real.embeddings.any() and not zeros.embeddings.any()
    assert (shuffled.baselines != real.baselines).any()
    assert (run.cohort.labels(shuffled.baselines) == run.cohort.labels(real.baselines)).all()
    assert real.attention.shape[1] == 3 and single.attention.shape[1] == 1
    assert not np.allclose(untrained.embeddings, real.embeddings)


def test_a_blind_ablation_scores_validation_patients_over_several_seeds(chest_run, chest_manifest, tmp_path):
    shutil.copytree(chest_run / "work", tmp_path / "work")
    options = {"arms": "no_series", "seeds": (0, 1), "blind": True, **QUICK}
    run_config(CHEST, "ablation.yaml", manifest=chest_manifest, output_dir=tmp_path, **options)
    arm = json.loads((tmp_path / "ablation.json").read_text())["arms"]["no_series"]
    assert arm["metrics"]["auc"]["value"] == pytest.approx(np.mean(arm["each_seed"]))
    assert arm["each_seed"][0] != metrics(chest_run)["series"]["without_series"]["metrics"]["auc"]["value"]


def test_another_reference_replaces_the_table(chest_run, chest_manifest, tmp_path):
    shutil.copytree(chest_run / "work", tmp_path / "work")
    for reference in ("no_series", "preset"):
        options = {"arms": "preset,no_series", "reference": reference, **QUICK}
        run_config(CHEST, "ablation.yaml", manifest=chest_manifest, output_dir=tmp_path, **options)
        assert json.loads((tmp_path / "ablation.json").read_text())["reference"] == reference


def test_a_mistyped_arm_is_refused(chest_manifest, tmp_path):
    with pytest.raises(SystemExit, match=r"unknown arm bilstn\. Did you mean bilstm\?"):
        run_config(CHEST, "ablation.yaml", manifest=chest_manifest, output_dir=tmp_path, arms="bilstn", **QUICK)

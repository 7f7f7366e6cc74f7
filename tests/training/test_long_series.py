import numpy as np
import pandas as pd
from PIL import Image
from running import CHEST, QUICK, begin, edited, predictions, run_config


def test_one_long_series_does_not_outweigh_the_other_patients_in_training(chest_manifest, tmp_path):
    def history_risks(table, name):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        options = {"manifest": tmp_path / f"{name}.csv", "work_dir": tmp_path / "work"}
        run_config(CHEST, "train.yaml", output_dir=tmp_path / name, **options, **QUICK)
        run_config(tmp_path / name / "bundle", "inference.json", dataset_dir=others, output_dir=tmp_path / "out")
        return predictions(tmp_path / "out").query("history_visits > 1")["history_p_1"]

    manifest = edited(chest_manifest, pd.DataFrame.copy, tmp_path / "m.csv")
    others = edited(chest_manifest, lambda table: table.head(6), tmp_path / "others.csv")
    table = pd.read_csv(manifest)
    run = begin(CHEST, manifest=manifest, output_dir=tmp_path / "plan", work_dir=tmp_path / "work")
    calibrating = run.cohort.rows["patient_id"][run.cohort.of(run.plan.final.validation[0])]
    first = table[table["patient_id"].isin(calibrating) & (table["ventilation"] == 0)].iloc[0].to_dict()
    pixels = np.asarray(Image.open(first["image"]))
    random = np.random.default_rng(0)
    visits = [first | {"image": tmp_path / f"{n}.png", "day": first["day"] + n / 100} for n in range(1, 61)]
    for visit in visits:
        Image.fromarray(np.uint8((pixels + random.integers(-2, 3, pixels.shape)).clip(0, 255))).save(visit["image"])
    longer = pd.concat([table, pd.DataFrame(visits)])
    np.testing.assert_allclose(history_risks(longer, "long"), history_risks(table, "short"), atol=0.1)

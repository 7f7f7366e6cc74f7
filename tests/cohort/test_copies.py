"""Which rows of a table belong to one patient, and whose label a knee gets."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from running import CHEST, KNEE, begin, edited

from monai_temporal.data import Phantom
from monai_temporal.data.fingerprints import copies
from monai_temporal.data.phantom import draw_knee

CHANGES = {
    "compressed.jpg": lambda film: film,
    "smaller.png": lambda film: film.resize((80, 80), Image.Resampling.LANCZOS),
    "larger.jpg": lambda film: film.resize((300, 300), Image.Resampling.BICUBIC),
    "gamma.png": lambda film: film.point(lambda level: 255 * (level / 255) ** 0.6),
    "window.png": lambda film: film.point(lambda level: min(max(1.5 * (level - 40), 0), 255)),
}


@pytest.mark.parametrize(("kind", "bundle"), [("chest", CHEST), ("knee", KNEE)])
def test_altered_copies_under_other_ids_are_one_patient_and_nobody_else_is_joined(kind, bundle, tmp_path):
    manifest = Phantom(kind=kind, patients=30, visits=(1, 1)).write(tmp_path)
    originals = {}

    def with_copies(table):
        twins = table.drop_duplicates("patient_id", keep="last").head(len(CHANGES)).to_dict("records")
        for twin, (name, change) in zip(twins, CHANGES.items(), strict=True):
            change(Image.open(twin["image"])).save(tmp_path / name)
            originals[name] = twin["patient_id"]
            twin |= {"image": str(tmp_path / name), "patient_id": name, "side": None, "mask": None}
        return pd.concat([table, pd.DataFrame(twins)[table.columns]])

    run = begin(bundle, manifest=edited(manifest, with_copies, tmp_path / "m.csv"), output_dir=tmp_path / "run")
    patient = run.cohort.rows.groupby("patient_id")["patient"].first()
    assert patient[list(originals)].to_dict() == originals
    assert patient.nunique() == 30


def test_a_copy_of_a_whole_leg_is_recognised_by_the_whole_film(tmp_path):
    manifest = Phantom(kind="knee", patients=30, visits=(1, 1)).write(tmp_path)
    leg = Image.fromarray(np.rint(255 * draw_knee(99, framing="leg", size=128).pixels).astype("u1"))
    leg.save(tmp_path / "leg.png")
    leg.point(lambda level: 255 * (level / 255) ** 0.7).save(tmp_path / "leg.jpg", quality=60)
    twins = pd.DataFrame([{"image": str(tmp_path / name), "patient_id": name} for name in ("leg.png", "leg.jpg")])
    table = edited(manifest, lambda rows: pd.concat([rows, twins]), tmp_path / "m.csv")
    rows = begin(KNEE, manifest=table, output_dir=tmp_path / "run").cohort.rows
    legs = rows[rows["patient_id"].str.startswith("leg")]
    assert len(legs) == 2 and len(copies(*legs[["film_fingerprint"]].to_numpy())) == 1
    assert legs["patient"].nunique() == 1 and rows["patient"].nunique() == 31


def test_a_label_without_a_side_goes_to_neither_knee_of_a_bilateral_film(tmp_path):
    manifest = Phantom(kind="knee", patients=30, visits=(1, 1)).write(tmp_path)
    added = [
        {"patient_id": "graded", "kl_grade": 3},
        {"patient_id": "scored", "pain": 1},
        {"patient_id": "unlabelled"},
        {"patient_id": "sided", "kl_grade": 3, "side": "L"},
    ]
    for number, row in enumerate(added):
        row |= {"image": str(tmp_path / f"both{number}.png"), "month": 0}
        Image.fromarray(np.rint(255 * draw_knee(number, framing="bilateral").pixels).astype("u1")).save(row["image"])
    table = edited(manifest, lambda rows: pd.concat([rows.assign(pain=0), pd.DataFrame(added)]), tmp_path / "m.csv")
    cohort = begin(KNEE, manifest=table, temporal_target="pain", output_dir=tmp_path / "run").cohort
    reasons = cohort.unusable.set_index("patient_id")["reason"]
    assert sorted(reasons.index) == ["graded", "scored"]
    assert reasons.str.contains("`side`").all()
    sides = cohort.rows.groupby("patient_id")["side"].agg(sorted)
    assert sides["unlabelled"] == ["L", "R"]
    assert sides["sided"] == ["L"]

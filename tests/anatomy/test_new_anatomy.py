import json

from running import QUICK

import monai_temporal as mt
from monai_temporal.apps.bundle_copy import copy_bundle

HAND = """
from monai_temporal.anatomy import Anatomy


class Hand(Anatomy):
    name = "hand"
"""


def test_an_anatomy_from_one_file_in_a_bundle_trains_and_predicts(chest_manifest, tmp_path):
    copy_bundle("covid_outcome_classification", tmp_path)
    bundle = tmp_path / "covid_outcome_classification"
    (bundle / "scripts").mkdir()
    (bundle / "scripts/hand.py").write_text(HAND)
    inference = json.loads((bundle / "configs/inference.json").read_text())
    inference["preprocessing"]["anatomy"] = "scripts.hand.Hand"
    (bundle / "configs/inference.json").write_text(json.dumps(inference))
    options = {"anatomy": "scripts.hand.Hand", "preparation": {"film_check": False}, **QUICK}
    trained = mt.train(bundle, chest_manifest, tmp_path / "run", **options)
    assert any("the whole picture (186 of 186)" in note for note in trained.metrics["notes"])
    assert (trained.folder / "bundle/scripts/hand.py").read_text() == HAND
    assert 0 < trained.model.predict(chest_manifest.parent / "images/P0-0000_0.png")["p_1"][0] < 1

"""Grades that were saved with format version 1 open in every later release. This test stays for good."""

import io
import json

import pandas as pd
import pytest
from stored.format_1_files import unpacked

pytest.importorskip("monailabel", reason="needs MONAI Label: `make test-label` installs it and runs these")

from serving import serve_command, started


def test_stored_grades_and_the_model_tuned_on_them_are_served(tmp_path):
    stored = unpacked(tmp_path)
    answers = json.loads((stored / "recorded" / "label.json").read_text())
    with started(serve_command(stored / "knee_bundle", stored / "new_knees"), tmp_path / "server.log") as server:
        export = pd.read_csv(io.BytesIO(server.ok("GET", "/review/manifest.csv").content))
        ungraded = server.next()
        found = {film: server.infer(film) for film in answers}
    assert export.sort_values("image")["kl_grade"].tolist()[:5] == [0, 1, 2, 3, 4]
    assert ungraded == max(answers)
    for film, (expected,) in answers.items():
        assert found[film]["prediction"] == expected["prediction"]
        assert found[film]["kl2_or_more"] == pytest.approx(expected["kl2_or_more"], abs=1e-4)

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_temporal.data.tables import read_results, write_table
from monai_temporal.data.tables.writing import escape, unescape

risky_text = st.text("=+-@'\";,\t\r\n a(", max_size=8)


@settings(max_examples=500)
@given(risky_text)
def test_escaping_is_undone_exactly(text):
    assert unescape(escape(text)) == text


@given(header=risky_text, cells=st.lists(risky_text, min_size=1, max_size=5))
def test_no_text_starts_a_formula_whichever_separator_the_spreadsheet_expects(tmp_path_factory, header, cells):
    path = tmp_path_factory.mktemp("safe") / "t.csv"
    write_table(pd.DataFrame({"n": 1, header: cells}), path)
    for separator in ",;\t":
        with path.open(newline="") as file:
            seen = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not [cell for cell in seen if cell.lstrip(" ").startswith(tuple("=+-@"))]
    with path.open(newline="") as file:
        assert [unescape(row[1]) for row in csv.reader(file)] == [header, *cells]


def test_numbers_stay_numbers_and_missing_values_are_empty(tmp_path):
    frame = pd.DataFrame({"image": ["é", "=1", None], "x": [-1.5, np.nan, 2], "y": ["-3", -4, Path("-a")]})
    write_table(frame.set_axis([5, 5, 1]), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.DictReader(file)) == [
            {"image": "é", "x": "-1.5", "y": "-3"},
            {"image": "'=1", "x": "", "y": "-4"},
            {"image": "", "x": "2.0", "y": "'-a"},
        ]
    assert pd.read_csv(tmp_path / "t.csv")["x"].sum() == 0.5


def test_a_failed_write_leaves_the_old_table(tmp_path, monkeypatch):
    def fill_the_disk(_, path, **options):
        path.write_text("half")
        raise OSError("No space left on device")

    write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.csv")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_table(pd.DataFrame({"a": [2]}), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a\n1\n"]


@pytest.mark.filterwarnings("error")
def test_results_read_back_with_their_text_and_their_numbers(tmp_path):
    frame = pd.DataFrame(
        {
            "image": ["=a.png", "NA", "b,\nc"],
            "patient_id": ["007", "1e5", ""],
            "fold": ["0", "1", "2"],
            "prediction_set": ["2", "", "3"],
            "history_prediction_set": ["2", "", "3"],
            "error": ["", "", ""],
            "-trend": ["@worse", "", "None"],
            "probability": [0.1 + 0.2, np.nan, -1 / 3],
            "lower": [np.nan] * 3,
            "prediction": [0, 4, 2],
        }
    )
    write_table(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_results(tmp_path / "t.csv"), frame, rtol=1e-14, atol=0)


def test_results_with_no_rows_keep_their_columns(tmp_path):
    write_table(pd.DataFrame(columns=["image", "probability"]), tmp_path / "t.csv")
    assert read_results(tmp_path / "t.csv").to_dict("list") == {"image": [], "probability": []}

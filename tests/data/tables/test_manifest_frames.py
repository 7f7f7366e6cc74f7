"""A DataFrame reads as its CSV does."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from monai_temporal.data.tables import is_table, limits, read_manifest
from monai_temporal.utils.errors import InputError

CSV = """patient_id,image,date,icu,side,box,age,exclude
7,films/a.png,2021-03-04,1,L,1 2 3.5 4,61.1,no
7,films/b.png,2021-03-05 08:30,,R,1 2 3 4,,yes
,films/c.png,,0,,,40,
12,films/d.png,2021-04-03,0,L,5 6 7 8,,no
"""


def read(frame, **options):
    return read_manifest(frame, **{"check_files": False} | options)


def refusal(frame, **options):
    with pytest.raises(InputError) as caught:
        read(frame, **options)
    return str(caught.value)


@pytest.mark.parametrize("index", [None, "patient_id", ["patient_id", "side"]])
def test_values_of_any_type_give_the_rows_of_the_csv(tmp_path, monkeypatch, index):
    monkeypatch.chdir(tmp_path)
    Path("m.csv").write_text(CSV)
    frame = pd.DataFrame(
        {
            "patient_id": [7, 7, None, 12],
            "image": [Path("films", f"{name}.png") for name in "abcd"],
            "date": pd.to_datetime(["2021-03-04 00:00", "2021-03-05 08:30", None, "2021-04-03 00:00"]),
            "icu": pd.array([True, pd.NA, False, False], dtype="boolean"),
            "side": pd.Categorical(["L", "R", None, "L"]),
            "box": [(1, 2, 3.5, 4), [np.int64(1), 2, 3, 4], None, np.array([5.0, 6, 7, 8])],
            "age": np.array([61.1, np.nan, 40, np.nan], np.float32),
            "exclude": [False, 1.0, pd.NaT, np.False_],
        },
        index=[9, 9, 3, 1],
    )
    if index:
        frame = frame.set_index(index)
    before = frame.copy(deep=True)

    found = read(frame, target="icu", require_patient_id=False)

    expected = read("m.csv", target="icu", require_patient_id=False)
    pd.testing.assert_frame_equal(found.rows, expected.rows.assign(row=range(4)), check_exact=True)
    pd.testing.assert_frame_equal(found.understood, expected.understood, check_like=True)
    pd.testing.assert_frame_equal(frame, before)
    assert found.rows["patient_id"].tolist() == ["7", "7", "", "12"]
    assert found.rows["image"][0] == str(tmp_path / "films" / "a.png")
    assert found.path is None
    assert is_table(frame)


def test_an_index_that_is_also_a_column_counts_once():
    frame = pd.DataFrame({"image": ["a"], "patient_id": ["007"]}).set_index("image", drop=False)
    assert list(read(frame).understood) == ["image", "patient_id"]


def test_a_difference_of_dates_is_days():
    days = pd.to_timedelta([0, 36, None], unit="h")
    frame = pd.DataFrame({"image": list("abc"), "patient_id": 1, "day": days})
    assert read(frame).rows["time"].fillna(-1).tolist() == [0, 1.5, -1]


def test_dates_with_a_time_zone_keep_their_local_time():
    dates = [pd.Timestamp("1970-01-02 06:00", tz="UTC"), datetime.date(1970, 1, 3)]
    frame = pd.DataFrame({"image": list("ab"), "patient_id": 1, "date": dates})
    assert read(frame).rows["time"].tolist() == [1.25, 2]


@pytest.mark.parametrize("ids", [np.array([2**60 + 1], np.float64), np.array([2**24 + 1], np.float32)])
def test_an_id_whose_digits_a_float_has_lost_is_refused(ids):
    assert "could join two patients" in refusal(pd.DataFrame({"image": ["a"], "patient_id": ids}))


def test_messages_give_positions_for_iloc():
    frame = pd.DataFrame({"image": list("aba"), "patient_id": [1, 2, 3], "side": ["L", "up", "L"]}, index=[30, 20, 10])
    message = refusal(frame)
    assert message.startswith("the DataFrame has 2 problems (rows count from 0, as in .iloc):")
    assert "row 1: side 'up'" in message
    assert "row 2: image 'a' is also in row 0" in message


def test_an_empty_or_oversized_frame_is_refused(monkeypatch):
    assert "the DataFrame: the table is empty" in refusal(pd.DataFrame())
    assert "there are no rows" in refusal(pd.DataFrame(columns=["image", "patient_id"]))
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    assert "the DataFrame: more than 2 rows" in refusal(pd.DataFrame({"image": list("abc")}))

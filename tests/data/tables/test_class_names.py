"""A target's cells may name their class."""

import pandas as pd
import pytest

from monai_temporal.data.tables import read_manifest
from monai_temporal.utils.errors import InputError


def read(cells, names):
    ids = [str(n) for n in range(len(cells))]
    frame = pd.DataFrame({"image": ids, "patient_id": ids, "finding": cells})
    return read_manifest(frame, target="finding", class_names=names, check_files=False)


@pytest.mark.parametrize(
    ("names", "cells", "labels"),
    [
        (
            ("mild", "Moderate", "very severe"),
            [" MILD", "moderate", "Very  Severe", "1", "", "?"],
            [0, 1, 2, 1, -1, -1],
        ),
        (("benign", "malignant"), ["Malignant", "no"], [1, 0]),
        (("present", "missing", "unclear"), ["Missing", "NA"], [1, -1]),
        (("1", "2", "3"), ["1", "3.0", ""], [0, 2, -1]),
        (("I", "II", "III"), ["i", "III"], [0, 2]),
        (("yes", "no"), ["yes", "no"], [0, 1]),
    ],
)
def test_names_are_positions_and_the_understood_table_reads_back(names, cells, labels):
    manifest = read(cells, names)
    assert manifest.rows["label"].fillna(-1).tolist() == labels
    assert read(manifest.understood["finding"], names).rows["label"].fillna(-1).tolist() == labels


@pytest.mark.parametrize("cell", ["awful", "3"])
def test_a_bad_cell_is_told_the_names(cell):
    with pytest.raises(InputError, match=f"'{cell}' isn't one of 'mild', 'moderate', 'severe', or a whole number"):
        read([cell], ("mild", "moderate", "severe"))


@pytest.mark.parametrize(("names", "cell"), [(("1", "2", "3"), "0"), (("yes", "no"), "y")])
def test_numbers_are_refused_where_the_names_contradict_them(names, cell):
    with pytest.raises(InputError, match=f"'{cell}' isn't one of"):
        read([cell], names)


@pytest.mark.parametrize("names", [("mild", "Mild "), ("mild",), ("mild", " "), "mild"])
def test_names_must_be_several_and_different(names):
    with pytest.raises(InputError, match="two or more different names"):
        read(["mild"], names)

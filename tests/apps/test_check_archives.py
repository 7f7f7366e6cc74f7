"""What ``monai-temporal check`` makes of the ids, times and views in an archive's headers."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from test_check import ANY_PICTURE, check, table, write_dicom, write_png  # noqa: F401

from monai_temporal.data.phantom import draw_chest
from monai_temporal.data.tables import read_manifest
from monai_temporal.utils.errors import InputError


@pytest.fixture
def archive(tmp_path, check):  # noqa: F811
    """Writes a film for each set of tags, and checks the folder. Gives the summary and the manifest by file name."""

    def run(films, *words):
        for number, (name, tags) in enumerate(films.items()):
            tags = {"PatientID": "P1", "StudyDate": "20210310"} | tags
            write_dicom(tmp_path / "films" / name, draw_chest(number).pixels, **tags)
        said = check(tmp_path / "films", *(words or ["--table_only"]))
        written = table(tmp_path / "out/manifest.csv")
        return said, written.set_index(written["image"].str.rpartition("/")[2])

    return run


def test_two_studies_of_one_day_are_two_visits_and_two_exposures_are_one(archive):
    said, written = archive(
        {
            "a": {"StudyTime": "221000", "StudyInstanceUID": "1.1"},
            "b": {"StudyTime": "0630", "StudyInstanceUID": "1.2"},
            "c": {"PatientID": "P2", "AcquisitionTime": "090000", "StudyInstanceUID": "1.3"},
            "d": {"PatientID": "P2", "AcquisitionTime": "090200", "StudyInstanceUID": "1.3"},
        }
    )
    assert list(written["date"].items()) == [
        ("b", "2021-03-10T06:30:00"),
        ("a", "2021-03-10T22:10:00"),
        ("c", "2021-03-10"),
        ("d", "2021-03-10"),
    ]
    assert "Visits 3 Series 1" in said


def test_an_id_names_its_issuer_only_where_two_issuers_gave_it_out(archive):
    north = {"IssuerOfPatientID": "NORTH"}
    films = {
        "a": north,
        "b": {"IssuerOfPatientID": "SOUTH"},
        "c": north | {"PatientID": "P2"},
        "d": {"PatientID": "P2"},
    }
    assert archive(films)[1]["patient_id"].to_dict() == {"a": "P1 (NORTH)", "b": "P1 (SOUTH)", "c": "P2", "d": "P2"}


def test_a_cohort_shifted_to_1901_keeps_its_dates_and_a_lone_placeholder_has_none(archive, tmp_path):
    days = {"a": "19001230", "b": "19010101", "c": "19010104", "d": "19000101"}
    written = archive({name: {"StudyDate": day} for name, day in days.items()})[1]
    assert written["date"].to_dict() == {"a": "1900-12-30", "b": "1901-01-01", "c": "1901-01-04", "d": ""}
    assert read_manifest(tmp_path / "out/manifest.csv").rows["time"].notna().sum() == 3


@pytest.mark.parametrize("words", [["--table_only"], ANY_PICTURE])
def test_raw_images_and_obliques_are_set_aside(archive, tmp_path, words):
    films = {"1": {"PresentationIntentType": "FOR PROCESSING"}, "2": {}, "3": {"ViewPosition": "RAO"}}
    assert list(archive(films, *words)[1].index) == ["2"]
    found = table(tmp_path / "out/findings.csv").set_index("image")["detail"]
    assert "raw image" in found["1"] and "oblique" in found["3"]


def test_another_body_part_is_kept_with_a_finding(archive, tmp_path):
    films = {"a": {"BodyPartExamined": "ABDOMEN"}, "b": {"BodyPartExamined": "CHEST"}, "c": {}}
    assert len(archive(films, *ANY_PICTURE)[1]) == 3
    found = table(tmp_path / "out/findings.csv")
    assert found["image"].tolist() == ["a"] and "abdomen" in found["detail"][0]


def test_an_events_time_under_its_own_heading_survives_a_check_without_a_target(check, tmp_path):  # noqa: F811
    write_png(tmp_path / "a.png", draw_chest(0).pixels)
    rows = {"image": ["a.png"], "patient_id": "1", "date": "2021-03-20", "icu": "yes", "Into ICU on": "2021-03-18"}
    pd.DataFrame(rows).to_csv(tmp_path / "cohort.csv", index=False)
    check(tmp_path / "cohort.csv", "--table_only")
    with pytest.raises(InputError, match="'Into ICU on=icu_date'"):
        read_manifest(tmp_path / "out/manifest.csv", target="icu")


@pytest.fixture
def both_knees(shared):
    return np.asarray(Image.open(min(shared.glob("data/knee_india/bilateral/0/*"))).convert("L")) / 255


def test_a_film_of_both_knees_gets_two_rows_though_its_header_names_one_side(both_knees, check, tmp_path):  # noqa: F811
    write_dicom(tmp_path / "films/a", both_knees, PatientID="P1", Laterality="R")
    check(tmp_path / "films")
    assert table(tmp_path / "out/manifest.csv")["side"].tolist() == ["L", "R"]


def test_a_grade_without_a_side_on_a_film_of_both_knees_is_reported(both_knees, check, tmp_path):  # noqa: F811
    write_png(tmp_path / "a.png", both_knees)
    write_png(tmp_path / "b.png", both_knees[:, ::-1])
    (tmp_path / "knees.csv").write_text("image,patient_id,side,kl_grade\na.png,1,,2\nb.png,2,R,1\n")
    assert "1 rows have a label and no `side`" in check(tmp_path / "knees.csv", "--table_only")
    check(tmp_path / "knees.csv")
    found = table(tmp_path / "out/findings.csv").query("finding == 'set aside'")
    assert found["image"].tolist() == ["a.png"] and "`side`" in found["detail"].iloc[0]


def test_a_table_of_mostly_other_pictures_is_one_that_a_run_would_refuse(both_knees, check, tmp_path):  # noqa: F811
    write_png(tmp_path / "0.png", both_knees)
    for number in (1, 2, 3):
        write_png(tmp_path / f"{number}.png", np.random.default_rng(number).random((200, 200)))
    (tmp_path / "knees.csv").write_text("image,patient_id\n" + "".join(f"{n}.png,{n}\n" for n in range(4)))
    said = check(tmp_path / "knees.csv", "--anatomy", "knee")
    assert "Set aside 3" in said and "A run would refuse this cohort: The film check fails on 3 of 4" in said

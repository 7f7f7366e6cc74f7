"""Whose film it is, when it was taken and when the event happened, under the headings that users have."""

import re

import pandas as pd
import pytest

from monai_temporal.data.series import why_ineligible
from monai_temporal.data.tables import read_manifest
from monai_temporal.utils.errors import InputError


@pytest.fixture
def read(tmp_path):
    def run(*lines, **options):
        (tmp_path / "cohort.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_manifest(tmp_path / "cohort.csv", check_files=False, **options)

    return run


def test_a_file_listed_as_right_and_as_left_is_marked(read):
    rows = read("image,patient_id,side", "a,1,R", "a,1,L", "b,2,R", "c,2,L").rows
    assert rows["both_sides"].tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("names", "columns", "times"),
    [
        ("StudyDate,StudyTime", None, ["213000", "064500.25", "001500"]),
        ("StudyDate,StudyTime", "StudyDate=date", ["213000", "64500", "1500"]),
        ("AcquisitionDate,ExamTime", None, ["2130", "645", "0015"]),
        ("Date,Time", None, ["9:30 PM", "06:45:00", "12:15 am"]),
    ],
)
def test_a_time_of_day_beside_the_date_orders_the_films_of_one_day(read, names, columns, times):
    lines = [f"{name},1,20210302,{time}" for name, time in zip("abc", times, strict=True)]
    manifest = read(f"image,PatientID,{names}", *lines, columns=columns)
    assert list(manifest.understood) == ["image", "patient_id", "date"]
    assert manifest.understood["date"].tolist() == [f"2021-03-02T{time}:00" for time in ("21:30", "06:45", "00:15")]
    assert manifest.rows.sort_values("time")["name"].tolist() == ["c", "b", "a"]


def test_a_named_time_column_comes_before_a_study_date_and_a_survival_time_is_no_clock(read):
    assert read("image,patient_id,day,StudyDate", "a,1,4,March").rows["time"].tolist() == [4]
    assert read("image,patient_id,date,time", "a,1,1970-01-03,1200").rows["time"].tolist() == [2]


def test_an_unreadable_time_of_day_is_refused_with_a_remedy_that_works(read):
    lines = ["image,patient_id,date,StudyTime", "a,1,1970-01-03,256100"]
    with pytest.raises(InputError, match=r"isn't a time of day.*'studytime=ignore'"):
        read(*lines)
    assert read(*lines, columns="studytime=ignore").rows["time"].tolist() == [2]


def test_a_column_named_ignore_can_still_be_renamed(read):
    assert read("image,patient_id,ignore", "a,1,yes", columns="exclude=ignore").rows["exclude"].all()


def test_dates_shifted_to_around_1901_are_dates(read):
    rows = read("image,patient_id,date", "a,1,1900-12-30", "b,1,1901-01-01", "c,1,1/4/1901", date_order="mdy").rows
    assert rows["time"].diff().tolist()[1:] == [2, 3]


@pytest.mark.parametrize("placeholder", ["1900-01-01", "1901-01-01", "1899-12-30", "1900-01-05"])
def test_a_lone_placeholder_among_real_dates_is_no_date(read, placeholder):
    with pytest.raises(InputError, match=f"row 3: date '{placeholder}' isn't a date"):
        read("image,patient_id,date", "a,1,2021-03-01", f"b,1,{placeholder}")


def test_one_id_from_two_issuers_is_two_patients(read):
    lines = ["a,1,NORTH,1", "b,1,SOUTH,0", "c,2,NORTH,0", "d,2,,0"]
    rows = read("image,PatientID,IssuerOfPatientID,icu", *lines, target="icu").rows
    assert rows["patient_id"].tolist() == ["1 (NORTH)", "1 (SOUTH)", "2", "2"]


def cohort(target, heading, value, *, without=""):
    """Three patients with the event, and three without. Each has films on days 0 and 4."""
    lines = [f'image,patient_id,date,day,{target},"{heading}"']
    for patient in range(6):
        outcome = f"1,{value}" if patient < 3 else f"0,{without}"
        lines += [f"{patient}-{day},{patient},2021-03-{20 + day},{day},{outcome}" for day in (0, 4)]
    return lines


@pytest.mark.parametrize(
    ("target", "heading", "value"),
    [
        ("icu", "ICU admission date", "2021-03-22"),
        ("icu", "ICUAdmitDate", "22.03.2021"),
        ("icu", "days to ICU", "2"),
        ("icu", "icu_admission_offset", "2"),
        ("icu", "Intensive care, first day", "2"),
        ("icu", "Verlegung", "2021-03-22"),
        ("went_icu", "icu_date", "2021-03-22"),
        ("ventilation", "date of intubation", "2021-03-22"),
        ("ventilation", "Endotracheal intubation", "22 March 2021"),
        ("ventilation", "ventilation start", "2"),
        ("intubated", "days from admission to MV", "2"),
        ("mortality", "time_to_death", "2"),
        ("mortality", "deathtime", "2021-03-22 10:00"),
        ("mortality", "survival days", "2"),
        ("mortality", "Date of death or discharge", "2021-03-22"),
        ("sepsis", "Sepsis onset", "2"),
        ("sepsis", "event date", "2021-03-22"),
        ("severe", "ICU admission date", "2021-03-22"),
        ("outcome", "Intubation date", "2021-03-22"),
        ("label", "Date of death", "2021-03-22"),
        ("deterioration", "ICU admission date", "2021-03-22"),
        ("icu", "ICU stay start date", "2021-03-22"),
        ("icu", "start of ICU stay", "2"),
        ("death", "End of life date", "2021-03-22"),
    ],
)
def test_an_events_time_under_another_heading_stops_the_run_until_it_is_used_or_ignored(read, target, heading, value):
    lines = cohort(target, heading, value)
    with pytest.raises(InputError, match=re.escape(repr(heading))) as caught:
        read(*lines, target=target)
    use, ignore = re.findall(r"--columns '(.*?)'", str(caught.value))
    barred = why_ineligible(read(*lines, target=target, columns=use).rows) != ""
    assert barred.tolist() == [False, True] * 3 + [False] * 6
    assert read(*lines, target=target, columns=ignore).rows["event_time"].isna().all()
    assert len(read(*lines).rows) == 12  # as for prediction


def test_a_time_to_event_that_censored_patients_have_too_stops_the_run(read):
    with pytest.raises(InputError, match="'time_to_death' seems to say when mortality happened"):
        read(*cohort("mortality", "time_to_death", "2", without="30"), target="mortality")


@pytest.mark.parametrize(
    ("target", "heading", "value", "without"),
    [
        ("icu", "ICU discharge date", "2021-03-29", ""),
        ("icu", "icu_release_day", "9", ""),
        ("icu", "ICU length of stay", "9", ""),
        ("icu", "days in ICU", "9", "0"),
        ("icu", "ICU admission SOFA", "9", ""),
        ("icu", "ICU admission", "1", "0"),
        ("icu", "date of death", "2021-03-29", ""),
        ("icu", "admission date", "2021-03-20", "2021-03-20"),
        ("icu", "followup_day", "20", "30"),
        ("ventilation", "ventilator days", "9", ""),
        ("ventilation", "time on ventilator", "9", ""),
        ("ventilation", "extubation date", "2021-03-29", ""),
        ("mortality", "mortality_28_day", "1", "0"),
        ("mortality", "age at death", "81", ""),
        ("mortality", "cause of death", "sepsis", ""),
    ],
)
def test_other_facts_about_the_event_stop_nothing(read, target, heading, value, without):
    assert read(*cohort(target, heading, value, without=without), target=target).rows["event_time"].isna().all()


def test_no_target_of_a_real_table_is_stopped_for_an_events_time(shared):
    tried = 0
    for path in sorted((shared / "data").glob("*/manifest.csv")):
        for target, cells in pd.read_csv(path).items():
            if set(cells.dropna()) == {0, 1}:
                tried += 1
                outcome = cells.groupby(pd.read_csv(path)["patient_id"]).nunique().max() == 1
                read_manifest(path, target=target, target_per_patient=outcome, check_files=False)
    assert tried > 20


@pytest.mark.parametrize("clock", ["AcquisitionTime", "SeriesTime", "ContentTime"])
def test_two_exposures_of_one_study_are_one_visit(read, clock):
    rows = read(f"image,patient_id,StudyDate,{clock}", "a,1,20210302,101500", "b,1,20210302,101540").rows
    assert rows["time"].nunique() == 1

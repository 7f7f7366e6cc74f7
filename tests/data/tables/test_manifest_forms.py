"""However a table was saved or typed, it reads as the clean one does."""

import csv
import datetime
import io
import unicodedata

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_temporal.data.tables import empty_rows, is_table, read_manifest, write_table

EPOCH = datetime.date(1970, 1, 1)
DATE_FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y"]
ANSWERS = [("0", "1"), ("no", "yes"), ("FALSE", "TRUE"), ("N", "Y"), ("0.0", "1.0"), ("0,0", "1,0"), ("Nein", "Ja")]
HEADER = ["image", "patient_id", "date", "ventilation", "side", "age", "notes"]

patients = st.lists(
    st.tuples(
        st.sampled_from(["007", "7", "NA", "Hélène", "Nuñez", "1e5", "=A1", "-3", "Søren Å", "a,b;c"]),
        st.sampled_from([0, 1, None]),
        st.lists(st.dates(datetime.date(1990, 1, 1), datetime.date(2030, 1, 1)), min_size=1, max_size=3),
    ),
    max_size=4,
    unique_by=lambda patient: patient[0],
)


def read(tmp_path, text, **options):
    (tmp_path / "m.csv").write_text(text, encoding="utf-8")
    return read_manifest(tmp_path / "m.csv", **{"check_files": False} | options)


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return book


@given(
    patients=patients,
    date_form=st.sampled_from(DATE_FORMS),
    answers=st.sampled_from(ANSWERS),
    sides=st.sampled_from([("L", "R"), ("Left", "RIGHT"), (" l", "r ")]),
    header_form=st.sampled_from([str, str.upper, lambda name: f" {name.replace('_', ' ').title()} "]),
    titles=st.sampled_from([[], [["Cohort, 2021; final"], []], [["Date", "2024-01-31"], ["Site", "A"]]]),
    saved_as=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "xlsx"]),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    slash=st.sampled_from("/\\"),
    mark=st.sampled_from(".,"),
    order=st.permutations(range(len(HEADER))),
)
def test_every_form_gives_the_facts_and_understood_reads_back(
    tmp_path_factory, patients, date_form, answers, sides, header_form, titles, saved_as, separator, line_end, slash,
    mark, order,
):  # fmt: skip
    folder = tmp_path_factory.mktemp("forms")
    patients = [*patients, ("last", 1, [datetime.date(2021, 3, 25)])]  # this date settles the order
    films = [(name, label, day) for name, label, days in patients for day in days]
    table = [*titles, [header_form(HEADER[i]) for i in order]]
    for n, (name, label, day) in enumerate(films):
        answer = "" if label is None else answers[label]
        row = [f"img{slash}{n}.png", name, day.strftime(date_form), answer, sides[n % 2], f"5{mark}5", 'a "b",\nc']
        table += [[row[i] for i in order], [""] * (n % 3)]
    path = folder / ("m.xlsx" if saved_as == "xlsx" else "m.csv")
    if saved_as == "xlsx":
        workbook(path, [[f"'{cell}" if cell.startswith("=") else cell for cell in row] for row in table])
    else:
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator="\r\n").writerows(table)
        path.write_bytes(text.getvalue().replace("\r\n", line_end).encode(saved_as))

    manifest = read_manifest(path, target="ventilation", check_files=False)

    rows = manifest.rows
    assert rows["row"].tolist() == [len(titles) + 2 + 2 * n for n in range(len(films))]
    assert rows["image"].tolist() == [str(folder / "img" / f"{n}.png") for n in range(len(films))]
    assert rows["patient_id"].tolist() == [name for name, _, _ in films]
    assert rows["label"].fillna(-1).tolist() == [-1 if label is None else label for _, label, _ in films]
    assert rows["time"].tolist() == [(day - EPOCH).days for _, _, day in films]
    assert rows["side"].tolist() == ["LR"[n % 2] for n in range(len(films))]
    assert set(rows["age"]) == {5.5}
    assert manifest.understood["date"].tolist() == [day.isoformat() for _, _, day in films]
    write_table(manifest.understood, folder / "out" / "again.csv")
    again = read_manifest(folder / "out" / "again.csv", target="ventilation", check_files=False)
    pd.testing.assert_frame_equal(again.rows.drop(columns=["row", "name"]), rows.drop(columns=["row", "name"]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["Müller", "Hélène", "Nuñez", "naïve", "Ærø", "O\u2019Neil", "€"])
def test_one_accent_at_the_end_of_a_long_file_is_read(tmp_path, encoding, name):
    text = f"image,patient_id,notes\na.png,1,{'x' * 100_000}\nb.png,2,{'x' * 110_000}\nc.png,{name},\n"
    (tmp_path / "m.csv").write_bytes(text.encode(encoding))
    assert read_manifest(tmp_path / "m.csv", check_files=False).rows["patient_id"].iloc[-1] == name


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("44269", "2021-03-14"),
        ("20210314.0", "2021-03-14"),
        ("20210314083000", "2021-03-14T08:30:00"),
        ("2021-03-14T00:30:00+01:00", "2021-03-14T00:30:00"),
        ("3/14/2021 12:05 AM", "2021-03-14T00:05:00"),
        ("14-Mar-21", "2021-03-14"),
        ("03/03/2021", "2021-03-03"),
        ("2021年3月14日", "2021-03-14"),
        ("N/A", ""),
    ],
)
def test_date_spellings(tmp_path, text, iso):
    assert read(tmp_path, f"image,patient_id,date\na,1,{text}\n").understood["date"][0] == iso


@pytest.mark.parametrize(
    ("separator", "cells", "days"),
    [
        (";", ["1,5", "1,250", "1.250", "1 250,5"], [1.5, 1.25, 1250, 1250.5]),
        ("\t", ["1.5", "1,250", "\u22122", "1e1"], [1.5, 1250, -2, 10]),
        (",", ["1.125", "Day 3", "4 days"], [1.125, 3, 4]),
    ],
)
def test_the_column_settles_its_decimal_mark(tmp_path, separator, cells, days):
    lines = [("image", "patient_id", "day"), *((f"{n}.png", "1", cell) for n, cell in enumerate(cells))]
    assert read(tmp_path, "\n".join(map(separator.join, lines))).rows["time"].tolist() == days


def test_grades_belong_to_rows_and_both_knees_can_share_a_film(tmp_path):
    text = "image;patient_id;month;side;KL Grade;box\na;1;0;L;2.0;[1, 2, 3, 4]\na;1;0;R;KL3;1,5 2 3 4\nb;1;12;L;IV;\n"
    rows = read(tmp_path, text, target="kl_grade", classes=5, target_per_patient=False).rows
    assert rows["label"].tolist() == [2, 3, 4]
    assert rows["time"].tolist() == [0, 0, 365.25]
    assert rows["box"].tolist() == [(1, 2, 3, 4), (1.5, 2, 3, 4), None]


def test_a_patients_label_event_and_split_hold_for_all_rows_and_repeats_are_dropped(tmp_path):
    text = "image,patient_id,day,icu,icu_day,split,z\na,1,0,,,,0\nb,1,5,yes,3,Validation,3\n./a,1,0,,,,0\nc,2,0,,,,\n"
    rows = read(tmp_path, text, target="ICU", temporal_target="z").rows.fillna(-1)
    assert rows[["row", "label", "event_time", "split", "temporal_label"]].to_numpy().tolist() == [
        [2, 1, 3, "val", 0],
        [3, 1, 3, "val", 3],
        [5, -1, -1, "", -1],
    ]


def test_an_event_day_is_put_on_the_axis_of_dates(tmp_path):
    text = "image,patient_id,date,day,icu,icu_day\na,1,1970-01-11,2,1,5\nb,1,1970-01-21,12,1,5\n"
    assert read(tmp_path, text, target="icu").rows["event_time"].tolist() == [13, 13]


def test_a_film_with_no_hour_is_not_before_that_days_event(tmp_path):
    text = "image,patient_id,date,icu,icu_date\na,1,1970-01-11,1,1970-01-11 12:00\n"
    rows = read(tmp_path, text + "b,2,1970-01-11 06:00,1,1970-01-11 12:00\n", target="icu").rows
    assert (rows["time"] < rows["event_time"]).tolist() == [False, True]


@pytest.mark.parametrize(
    "columns",
    ["File=image, MRN=patient_id", "image=file,patient_id=mrn", {"File": "image", "patient_id": "MRN"}],
)
def test_columns_map_either_way_round_and_win_over_the_tables_own(tmp_path, columns):
    rows = read(tmp_path, "File,MRN,patient_id\na.png,007,x\n", columns=columns).rows
    assert (rows["name"][0], rows["patient_id"][0]) == ("a.png", "007")


def test_a_cell_that_says_image_is_not_taken_for_the_header(tmp_path):
    manifest = read(tmp_path, "File,kind\na.png,image\n", columns="File=image", require_patient_id=False)
    assert manifest.rows["name"].tolist() == ["a.png"]


def test_odd_report_values_and_an_absent_optional_target_stop_nothing(tmp_path):
    text = "image,age,sex,view\na,90+,x,ap supine\nb,018M,female,?\n"
    manifest = read(tmp_path, text, target="icu", require_target=False, require_patient_id=False)
    assert manifest.time_unit is None
    assert manifest.rows[["age", "sex", "view", "patient_id", "label"]].fillna(-1).to_numpy().tolist() == [
        [-1, "x", "AP SUPINE", "", -1],
        [1.5, "F", "", "", -1],
    ]
    assert manifest.rows.dtypes.equals(empty_rows(["a.png"]).dtypes)


def test_understood_is_standard_without_a_target(tmp_path):
    text = "Image;Patient ID;KL grade;Ventilation;icu;icu_date;code\na;1;2,0;Yes;no;25.03.2021;007\nb;2;x;?;TRUE;;N\n"
    assert read(tmp_path, text).understood.drop(columns="image").to_dict("list") == {
        "patient_id": ["1", "2"],
        "kl_grade": ["2", "x"],
        "ventilation": ["1", ""],
        "icu": ["0", "1"],
        "icu_date": ["2021-03-25", ""],
        "code": ["007", "N"],
    }


def test_files_are_found_as_windows_and_macos_find_them(tmp_path):
    film = tmp_path / "Films" / unicodedata.normalize("NFD", "é.PNG")
    film.parent.mkdir()
    film.touch()
    assert film.samefile(read(tmp_path, "image,patient_id\nfilms\\é.png,1\n", check_files=True).rows["image"][0])


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    day = datetime.datetime(1970, 1, 2)
    book = workbook(tmp_path / "m.xlsx", [["image", "patient_id", "date", "icu"], ["a", 7, day, True], ["b"]])
    book.active["B2"].number_format = "000"
    book.active.merge_cells("B2:B3")
    book.active.merge_cells("C2:C3")
    book.create_sheet("Notes", 0).append(["About this image list", "by", "the", "ward", "team"])
    book.save(tmp_path / "m.xlsx")
    rows = read_manifest(tmp_path / "m.xlsx", target="icu", check_files=False).rows
    assert rows[["patient_id", "time", "label"]].to_numpy().tolist() == [["007", 1, 1]] * 2


@pytest.mark.parametrize(
    ("folder", "options"),
    [
        ("chest_dicom", {}),
        ("chest_nih", {"target": "later_effusion", "temporal_target": "effusion"}),
        ("covid_cohen", {"target": "ventilation"}),
        ("covid_hannover", {"target": "icu"}),
        ("covid_hannover", {"target": "mortality"}),
        ("knee_india", {"target": "kl_grade", "classes": 5, "target_per_patient": False}),
        ("knee_oai", {"target": "kl_grade", "classes": 5, "target_per_patient": False}),
        ("lungs_paediatric", {}),
    ],
)
def test_real_manifests_read_as_they_are(shared, folder, options):
    path = shared / "data" / folder / "manifest.csv"
    rows, plain = read_manifest(path, **options).rows, pd.read_csv(path, dtype={"patient_id": str})
    assert rows["patient_id"].tolist() == plain["patient_id"].tolist()
    if options:
        given_labels = plain[options["target"]].dropna()
        assert (rows["label"][given_labels.index] == given_labels).all()


def test_tables_are_told_from_films_and_folders(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    names = ["a.CSV", "a.tsv", "a.xlsx", "a.dcm", "IM0001", "folder.csv"]
    assert [name for name in names if is_table(tmp_path / name)] == names[:3]

"""What is wrong, ambiguous or too large is refused, with its row and its cause."""

import contextlib
import datetime
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_temporal.data.tables import MAX_ROWS, MAX_VISITS, limits, read_manifest
from monai_temporal.utils.errors import InputError


def refusal(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError) as caught:
        read_manifest(path, **{"check_files": False} | options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("columns", "lines", "expected"),
    [
        ("date", ["a,1,03/04/2021"], "row 2: date '03/04/2021' is ambiguous"),
        ("date", ["a,1,21-03-14"], "row 2: date '21-03-14' is ambiguous: the year"),
        ("date", ["a,1,13/04/2021", "b,1,14/04/2021", "c,1,04/15/2021"], "row 4: date '04/15/2021' has day and month"),
        ("date", ["a,1,2021-02-30"], "row 2: date '2021-02-30' isn't a date"),
        ("date", ["a,1,March 2021"], "row 2: date 'March 2021' isn't a date"),
        ("date", ["a,1,1900-01-01"], "row 2: date '1900-01-01' isn't a date"),
        ("day", ['a,1,"1,250"'], "row 2: day '1,250' can be read with a decimal or a thousands mark"),
        ("day", ["a,1,inf"], "row 2: day 'inf' isn't a number"),
        ("day", ["a,1,1,5"], "row 2: '5' lies beyond the last named column"),
        ("date,day", ["a,1,2021-01-01,0", "b,1,2021-01-05,9"], "row 3: two time columns disagree"),
        ("day,visit", ["a,1,0,2", "b,1,5,1"], "row 3: two time columns disagree"),
        ("date,day", ["a,1,2021-01-01,", "b,1,,4"], "row 3: day '4' is given, but no date"),
        ("icu", ["a,1,yes", "b,1,", "c,1,no"], "row 4: patient '1' has icu 'no' here but 'yes' in row 2"),
        ("icu", ["a,1,2"], "row 2: icu '2' isn't yes or no"),
        ("icu,ICU", ["a,1,0,1"], "two columns are named 'icu'"),
        ("day,icu,icu_day", ["a,1,0,1,3", "b,1,1,1,4"], "row 3: patient '1' has icu_day '4'"),
        ("day,icu,icu_day", ["a,1,0,0,0"], "row 2: icu_day '0' dates an event, but icu is no"),
        ("visit,icu,icu_day", ["a,1,0,1,3"], "row 2: icu_day '3' can't be placed"),
        ("date,icu,icu_day", ["a,1,2021-01-01,1,3"], "row 2: icu_day '3' can't be placed"),
        ("icu,icu_date", ["a,1,1,2021-01-01"], "row 2: icu_date '2021-01-01' can't be placed"),
        ("date,day,icu,icu_day,icu_date", ["a,1,2021-01-01,0,1,3,2021-01-09"], "are different days"),
        ("split", ["a,1,train", "b,1,test"], "row 3: patient '1' has split 'test' here but 'train' in row 2"),
        ("day", ["a,1,0", "a,2,0"], "row 3: image 'a' is also in row 2, with another patient_id"),
        ("day", ["a,1,0", "a,1,1"], "row 3: image 'a' is also in row 2, with another time"),
        ("kl_grade", ["a,1,0", "a,1,1"], "row 3: image 'a' is also in row 2, with another kl_grade"),
        ("side", ["a,1,up"], "row 2: side 'up' isn't L or R"),
        ("box", ["a,1,5 5 1 9"], "row 2: box '5 5 1 9' isn't four numbers"),
        ("day", ["a,1.23457E+15,0"], "row 2: patient_id '1.23457E+15' is what a spreadsheet made of an id"),
        ("notes", ['a,1,"', 'b,2,"', "c,3,"], "row 2: a cell never ends"),
        ("day", [], "there are no rows"),
    ],
)
def test_a_problem_names_its_row_value_and_cause(tmp_path, columns, lines, expected):
    text = "\n".join([f"image,patient_id,{columns}", *lines])
    assert expected in refusal(tmp_path / "m.csv", text, target="icu" if "icu" in columns else None)


def test_all_problems_come_at_once_with_a_spreadsheets_row_numbers(tmp_path):
    text = 'Title\n\nimage,patient,day,icu,notes\na,1,x,1,"two\nlines"\n\nC:\\films\\b.png,2,0,maybe,\n'
    message = refusal(tmp_path / "m.csv", text, target="icu", check_files=True)
    assert "has 5 problems" in message
    for part in ("Did you mean 'patient'?", "row 4: day 'x'", "row 4: image 'a' not found", "row 6: icu 'maybe'"):
        assert part in message


def test_thousands_of_problems_are_counted_and_hide_no_other_kind(tmp_path):
    text = "image,patient_id,day,side\n" + "".join(f"{n},{n},x,L\n" for n in range(5000)) + "z,z,0,up\n"
    message = refusal(tmp_path / "m.csv", text)
    assert "5,001 problems" in message
    assert "row 5002: side 'up'" in message
    assert len(message.splitlines()) < 30


def test_date_order_comes_from_the_option_or_another_column(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("image,patient_id,date\na,1,03/04/2021\n")
    assert read_manifest(path, date_order="mdy", check_files=False).understood["date"][0] == "2021-03-04"
    path.write_text("image,patient_id,date,icu_date\na,1,03/04/2021,25/04/2021\n")
    assert read_manifest(path, check_files=False).understood["date"][0] == "2021-04-03"
    assert "doesn't fit --date_order mdy" in refusal(path, target="icu", require_target=False, date_order="mdy")
    assert "expected dmy or mdy" in refusal(path, date_order="ymd")


def test_a_mistyped_or_two_way_mapping_is_refused(tmp_path):
    path, text = tmp_path / "m.csv", "image,patient_id,subject,day,visit\na,1,2,0,0\n"
    assert "Did you mean 'subject'?" in refusal(path, text, columns="subjct=patient_id")
    assert "either way" in refusal(path, text, columns="day=visit")
    assert "expected pairs" in refusal(path, text, columns="subject")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "empty"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0", "password-protected"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
        (None, "no such file"),
    ],
)
def test_a_file_that_is_no_table_is_refused(tmp_path, content, expected):
    assert expected in refusal(tmp_path / "m.xlsx", content)


def save(path, *sheets):
    book = openpyxl.Workbook()
    for n, rows in enumerate(sheets):
        sheet = book.create_sheet() if n else book.active
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_what_a_workbook_can_hide_is_refused(tmp_path):
    path, header = tmp_path / "m.xlsx", ["image", "patient_id", "date"]
    assert "each hold a manifest" in refusal(save(path, [header, ["a", 1]], [header, ["b", 2]]))
    assert "row 2: date '=TODAY()'" in refusal(save(path, [header, ["a", 1, "=TODAY()"]]))
    swapped = [["a", 1, datetime.date(2021, 3, 4)], ["b", 1, datetime.date(2021, 9, 4)], ["c", 1, "25/04/2021"]]
    assert "swapped day and month" in refusal(save(path, [header, *swapped]))


def test_the_visit_limit_counts_distinct_times(tmp_path):
    path = tmp_path / "m.csv"
    text = "image,patient_id,day\nz,1,0\n" + "".join(f"{n},1,{n}\n" for n in range(MAX_VISITS))
    path.write_text(text)
    assert len(read_manifest(path, check_files=False).rows) == MAX_VISITS + 1
    assert "513 visits, and the limit is 512" in refusal(path, text + "y,1,-1\n")


def test_one_row_past_the_limit_is_refused(tmp_path):
    assert "more than 1,000,000 rows" in refusal(tmp_path / "m.csv", "image,patient_id\n" + "a,1\n" * (MAX_ROWS + 1))


def test_the_row_limit_leaves_out_titles_and_empty_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    (tmp_path / "m.csv").write_text("Title\nimage,patient_id\na,1\n,\nb,1\n,\n")
    assert len(read_manifest(tmp_path / "m.csv", check_files=False).rows) == 2


@pytest.mark.parametrize(
    ("start", "piece", "times", "end", "expected"),
    [
        (b"", b"<row><c><v>1</v></c></row>", MAX_ROWS, b"", "1,000,000 rows"),
        (b"", b"<row/>", 2 * MAX_ROWS, b"", "counting empty ones"),
        (b"<row>", b"<c/>", MAX_ROWS, b"</row>", "cells in a row"),
        (b"<row><c><v>", b"1", 3 * 2**20, b"</v></c></row>", "bytes in a cell"),
    ],
    ids=["rows", "empty rows", "one long row", "one long cell"],
)
def test_a_small_workbook_that_unzips_to_a_huge_one_is_refused(tmp_path, start, piece, times, end, expected):
    small = save(tmp_path / "small.xlsx", [["image", "patient_id"], ["a", 1]])
    with zipfile.ZipFile(small) as source, zipfile.ZipFile(tmp_path / "m.xlsx", "w", zipfile.ZIP_DEFLATED) as bomb:
        for name in source.namelist():
            filling = start + piece * times + end + b"</sheetData>"
            bomb.writestr(name, source.read(name).replace(b"</sheetData>", filling))
    assert expected in refusal(tmp_path / "m.xlsx")


NAMES = ["image", "patient_id", "date", "day", "month", "visit", "icu", "icu_day", "icu_date", "side", "box", "mask"]
CELLS = ["", "", "0", "1", "a", "L", "1,250", "2021-01-01", "03/04/2021", "1 2 3 4", '"', "1e999", "May", "train"]


@settings(max_examples=120)
@given(
    header=st.lists(st.sampled_from([*NAMES, "split", "age", "exclude", ""]), max_size=5),
    start=st.sampled_from([["image", "patient_id"], ["image"], []]),
    rows=st.lists(st.lists(st.sampled_from(CELLS) | st.text(max_size=4), max_size=7), max_size=4),
    strict=st.booleans(),
)
def test_any_table_is_read_or_refused_and_never_crashes(tmp_path_factory, header, start, rows, strict):
    path = tmp_path_factory.mktemp("any") / "m.csv"
    path.write_text("\n".join(map(";".join, [start + header, *rows])), encoding="utf-8")
    with contextlib.suppress(InputError):
        manifest = read_manifest(
            path, target="icu", require_target=strict, require_patient_id=strict, check_files=strict
        )
        assert len(manifest.rows) == len(manifest.understood) > 0

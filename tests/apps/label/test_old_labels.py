"""Labels that the first release saved open whole. These tests stay for good, and need no MONAI Label."""

import json
import shutil

import pytest
from knee_studies import KNEE_BUNDLE
from stored.format_1_files import FORMAT_1

from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.utils.errors import InputError


@pytest.fixture
def studies(tmp_path):
    return shutil.copytree(FORMAT_1.with_name("format_1_grades"), tmp_path / "studies")


def opened(studies):
    return ReadingRoom(KNEE_BUNDLE, studies, studies / ".monai_temporal" / "kl_grade", "cpu")


def grades(room):
    return {image: {side: one.grade for side, one in own.items()} for image, own in room.verdicts().items()}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_grade_earlier_value_and_file_comes_over_once(studies):
    old_folder = studies / ".monai_temporal/kl_grade/labels"
    before = contents(old_folder)
    opened(studies)
    room = opened(studies)
    assert grades(room) == {"away.png": {"": 4}, "both.png": {"R": 2, "L": 3}, "export/IM0001": {"": 1}}
    new = {(record.image, record.tag): record for record in room.archive.labels.all()}
    old = [json.loads(text) for path, text in before.items() if path.parent == old_folder]
    assert len(new) == len(old) == 4
    for record in old:
        migrated = new[record["image"], record["tag"]]
        for name in ("grades", "info", "file", "earlier"):
            assert getattr(migrated, name) == record[name]
        assert (room.archive.labels.files / migrated.file).is_file()
    assert contents(old_folder) == before


def test_a_new_grade_is_not_undone_by_the_old_one(studies):
    room = opened(studies)
    room.save(room.archive.studies.film("both.png"), "", {"L": 0})
    assert grades(opened(studies))["both.png"] == {"R": 2, "L": 0}


def test_the_grade_of_an_absent_film_waits_for_it(studies, tmp_path):
    shutil.move(studies / "away.png", tmp_path)
    room = opened(studies)
    assert "kept for 1 film" in room.archive.warnings()[0]
    shutil.move(tmp_path / "away.png", studies)
    room.archive.refresh()
    assert grades(room)["away.png"] == {"": 4}


def test_grades_that_the_first_release_lost_behind_its_export_come_back(studies):
    (studies / "manifest.csv").write_text(f"image,side\n{studies}/both.png,R\n{studies}/both.png,L\n")
    assert grades(opened(studies)) == {"both.png": {"R": 2, "L": 3}}


@pytest.mark.parametrize(("text", "cause"), [('{"format_version": 4}', "format version 4"), ("{", "is damaged")])
def test_a_later_format_or_a_damaged_record_is_refused_by_name(studies, text, cause):
    opened(studies)
    next((studies / ".monai_temporal/kl_grade/readings").iterdir()).write_text(text)
    with pytest.raises(InputError, match=cause):
        opened(studies)

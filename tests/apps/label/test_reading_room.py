"""Grades stay with their films, and the export is a table for training. None of this needs MONAI Label."""

import shutil

import pandas as pd
import pytest
from knee_studies import CHEST_BUNDLE, KNEE_BUNDLE, write_dicom_knee, write_knee
from running import KNEE, QUICK
from stored.format_1_files import FORMAT_1

import monai_temporal as mt
from monai_temporal.apps.label.agreement import agreement
from monai_temporal.apps.label.film_view import FilmView
from monai_temporal.apps.label.reading_room import ReadingRoom
from monai_temporal.apps.label.saved_labels import SETTLED
from monai_temporal.apps.label.worklist import Selection, Worklist
from monai_temporal.data import Phantom
from monai_temporal.data.tables import read_manifest, write_table
from monai_temporal.utils.errors import InputError


def opened(studies, bundle=KNEE_BUNDLE):
    folder = studies if studies.is_dir() else studies.parent
    return ReadingRoom(bundle, studies, folder / ".monai_temporal" / "target", "cpu")


def grade(room, image, *answers, reader="Ada", **options):
    film = room.archive.studies.film(image)
    room.save(film, reader, dict(zip(room.sides(film), answers, strict=False)), **options)


def labels(room):
    return {image: [one.grade for one in by_side.values()] for image, by_side in room.verdicts().items()}


def as_training_reads(room, path):
    write_table(room.export(), path)
    return read_manifest(path, target=room.scale.target, question=room.scale.task.question, sided=room.is_sided).rows


def listed(room, show):
    return [film.id for film in Worklist(room, Selection(reader="Ada", show=show, order="patient")).films()]


@pytest.fixture
def folder(tmp_path):
    write_knee(tmp_path / "films/a.png", 0)
    write_knee(tmp_path / "films/sub/a.png", 1)
    write_knee(tmp_path / "films/both.png", 9, framing="bilateral")
    return tmp_path / "films"


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_grades_outlast_an_export_as_the_manifest_and_a_move(folder, tmp_path, move):
    room = opened(folder)
    grade(room, "sub/a.png", 4)
    grade(room, "both.png", 2, 3)
    write_table(room.export(), folder / "manifest.csv")
    move(folder, tmp_path / "moved")
    room = opened(tmp_path / "moved")
    assert labels(room) == {"both.png": [2, 3], "sub/a.png": [4]}
    assert room.verdicts()["both.png"]["L"].of("Ada").grade == 3
    assert room.export()["image"].str.startswith(str(tmp_path / "moved")).all()
    grade(room, "sub/a.png", 1)
    assert labels(room)["sub/a.png"] == [1]
    assert not agreement(room), "a reader isn't compared with an export of their own grades"


def test_a_withdrawn_grade_does_not_live_on_in_an_export_that_became_the_manifest(folder):
    room = opened(folder)
    grade(room, "a.png", 4, reader="Dr. Ada")
    grade(room, "sub/a.png", 1, reader="Dr. Ada")
    write_table(room.export(), folder / "manifest.csv")
    room = opened(folder)
    room.amend(room.archive.studies.film("a.png"), "Dr. Ada", grades={})
    assert "a.png" in listed(room, "ungraded")
    export = room.export().set_index("image").filter(regex="kl_grade|graded_by|reader")
    assert export.loc[str(folder / "a.png")].tolist() == ["", "", ""]
    assert export.loc[str(folder / "sub/a.png")].tolist() == ["1", "Dr. Ada", "1"]


def test_a_new_film_of_a_test_patient_is_exported_in_the_test_split(folder, tmp_path):
    (folder / "manifest.csv").write_text("image,patient_id,date,split\na.png,003,2019-01-02,test\n")
    room = opened(folder)
    write_dicom_knee(folder / "new/IM1", 3)
    write_dicom_knee(folder / "new/IM2", 4)
    room.archive.refresh()
    grade(room, "new/IM1", 2)
    assert as_training_reads(room, tmp_path / "export.csv")["split"].tolist()[:2] == ["test", "test"]


def test_a_grade_follows_the_content_and_not_the_name_or_the_listing(folder):
    grade(opened(folder), "a.png", 4)
    (folder / "a.png").rename(folder / "renamed.png")
    write_knee(folder / "a.png", 5)
    (folder / "table.csv").write_text("image,patient_id,side\nrenamed.png,P,R\na.png,Q,R\n")
    room = opened(folder / "table.csv")
    assert labels(room) == {"renamed.png": [4]}
    assert room.export()[["side", "kl_grade"]].to_numpy().tolist() == [["R", "4"], ["R", ""]]
    (folder / "renamed.png").unlink()
    room.archive.refresh()
    assert room.archive.warnings() == ["Grades are kept for 1 film that can't be found among the studies."]


def test_knees_that_were_listed_one_at_a_time_keep_their_grades_in_the_folder(folder):
    def grade_alone(side, answer):
        (folder / "table.csv").write_text(f"image,side\nboth.png,{side}\n")
        grade(opened(folder / "table.csv"), "both.png", answer)

    grade_alone("R", 2)
    room = opened(folder)
    assert FilmView(room, "Ada", blind=True).present("both.png")["hidden"]
    assert "both.png" in listed(room, "to_read")
    grade_alone("L", 3)
    assert labels(opened(folder)) == {"both.png": [2, 3]}


def test_a_label_with_no_side_is_shown_as_that_of_neither_knee_and_stays_in_sight(folder):
    (folder / "table.csv").write_text("image,kl_grade\nboth.png,1\n")
    room = opened(folder / "table.csv")
    view = FilmView(room, "Ada", blind=False)
    assert not any(part["others"] for part in view.present("both.png")["parts"])
    assert listed(room, "ungraded") == ["both.png"]
    grade(room, "both.png", 2, 3)
    assert [one["text"] for one in view.present("both.png")["without_side"]] == ["KL 1"]
    assert room.export()["original_kl_grade"].tolist() == ["1", "1"]


def test_a_manifests_labels_and_other_columns_are_kept(folder, tmp_path):
    table = "image,patient_id,kl_grade,remark,view\na.png,P,2,=1+1,\nsub/a.png,Q,3,<b>,\nboth.png,R,1,,lateral\n"
    (folder / "manifest.csv").write_text(table)
    room = opened(folder)
    assert labels(room) == {"a.png": [2], "sub/a.png": [3]}
    grade(room, "a.png", 0, reader="=Ada")
    assert as_training_reads(room, tmp_path / "export.csv")["label"].tolist() == [0, 3, 1]
    export = pd.read_csv(tmp_path / "export.csv", dtype=str).fillna("")
    assert export["original_kl_grade"].tolist() == ["2", "", ""]
    assert export["remark"].tolist() == ["'=1+1", "<b>", ""]
    assert export["graded_by"][0] == "'=Ada"


def test_labels_that_cant_be_read_are_named_and_kept(folder):
    (folder / "table.csv").write_text("image,patient_id,kl_grade\na.png,P,bad\nsub/a.png,Q,3\n")
    room = opened(folder / "table.csv")
    assert "kl_grade can't be read" in room.archive.warnings()[0]
    assert room.export()["kl_grade"].tolist() == ["bad", "3"]


def test_a_manifest_is_followed_and_films_that_come_later_are_offered(folder):
    (folder / "manifest.csv").write_text("image,patient_id,day\na.png,P,0\n")
    room = opened(folder)
    assert room.archive.studies.ids == ["a.png"]
    write_dicom_knee(folder / "new/IM1", 3)
    room.archive.refresh()
    assert room.archive.studies.ids == opened(folder).archive.studies.ids == ["a.png", "new/IM1"]
    assert room.archive.studies.film("new/IM1").patient_id == "003"
    (folder / "manifest.csv").write_text("patient_id\n")
    room.archive.refresh()
    assert len(room.archive.studies.ids) == 2
    assert any("can't be listed again" in warning for warning in room.archive.warnings())


def test_a_disagreement_has_no_label_until_it_is_settled_and_a_changed_grade_reopens_it(folder):
    room = opened(folder)
    grade(room, "both.png", 2, 3)
    grade(room, "both.png", 2, 1, reader="Ben")
    assert listed(room, "disagreeing") == ["both.png"]
    columns = ["side", "kl_grade", "reader: Ada", "reader: Ben"]
    assert room.export().query("side != ''")[columns].to_numpy().tolist() == [["R", "2", "2", "2"], ["L", "", "3", "1"]]
    room.save(room.archive.studies.film("both.png"), "Cy", {"L": 2}, tag=SETTLED)
    grade(room, "both.png", 2, 3, reader="ada ")
    assert labels(opened(folder)) == {"both.png": [2, 2]}
    assert not listed(room, "disagreeing")
    grade(room, "both.png", 2, 4)
    assert listed(room, "disagreeing") == ["both.png"]


def test_a_save_that_arrives_late_does_not_replace_the_one_that_followed_it(folder):
    room = opened(folder)
    grade(room, "a.png", 3, page="first", number=2)
    with pytest.raises(InputError, match="later than"):
        grade(room, "a.png", 1, page="first", number=1)
    grade(room, "sub/a.png", 0, page="second", number=1)
    assert labels(room) == {"a.png": [3], "sub/a.png": [0]}


def test_blind_mode_gives_away_no_earlier_film_and_no_disagreement(chest_run, tmp_path):
    room = opened(Phantom(patients=1, visits=(2, 2), size=96).write(tmp_path), chest_run / "bundle")
    first, second = room.archive.studies.ids
    grade(room, second, 1)
    grade(room, first, 0, reader="Ben")
    view = FilmView(room, "Ada", blind=True)
    assert "history_visits" not in view.course(second)[-1]["parts"][0]["prediction"]
    entry = Worklist(room, Selection(reader="Ada", blind=True)).entry(room.archive.studies.film(first))
    assert "disagreeing" not in entry["filters"]
    grade(room, first, 1)
    assert view.course(second)[-1]["parts"][0]["prediction"]["history_visits"] == 2


def test_a_grade_that_follows_a_withdrawn_one_is_not_recorded_as_blind(folder):
    room = opened(folder)
    film = room.archive.studies.film("a.png")
    assert room.save(film, "Ada", {"": 1}, blind=True).blind == {"": True}
    room.amend(film, "Ada", grades={})
    assert room.save(film, "Ada", {"": 2}, blind=True).blind == {"": False}


def test_two_servers_on_one_folder_see_each_others_readers(folder):
    first = opened(folder)
    second = opened(folder)
    grade(first, "a.png", 1)
    grade(second, "a.png", 2, reader="Ben")
    first.archive.refresh()
    assert [one.grade for one in first.verdicts()["a.png"][""].readings] == [1, 2]


def test_agreement_is_the_weighted_kappa_of_the_shared_grades(folder):
    shutil.copyfile(folder / "a.png", folder / "copy.png")
    room = opened(folder)
    for reader, (first, second, right, left) in {"Ada": (0, 2, 4, 4), "Ben": (0, 3, 4, None)}.items():
        grade(room, "a.png", first, reader=reader)
        grade(room, "sub/a.png", second, reader=reader)
        grade(room, "both.png", right, left, reader=reader)
    (pair,) = agreement(room)
    by_chance = sum((one - other) ** 2 for one in (0, 2, 4) for other in (0, 3, 4)) / 9
    assert (pair["readers"], pair["count"], pair["same"]) == (["Ada", "Ben"], 3, pytest.approx(2 / 3))
    assert pair["figures"] == {"Quadratic kappa": pytest.approx(1 - (1 / 3) / by_chance)}


def test_an_ungradable_knee_is_excluded_from_training_and_can_be_graded_later(folder):
    room = opened(folder)
    grade(room, "both.png", None, 3)
    rows = as_training_reads(room, folder / "manifest.csv").query("side != ''")
    assert rows["exclude"].tolist() == [True, False]
    room = opened(folder)
    assert listed(room, "ungradable") == ["both.png"]
    grade(room, "both.png", 1)
    rows = as_training_reads(room, folder / "manifest.csv").query("side != ''")
    assert rows[["label", "exclude"]].to_numpy().tolist() == [[1, False], [3, False]]


def test_two_boxes_without_sides_are_two_knees(folder, tmp_path):
    (folder / "table.csv").write_text("image,patient_id,box\nboth.png,P,130 20 230 110\nboth.png,P,20 20 120 110\n")
    room = opened(folder / "table.csv")
    grade(room, "both.png", 1, 4)
    assert as_training_reads(room, tmp_path / "export.csv")[["side", "label"]].to_numpy().tolist() == [
        ["L", 4],
        ["R", 1],
    ]


def test_a_patient_with_one_label_never_gets_two_in_the_export(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "new_chests", tmp_path / "chests")
    table = pd.read_csv(folder / "manifest.csv").head(2).assign(ventilation=1, ventilation_day=9)
    table.to_csv(folder / "manifest.csv", index=False)
    first, second = table["image"]
    room = opened(folder, CHEST_BUNDLE)
    grade(room, first, 0)
    assert as_training_reads(room, tmp_path / "export.csv")["label"].tolist() == [0, 0]
    grade(room, second, 1)
    assert as_training_reads(room, tmp_path / "export.csv")["label"].isna().all()
    assert listed(room, "disagreeing") == [first, second]
    grade(room, second, 1, tag=SETTLED)
    assert as_training_reads(room, tmp_path / "export.csv")["label"].tolist() == [1, 1]


def test_a_film_that_is_excluded_or_broken_takes_no_grade(folder):
    (folder / "broken.png").write_bytes(b"\x89PNG")
    (folder / "table.csv").write_text("image,exclude\na.png,1\nbroken.png,\n")
    room = opened(folder / "table.csv")
    for image, cause in {"a.png": "exclude", "broken.png": "broken.png"}.items():
        with pytest.raises(InputError, match=cause):
            grade(room, image, 1)
    grade(room, "broken.png", None)
    assert listed(room, "ungradable") == ["broken.png"]


def test_a_film_is_done_without_the_knee_that_the_model_refuses(tmp_path):
    write_knee(tmp_path / "both.png", 0, implant="total", side="L", framing="bilateral", size=224)
    (tmp_path / "manifest.csv").write_text("image,side\nboth.png,R\nboth.png,L\n")
    room = opened(tmp_path, KNEE)
    grade(room, "both.png", 2)
    assert listed(room, "mine") == ["both.png"]


def test_a_name_that_is_not_utf_8_is_listed_and_graded(folder):
    write_knee(folder / "caf\udce9.png", 3)
    room = opened(folder)
    grade(room, "caf\\udce9.png", 2)
    assert labels(opened(folder)) == {"caf\\udce9.png": [2]}


def test_a_table_that_needed_options_exports_one_that_needs_none(tmp_path):
    (tmp_path / "films.csv").write_text("File,MRN,course\nP1-0000_0,1,tube\nP1-0001_0,2,home\nP1-0002_0,3,\n")
    options = {"columns": "File=image,MRN=patient_id,course=ventilation", "labels": "tube=1,home=0"}
    room = ReadingRoom(
        CHEST_BUNDLE, tmp_path / "films.csv", tmp_path / "w/t", image_root=FORMAT_1 / "new_chests/images", **options
    )
    grade(room, "P1-0002_0", 1)
    assert as_training_reads(room, tmp_path / "export.csv")["label"].tolist() == [1, 0, 1]


def test_the_ranking_outlasts_a_restart_and_a_move(folder, tmp_path):
    room = opened(folder)
    assert not room.ranking.known()
    room.ranking.catch_up()
    assert opened(folder).ranking.known() == room.ranking.known()
    assert len(room.ranking.known()) == 3
    moved = opened(folder.rename(tmp_path / "moved"))
    moved.grader.examine = None
    moved.ranking.catch_up()
    assert moved.ranking.known() == room.ranking.known()


def test_training_takes_the_export_of_pictures_dicom_files_and_films_of_both_knees(tmp_path):
    folder = tmp_path / "films"
    for patient in range(10):
        write_knee(folder / f"{patient}.png", 20 + patient)
        write_knee(folder / f"both{patient}.png", 40 + patient, framing="bilateral")
        write_dicom_knee(folder / f"{patient}/IM0", patient)
    write_dicom_knee(folder / "0/IM1", 0, 1)
    write_dicom_knee(folder / "0/undated", 0, 2, StudyDate="")
    write_dicom_knee(folder / "0/lateral", 0, 3, ViewPosition="LL")
    (folder / "broken.png").write_bytes(b"\x89PNG")
    room = opened(folder)
    for number, image in enumerate(sorted(set(room.archive.studies.ids) - {"broken.png"})):
        grade(room, image, number % 5, (number + 1) % 5)
    write_table(room.export(), tmp_path / "export.csv")
    run = mt.train(KNEE, tmp_path / "export.csv", tmp_path / "run", **QUICK, pretraining={"epochs": 0})
    scored = run.predictions.query("error == ''")
    saved = {
        (str(folder / image), side): one.grade for image, own in room.verdicts().items() for side, one in own.items()
    }
    assert len(scored) >= 40
    assert [saved[knee] for knee in zip(scored["image"], scored["side"], strict=True)] == scored["label"].tolist()

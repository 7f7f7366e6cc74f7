"""``monai-temporal check`` on tables and on folders as a PACS exports them."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
from monai.bundle import ConfigParser
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from monai_temporal.apps.check_kinds import KINDS
from monai_temporal.apps.cli import main
from monai_temporal.bundle.reader import Bundle
from monai_temporal.data.phantom import Phantom, draw_chest, draw_knee
from monai_temporal.data.tables import read_manifest
from monai_temporal.visualize.contact_sheet import BOX_COLOUR, LEFT_COLOUR, RIGHT_COLOUR

ANY_PICTURE = ["--preparation#film_check", "false", "--preparation#find_anatomy", "false"]


@pytest.fixture
def check(tmp_path, capsys):
    """Runs the command into tmp_path/out, and gives what it printed with single spaces."""

    def run(source, *words, output_dir=tmp_path / "out"):
        main(["check", str(source), "--output_dir", str(output_dir), *words])
        return " ".join("".join(capsys.readouterr()).split())

    return run


def table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def write_dicom(path, pixels=None, **tags):
    film = Dataset()
    film.update({"SOPClassUID": uid.ComputedRadiographyImageStorage, "SOPInstanceUID": "1.2.3", "Modality": "CR"})
    film.update({"PatientName": "Quixote^Alonso", "PatientBirthDate": "19470929"} | tags)
    film.file_meta = FileMetaDataset()
    film.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if pixels is not None:
        film.set_pixel_data(np.rint(pixels * 4095).astype("u2"), "MONOCHROME2", 12)
    path.parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, film, enforce_file_format=True)


def write_png(path, pixels):
    Image.fromarray(np.rint(pixels * 255).astype("u1")).save(path)


def columns_in(sheet, colour):
    return np.nonzero((np.asarray(Image.open(sheet)) == colour).all(axis=-1))[1]


@pytest.fixture
def export(tmp_path):
    root = tmp_path / "export"
    films = {"A/2/IM1": ("007", "20210403"), "A/1/IM1": ("007", "20210304"), "B/IM1": ("7", ""), "C/IM1": ("=1+1", "")}
    for number, (name, (patient, date)) in enumerate(films.items()):
        write_dicom(root / name, draw_chest(number).pixels, PatientID=patient, StudyDate=date)
    write_dicom(root / "D/IM1", draw_chest(2).pixels, PatientID="copy")
    write_dicom(root / "A/1/IM2", draw_chest(8).pixels, PatientID="007", ViewPosition="LL")
    write_dicom(root / "A/1/SR1", PatientID="007", Modality="SR")
    write_png(root / "stray.png", draw_chest(9).pixels)
    (root / "A/1/IM3").touch()
    (root / "README.TXT").write_text("Open the viewer")
    shutil.copy(Path(pydicom.__file__).parent / "data/test_files/dicomdirtests/DICOMDIR", root)
    return root


@pytest.fixture
def cohort(tmp_path):
    folder = tmp_path / "cohort"
    folder.mkdir()
    for number in range(3):
        write_png(folder / f"{number}.png", draw_chest(number).pixels)
    (folder / "manifest.csv").write_text(
        "Ward list\nName;Born;File;MRN;Date;Ventilation;ICU;ICU Date;Birth month;Notes\n"
        "Alonso Quixote;19470929;0.png;007;03/04/2021;Yes;yes;26/04/2021;9;ring Mr Quixote\n"
        "Alonso Quixote;19470929;1.png;007;25/04/2021;;yes;26/04/2021;9;\n"
        "Sancho Panza;19500101;2.png;7;;no;no;;1;\n"
    )
    return [folder / "manifest.csv", "--columns", "File=image,MRN=patient_id"]


def test_an_export_becomes_a_manifest_that_a_run_accepts(export, check, tmp_path):
    said = check(export, *ANY_PICTURE)
    written = table(tmp_path / "out/manifest.csv")
    assert written[["patient_id", "date", "age"]].to_numpy().tolist()[:3] == [
        ["007", "2021-03-04", "73"],
        ["007", "2021-04-03", "73"],
        ["7", "", ""],
    ]
    rows = read_manifest(tmp_path / "out/manifest.csv", target="ventilation").rows
    assert rows["patient_id"].tolist() == ["007", "007", "7", "=1+1", "copy"] and written["patient_id"][3] == "'=1+1"
    assert rows["image"][0] == str(export.resolve() / "A/1/IM1") and rows["label"].isna().all()
    for fact in (
        "Images 5",
        "Patients 4 (3 once",
        "Visits 2, and 3 undated",
        "Series 1",
        "Duplicates 1",
        "Set aside 4",
    ):
        assert fact in said
    found = table(tmp_path / "out/findings.csv").set_index("image")["detail"]
    causes = {"A/1/IM2": "lateral", "A/1/SR1": "report", "A/1/IM3": "empty", "stray.png": "no PatientID"}
    for name, cause in (causes | {"D/IM1": "same pixels as B/IM1"}).items():
        assert cause in found[name]
    assert len(found) == 5


def test_no_name_or_birth_date_reaches_an_output(export, cohort, check, tmp_path):
    for source in ([export], cohort):
        said = check(*source, *ANY_PICTURE)
        everything = said.encode() + b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir())
        assert not [text for text in (b"Quixote", b"Panza", b"19470929", b"1947-09") if text in everything]


def test_a_table_is_written_in_standard_form_with_every_possible_target(cohort, check, tmp_path):
    said = check(*cohort, "--table_only")
    written = table(tmp_path / "out/manifest.csv")
    assert list(written) == ["image", "patient_id", "date", "ventilation", "ICU", "ICU Date"]
    assert written.iloc[0, 1:].tolist() == ["007", "2021-04-03", "1", "1", "2021-04-26"]
    assert "ventilation, in patients: 1 no, 1 yes" in said and "'Name', 'Born', 'Birth month', 'Notes'" in said
    rows = read_manifest(tmp_path / "out/manifest.csv", target="icu").rows
    assert (rows["event_time"] - rows["time"]).tolist()[:2] == [23, 1]
    check(tmp_path / "out/manifest.csv", "--table_only", output_dir=tmp_path / "again")
    assert table(tmp_path / "again/manifest.csv").equals(written)


def test_the_order_of_the_columns_makes_no_difference(cohort, check, tmp_path):
    check(*cohort, "--table_only")
    written = table(tmp_path / "out/manifest.csv")
    written.iloc[:, ::-1].to_csv(tmp_path / "reversed.csv", index=False)
    check(tmp_path / "reversed.csv", "--table_only")
    assert table(tmp_path / "out/manifest.csv").equals(written)


def test_films_from_the_event_on_only_teach_and_a_small_cohort_is_foretold(cohort, check):
    cohort[0].write_text(cohort[0].read_text().replace("26/04/2021", "01/04/2021"))
    said = check(*cohort, "--target", "icu", *ANY_PICTURE)
    assert "icu, in patients: 1 no, 1 yes Can be scored 1 no, 0 yes" in said
    assert "2 taken on or after the day of the event" in said and "A run would refuse this cohort" in said


def test_all_of_a_tables_problems_are_listed_and_nothing_is_written(cohort, check, tmp_path):
    cohort[0].write_text(cohort[0].read_text().replace("2.png", "9.png").replace("Yes", "perhaps"))
    with pytest.raises(SystemExit, match=r"(?s)2 problems.*row 5: image '9.png'.*row 3: ventilation 'perhaps'"):
        check(*cohort)
    assert not (tmp_path / "out").exists()


def test_nothing_of_the_users_is_overwritten(cohort, check, tmp_path):
    folder, before = cohort[0].parent, cohort[0].read_bytes()
    with pytest.raises(SystemExit, match="is the input"):
        check(*cohort, "--table_only", output_dir=folder)
    with pytest.raises(SystemExit, match="not written by check"):
        check(folder, "--table_only", output_dir=folder)
    assert cohort[0].read_bytes() == before
    check(folder, "--table_only")
    check(*cohort, "--table_only")
    written = tmp_path / "out/manifest.csv"
    written.write_text(edited := written.read_text().replace("007", "008"))
    with pytest.raises(SystemExit, match="was edited"):
        check(*cohort, "--table_only")
    assert written.read_text() == edited


def test_its_own_sheet_is_no_film_and_no_id_is_invented(cohort, check):
    folder = cohort[0].parent
    for _ in range(2):
        said = check(folder, *ANY_PICTURE, output_dir=folder / "checked")
    assert "Images 3" in said and "3 rows have no patient_id" in said
    assert table(folder / "checked/manifest.csv")["patient_id"].tolist() == [""] * 3


def test_a_folder_with_no_usable_film_is_an_error_with_the_causes(check, tmp_path):
    write_dicom(tmp_path / "scans/IM1", draw_chest(0).pixels, Modality="CT")
    with pytest.raises(SystemExit, match=r"(?s)none of the images.*a CT image"):
        check(tmp_path / "scans")


def test_the_sheet_shows_each_lung_on_its_side_and_the_zones(check, tmp_path):
    said = check(Phantom(patients=1, visits=(1, 1)).write(tmp_path / "phantom"), *ANY_PICTURE)
    assert "Lung masks 1 supplied" in said
    right, left, zones = (
        columns_in(tmp_path / "out/contact_sheet.png", c) for c in (RIGHT_COLOUR, LEFT_COLOUR, BOX_COLOUR)
    )
    assert right.max() < left.min()
    assert (zones.min(), zones.max()) == pytest.approx((right.min(), left.max()), abs=3)


def test_the_sheet_shows_a_supplied_box_where_it_is(check, tmp_path):
    write_png(tmp_path / "knee.png", draw_knee(0, size=200).pixels)
    (tmp_path / "knees.csv").write_text("image,patient_id,side,box,kl_grade\nknee.png,A,L,0 50 80 130,2.0\n")
    said = check(tmp_path / "knees.csv", *ANY_PICTURE)
    assert "Anatomy knee" in said and "1 of grade 2" in said and "Joint boxes 1 supplied" in said
    assert np.ptp(columns_in(tmp_path / "out/contact_sheet.png", BOX_COLOUR)) == pytest.approx(80, abs=2)


def test_real_knees_are_recognised_among_chests_and_a_bilateral_film_gets_two_rows(shared, check, tmp_path):
    films = (
        sorted(shared.glob("data/knee_india/bilateral/0/*"))[:2] + sorted(shared.glob("data/knee_india/single/0/*"))[:2]
    )
    for number, film in enumerate(films + sorted(shared.glob("data/covid_hannover/images/*"))[:2]):
        pixels = np.asarray(Image.open(film).convert("L")) / 255
        write_dicom(tmp_path / f"export/{number}", pixels, PatientID=str(number), Laterality="L" * (number == 2))
    said = check(tmp_path / "export")
    assert "Anatomy knee (from the films)" in said and "Set aside 2" in said
    written = table(tmp_path / "out/manifest.csv")
    assert (written["patient_id"] + written["side"]).tolist() == ["0L", "0R", "1L", "1R", "2L", "3"]


@pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
def test_a_table_is_read_as_the_shipped_bundle_reads_it(kind):
    bundle = Bundle.open(kind.bundle)
    assert kind.anatomy == bundle.anatomy.name == bundle.anatomy.film_kind
    assert (kind.level == "patient") == bundle.anatomy.per_patient
    assert kind.sided == bundle.anatomy.sided
    config = ConfigParser.load_config_file(bundle.configs / "pipeline.yaml")
    assert kind.task == config["task"]
    assert kind.target == config["target"]


def test_checking_only_the_table_does_not_wait_for_monai(cohort, tmp_path):
    script = "import sys; from monai_temporal.apps.cli import main; main(); sys.exit('monai' in sys.modules)"
    words = ["check", *cohort, "--table_only", "--output_dir", tmp_path / "out"]
    subprocess.run([sys.executable, "-c", script, *words], check=True)


def test_a_large_films_pixels_are_recognised_in_a_format_that_is_reduced_in_another_way(check, tmp_path):
    films = tmp_path / "films"
    for number in range(2):
        pixels = np.asarray(Image.fromarray(draw_chest(number).pixels.astype("f4")).resize((900, 900))).clip(0, 1)
        write_dicom(films / f"{number}.dcm", pixels, PatientID=str(number))
    compressed = pydicom.dcmread(films / "0.dcm")
    compressed.compress(uid.JPEG2000Lossless)
    compressed.save_as(films / "copy.dcm")
    check(films)
    assert table(tmp_path / "out/findings.csv")["detail"].str.count("same pixels as").sum() == 1

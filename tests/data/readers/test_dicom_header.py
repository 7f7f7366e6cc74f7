"""What leaves a DICOM header, and what never does."""

import logging
import traceback
import warnings

import pydicom
import pytest
from radiograph_variants import image, levels, picture, save

from monai_temporal.data.readers import Header, read_header, read_radiograph, refused_view
from monai_temporal.utils.errors import UnusableImageError

BYTES = levels(picture(20, 16), 255, "u1")


def written(tmp_path, **tags):
    with warnings.catch_warnings(action="ignore"):
        save(image(BYTES, 8, **tags), tmp_path / "film")
    return tmp_path / "film"


@pytest.mark.parametrize(
    ("tags", "field", "expected"),
    [
        ({"PatientID": "007"}, "patient_id", "007"),
        ({"PatientID": "Ünal-ş", "SpecificCharacterSet": "ISO_IR 192"}, "patient_id", "Ünal-ş"),
        ({"PatientID": ""}, "patient_id", ""),
        ({"StudyDate": "2020.01.02"}, "date", "2020-01-02"),
        ({"StudyDate": "", "AcquisitionDate": "20210304"}, "date", "2021-03-04"),
        ({"StudyDate": "19000101"}, "date", ""),
        ({"StudyDate": "20201350"}, "date", ""),
        ({"Laterality": "R"}, "side", "R"),
        ({"ImageLaterality": "L", "Laterality": "R"}, "side", "L"),
        ({"ImageLaterality": "B"}, "side", ""),
        ({"ViewPosition": "AP SUPINE"}, "view", "AP"),
        ({"ViewPosition": "LAT"}, "view", "LATERAL"),
        ({"PatientAge": "018M"}, "age", 1.5),
        ({"PatientAge": "000Y", "PatientBirthDate": "19600103"}, "age", 59),
        ({}, "age", None),
    ],
)
def test_header_fields_are_normalised(tmp_path, tags, field, expected):
    assert getattr(read_header(written(tmp_path, **tags)), field) == expected


def test_a_header_is_read_without_its_pixels_and_is_empty_without_a_file(tmp_path):
    path = written(tmp_path)
    path.write_bytes(path.read_bytes()[:-200])
    assert read_header(path) == Header("P001", "2020-01-02", view="PA", sex="F")
    assert read_header(tmp_path / "absent") == Header()


@pytest.mark.parametrize(
    "view", ["LL", "rl", "L", "Lateral", "LAT", "left_lateral", "XTABLE LATERAL", "latéral", "\uff2c\uff2c"]
)
def test_laterals_are_recognised(view):
    assert refused_view(view) == "a lateral view"


@pytest.mark.parametrize(
    "view", ["", "PA", "AP Supine", "bilateral", "L knee", "LLD", "lateral decubitus", "PA/LAT", "unknown", "plateau"]
)
def test_other_views_are_not_lateral(view):
    assert refused_view(view) != "a lateral view"


@pytest.mark.parametrize(
    "keyword",
    ["SpecificCharacterSet", "PhotometricInterpretation", "ViewPosition", "Modality", "Laterality", "PatientSex",
     "StudyDate", "PatientAge", "VOILUTFunction", "WindowCenter", "NumberOfFrames", "SOPClassUID"],
)  # fmt: skip
def test_header_text_reaches_no_result_error_warning_or_log(tmp_path, keyword, caplog, capfd, recwarn):
    placeholder = "ISO_IR 100" if keyword == "SpecificCharacterSet" else "1234567890"
    path = written(tmp_path, **{keyword: placeholder}, PatientBirthDate="19551105")
    path.write_bytes(path.read_bytes().replace(placeholder.encode(), b"DOE^JANE  "))
    caplog.clear()
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "pydicom")
    try:
        result = repr(read_radiograph(path))
    except UnusableImageError as error:
        assert error.__context__ is None
        result = "".join(traceback.format_exception(error))
    seen = f"{result} {read_header(path)} {caplog.text} {capfd.readouterr()} {[str(w.message) for w in recwarn]}"
    assert "JANE" not in seen.upper() and "19551105" not in seen and "1955-11-05" not in seen


def test_warnings_outside_the_reader_are_left_alone(tmp_path):
    path = written(tmp_path, SpecificCharacterSet="ISO_IR 100")
    path.write_bytes(path.read_bytes().replace(b"ISO_IR 100", b"DOE^JANE  "))
    with pytest.warns(UserWarning, match="JANE"):
        read_radiograph(path)
        pydicom.dcmread(path)

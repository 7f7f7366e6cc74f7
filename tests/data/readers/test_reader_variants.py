"""One picture, stored in every way, reads as that picture."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from radiograph_variants import SPACING, picture, write_variants

from monai_temporal.data.readers import Header, ReadOptions, read_header, read_radiograph, scan_folder
from monai_temporal.utils.errors import InputError, UnusableImageError

P = picture()
CAUSES = {
    "empty": "empty",
    "text": "known format",
    "truncated": "cut short",
    "structured": "structured report",
    "multi": "frames",
    "volume": "volume",
    "constant": "blank",
    "nan": "NaN",
    "view": "lateral",
}


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    write_variants(P, folder)
    return folder


def resized(pixels, side):
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BILINEAR))


def test_every_valid_form_gives_the_picture(variants):
    films = {path.name: read_radiograph(path).pixels for path in (variants / "same").iterdir()}
    assert len(films) == 57
    for name, pixels in films.items():
        assert (pixels.shape, pixels.dtype) == (P.shape, np.float32), name
        assert pixels.flags.writeable and 0 <= pixels.min() < pixels.max() <= 1, name
        assert np.corrcoef(pixels.ravel(), P.ravel())[0, 1] > 0.999, name
        assert np.abs(pixels - P).mean() < 0.015, name


def test_a_reduced_picture_looks_the_same_after_resizing(variants):
    for path in (variants / "same").iterdir():
        full, small = read_radiograph(path), read_radiograph(path, min_size=30)
        assert 30 <= min(small.pixels.shape) < 60, path.name
        assert small.source_shape == full.source_shape, path.name
        assert np.abs(resized(small.pixels, 24) - resized(full.pixels, 24)).mean() < 0.004, path.name


def test_spacing_and_source_shape_describe_the_squared_and_the_stored_picture(variants):
    film = read_radiograph(variants / "same/dcm_non_square_pixels.dcm")
    assert (film.source_shape, film.spacing, film.view) == ((300, 122), SPACING, "PA")
    assert read_radiograph(variants / "same/dcm_jpeg2000.dcm", min_size=61).spacing == pytest.approx(2 * SPACING)
    assert read_radiograph(variants / "same/nifti_itk_2d.nii.gz").spacing == pytest.approx(SPACING)
    turned = read_radiograph(variants / "same/jpeg_exif_rotated.jpg")
    assert (turned.source_shape, turned.spacing) == (P.shape, None)


def test_every_bad_file_is_refused_in_one_line_with_its_cause(variants, capfd):
    paths = list((variants / "bad").iterdir())
    assert len(paths) == 20
    for path in paths:
        with pytest.raises(UnusableImageError) as error:
            read_radiograph(path)
        assert CAUSES[path.name.split(".")[0].split("_")[0]] in error.value.cause, path.name
        assert str(path) in str(error.value) and "\n" not in str(error.value)
    assert capfd.readouterr() == ("", "")


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {"absent.png": "no such file", "a\0b": "no such file", "": "folder", "pipe": "device"}.items():
        with pytest.raises(UnusableImageError, match=cause):
            read_radiograph(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("dcm_mono2_shape_inverse.dcm", {}, P),
        ("dcm_mono2_shape_inverse.dcm", {"polarity": "bone_high"}, 1 - P),
        ("dcm_mirrored.dcm", {}, P),
        ("dcm_mirrored.dcm", {"orientation": "stored"}, P[:, ::-1]),
        ("nifti_dcm2niix_mono1.nii", {"polarity": "bone_low"}, P),
        ("nifti_rows_first.nii.gz", {"nifti_layout": "rows_first"}, P),
        ("nifti_rows_first.nii.gz", {"nifti_layout": "columns_first"}, P.T),
    ],
)
def test_options_settle_ambiguous_files(variants, name, options, expected):
    film = read_radiograph(variants / "ambiguous" / name, options=ReadOptions(**options))
    np.testing.assert_allclose(film.pixels, expected, atol=1e-3)


def test_a_mistyped_option_is_refused_with_the_nearest_value():
    with pytest.raises(InputError, match=r"--reader#nifti_layout .* Did you mean rows_first"):
        ReadOptions(nifti_layout="row_first")


def test_threads_read_what_one_thread_reads(variants):
    paths = sorted((variants / "same").glob("*jpeg*")) * 6
    with ThreadPoolExecutor(3) as pool:
        for path, film in zip(paths, pool.map(read_radiograph, paths), strict=True):
            np.testing.assert_array_equal(film.pixels, read_radiograph(path).pixels)


def test_a_scan_lists_good_and_bad_files_alike(variants):
    assert scan_folder(variants) == sorted(variants.glob("*/*"))


def test_headers_are_read_in_every_transfer_syntax(variants):
    for path in (variants / "same").iterdir():
        header = read_header(path)
        if path.name.startswith("dcm"):
            assert (header.patient_id, header.date, header.sex) == ("P001", "2020-01-02", "F"), path.name
        else:
            assert header == Header()


def test_the_transforms_give_a_channel_first_tensor(variants):
    from monai_temporal.transforms.load import LoadRadiograph, LoadRadiographd

    path = variants / "same/dcm_mono1.dcm"
    tensor = LoadRadiograph()(str(path))
    assert type(tensor) is torch.Tensor
    torch.testing.assert_close(tensor, torch.tensor(P[None], dtype=torch.float32), atol=1e-3, rtol=0)
    row = {"image": path, "label": 1}
    loaded = LoadRadiographd(["image", "absent"], min_size=61, allow_missing_keys=True)(row)
    assert (loaded["image"].shape, loaded["label"], row["image"]) == ((1, 75, 61), 1, path)


def test_the_readers_import_neither_monai_nor_torch():
    code = "import sys, monai_temporal.data.readers; sys.exit(bool({'monai', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_real_monochrome1_film_has_dark_lungs(shared):
    path = shared / "data/chest_dicom/RG1_J2KI.dcm"
    full, small = read_radiograph(path), read_radiograph(path, min_size=224)
    assert (full.pixels.shape, full.spacing, full.view) == ((1955, 1841), None, "PA")
    lung, mediastinum = full.pixels[600:900, 400:600], full.pixels[900:1300, 850:1000]
    assert lung.mean() + 0.2 < mediastinum.mean()
    assert small.pixels.shape == (244, 230)
    assert np.abs(resized(small.pixels, 224) - resized(full.pixels, 224)).mean() < 0.004


def test_a_real_secondary_capture_has_no_date_but_an_age(shared):
    (path,) = (shared / "data/chest_dicom").glob("1.2.*.dcm")
    assert read_header(path) == Header("16d7f894-55d7-4d95-8957-d18987f0e981", view="PA", sex="M", age=62)
    assert read_radiograph(path).pixels.shape == (1024, 1024)


def test_nothing_in_a_dcm2niix_header_tells_a_negative_from_a_positive(variants):
    """So the reader can neither turn nor refuse the one without the other. Only the picture tells."""
    positive, negative = variants / "same/nifti_dcm2niix.nii", variants / "ambiguous/nifti_dcm2niix_mono1.nii"
    assert positive.read_bytes()[:352] == negative.read_bytes()[:352]
    np.testing.assert_allclose(read_radiograph(negative).pixels, 1 - read_radiograph(positive).pixels, atol=1e-3)

"""Ordinary pictures, NIfTI files and masks."""

import struct
import zlib

import nibabel as nib
import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from radiograph_variants import image, levels, picture, save

from monai_temporal.data.readers import read_mask, read_radiograph
from monai_temporal.utils.errors import UnusableImageError

P = picture(75, 61)
BYTES = levels(P, 255, "u1")
LUNGS = np.zeros(P.shape, "u1")
LUNGS[10:60, 5:26], LUNGS[14:50, 35:55] = 1, 2
BINARY = (LUNGS > 0).astype("u1")
ITK = np.diag([-0.5, -0.5, 1, 1])


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_applied_once(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = Image.fromarray(BYTES)
    upright.save(tmp_path / "film", kind, exif=exif, **({"quality": 98} if kind == "JPEG" else {}))
    upright.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(upright)) / 255
    film = read_radiograph(tmp_path / "film")
    assert film.source_shape == expected.shape
    np.testing.assert_allclose(film.pixels, expected, atol=0.02)


@pytest.mark.parametrize(
    ("kind", "mode"), [("BMP", "L"), ("GIF", "L"), ("WEBP", "RGB"), ("PPM", "L"), ("JPEG2000", "L"), ("JPEG", "CMYK")]
)
def test_less_common_formats_are_read(tmp_path, kind, mode):
    Image.fromarray(BYTES).convert(mode).save(tmp_path / "film", kind)
    assert np.abs(read_radiograph(tmp_path / "film").pixels - P).mean() < 0.02


def test_sixteen_bit_colour_keeps_its_low_bits(tmp_path):
    rows = np.dstack([levels(P, 1023)] * 3).astype(">u2")
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", *P.shape[::-1], 16, 2),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND",
    ]
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    (tmp_path / "film").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    np.testing.assert_allclose(read_radiograph(tmp_path / "film").pixels, P, atol=1e-3)


def test_what_is_transparent_is_black(tmp_path):
    Image.fromarray(np.dstack([BYTES, 255 * BINARY])).save(tmp_path / "film.png")
    np.testing.assert_allclose(read_radiograph(tmp_path / "film.png").pixels, P * BINARY, atol=1e-6)


@pytest.mark.parametrize("affine", [ITK, ITK[[0, 2, 1, 3]], np.diag([-1.0, -1, 1, 1])], ids=["flat", "coronal", "1 mm"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (0, 2, 1), (2, 1, 0)])
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 1), (-1, -1, 1)])
def test_reorienting_a_nifti_file_changes_nothing(tmp_path, affine, axes, signs):
    nifti = nib.Nifti1Image(BYTES.T[..., None], affine).as_reoriented(np.array([axes, signs]).T)
    nib.save(nifti, tmp_path / "film.nii")
    np.testing.assert_allclose(read_radiograph(tmp_path / "film.nii").pixels, P, atol=1e-6)


def test_nifti_2_with_a_negative_slope_and_oblong_pixels_is_read(tmp_path):
    nifti = nib.Nifti2Image(levels(1 - P, 4095, ">i2").T.repeat(2, axis=0), np.diag([-0.25, -0.5, 1, 1]))
    nifti.header.set_slope_inter(-2, 7)
    nib.save(nifti, tmp_path / "film.nii.gz")
    film = read_radiograph(tmp_path / "film.nii.gz")
    assert (film.spacing, film.source_shape) == (0.5, (75, 122))
    assert np.abs(film.pixels - P).mean() < 0.003


@pytest.mark.parametrize("affine", [None, np.eye(4), np.diag([0.2, 0.2, 1, 1]), ITK[[2, 0, 1, 3]]])
def test_a_nifti_file_that_does_not_say_which_way_is_up_names_the_option(tmp_path, affine):
    nib.save(nib.Nifti1Image(BYTES, affine), tmp_path / "film.nii")
    with pytest.raises(UnusableImageError, match="--reader#nifti_layout"):
        read_radiograph(tmp_path / "film.nii")


def paletted(indices, colours):
    mask = Image.fromarray(indices)
    mask.putpalette(np.ravel(colours).tolist())
    return mask


@pytest.mark.parametrize(
    ("name", "mask", "expected"),
    [
        ("ones.png", Image.fromarray(BINARY), BINARY),
        ("white.png", Image.fromarray(BINARY * 255), BINARY),
        ("bits.png", Image.fromarray(BINARY > 0), BINARY),
        ("deep.png", Image.fromarray(BINARY.astype("u2") * 65535), BINARY),
        ("red.png", Image.fromarray(BINARY[..., None] * np.array([255, 0, 0], "u1")), BINARY),
        ("soft.png", Image.fromarray(BINARY * 255).filter(ImageFilter.GaussianBlur(0.6)), BINARY),
        ("noisy.jpg", Image.fromarray(BINARY * 255), BINARY),
        ("white_first.png", paletted(1 - BINARY, [(255, 255, 255), (0, 0, 0)]), BINARY),
        ("labels.png", Image.fromarray(LUNGS), LUNGS),
        ("palette.png", paletted(LUNGS, [(0, 0, 0), (0, 255, 0), (128, 0, 0)]), LUNGS),
        ("left_only.png", Image.fromarray(LUNGS & 2), LUNGS & 2),
        ("greys.png", Image.fromarray(LUNGS * 127), LUNGS * 127),
        ("nothing.png", Image.fromarray(0 * LUNGS), 0 * LUNGS),
    ],
)
def test_a_mask_gives_its_labels_however_it_was_saved(tmp_path, name, mask, expected):
    mask.save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), expected, strict=True)


def test_nifti_and_dicom_masks_are_oriented_like_their_films(tmp_path):
    nib.save(nib.Nifti1Image(LUNGS.T[:, ::-1].astype("f4"), np.diag([-1, 1, 1, 1])), tmp_path / "mask.nii.gz")
    save(image(LUNGS[:, ::-1].copy(), 8, PatientOrientation=["R", "F"]), tmp_path / "mask.dcm")
    for name in ("mask.nii.gz", "mask.dcm"):
        np.testing.assert_array_equal(read_mask(tmp_path / name), LUNGS, strict=True)


@pytest.mark.parametrize(("name", "values", "cause"), [("a.png", BYTES, "isn't a mask"), ("a.jpg", LUNGS, "as PNG")])
def test_what_holds_no_labels_is_refused_as_a_mask(tmp_path, name, values, cause):
    Image.fromarray(values).save(tmp_path / name)
    with pytest.raises(UnusableImageError, match=cause):
        read_mask(tmp_path / name)

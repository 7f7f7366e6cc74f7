"""Huge and damaged files are refused cheaply and quietly."""

import gzip
import os
import struct
import tracemalloc
import zlib
from contextlib import suppress

import nibabel as nib
import numpy as np
import pytest
from pydicom import uid
from radiograph_variants import encoded, image, levels, picture, save, save_codestream, save_compressed, write_variants

from monai_temporal.data.readers import codec_process, read_header, read_mask, read_radiograph
from monai_temporal.utils.errors import UnusableImageError

P = picture(64, 48)
BYTES = levels(P, 255, "u1")
ZEROS = bytes(1 << 20)


def refusal(path, megabytes=20):
    """The cause, having checked how much Python and numpy allocated on the way."""
    tracemalloc.start()
    try:
        with pytest.raises(UnusableImageError) as error:
            read_radiograph(path)
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()
    return error.value.cause


def png_declaring(rows, columns):
    data = encoded(BYTES, "PNG")
    header = b"IHDR" + struct.pack(">II", columns, rows) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def jpeg_declaring(rows, columns):
    data = encoded(BYTES, "JPEG")
    start = data.index(b"\xff\xc0") + 5
    return data[:start] + struct.pack(">HH", rows, columns) + data[start + 4 :]


def jpeg2000_declaring(rows, columns):
    data = encoded(BYTES, "JPEG2000", no_jp2=True)
    return data[:8] + struct.pack(">II", columns, rows) + data[16:]


def nifti_declaring(rows, columns):
    header = nib.Nifti1Image(BYTES, np.diag([-1, -1, 1, 1])).header
    header.set_data_shape((columns, rows))
    return gzip.compress(header.binaryblock + ZEROS)


def deflated(path, dataset, megabytes):
    """Put `dataset` and that many zeros behind a deflated file's meta information."""
    save(image(BYTES, 8), path, uid.DeflatedExplicitVRLittleEndian)
    data = path.read_bytes()
    deflate = zlib.compressobj(wbits=-15)
    start, zeros = (deflate.compress(part) + deflate.flush(zlib.Z_FULL_FLUSH) for part in (dataset, ZEROS))
    path.write_bytes(data[: 144 + int.from_bytes(data[140:144], "little")] + start + zeros * megabytes)


@pytest.mark.parametrize("declaring", [png_declaring, jpeg_declaring, jpeg2000_declaring, nifti_declaring])
@pytest.mark.parametrize(
    ("shape", "cause"), [((10001, 10000), "100 megapixels"), ((30000, 30000), "100 megapixels"), ((3, 30000), "strip")]
)
def test_a_small_file_that_declares_a_huge_picture_is_refused(tmp_path, declaring, shape, cause):
    (tmp_path / "film").write_bytes(declaring(*shape))
    assert cause in refusal(tmp_path / "film")


@pytest.mark.parametrize("declaring", [png_declaring, jpeg_declaring])
def test_a_picture_whose_data_ends_early_is_not_filled_in(tmp_path, declaring):
    (tmp_path / "film").write_bytes(declaring(96, 48))
    assert "cut short" in refusal(tmp_path / "film")


@pytest.mark.parametrize(("kind", "grey"), [("JPEG", 128), ("PNG", 0)])
def test_a_border_of_the_decoders_filling_grey_is_no_damage(tmp_path, kind, grey):
    (tmp_path / "film").write_bytes(encoded(np.pad(BYTES, 32, constant_values=grey), kind))
    assert read_radiograph(tmp_path / "film").pixels.shape == (128, 112)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [({"Rows": 60000, "Columns": 60000}, "100 megapixels"), ({"ImagerPixelSpacing": [1e-6, 1]}, "10 to 1")],
)
def test_a_dicom_header_that_asks_for_too_much_is_refused(tmp_path, tags, cause):
    save(image(BYTES, 8, **tags), tmp_path / "film")
    assert cause in refusal(tmp_path / "film")


@pytest.mark.parametrize("declaring", [jpeg_declaring, jpeg2000_declaring])
def test_a_codestream_larger_than_its_header_says_is_refused(tmp_path, declaring):
    save_codestream(image(BYTES, 8), tmp_path / "film", declaring(60000, 60000), uid.JPEG2000)
    assert "60000 x 60000 pixels, but its header says 48 x 64" in refusal(tmp_path / "film")


def test_jpeg_2000_with_a_tile_missing_is_refused(tmp_path):
    save_codestream(image(BYTES, 8, Rows=128), tmp_path / "film", jpeg2000_declaring(128, 48), uid.JPEG2000)
    assert "cut short" in refusal(tmp_path / "film")
    (tmp_path / "bare").write_bytes(jpeg2000_declaring(128, 48))
    assert "cut short" in refusal(tmp_path / "bare")


def test_a_deflate_bomb_is_not_inflated(tmp_path):
    deflated(tmp_path / "film", b"\x09\0\x10\x10OB\0\0" + struct.pack("<I", 2000 << 20), 2000)
    assert "over the limit" in refusal(tmp_path / "film", megabytes=50)


def test_an_endless_run_of_empty_attributes_is_not_parsed_to_its_end(tmp_path):
    deflated(tmp_path / "film", b"", 2000)
    with pytest.raises(UnusableImageError, match="over the limit"):
        read_radiograph(tmp_path / "film")


def test_gzip_is_inflated_no_further_than_the_picture(tmp_path):
    data = nib.Nifti1Image(BYTES.T, np.diag([-1, -1, 1, 1])).to_bytes()
    (tmp_path / "film").write_bytes(gzip.compress(data + ZEROS) + b"never reached")
    np.testing.assert_allclose(read_radiograph(tmp_path / "film").pixels, P, atol=1e-6)


def test_damaged_lossless_jpeg_is_refused_and_the_next_file_is_read(tmp_path, capfd):
    good, bad = tmp_path / "good", tmp_path / "bad"
    save_compressed(image(levels(P, 4095)), good, uid.JPEGLosslessSV1)
    data = good.read_bytes()
    bad.write_bytes(data[:-1500] + b"\xff\xd9" + data[-1498:])
    assert "damaged" in refusal(bad)
    expected = read_radiograph(good).pixels
    for worker in codec_process._idle[os.getpid(), "python-gdcm"]:
        worker.process.kill()
        worker.process.wait()
    np.testing.assert_array_equal(read_radiograph(good).pixels, expected)
    assert capfd.readouterr() == ("", "")


def test_random_damage_gives_a_picture_or_a_refusal_and_no_noise(tmp_path, capfd, recwarn):
    write_variants(P, tmp_path)
    recwarn.clear()
    random, path, refused = np.random.default_rng(0), tmp_path / "damaged", 0
    for source in sorted((tmp_path / "same").iterdir()):
        for reach in (300, 1500, None):
            data = np.frombuffer(source.read_bytes(), "u1").copy()
            data[random.integers(0, len(data[:reach]), 6)] = random.integers(0, 256, 6)
            path.write_bytes(data.tobytes())
            read_header(path)
            with suppress(UnusableImageError):
                assert read_mask(path).dtype == np.uint8
            try:
                pixels = read_radiograph(path, min_size=20).pixels
                assert 0 <= pixels.min() <= pixels.max() <= 1
            except UnusableImageError:
                refused += 1
    assert refused > 20
    assert capfd.readouterr() == ("", "") and not recwarn.list

"""The DICOM pixel pipeline against the standard's formulas, written out separately."""

from pathlib import Path

import numpy as np
import openjpeg
import pydicom
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from radiograph_variants import (
    JPEG_LOSSLESS,
    PYDICOM_3,
    SC,
    encoded,
    image,
    item,
    levels,
    picture,
    rescale,
    save,
    save_codestream,
    save_compressed,
    window,
)

from monai_temporal.data.readers import read_radiograph
from monai_temporal.utils.errors import UnusableImageError

P = picture(46, 38)
BYTES = levels(P, 255, "u1")
NATIVE = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
LOSSLESS = [uid.RLELossless, uid.JPEG2000Lossless, JPEG_LOSSLESS, uid.JPEGLosslessSV1, uid.JPEGLSLossless]
SAMPLES = Path(pydicom.__file__).parent / "data/test_files"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("pipeline") / "film"


def shown(ds, path, syntax=None):
    (save_compressed if syntax in LOSSLESS else save)(ds, path, syntax)
    return read_radiograph(path).pixels


def stored(bits, signed):
    values = np.rint(P * (2**bits - 1)) - signed * 2 ** (bits - 1)
    return values.astype(f"{'i' if signed else 'u'}{1 if bits <= 8 else 2}")


def voi(x, centre, width, function):
    """PS3.3 C.11.2.1.2.1, C.11.2.1.3.1 and C.11.2.1.3.2."""
    if function == "SIGMOID":
        return 1 / (1 + np.exp(-4 * (x - centre) / width))
    if function == "LINEAR_EXACT":
        return np.clip((x - centre) / width + 0.5, 0, 1)
    return np.clip((x - (centre - 0.5)) / (width - 1) + 0.5, 0, 1)


@given(
    bits=st.integers(8, 16),
    signed=st.booleans(),
    mono=st.sampled_from([1, 2]),
    slope=st.sampled_from([1, 2, 0.25, -1, -3.5]),
    intercept=st.integers(-5000, 5000),
    share=st.floats(0.2, 2),
    function=st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID"]),
    syntax=st.sampled_from(NATIVE + LOSSLESS),
)
def test_rescale_window_and_inversion_follow_the_standard(
    path, bits, signed, mono, slope, intercept, share, function, syntax
):
    values = stored(bits, signed)
    x = values.astype(float) * slope + intercept
    centre, width = round(np.median(x)), round(share * np.ptp(x))
    tags = rescale(slope, intercept) | {"WindowCenter": centre, "WindowWidth": width, "VOILUTFunction": function}
    expected = voi(x, centre, width, function)
    pixels = shown(image(values, bits, mono, **tags), path, syntax)
    np.testing.assert_allclose(pixels, 1 - expected if mono == 1 else expected, atol=1e-5)


@given(bits=st.integers(9, 15), signed=st.booleans(), seed=st.integers(0, 99), data=st.data())
def test_bits_outside_the_stored_ones_change_nothing(path, bits, signed, seed, data):
    values, shift = stored(bits, signed), data.draw(st.integers(0, 16 - bits))
    ds, used = image(values, bits, HighBit=bits - 1 + shift), (2**bits - 1) << shift
    noise = np.random.default_rng(seed).integers(0, 2**16, P.shape)
    ds.PixelData = ((values.astype(int) << shift) & used | noise & ~used).astype(">u2").tobytes()
    np.testing.assert_allclose(shown(ds, path, uid.ExplicitVRBigEndian), P, atol=2e-3)


@given(
    signed=st.booleans(),
    start=st.integers(0, 1500),
    count=st.sampled_from([1000, 4096, 65536]),
    form=st.sampled_from(["8 packed", "8 in words", "12", "16"]),
    syntax=st.sampled_from(NATIVE),
)
def test_a_voi_table_maps_its_range_and_clamps_the_rest(path, signed, start, count, form, syntax):
    values, depth, first = stored(12, signed), int(form.split()[0]), start - 2048 * signed
    entries = levels(np.sqrt(np.linspace(0, 1, count)), 2**depth - 1, "u1" if form == "8 packed" else "<u2")
    table = item()
    table.add_new("LUTDescriptor", "US", [count % 65536, first % 65536, depth])
    table.add_new("LUTData", "OW", entries.tobytes())
    expected = entries[np.clip(values.astype(int) - first, 0, count - 1)] / (2**depth - 1)
    ds = image(values, VOILUTSequence=[table], **window(0, 100))
    np.testing.assert_allclose(shown(ds, path, syntax), expected, atol=1e-6)


@given(
    mono=st.sampled_from([1, 2]), signed=st.booleans(), ends=st.permutations([0, 40]), syntax=st.sampled_from(NATIVE)
)
def test_padding_is_black_and_takes_no_part_in_the_range(path, mono, signed, ends, syntax):
    base = -30000 if signed else 60000
    values = np.pad(levels(P if mono == 2 else 1 - P, 4095, int), 3, constant_values=base + 20)
    ds = image(values.astype("i2" if signed else "u2"), 16, mono)
    for keyword, end in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), ends, strict=True):
        ds.add_new(keyword, "SS" if signed else "US", base + end)
    np.testing.assert_allclose(shown(ds, path, syntax), np.pad(P, 3), atol=1e-3)


@given(transpose=st.booleans(), flip=st.booleans(), mirror=st.booleans())
def test_any_stated_orientation_is_set_upright(path, transpose, flip, mirror):
    values, directions = BYTES[:: -1 if flip else 1, :: -1 if mirror else 1], ["LR"[mirror], "FH"[flip]]
    if transpose:
        values, directions = values.T, directions[::-1]
    save(image(np.ascontiguousarray(values), 8, PatientOrientation=directions), path)
    film = read_radiograph(path)
    assert film.source_shape == P.shape
    np.testing.assert_allclose(film.pixels, P, atol=1e-6)


@given(
    rows=st.integers(130, 200),
    columns=st.integers(130, 200),
    size=st.integers(16, 64),
    tile=st.sampled_from([None, (64, 64), (100, 72)]),
    resolutions=st.integers(1, 4),
)
def test_a_wavelet_level_covers_the_same_picture_as_the_whole(path, rows, columns, size, tile, resolutions):
    y, x = np.mgrid[:rows, :columns]
    values = (127 + 120 * np.sin((x + y) / 60)).astype("u1")
    stream = encoded(values, "JPEG2000", no_jp2=True, tile_size=tile, num_resolutions=resolutions)
    save_codestream(image(values, 8), path, stream, uid.JPEG2000Lossless)
    small = read_radiograph(path, min_size=size).pixels
    assert size <= min(small.shape) < 2 * size
    expected = Image.fromarray(values / np.float32(255)).resize(small.shape[::-1], Image.Resampling.BILINEAR)
    assert np.abs(small - expected)[2:-2, 2:-2].mean() < 0.006


def test_values_far_outside_the_window_do_not_bleed_into_a_reduced_picture(path):
    values = levels(picture(256, 256), 1000)
    values[::16] = 60000
    save_compressed(image(values, 16, **window(0, 1000)), path, uid.JPEG2000Lossless)
    assert read_radiograph(path, min_size=32).pixels.mean() == pytest.approx(
        values.clip(0, 1000).mean() / 1000, abs=0.01
    )


@given(
    photometric=st.sampled_from(["RGB", "YBR_FULL"]),
    planar=st.booleans(),
    syntax=st.sampled_from([*NATIVE, uid.RLELossless, uid.JPEG2000Lossless]),
)
def test_colour_gives_its_luminance(path, photometric, planar, syntax):
    assume(syntax in NATIVE or not planar)
    samples = np.dstack([BYTES, BYTES[::-1], BYTES[:, ::-1]])
    ds = image(samples, 8, sop_class=SC, PhotometricInterpretation=photometric, **window(0, 99))
    if planar:
        ds.PlanarConfiguration, ds.PixelData = 1, np.moveaxis(samples, -1, 0).tobytes()
    expected = samples @ [0.299, 0.587, 0.114] / 255 if photometric == "RGB" else P
    np.testing.assert_allclose(shown(ds, path, syntax), expected, atol=0.003)


@pytest.mark.parametrize(("photometric", "low", "high"), [("YBR_FULL_422", 0, 255), ("YBR_PARTIAL_422", 16, 235)])
@pytest.mark.parametrize("subsampled", [True, False])
def test_subsampled_colour_gives_its_luminance(path, photometric, low, high, subsampled):
    ds = image(np.dstack([BYTES] * 3), 8, sop_class=SC, PhotometricInterpretation=photometric)
    luminance = (levels(P, high - low, "u1") + low).reshape(-1, 2 if subsampled else 1)
    ds.PixelData = np.pad(luminance, ((0, 0), (0, 2)), constant_values=128).tobytes()
    np.testing.assert_allclose(shown(ds, path), P, atol=0.003)


@pytest.mark.parametrize(
    ("photometric", "kind", "options", "syntax"),
    [
        ("YBR_RCT", "JPEG2000", {"mct": 1, "no_jp2": True}, uid.JPEG2000Lossless),
        ("YBR_ICT", "JPEG2000", {"mct": 1, "irreversible": True}, uid.JPEG2000),
        ("YBR_FULL_422", "JPEG", {"quality": 95, "subsampling": 1}, uid.JPEGBaseline8Bit),
        ("RGB", "JPEG", {"quality": 95}, uid.JPEGBaseline8Bit),
        ("RGB", "JPEG", {"quality": 95, "keep_rgb": True}, uid.JPEGBaseline8Bit),
    ],
)
def test_compressed_colour_in_several_fragments_gives_the_picture(path, photometric, kind, options, syntax):
    samples = np.dstack([BYTES] * 3)
    ds = image(samples, 8, sop_class=SC, PhotometricInterpretation=photometric)
    save_codestream(ds, path, encoded(samples, kind, **options), syntax, fragments=3)
    assert np.abs(read_radiograph(path).pixels - P).mean() < 0.01


@pytest.mark.parametrize("depth", [8, 16])
def test_palette_colour_goes_through_its_tables(path, depth):
    palette = np.arange(256) * 167 % 256
    ds = image(np.argsort(palette).astype("u1")[BYTES], 8, sop_class=SC, PhotometricInterpretation="PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        entries = palette.astype("u1") if depth == 8 else (palette * 257).astype("<u2")
        ds.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, depth])
        ds.add_new(f"{colour}PaletteColorLookupTableData", "OW", entries.tobytes())
    np.testing.assert_allclose(shown(ds, path), P, atol=1e-4)


@pytest.mark.parametrize("codestream_signed", [True, False])
def test_the_header_decides_the_sign_of_jpeg_2000(path, codestream_signed):
    values = stored(16, not codestream_signed)
    stream = openjpeg.encode(values.view("i2" if codestream_signed else "u2"), bits_stored=16)
    save_codestream(image(values, 16), path, stream, uid.JPEG2000Lossless)
    np.testing.assert_allclose(read_radiograph(path).pixels, P, atol=1e-4)


@pytest.mark.parametrize(
    ("coded", "labelled"), [(uid.JPEG2000Lossless, uid.JPEG2000), (uid.JPEGLSLossless, uid.JPEGLSNearLossless)]
)
def test_a_lossy_overshoot_stays_white(path, coded, labelled):
    values = levels(P, 4200)
    ds = image(values, 16, **window(0, 4095))
    save_compressed(ds, path, coded)
    ds.BitsStored, ds.HighBit = 12, 11
    save(ds, path, labelled)
    assert read_radiograph(path).pixels[values > 4095].min() == 1


def test_twelve_bit_lossy_jpeg_is_read(path):
    ds = pydicom.dcmread(SAMPLES / "JPGExtended.dcm")
    ds.update({"Modality": "CR", **window(0, 1000)})
    ds.save_as(path)
    values = np.rint(1000 * read_radiograph(path).pixels)
    assert (values[420, 140], values[230, 120], values.max()) == (244, 95, 264)  # As ITK decodes them.


@pytest.mark.parametrize(
    "name",
    ["JPEGLSNearLossless_16", "SC_rgb_jls_lossy_line", "SC_rgb_jpeg_gdcm", "SC_rgb_rle_32bit", "GDCMJ2K_TextGBR",
     "SC_rgb_small_odd_big_endian", "MR_small_padded", "J2K_pixelrep_mismatch", "examples_jpeg2k"],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:The pixel data is")
@pytest.mark.skipif(not PYDICOM_3, reason="the samples and the reference decoder are pydicom 3's")
def test_files_from_other_encoders_read_as_pydicom_decodes_them(path, name):
    ds = pydicom.dcmread(SAMPLES / f"{name}.dcm")
    values = ds.pixel_array.astype(float)
    ds.update({"Modality": "OT", "WindowWidth": 0})
    ds.save_as(path)
    expected = values @ [0.299, 0.587, 0.114] if values.ndim == 3 else values
    assert np.corrcoef(read_radiograph(path).pixels.ravel(), expected.ravel())[0, 1] > 0.9999


def test_floating_point_and_32_bit_pixels_are_read(path):
    ds = image(BYTES, 8, BitsAllocated=32, BitsStored=32, HighBit=31, PixelData=levels(P, 2**32 - 1, "<u4").tobytes())
    ds["PixelData"].VR = "OW"
    np.testing.assert_allclose(shown(ds, path), P, atol=1e-6)
    del ds.PixelData
    ds.FloatPixelData = (P - 0.5).astype("<f4").tobytes()
    np.testing.assert_allclose(shown(ds, path), P, atol=1e-6)


@pytest.mark.parametrize(("centre", "width"), [(0, 0), (128, 256), (60000, 100), ("", "")])
def test_a_window_that_shows_nothing_is_ignored(path, centre, width):
    ds = image(levels(P, 3000) + 1000, WindowCenter=centre, WindowWidth=width)
    np.testing.assert_allclose(shown(ds, path), P, atol=1e-3)


@pytest.mark.parametrize(
    ("tags", "area"),
    [
        ({"ShutterShape": "RECTANGULAR", "ShutterLeftVerticalEdge": 3, "ShutterRightVerticalEdge": 12,
          "ShutterUpperHorizontalEdge": 21, "ShutterLowerHorizontalEdge": 40}, 200),
        ({"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [30, 10], "RadiusOfCircularShutter": 9},
         np.pi * 9.5**2),
        ({"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [21, 3, 21, 12, 40, 12, 40, 3]}, 200),
        ({"ShutterShape": "RECTANGULAR"}, P.size),
    ],
)  # fmt: skip
def test_a_shutter_hides_what_lies_outside_it(path, tags, area):
    pixels = shown(image(BYTES.clip(1), 8, mono=2, **tags), path)
    assert pixels[35, 5] > 0
    assert np.count_nonzero(pixels) == pytest.approx(area, rel=0.05)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "CT"}, "a CT image"),
        ({"Columns": 30}, "doesn't match"),
        ({"Rows": 50}, "doesn't match"),
        ({"SamplesPerPixel": 3}, "inconsistent"),
        ({"PhotometricInterpretation": "CMYK"}, "retired or unknown"),
        ({"ViewPosition": "", "PatientOrientation": ["A", "F"]}, "lateral"),
        ({"ViewPosition": "", "ViewCodeSequence": [item(CodeMeaning="left lateral")]}, "lateral"),
        ({"ViewPosition": "", "SeriesDescription": "Chest Lat"}, "lateral"),
    ],
)
def test_a_header_that_describes_no_frontal_film_is_refused(path, tags, cause):
    with pytest.raises(UnusableImageError, match=cause):
        shown(image(BYTES, 8, **tags), path)


def test_a_missing_view_is_no_reason_to_refuse(path):
    ds = image(BYTES, 8, SeriesDescription="Chest PA and lateral")
    del ds.ViewPosition, ds.PatientOrientation
    np.testing.assert_allclose(shown(ds, path), P, atol=1e-6)

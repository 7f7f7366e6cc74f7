"""Files that a viewer shows well though they bend the standard, and files that only their header rules out."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageDraw, PngImagePlugin
from pydicom import uid
from pydicom.encaps import encapsulate
from radiograph_variants import DX, image, item, levels, lut, picture, save, window

from monai_temporal.data.readers import read_mask, read_radiograph
from monai_temporal.utils.errors import UnusableImageError

P = picture(200, 180)
DEEP = levels(P, 4095)
BYTES = levels(P, 255, "u1")


@pytest.fixture
def read(tmp_path):
    def run(dataset):
        save(dataset, tmp_path / "film")
        return read_radiograph(tmp_path / "film")

    return run


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"PresentationIntentType": "FOR PROCESSING"}, "raw image"),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing, "PresentationIntentType": ""}, "raw image"),
        ({"ViewPosition": "RAO"}, "oblique"),
        ({"ViewPosition": "LLO"}, "oblique"),
        ({"ViewPosition": "TANGENTIAL"}, "skyline"),
        ({"ViewPosition": "", "SeriesDescription": "Knee sunrise"}, "skyline"),
        ({"ViewPosition": "", "ViewCodeSequence": [item(CodeMeaning="oblique")]}, "oblique"),
        ({"ViewPosition": "AP", "ViewCodeSequence": [item(CodeMeaning="antero-posterior oblique")]}, "oblique"),
    ],
)
def test_raw_images_and_other_views_are_refused(read, tags, cause):
    with pytest.raises(UnusableImageError, match=cause):
        read(image(DEEP, sop_class=DX, **tags))


@pytest.mark.parametrize("name", ["Knee AP/LAT/sunrise", "Chest PA and obliques", "AP axial lordotic", "PA/oblique"])
def test_a_series_named_for_a_whole_study_or_a_tilted_frontal_is_read(read, name):
    assert read(image(DEEP, ViewPosition="", SeriesDescription=name)).pixels.shape == P.shape


@pytest.mark.parametrize(("stated", "term"), [("ELBOW", "ELBOW"), ("ABDOMEN CHEST", "CHEST"), ("DOE JANE", "")])
def test_the_body_part_is_a_known_term_or_nothing(read, stated, term):
    assert read(image(DEEP, BodyPartExamined=stated)).body_part == term


@pytest.mark.parametrize(("stated", "spacing"), [([1, 1], 1.6), ([1.4, 0.7], 1.4)])
def test_pixel_spacing_comes_first_unless_it_is_one_by_one(read, stated, spacing):
    film = read(image(DEEP.repeat(2, axis=1), ImagerPixelSpacing=[1.6, 0.8], PixelSpacing=stated))
    assert film.pixels.shape == P.shape
    assert film.spacing == pytest.approx(spacing)


@pytest.mark.parametrize(("kept", "power"), [(4095, 0.5), (2000, 1)])
def test_a_voi_table_that_is_just_short_is_used_and_a_broken_one_gives_way_to_the_window(read, kept, power):
    table = lut(np.linspace(0, 1, 4096) ** 0.5)
    table[0].LUTData = table[0].LUTData[: 2 * kept]
    film = read(image(DEEP, VOILUTSequence=table, **window(0, 4095)))
    np.testing.assert_allclose(film.pixels, (DEEP / 4095) ** power, atol=1e-3)


@pytest.mark.parametrize("delimiter", [b"", b"\xfe\xff\xdd\xe0\0\0\0\0"])
def test_fragments_that_state_their_length_are_read_unless_cut_short(tmp_path, delimiter):
    jpeg = io.BytesIO()
    Image.fromarray(BYTES).save(jpeg, "JPEG")
    items = encapsulate([jpeg.getvalue()], fragments_per_frame=3)
    path = tmp_path / "film"
    save(image(BYTES, 8, PixelData=items), path, uid.JPEGBaseline8Bit)
    expected = read_radiograph(path).pixels
    header = path.read_bytes().partition(items)[0][:-4]
    path.write_bytes(header + struct.pack("<I", len(items + delimiter)) + items + delimiter)
    np.testing.assert_array_equal(read_radiograph(path).pixels, expected)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnusableImageError, match="cut short"):
        read_radiograph(path)


@pytest.mark.parametrize("kind", ["profile", "text", "international text"])
def test_large_metadata_in_a_png_changes_no_pixel(tmp_path, kind):
    info = PngImagePlugin.PngInfo()
    (info.add_text if kind == "text" else info.add_itxt)("Comment", "x" * 2_000_000, zip=True)
    extra = {"icc_profile": bytes(2_000_000)} if kind == "profile" else {"pnginfo": info}
    Image.fromarray(BYTES).save(tmp_path / "film.png", **extra)
    Image.fromarray(BYTES > 128).save(tmp_path / "mask.png", **extra)
    np.testing.assert_allclose(read_radiograph(tmp_path / "film.png").pixels, BYTES / 255, atol=1e-6)
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), BYTES > 128)
    with pytest.raises(ValueError, match="too large"):  # Pillow's limit is still there for everyone else.
        Image.open(tmp_path / "film.png")


def letter(*, smooth):
    """(H, W) in [0, 1]: how much of each pixel an L at the top covers."""
    drawn = Image.new("L", (4 * P.shape[1], 4 * P.shape[0]))
    ImageDraw.Draw(drawn).line([(401, 21), (409, 90), (450, 93)], fill=255, width=11)
    cover = np.asarray(drawn.reduce(4)) / 255
    return cover if smooth else cover.round()


@pytest.mark.parametrize("form", ["dicom", "png"])
@pytest.mark.parametrize(
    ("base", "label", "smooth"), [(0, 65535, False), (0, 65535, True), (0, 16383, False), (30000, 0, False)]
)
def test_a_burnt_in_label_leaves_the_rest_of_the_film_as_it_is(tmp_path, form, base, label, smooth):
    cover = letter(smooth=smooth)
    shown = []
    for values in (DEEP + base, (DEEP + base) * (1 - cover) + label * cover):
        stored = np.rint(values).astype("u2")
        if form == "dicom":
            save(image(stored, 16), tmp_path / "film")
        else:
            Image.fromarray(stored).save(tmp_path / "film", "PNG")
        shown.append(read_radiograph(tmp_path / "film").pixels)
    np.testing.assert_allclose(shown[1][cover == 0], shown[0][cover == 0], atol=0.01)
    assert (shown[1][cover == 1] == (label > base)).all()


def test_a_long_tail_of_the_films_own_values_is_kept(read):
    values = (500 * np.random.default_rng(0).lognormal(0, 0.8, P.shape)).astype("u2")
    expected = (values - values.min()) / np.ptp(values)
    assert np.quantile(expected, 0.98) < 0.25
    np.testing.assert_allclose(read(image(values, 16)).pixels, expected, atol=1e-6)

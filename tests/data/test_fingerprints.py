import numpy as np
import pandas as pd
import pytest
from PIL import Image

from monai_temporal.cohort.copies import same_patients
from monai_temporal.data.fingerprints import copies, fingerprint, has_copy, load_fingerprints, save_fingerprints
from monai_temporal.data.phantom import draw_chest, draw_knee
from monai_temporal.transforms import PrepareFilm
from monai_temporal.utils.errors import InputError
from monai_temporal.utils.files import digest, shipped_bundle

DRAW = {"chest": draw_chest, "knee": draw_knee}


def drawn(anatomy, patient, size):
    return np.rint(255 * DRAW[anatomy](patient, size=size).pixels).astype(np.uint8)


def prepared(anatomy, path, size=224, side=""):
    prepare = PrepareFilm(anatomy, size, polarity=False, film_check=False, find_anatomy=False)
    return fingerprint(prepare({"image": str(path), "side": side}).views[0].pixels)


@pytest.mark.parametrize("anatomy", DRAW)
@pytest.mark.parametrize("size", [32, 50, 96])
def test_a_film_is_recognised_at_any_size_of_preparation_and_without_its_side(anatomy, size, tmp_path):
    paths = [tmp_path / f"{patient}.png" for patient in range(4)]
    for patient, path in enumerate(paths):
        Image.fromarray(drawn(anatomy, patient, 256)).save(path)
    large = [prepared(anatomy, path, side="L") for path in paths]
    small = [prepared(anatomy, path, size) for path in reversed(paths)]
    assert copies(large, small).tolist() == [[0, 3], [1, 2], [2, 1], [3, 0]]


@pytest.mark.parametrize("anatomy", DRAW)
@pytest.mark.parametrize("size", [32, 96])
def test_different_patients_with_the_same_findings_are_never_linked(anatomy, size):
    found = [fingerprint(drawn(anatomy, patient, size)) for patient in range(300)]
    assert copies(found, found).tolist() == [[number, number] for number in range(300)]


def test_blank_pictures_match_nothing():
    blank = [fingerprint(np.full((64, 64), level, np.uint8)) for level in (0, 200)]
    film = fingerprint(drawn("chest", 0, 64))
    assert has_copy([*blank, film, film], [*blank, film]).tolist() == [False, False, True, True]
    assert same_patients(pd.DataFrame({"patient_id": ["a", "b"], "fingerprint": blank})).tolist() == ["a", "b"]


def test_the_search_finds_close_fingerprints_and_none_past_the_limit():
    rng = np.random.default_rng(0)
    bits = rng.random((200, 512)) < 0.5

    def flipped(count):
        changed = bits ^ (rng.random(bits.shape).argsort(axis=1) < count)
        return [row.tobytes().hex() for row in np.packbits(changed, axis=1)]

    assert has_copy(flipped(75), flipped(0)).all()
    assert has_copy(flipped(96), flipped(0)).mean() > 0.9
    assert not has_copy(flipped(97), flipped(0)).any()


def test_ids_are_joined_through_pixels_and_fingerprints_alike():
    one, two, three, four = (fingerprint(drawn("chest", patient, 64)) for patient in range(4))
    rows = {"patient_id": list("abbcd"), "pixels": list("pqrrs"), "fingerprint": [one, one, two, three, four]}
    assert same_patients(pd.DataFrame(rows)).tolist() == list("aaaad")
    assert same_patients(pd.DataFrame(rows).drop(columns="fingerprint")).tolist() == list("abbbd")


def test_the_fingerprint_that_bundles_store_never_changes():
    rows, columns = np.indices((64, 64))
    pixels = ((rows**2 * columns + 7 * columns**2) % 251).astype(np.uint8)
    assert digest(fingerprint(pixels)) == "b891934fef821f901a606c9c"


def test_a_saved_set_comes_back_and_a_damaged_file_is_named(tmp_path):
    found = [fingerprint(drawn("knee", patient, 64)) for patient in range(3)]
    path = tmp_path / "fingerprints.npy"
    save_fingerprints([*found, found[0], ""], path)
    assert load_fingerprints(path) == sorted(found)
    for content in (path.read_bytes()[:-1], b""):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"fingerprints\.npy: missing, damaged"):
            load_fingerprints(path)


def test_the_shipped_grader_knows_the_knees_that_it_learnt_from_and_no_others(shared):
    folder = shared / "data" / "knee_oai"
    rows = pd.read_csv(folder / "manifest.csv").query("inverted == 0").groupby("split").sample(20, random_state=0)
    known = load_fingerprints(shipped_bundle("knee_kl_classification") / "models" / "fingerprints.npy")
    found = has_copy([prepared("knee", folder / name) for name in rows["image"]], known)
    assert found.tolist() == (rows["split"] != "test").tolist()

"""No film is read or encoded twice, within a command or by the next one, and nothing stale is reused."""

import os
import shutil
import sqlite3
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from radiograph_variants import image, levels, save
from running import metrics, predictions, run_config

import monai_temporal as mt
from monai_temporal.data.phantom import Phantom, draw_chest
from monai_temporal.prediction.journal import Journal
from monai_temporal.reporting.fine_tuning import FINE_TUNED
from monai_temporal.transforms.finish import FinishFilm
from monai_temporal.transforms.prepare import PrepareFilm
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.workflows.film_model import FilmModel
from monai_temporal.workflows.lung_inference import LoadChestFilmd, LungModel
from monai_temporal.workflows.site_models import CrossFitting


@pytest.fixture
def work(monkeypatch):
    """Counts the films that are read, the crops that are encoded, and the masks that are drawn."""
    counts = Counter()

    def count(owner, method_name, name, size):
        method = getattr(owner, method_name)

        def counted(instance, argument):
            counts[name] += size(argument)
            return method(instance, argument)

        monkeypatch.setattr(owner, method_name, counted)

    count(PrepareFilm, "read", "read", lambda row: 1)
    count(FilmModel, "inputs", "encoded", len)
    count(LungModel, "__call__", "segmented", lambda row: 1)
    return counts


@pytest.fixture
def films(chest_manifest, tmp_path):
    """Two patients with two visits each, and a table in their folder."""
    folder = tmp_path / "films"
    folder.mkdir()
    for number in range(1, 5):
        shutil.copyfile(chest_manifest.parent / f"images/P0-000{number}_0.png", folder / f"{number}.png")
    (folder / "manifest.csv").write_text("image,patient_id,day\n1.png,A,1\n2.png,A,3\n3.png,B,0\n4.png,B,1\n")
    return folder


@pytest.fixture
def predict(chest_run, films, tmp_path, work):
    """Predicts the films with heat maps, and counts afresh."""

    def run(output="out", bundle=chest_run / "bundle", **options):
        work.clear()
        options = {"heatmaps": True, "batch_size": 1} | options
        run_config(bundle, "inference.json", dataset_dir=films, output_dir=tmp_path / output, **options)
        return predictions(tmp_path / output)

    return run


def results(folder):
    """Each file of the present results, without the folder's own name."""
    files = [path for path in folder.rglob("[!.]*") if path.is_file() and "earlier" not in path.parts]
    return {path.relative_to(folder): path.read_bytes().replace(bytes(folder), b"") for path in files}


def test_each_film_is_read_and_encoded_once_for_its_row_its_history_and_its_pictures(predict, work):
    assert predict()["history_visits"].tolist() == [1, 2, 1, 2]
    assert work == {"read": 4, "encoded": 4}


def test_a_repeated_command_opens_no_listed_film(chest_run, films, tmp_path, monkeypatch):
    model = mt.load(chest_run / "bundle")
    first = model.predict(films / "manifest.csv", output_dir=tmp_path / "out")
    opened = []
    open_path = Path.open
    monkeypatch.setattr(
        Path, "open", lambda path, *rest, **named: opened.append(path) or open_path(path, *rest, **named)
    )
    pd.testing.assert_frame_equal(model.predict(films / "manifest.csv", output_dir=tmp_path / "out"), first)
    assert opened and not set(opened) & set(films.glob("*.png"))


def test_after_a_film_is_added_only_that_is_predicted_and_the_results_are_those_of_a_new_folder(
    predict, work, films, chest_manifest, tmp_path
):
    first = predict()
    first_pictures = [Path(path).read_bytes() for path in first["heatmap"]]
    shutil.copyfile(chest_manifest.parent / "images/P0-0009_0.png", films / "0.png")  # it moves every other row
    with (films / "manifest.csv").open("a") as table:
        table.write("0.png,A,0\n")
    assert predict()["history_visits"].tolist() == [1, 2, 3, 1, 2]
    assert work == {"read": 1, "encoded": 1}
    predict("new")
    assert results(tmp_path / "out") == results(tmp_path / "new")
    assert [Path(path).read_bytes() for path in predictions(tmp_path / "out/earlier/1")["heatmap"]] == first_pictures
    hidden = {path.name for path in (tmp_path / "out").rglob(".*")}
    assert hidden <= {".lock", ".finished.sqlite"}


def test_a_film_that_is_replaced_under_its_old_size_and_date_is_predicted_again(predict, work, films):
    for number in (1, 2):  # uncompressed, so that both have one size
        Image.open(films / f"{number}.png").copy().save(films / f"{number}.png", compress_level=0)
    predict()
    before = (films / "1.png").stat()
    shutil.copyfile(films / "2.png", films / "1.png")
    os.utime(films / "1.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (films / "1.png").stat().st_size == before.st_size
    table = predict()
    assert work["encoded"] == 1 and table["p_1"][0] == table["p_1"][1]


class Darker(FinishFilm):
    def __call__(self, crop):
        return super().__call__(crop) // 2


def test_nothing_is_reused_for_a_class_of_the_users_own(predict, work):
    predict()
    predict(**{"finishing#_target_": f"{__name__}.Darker"})
    assert work["encoded"] == 4


class Dimmed(PrepareFilm):
    def __init__(self, share, **options):
        super().__init__(**options)
        self.share = share

    def read(self, row):
        film = super().read(row)
        return replace(film, image=self.share * film.image)


def test_nothing_is_reused_after_an_option_of_the_users_own_preparation_has_changed(predict, work):
    for share, encoded in ((1.0, 4), (1.0, 0), (0.9, 4)):
        predict(**{"preprocessing#_target_": f"{__name__}.Dimmed", "preprocessing#share": share})
        assert work["encoded"] == encoded


class Mirrored(LoadChestFilmd):
    def __call__(self, data):
        film = super().__call__(data)
        return film | {"image": film["image"].flip(-1)}


def test_no_mask_is_reused_for_a_reader_of_the_users_own(work, films, tmp_path):
    for options in ({}, {"preprocessing#_target_": f"{__name__}.Mirrored"}):
        mt.load(shipped_bundle("lung_segmentation"), **options).predict(films / "1.png", output_dir=tmp_path / "out")
    assert work["segmented"] == 2


def test_a_link_that_moves_to_a_film_of_the_same_size_and_times_is_noticed(films, tmp_path, monkeypatch):
    journal = Journal(tmp_path, "model", "run")
    link = tmp_path / "link.png"
    status = (films / "1.png").stat()
    keys = set()
    for name in ("1.png", "2.png"):
        link.unlink(missing_ok=True)
        link.symlink_to(films / name)
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", lambda *_, **__: status)
            keys.add(journal.key({"image": str(link), "mask": ""}))
    assert len(keys) == 2


def test_a_picture_that_is_gone_or_edited_is_drawn_again(predict, work, tmp_path):
    first = predict()
    expected = results(tmp_path / "out")
    Path(first["heatmap"][0]).unlink()
    Path(first["heatmap"][1]).write_bytes(b"edited")
    predict()
    assert work["encoded"] == 2 and results(tmp_path / "out") == expected


def test_dicom_results_are_taken_over_as_the_same_objects(predict, work, films):
    pytest.importorskip("highdicom")
    save(image(levels(draw_chest(1, size=200).pixels, 4095)), films / "a.dcm")
    report = Path(predict(dicom=True)["dicom_report"][4]).read_bytes()
    (films / "1.png").unlink()
    table = predict(dicom=True)
    assert not work and Path(table["dicom_report"][3]).read_bytes() == report
    assert "no DICOM results" in table["note"][0]


def test_the_record_does_not_grow_with_each_command(predict, tmp_path):
    predict()
    size = (tmp_path / "out/.finished.sqlite").stat().st_size
    for _ in range(3):
        predict()
    assert (tmp_path / "out/.finished.sqlite").stat().st_size <= size + 4096


def test_a_damaged_record_is_named(predict, tmp_path):
    predict()
    (tmp_path / "out/.finished.sqlite").write_bytes(b"no database" * 100)
    with pytest.raises(SystemExit, match=r"\.finished\.sqlite: .* Delete it"):
        predict()
    (tmp_path / "out/.finished.sqlite").unlink()
    assert predict()["p_1"].notna().all()


def test_a_film_whose_entry_is_damaged_is_predicted_again(predict, work, tmp_path):
    first = predict()
    record = tmp_path / "out/.finished.sqlite"
    record.write_bytes(record.read_bytes().replace(b'"film": 2,', bytes(10)))
    pd.testing.assert_frame_equal(predict(), first)
    assert work["encoded"] == 1


def test_a_record_that_cant_be_written_is_not_taken_for_a_full_disk(predict, monkeypatch):
    predict()
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path, **named: connect(f"file:{path}?mode=ro", uri=True, **named))
    with pytest.raises(SystemExit, match=r"\.finished\.sqlite: .* right to write"):
        predict()


def test_a_repeated_command_draws_no_mask_again(work, films, tmp_path):
    model = mt.load(shipped_bundle("lung_segmentation"))
    first = model.predict(films, output_dir=tmp_path / "out")
    Path(first["mask"][2]).unlink()
    pd.testing.assert_frame_equal(model.predict(films, output_dir=tmp_path / "out"), first)
    assert work["segmented"] == 4 + 1


def test_an_evaluation_encodes_each_film_once_and_a_repeated_one_none(chest_run, work, tmp_path):
    cohort = Phantom(patients=12, visits=(2, 2), cue=0.1, size=96, seed=5).write(tmp_path / "cohort")
    model = mt.load(chest_run / "bundle")
    first = model.evaluate(cohort, tmp_path / "out").metrics
    assert first["history"] and work["encoded"] == 24
    model.evaluate(cohort, tmp_path / "out")
    assert work["encoded"] == 24 and metrics(tmp_path / "out") == first
    bundle = shutil.copytree(chest_run / "bundle", tmp_path / "bundle")
    config = bundle / "configs/inference.json"
    config.write_text(config.read_text().replace('"mask_margin": 0.06', '"mask_margin": 0.2'))
    mt.load(bundle).evaluate(cohort, tmp_path / "out")
    assert work["encoded"] == 48


def test_a_fine_tuning_that_keeps_the_network_encodes_each_film_once_with_it(chest_run, work, tmp_path, monkeypatch):
    cohort = Phantom(patients=24, visits=(2, 2), cue=0.1, size=96, seed=5).write(tmp_path / "cohort")
    monkeypatch.setattr(CrossFitting, "fine_tuned", lambda fitting: replace(fitting.original(), name=FINE_TUNED))
    monkeypatch.setattr(CrossFitting, "site_of_fold", lambda fitting, fold: fitting.site)
    mt.load(chest_run / "bundle").finetune(cohort, tmp_path / "out")
    assert metrics(tmp_path / "out")["history"] and work["encoded"] == 48


@pytest.mark.parametrize(("mask_margin", "segments"), [(None, False), (0.06, True)])
def test_lungs_are_found_only_for_a_model_that_uses_them(mask_margin, segments, chest_run, chest_manifest):
    model = mt.load(chest_run / "bundle", **{"finishing#mask_margin": mask_margin}).film_model
    film = chest_manifest.parent / "images/P0-0000_0.png"
    with_mask = model.logits(model.prepare({"image": film}).views)
    passes = []
    model.prepare.finder.network.register_forward_hook(lambda *_: passes.append(1))
    expected = model.calibration.probabilities(with_mask)[0, 1]
    assert model.predict(film)["p_1"].item() == pytest.approx(expected, abs=1e-6)
    assert bool(passes) == segments


class LungsOnly(FinishFilm):
    def __call__(self, crop):
        return crop.pixels if crop.mask is None else crop.pixels * (crop.mask > 0)


def test_a_class_of_the_users_own_is_given_the_lungs(chest_run, chest_manifest):
    options = {"finishing#_target_": f"{__name__}.LungsOnly", "finishing#mask_margin": None}
    model = mt.load(chest_run / "bundle", **options).film_model
    film = chest_manifest.parent / "images/P0-0000_0.png"
    expected = model.calibration.probabilities(model.logits(model.prepare({"image": film}).views))[0, 1]
    assert model.predict(film)["p_1"].item() == pytest.approx(expected, abs=1e-6)


def test_the_lung_bundle_checks_a_film_in_one_pass(films):
    read = LoadChestFilmd()
    passes = []
    read.film_check.network.register_forward_hook(lambda *_: passes.append(1))
    read({"image": films / "1.png"})
    assert len(passes) == 1

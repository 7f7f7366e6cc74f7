import gzip
import io
import json
import shutil
import subprocess
import sys
import time

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from radiograph_variants import image as dicom
from radiograph_variants import levels, save
from running import metrics, predictions, probabilities, run_config
from scipy.stats import entropy

pytest.importorskip("monailabel", reason="needs MONAI Label: `make test-label` installs it and runs these")

import psutil
from reading_page import Page
from serving import serve_command, started

from monai_temporal.apps.label.guard import Guard
from monai_temporal.apps.label.server import MAIN
from monai_temporal.apps.label.volumes import write_slice
from monai_temporal.data.phantom import draw_knee
from monai_temporal.data.tables import read_manifest
from monai_temporal.utils.files import shipped_bundle

HOSTILE = "<b onclick=x>.png"


def volume(response):
    return np.asarray(nib.Nifti1Image.from_bytes(gzip.decompress(response.content)).dataobj)[..., 0].T


def as_bytes(pixels):
    return Image.fromarray(np.rint(255 * pixels).astype(np.uint8))


@pytest.fixture(scope="module")
def knees(knee_run, tmp_path_factory):
    """A server on a folder with each format, a film of both knees and a broken file."""
    folder = tmp_path_factory.mktemp("studies")
    (folder / "export").mkdir()
    drawn = [draw_knee(patient, severity=patient % 5).pixels for patient in range(5)]
    save(dicom(levels(drawn[0], 4095)), folder / "export" / "IM0001")
    write_slice(levels(drawn[1], 4095), folder / "b.nii.gz")
    for pixels, name in zip(drawn[2:], ("c.png", "d.jpeg", HOSTILE), strict=True):
        as_bytes(pixels).save(folder / name)
    as_bytes(draw_knee(9, framing="bilateral").pixels).save(folder / "both.png")
    (folder / "broken.png").write_bytes(b"\x89PNG")
    with started(serve_command(knee_run / "bundle", folder), folder / ".log") as client:
        yield client, folder


@pytest.fixture(scope="module")
def expected(knees, knee_run, tmp_path_factory):
    output = tmp_path_factory.mktemp("expected")
    run_config(knee_run / "bundle", "inference.json", dataset_dir=knees[1], output_dir=output)
    table = predictions(output).query("error == ''")
    return table.set_index(table["image"].str.removeprefix(f"{knees[1]}/"))


def test_every_format_gets_the_probabilities_of_inference_json(knees, expected):
    assert len(expected) == 7
    for image in set(expected.index):
        found = pd.DataFrame(knees[0].infer(image)["predictions"])
        np.testing.assert_allclose(probabilities(found), probabilities(expected.loc[[image]]), atol=1e-4)
    sent = knees[0].ok("POST", "/infer/classification", files={"file": ("c.png", (knees[1] / "c.png").read_bytes())})
    assert sent.json()["p_0"] == pytest.approx(expected["p_0"]["c.png"], abs=1e-4)


def test_the_heat_map_is_a_segmentation_on_the_served_film(knees):
    client, folder = knees
    assert client.ok("GET", "/info/").json()["models"]["heatmap"]["type"] == "segmentation"
    film = volume(client.ok("GET", "/datastore/image", image="both.png"))
    heat = volume(client.ok("POST", "/infer/heatmap", image="both.png", output="image"))
    assert np.corrcoef(film.ravel(), np.asarray(Image.open(folder / "both.png")).ravel())[0, 1] > 0.999
    assert heat.shape == film.shape and set(np.unique(heat)) == {0, 1, 2, 3}


def test_a_mistake_gets_its_cause_and_no_prediction(knees, knee_manifest):
    client, elsewhere = knees[0], str(knee_manifest.parent / "images" / "P0-0000_0.png")
    stale = {"image": "c.png", "digest": "another", "grades": {"": 1}}
    cases = [
        (client.call("POST", "/infer/classification", image="absent.png"), 404, "there is no image 'absent.png'"),
        (client.call("POST", "/infer/classification", image=elsewhere), 404, "there is no image"),
        (client.call("POST", "/infer/classification", image="broken.png"), 400, "broken.png"),
        (client.call("POST", "/infer/clasification", image="c.png"), 400, "Did you mean classification?"),
        (client.save("c.png", 7), 400, "expected a grade from 0 to 4"),
        (client.save("c.png", None), 400, "expected a grade from 0 to 4"),
        (client.save("c.png", 1, reader="Manifest"), 400, "expected a name"),
        (client.call("PUT", "/review/grade", json=stale), 400, "has changed since it was shown"),
        (client.call("GET", "/review/page/index.html"), 404, "no part"),
        (client.save("both.png", 2), 400, "a grade for each of the sides"),
        (client.call("POST", "/train/classification", run_sync=True), 400, "no grade has been saved"),
        (client.call("DELETE", "/datastore/image", id="c.png"), 400, "never changes"),
    ]
    for response, status, cause in cases:
        assert response.status_code == status and cause in response.json()["detail"]


def test_the_server_is_on_loopback_and_refuses_other_origins(knees):
    client = knees[0]
    assert {link.laddr.ip for link in psutil.Process(client.pid).net_connections()} == {"127.0.0.1"}
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "films.invalid"}):
        response = client.call("GET", "/datastore/image", image="c.png", headers=headers)
        assert response.status_code == 403 and "access-control-allow-origin" not in response.headers
    assert client.call("GET", "/datastore/image", image="c.png", headers={"Origin": client.url}).ok


@pytest.mark.parametrize("remote", [False, True])
def test_other_machines_are_answered_only_by_choice(remote):
    from starlette.requests import HTTPConnection

    scope = {"type": "http", "path": "/", "client": ("192.0.2.7", 5), "headers": [(b"host", b"192.0.2.1:8000")]}
    assert (Guard(None, remote=remote).refusal(HTTPConnection(scope)) is None) == remote


def test_films_are_ranked_in_the_background_and_come_most_uncertain_first(knees, expected, browser):
    doubts = pd.Series(entropy(probabilities(expected), axis=1), expected.index).groupby(level=0).max()
    page = Page(browser, knees[0].url)
    page.until(lambda: knees[0].ok("GET", "/review/worklist").json()["counts"]["ranked"] == 7)
    assert knees[0].next() == doubts.idxmax()
    page = Page(browser, knees[0].url)
    for image in doubts.sort_values(ascending=False).index:
        assert page.film == image
        assert page.texts(".p")[0] == f"{expected['p_0'][[image]].iloc[0]:.0%}"
        page.press(*"34"[: len(expected.loc[[image]])])
    page.wait_for("#progress", "6 read by you, 0 to go · 6 of 7 graded")
    assert "No film is left" in page.text("#empty")
    assert not page.errors()
    saved = knees[0].ok("GET", "/datastore/label/info", label="both.png", tag="final").json()
    assert saved["grades"] == {"R": 3, "L": 4}
    assert knees[0].ok("GET", "/datastore/label", label="c.png", tag="final").json() == {"grade": 3}


def test_the_loop_from_monailabel_start_server(chest_run, chest_manifest, tmp_path):
    studies, app = shutil.copytree(chest_manifest.parent, tmp_path / "studies"), tmp_path / "app"
    truth = pd.read_csv(chest_manifest).dropna().head(40).set_index("image")
    truth.drop(columns="ventilation").to_csv(studies / "manifest.csv")
    app.mkdir()
    (app / "main.py").write_text(MAIN)
    command = [sys.executable, "-m", "monailabel.main", "start_server", "--app", app, "--studies", studies]
    command += ["--host", "127.0.0.1", "--conf", "bundle_root", chest_run / "bundle"]
    run_config(
        chest_run / "bundle", "inference.json", dataset_dir=studies / "manifest.csv", output_dir=tmp_path / "out"
    )
    later = predictions(tmp_path / "out").query("history_visits == 3").iloc[0]
    with started(command, tmp_path / "log") as client:
        assert client.infer(later["image"])["history_p_1"] == pytest.approx(later["history_p_1"], abs=1e-4)
        assert client.call("GET", "/info/", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
        lungs = volume(client.ok("POST", "/infer/lungs", image=later["image"], output="image"))
        assert (lungs == np.asarray(Image.open(studies / truth["mask"][later["image"]]))).mean() > 0.9
        before = {}
        for _ in range(16):
            image = client.next()
            before[image] = client.infer(image)["p_1"]
            assert client.save(image, 1).ok
        assert len(before) == 16
        client.ok("POST", "/train/classification", json={"epochs": 3, "learning_rate": 0.001})
        while (task := client.ok("GET", "/train/").json())["status"] in ("SUBMITTED", "RUNNING"):
            time.sleep(0.2)
        assert task["status"] == "DONE", task["details"]
        assert all(client.infer(image)["p_1"] == risk for image, risk in before.items())
        client.ok("PUT", "/review/models", json={"number": 1})
        assert all(client.infer(image)["p_1"] > risk for image, risk in before.items())
        stats = client.ok("GET", "/info/").json()["train_stats"]["classification"]
        assert stats["trained_images"] == truth["patient_id"][list(before)].nunique()
        assert "No patient was held out" in stats["verdict"]
        exported = client.ok("GET", "/review/manifest.csv").content
    (tmp_path / "grades.csv").write_bytes(exported)
    assert pd.read_csv(io.BytesIO(exported))["ventilation"].sum() == 16
    rows = read_manifest(tmp_path / "grades.csv", target="ventilation").rows
    assert (
        rows["patient_id"].tolist() == truth["patient_id"].tolist() and rows["time"].tolist() == truth["day"].tolist()
    )
    assert metrics(chest_run)["calibration"]["rows"] and not (chest_run / "bundle/docs/fine_tuning.json").exists()


def test_the_lung_bundle_serves_masks_and_keeps_corrected_ones(chest_manifest, tmp_path):
    shutil.copy(chest_manifest.parent / "images" / "P0-0000_0.png", tmp_path / "a.png")
    with started(serve_command(shipped_bundle("lung_segmentation"), tmp_path), tmp_path / ".log") as client:
        mask = client.ok("POST", "/infer/lungs", image="a.png", output="image")
        assert set(np.unique(volume(mask))) == {0, 1, 2}
        client.ok("PUT", "/datastore/label", image="a.png", files={"label": ("a.nii.gz", mask.content)})
        assert client.ok("GET", "/datastore/label", label="a.png", tag="final").content == mask.content
        assert client.ok("POST", "/activelearning/first", json={}).json() == {}


def test_wrong_weights_stop_the_server_in_a_line(knee_run, knee_manifest, tmp_path):
    bundle = shutil.copytree(knee_run / "bundle", tmp_path / "bundle")
    torch.save({"other": torch.zeros(1)}, bundle / "models" / "model.pt")
    command = [*serve_command(bundle, knee_manifest.parent), "--work_dir", tmp_path / "work"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "the weights don't fit" in result.stderr and "Traceback" not in result.stderr


@pytest.fixture(scope="module")
def doubtful(chest_run, chest_manifest, tmp_path_factory):
    """A server with a model at chance, on three visits of which the second is excluded."""
    folder = tmp_path_factory.mktemp("doubtful")
    bundle = shutil.copytree(chest_run / "bundle", folder / "bundle")
    standing = {"calibrated": True, "metric": "auc", "patients": 60, "cohort": "its own cohort"}
    standing["figure"] = {"value": 0.5, "low": 0.4, "high": 0.6}
    (bundle / "models" / "standing.json").write_text(json.dumps(standing))
    for visit in range(3):
        shutil.copyfile(chest_manifest.parent / "images" / f"P0-0001_{visit}.png", folder / f"{visit}.png")
    (folder / "manifest.csv").write_text("image,patient_id,day,exclude\n0.png,A,0,\n1.png,A,1,yes\n2.png,A,2,\n")
    with started(serve_command(bundle, folder), folder / ".log") as client:
        yield client


def test_an_excluded_film_is_not_graded_or_offered_and_feeds_no_history(doubtful):
    refused = doubtful.call("POST", "/infer/classification", image="1.png")
    assert refused.status_code == 400 and "exclude" in refused.json()["detail"]
    assert doubtful.infer("2.png")["history_visits"] == 2
    for strategy in ("uncertainty", "first"):
        assert doubtful.ok("POST", f"/activelearning/{strategy}", json={"skip": ["0.png", "2.png"]}).json() == {}


def test_the_answer_carries_the_models_standing(doubtful):
    answer = doubtful.infer("0.png")
    assert "no better than chance" in answer["note"]
    assert "on 60 patients" in answer["standing"]


def test_the_page_shows_the_doubts_with_the_answer(doubtful, browser):
    page = Page(browser, doubtful.url)
    assert "Not ruled out" in page.text("#answers")
    assert "no better than chance" in page.text("#answers")
    assert [text.split()[1] for text in page.texts(".choice")] == ["no", "yes"]
    page.wait_for("#standing", "on 60 patients")

import json
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from radiograph_variants import image, levels, save
from running import free_port, predictions, run_config

from monai_temporal.data.phantom import draw_chest, draw_knee

highdicom = pytest.importorskip("highdicom")
FILMS = {"chest_run": lambda: draw_chest(1, size=200), "knee_run": lambda: draw_knee(1, framing="bilateral")}


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"needs {name}")


@pytest.fixture(scope="module", params=FILMS)
def results(request, tmp_path_factory):
    """The source's path, its rows of predictions, and the paths of its report and heat map."""
    films, output = tmp_path_factory.mktemp("films"), tmp_path_factory.mktemp("out")
    pixels = FILMS[request.param]().pixels
    save(image(levels(pixels, 4095), SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jane"), films / "a.dcm")
    Image.fromarray(levels(pixels, 255, "u1")).save(films / "b.png")
    bundle = request.getfixturevalue(request.param) / "bundle"
    run_config(bundle, "inference.json", dataset_dir=films, output_dir=output, dicom="true")
    table = predictions(output)
    assert "not a DICOM file" in table["note"].iloc[-1] and table["prediction"].notna().all()
    return films / "a.dcm", table[table["image"].str.endswith("dcm")], table[["dicom_report", "dicom_heatmap"]].iloc[0]


def test_both_objects_are_in_the_sources_study_and_the_report_holds_the_probabilities(results):
    source, rows, paths = results
    film, report, capture = pydicom.dcmread(source), highdicom.sr.srread(paths.iloc[0]), pydicom.dcmread(paths.iloc[1])
    for result in (report, capture):
        assert (result.StudyInstanceUID, result.PatientName) == (film.StudyInstanceUID, "Müller^Jane")
        assert result.SeriesInstanceUID != film.SeriesInstanceUID
    assert capture.pixel_array.shape == (film.Rows, film.Columns, 3)
    columns = ["p_0", "p_1", "p_2", "p_3", "p_4", "kl2_or_more"] if "side" in rows else ["p_1"]
    found = [[m.value for m in group.get_measurements()] for group in report.content.get_image_measurement_groups()]
    np.testing.assert_allclose(found, rows[columns], atol=1e-5)


def test_dciodvfy_finds_no_error(results):
    for path in results[2]:
        found = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace")
        assert found.returncode == 0 and "Error" not in found.stderr, found.stderr


def test_orthanc_files_them_under_the_study(results, tmp_path):
    port, config = free_port(), tmp_path / "orthanc.json"
    local = {"HttpPort": port, "HttpBindAddresses": ["127.0.0.1"], "RemoteAccessAllowed": False}
    config.write_text(json.dumps(local | {"StorageDirectory": str(tmp_path), "DicomServerEnabled": False}))

    def call(path, data=None):
        request = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", data, {"Content-Type": "application/dicom"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)

    with subprocess.Popen([program("Orthanc"), config], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            stored = [call("instances", Path(path).read_bytes()) for path in (results[0], *results[2])]
            assert [answer["Status"] for answer in stored] == ["Success"] * 3
            assert [len(study["Series"]) for study in call("studies?expand")] == [3]
        finally:
            server.kill()

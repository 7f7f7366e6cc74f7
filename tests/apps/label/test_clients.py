"""MONAI Label's own client, making the requests of its Slicer and OHIF plugins, and studies from a local Orthanc."""

import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from knee_studies import KNEE_BUNDLE, write_dicom_knee
from running import free_port

pytest.importorskip("monailabel", reason="needs MONAI Label: `make test-label` installs it and runs these")

import pydicom
import SimpleITK
from monailabel.client import MONAILabelClient
from reading_page import Page
from serving import Client, comes_to_listen, serve_command, started

from monai_temporal.apps.label.dicomweb import DicomWebStudies
from monai_temporal.data.tables import read_manifest
from monai_temporal.utils.errors import InputError

ORTHANC = Path("/usr/sbin/Orthanc")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


class Orthanc(Client):
    def __init__(self, port, folder):
        super().__init__(port)
        self.folder = folder
        self.dicomweb = f"{self.url}/dicom-web"

    def store(self, patient, visit=0, **tags):
        path = self.folder / f"{patient}-{visit}.dcm"
        write_dicom_knee(path, patient, visit, **tags)
        self.ok("POST", "/instances", data=path.read_bytes())
        return pydicom.dcmread(path)


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    if not (ORTHANC.exists() and PLUGIN.exists()):
        pytest.skip("needs Debian's orthanc and orthanc-dicomweb")
    folder = tmp_path_factory.mktemp("orthanc")
    port = free_port()
    config = {
        "HttpPort": port,
        "DicomServerEnabled": False,
        "RemoteAccessAllowed": False,
        "StorageDirectory": str(folder / "storage"),
        "IndexDirectory": str(folder / "storage"),
        "Plugins": [str(PLUGIN)],
    }
    (folder / "config.json").write_text(json.dumps(config))
    with subprocess.Popen([ORTHANC, folder / "config.json"], stderr=subprocess.DEVNULL) as process:
        try:
            assert comes_to_listen(process, port)
            archive = Orthanc(port, folder)
            archive.films = [archive.store(1), archive.store(1, 1), archive.store(2)]
            archive.store(3, Modality="CT")
            yield archive
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(orthanc, tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    with started([*serve_command(KNEE_BUNDLE, orthanc.dicomweb), "--work_dir", work], work / "log") as client:
        for _ in range(600):
            if client.ok("GET", "/datastore/").json()["total"] == 3:
                break
            time.sleep(0.1)
        yield client


def test_the_slicer_plugins_requests_from_the_next_sample_to_a_saved_label(server, tmp_path):
    """In the order of ``fetchInfo``, ``onNextSampleButton``, ``onClickSegmentation`` and ``onSaveLabel``."""
    slicer = MONAILabelClient(server.url, str(tmp_path), client_id="user-xyz")
    assert not slicer.auth_enabled()
    info = slicer.info()
    assert info["labels"] == list(info["models"]["heatmap"]["labels"])
    assert not slicer.train_status(check_if_running=True)

    sample = slicer.next_sample(next(iter(info["strategies"])), {})
    (tmp_path / sample["name"]).write_bytes(server.ok("GET", "/datastore/image", image=sample["id"]).content)
    film = SimpleITK.ReadImage(tmp_path / sample["name"])
    assert "original" not in slicer.datastore()["objects"][sample["id"]]["labels"]

    options = {"result_extension": ".nrrd", "result_dtype": "uint8"}
    file, answer = slicer.infer("heatmap", sample["id"], options)
    heat = SimpleITK.ReadImage(file)
    for geometry in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(heat, geometry)() == pytest.approx(getattr(film, geometry)())
    assert SimpleITK.GetArrayFromImage(heat).max() == max(answer["label_names"].values())

    SimpleITK.WriteImage(heat, tmp_path / "label.nii.gz")
    segments = [{"name": name, "idx": number} for name, number in answer["label_names"].items()]
    slicer.save_label(sample["id"], str(tmp_path / "label.nii.gz"), params={"label_info": segments})
    assert Path(slicer.download_label(sample["id"], "final")).read_bytes() == (tmp_path / "label.nii.gz").read_bytes()
    assert slicer.next_sample("uncertainty", {})["id"] != sample["id"]

    slicer.save_label(sample["id"], str(tmp_path / "label.nii.gz"), params={"grade": 2})
    assert json.loads(slicer.infer("classification", sample["id"], {})[1])["prediction"] in range(5)
    assert slicer.info()["datastore"]["completed"] == 1
    assert server.ok("GET", "/datastore/label/info", label=sample["id"], tag="final").json()["readers"] == {
        "user-xyz": {"": 2}
    }


def test_the_ohif_plugin_finds_studies_through_the_proxy_and_asks_by_series(server, orthanc):
    series = orthanc.films[2].SeriesInstanceUID
    studies = server.ok("GET", "/proxy/dicom/qido/studies").json()
    assert orthanc.films[2].StudyInstanceUID in [study["0020000D"]["Value"][0] for study in studies]
    assert server.call("POST", "/proxy/dicom/stow/studies", data=b"").status_code == 403
    sample = server.ok("POST", "/activelearning/first", json={}).json()
    assert sample["StudyInstanceUID"] in [film.StudyInstanceUID for film in orthanc.films]
    options = {"result_extension": ".nrrd", "result_dtype": "uint8", "result_compress": False}
    nrrd = server.ok("POST", "/infer/heatmap", image=series, output="image", data={"params": json.dumps(options)})
    header, _, pixels = nrrd.content.partition(b"\n\n")
    assert b"encoding: raw" in header and b"type: uint8" in header
    assert np.frombuffer(pixels, np.uint8).reshape(orthanc.films[2].pixel_array.shape).max() == 3


def test_the_page_reads_a_dicomweb_servers_radiographs_and_their_export_trains(server, browser, tmp_path):
    page = Page(browser, server.url)
    page.choose("#order", "patient")
    page.press("v")
    assert page.text("#about") == "Patient 001 · 2021-03-04"
    assert page.text("#prior figcaption") == "Earlier · 2020-03-04"
    page.click(".choice", 2)
    (tmp_path / "export.csv").write_bytes(server.ok("GET", "/review/manifest.csv").content)
    rows = read_manifest(tmp_path / "export.csv", target="kl_grade", classes=5, target_per_patient=False).rows
    assert sorted(rows["patient_id"]) == ["001", "001", "002"]
    assert rows.sort_values("time")["label"].iloc[-1] == 2


def test_only_matching_films_are_copied_and_each_once(orthanc, tmp_path):
    studies = DicomWebStudies(orthanc.dicomweb, tmp_path, "PatientID=001")
    assert [studies.fetch(), studies.fetch()] == [2, 0]
    copies = {film.SOPInstanceUID: film for film in map(pydicom.dcmread, studies.folder.rglob("*.dcm"))}
    assert [copies[film.SOPInstanceUID].PixelData for film in orthanc.films[:2]] == [
        film.PixelData for film in orthanc.films[:2]
    ]
    orthanc.store(8, Modality="OT")
    assert DicomWebStudies(orthanc.dicomweb, tmp_path, "Modality=OT").fetch() == 1


def test_a_wrong_address_or_filter_gets_its_cause(orthanc, tmp_path):
    cases = [
        (f"{orthanc.url}/elsewhere", "", "can't be read"),
        (orthanc.dicomweb, "PatientID=nobody", "has no film that matches"),
        (orthanc.dicomweb, "Patient=7", "expected a DICOM keyword"),
        (orthanc.dicomweb.replace("//", "//name:word@"), "", "no login in it"),
    ]
    for url, search, cause in cases:
        with pytest.raises(InputError, match=cause):
            DicomWebStudies(url, tmp_path, search).start()


def test_a_server_that_ignores_the_offset_is_not_paged_for_ever(orthanc, tmp_path, monkeypatch):
    studies = DicomWebStudies(orthanc.dicomweb, tmp_path)
    search = studies._client.search_for_instances
    offsets = []

    def first_page(offset, **query):
        offsets.append(offset)
        assert len(offsets) < 10
        return search(**query)

    monkeypatch.setattr(studies._client, "search_for_instances", first_page)
    assert studies.fetch() == DicomWebStudies(orthanc.dicomweb, tmp_path / "paged").fetch() > 0

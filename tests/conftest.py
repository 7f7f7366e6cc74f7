import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from running import CHEST, KNEE, QUICK, TEXT, edited, run_config, with_every_label

from monai_temporal.data import Phantom

_PATHS = [str(Path(__file__).with_name("quick_start")), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATHS))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest tests go first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: item.path.name != "test_installation.py")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared():
    """The folder of real radiographs and tools beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data in ../shared")
    return folder


@pytest.fixture(scope="session")
def chest_manifest(tmp_path_factory):
    return Phantom(patients=60, unlabelled=16, visits=(2, 3), cue=0.1, size=96).write(tmp_path_factory.mktemp("chests"))


@pytest.fixture(scope="session")
def knee_manifest(tmp_path_factory):
    return Phantom(kind="knee", patients=40, unlabelled=8, visits=(1, 3), size=96).write(
        tmp_path_factory.mktemp("knees")
    )


@pytest.fixture(scope="session")
def event_manifest(tmp_path_factory):
    """Chests with event times, and with a label of every other kind."""
    phantom = Phantom(events=True, patients=90, visits=(2, 4), late_entry=0.1, covariate_effect=1.0, size=64)
    manifest = phantom.write(tmp_path_factory.mktemp("events"))
    return edited(manifest, with_every_label, manifest)


def smoke_run(bundle, manifest, folders):
    """The folder of a finished smoke run. Tests leave it as it is."""
    run_config(bundle, "pipeline.yaml", manifest=manifest, output_dir=(folder := folders.mktemp("run")), **QUICK)
    return folder


@pytest.fixture(scope="session")
def chest_run(chest_manifest, tmp_path_factory):
    return smoke_run(CHEST, chest_manifest, tmp_path_factory)


@pytest.fixture(scope="session")
def knee_run(knee_manifest, tmp_path_factory):
    return smoke_run(KNEE, knee_manifest, tmp_path_factory)


@pytest.fixture(scope="session")
def text_run(knee_manifest, tmp_path_factory):
    return smoke_run(TEXT, knee_manifest, tmp_path_factory)


@pytest.fixture
def zone_history_bundle(tmp_path):
    """A bundle of format version 1, whose history model reads the zones of every film."""
    return shutil.copytree(Path(__file__).parent / "stored/format_1/site_bundle", tmp_path / "stored_bundle")


@pytest.fixture(scope="session")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs Chromium and chromedriver")
    options = webdriver.ChromeOptions()
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    for flag in ["--headless", *quiet] + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened

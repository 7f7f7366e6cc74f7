import shutil

import pytest
from running import CHEST, QUICK, edited, metrics, run_config

from monai_temporal.metrics.names import with_interval

HOSTILE = "<img src=x onerror=document.title='run'>"


def text(browser, selector):
    return browser.find_element("css selector", selector).text


@pytest.mark.parametrize("run", ["chest_run", "knee_run"])
def test_the_report_opens_alone_with_every_picture_and_figure(run, browser, request, tmp_path):
    folder = request.getfixturevalue(run)
    shutil.copy(folder / "report.html", tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 12 and all(widths) and not browser.get_log("browser")
    found, page = metrics(folder), text(browser, "body")
    assert text(browser, "#verdict") == found["series"]["verdict"]
    assert with_interval(found["pooled"]["auc"]) in text(browser, "#results")
    assert all(with_interval(fold["metrics"]["auc"]) in text(browser, "#folds") for fold in found["folds"])
    assert "sex F" in text(browser, "#subgroups") and "number of visits" in text(browser, "#shortcuts")
    for caption in ("ROC", "Precision", "Calibration", "Confusion", "t-SNE", "Distance", "attention", "without series"):
        assert caption in page


def test_a_users_text_stays_text_in_the_report(browser, chest_run, chest_manifest, tmp_path):
    manifest = edited(
        chest_manifest, lambda table: table.assign(patient_id=table["patient_id"] + HOSTILE), tmp_path / "m.csv"
    )
    shutil.copytree(chest_run / "work", tmp_path / "work")
    run_config(CHEST, "pipeline.yaml", manifest=manifest, output_dir=tmp_path, **QUICK)
    browser.get((tmp_path / "report.html").as_uri())
    assert HOSTILE in text(browser, "#cases")
    assert not browser.find_elements("css selector", "img[onerror]")

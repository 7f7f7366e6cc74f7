"""The reading page on knees, in a real browser. The tests share a server, and each grades films of its own."""

import io
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from knee_studies import KNEE_BUNDLE, write_dicom_knee, write_knee
from radiograph_variants import image, levels, save, window

pytest.importorskip("monailabel", reason="needs MONAI Label: `make test-label` installs it and runs these")

from reading_page import Page
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from serving import serve_command, started

from monai_temporal.apps.label.saved_labels import SavedLabels
from monai_temporal.data.phantom import draw_knee
from monai_temporal.data.tables import read_manifest

HOSTILE = "<img src=x onerror=alert(1)>"
ACCENT = [0x6C, 0xB2, 0xFF, 255]
MANIFEST = f"""image,patient_id,date,kl_grade,remark
both.png,A,,,
both2.png,B,,,
labelled.png,C,,3,=1+1
twice.png,D,,,
blind.png,E,,2,
{HOSTILE}.png,{HOSTILE},,,
deep.dcm,G,,,
broken.png,H,,,
visit0.png,I,2019-01-02,1,
visit1.png,I,2020-03-04,2,
visit2.png,I,2022-05-06,,
mouse.png,J,,,
"""


class Server:
    """One that can be stopped, and started again on the same port."""

    def __init__(self, folder):
        self.folder = folder
        self.running = ExitStack()
        self.client = None

    def start(self):
        port = self.client and self.client.port
        command = serve_command(KNEE_BUNDLE, self.folder)
        self.client = self.running.enter_context(started(command, self.folder / ".log", port))

    def exported(self, name):
        export = self.client.export()
        return export[export["image"] == str(self.folder / name)]


def write_deep_film(path):
    """A 16-bit film whose window is far too narrow. Its top rows hold two steps above that window."""
    values = levels(draw_knee(30, size=1200).pixels, 30000)
    values[:200, :600] = 40000
    values[:200, 600:] = 50000
    save(image(values, bits=16, BodyPartExamined="KNEE", **window(0, 30000)), path)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    for patient, name in enumerate(pd.read_csv(io.StringIO(MANIFEST))["image"]):
        if name.endswith(".png"):
            write_knee(folder / name, patient, framing="bilateral" if name.startswith("both") else "crop")
    write_deep_film(folder / "deep.dcm")
    (folder / "broken.png").write_bytes(b"\x89PNG")
    (folder / "manifest.csv").write_text(MANIFEST)
    server = Server(folder)
    with server.running:
        server.start()
        yield server


def asked_side(page):
    """The half of the picture that holds the outline of the knee which is asked for."""
    picture = page.picture()
    columns = np.nonzero((picture == ACCENT).all(axis=-1))[1]
    return "R" if np.median(columns) < picture.shape[1] / 2 else "L"


def test_a_failed_save_asks_for_the_same_knee_and_a_restart_on_the_export_keeps_the_grades(server, browser):
    page = Page(browser, server.client.url, "Restarting")
    page.open("both.png")
    assert (page.text("#asked"), asked_side(page)) == ("Grade the RIGHT knee", "R")
    page.press("2")
    assert (page.text("#asked"), asked_side(page)) == ("Grade the LEFT knee", "L")
    (server.folder / "manifest.csv").write_bytes(server.client.ok("GET", "/review/manifest.csv").content)
    server.running.close()
    try:
        page.press("3", "4")
        assert "Nothing was saved for the left knee" in page.text("#status")
        assert (page.text("#asked"), asked_side(page)) == ("Not saved. Grade the LEFT knee", "L")
    finally:
        server.start()
    page.press("1")
    assert "Saved: KL 1 for the left knee of both.png" in page.text("#status")
    page = Page(browser, server.client.url, "Restarting")
    page.open("both.png")
    assert page.texts(".mine") == ["You: KL 2", "You: KL 1"]
    assert server.exported("both.png")[["side", "kl_grade"]].to_numpy().tolist() == [["R", "2"], ["L", "1"]]


def test_a_manifests_label_is_shown_and_the_pages_export_is_a_training_table(server, browser, tmp_path):
    page = Page(browser, server.client.url)
    page.open("labelled.png")
    assert "In the manifest: KL 3" in page.text("#answers")
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.click("#export")
    page.until((tmp_path / "manifest.csv").exists)
    rows = read_manifest(tmp_path / "manifest.csv", target="kl_grade", classes=5, target_per_patient=False).rows
    assert rows.set_index("patient_id")["label"]["C"] == 3
    assert server.exported("labelled.png")["remark"].tolist() == ["'=1+1"]


def test_two_readers_keep_their_own_grades_and_settle_their_disagreement(server, browser):
    page = Page(browser, server.client.url, reader=None)
    page.until(page.find("#reader-name").is_displayed)
    page.find("#reader-name").send_keys("First", Keys.ENTER)
    page.wait()
    page.open("twice.png")
    page.press("1")
    page.find("#change-reader").click()
    page.until(page.find("#reader-name").is_displayed)
    page.find("#reader-name").send_keys("Second", Keys.ENTER)
    page.wait()
    page.open("twice.png")
    assert "First: KL 1" in page.text("#answers")
    page.press("3")
    page.click("#open-agreement")
    assert "First and Second\t1\t0%" in page.text("#agreement")
    page.wait_for("#settle", "Settle")
    page.click("#settle")
    page.until(lambda: "twice.png" in page.listed() and "labelled.png" not in page.listed())
    assert (page.film, page.text("#asked")) == ("twice.png", "Settle the knee")
    page.press("2")
    row = server.exported("twice.png").iloc[0]
    assert row[["kl_grade", "reader: First", "reader: Second", "graded_by"]].tolist() == [
        "2",
        "1",
        "3",
        "settled by Second",
    ]
    page.choose("#show", "settled")
    assert (page.film, page.text("#asked")) == ("twice.png", "Settle the knee")
    page.press("4")
    assert server.exported("twice.png")[["kl_grade", "reader: Second"]].iloc[0].tolist() == ["4", "3"]


def test_the_viewer_fills_the_window_and_zooms_pans_inverts_and_shows_heat(server, browser):
    page = Page(browser, server.client.url)
    page.open("visit0.png")
    whole = page.picture()
    assert (whole[..., 3] > 0).any(axis=1).all() and len(whole) > 0.8 * browser.execute_script("return innerHeight")
    page.press("i")
    shown = whole[..., 3] == 255
    assert np.abs(page.picture()[..., 0] + whole[..., 0] - 255)[shown].max() <= 3
    page.press("i", "h")
    page.until(lambda: np.ptp(page.picture()[shown][:, :3], axis=-1).max() > 50)
    page.press("h")
    assert np.array_equal(page.picture(), whole)
    page.drag(40, 0)
    assert np.abs(page.picture()[:, 40:] - whole[:, :-40]).mean() < 0.5
    ActionChains(browser).scroll_from_origin(ScrollOrigin.from_element(page.find("#present canvas")), 0, -400).perform()
    page.until(lambda: (page.picture()[..., 3] == 255).all())
    page.press("r", "a")
    assert page.picture()[shown][:, 0].std() > whole[shown][:, 0].std()
    page.press("r")
    assert np.array_equal(page.picture(), whole)
    assert not page.errors()


def test_a_deep_film_has_its_own_resolution_and_values_beyond_its_window(server, browser):
    def steps():
        picture = page.picture()
        middle = picture.shape[1] // 2
        return picture[70, middle - 150, 0], picture[70, middle + 150, 0]

    page = Page(browser, server.client.url)
    page.open("deep.dcm")
    assert steps() == (255, 255)
    page.click("#tool-window")
    page.drag(300, 100)
    lower, higher = steps()
    assert lower + 20 < higher < 255
    page.click("#actual")
    page.wait_for("#present output", "Zoom 100%")
    response = server.client.ok("GET", "/review/pixels", image="deep.dcm")
    values = np.frombuffer(response.content, "<u2")
    assert len(values) == 1200**2 and len(np.unique(values)) > 4096


def test_earlier_films_stand_beside_the_present_one(server, browser):
    page = Page(browser, server.client.url)
    page.open("visit2.png")
    page.until(lambda: len(page.all("#course circle.model")) == 3)
    assert page.texts("#visits b") == ["2019-01-02", "2020-03-04", "Now: 2022-05-06"]
    assert page.texts("#visits .graded") == ["KL 1", "KL 2", "not graded"]
    assert len(page.all("#course circle.graded")) == 2
    assert page.text("#prior figcaption") == "Earlier · 2020-03-04"
    page.until(lambda: page.picture("#prior").any())
    latest = page.picture("#prior")
    page.click("#visits button")
    assert page.text("#prior figcaption") == "Earlier · 2019-01-02"
    page.until(lambda: page.picture("#prior").any() and not np.array_equal(page.picture("#prior"), latest))
    page.open("visit0.png")
    assert not page.texts("#prior, #history")
    page.press("v")
    assert page.film == "visit1.png"


def test_the_worklist_searches_filters_and_takes_changes_and_new_films(server, browser):
    page = Page(browser, server.client.url, "Lister")
    page.choose("#show", "refused")
    page.until(lambda: page.listed() == ["broken.png"])
    page.open("broken.png")
    assert "can't be shown" in page.text("#empty")
    page.find("#search").send_keys("2020-03", Keys.ENTER)
    page.until(lambda: page.listed() == ["visit1.png"] and page.film == "visit1.png")
    page.find("#search").send_keys(Keys.BACKSPACE * 7, Keys.ESCAPE)
    page.open("both2.png")
    page.press("u", "4")
    page.wait_for("#progress", "1 read by you")
    for show, is_in in {"ungradable": True, "ungraded": False, "graded": True}.items():
        page.choose("#show", show)
        page.until(lambda is_in=is_in: page.listed() and ("both2.png" in page.listed()) == is_in)
    page.open("both2.png")
    assert page.texts(".mine") == ["You: ungradable", "You: KL 4"]
    page.press("k", "3")
    assert page.film == "both2.png"
    page.press("0")
    assert server.exported("both2.png")[["kl_grade", "ungradable"]].to_numpy().tolist() == [["", "1"], ["3", ""]]
    page.click("#withdraw")
    page.wait_for("#progress", "0 read by you")
    write_dicom_knee(server.folder / "new" / "IM0001", 7)
    page.until(lambda: "new/IM0001" in page.listed())


def test_blind_mode_keeps_back_every_answer_until_the_reader_has_given_theirs(server, browser):
    page = Page(browser, server.client.url, "Blind")
    page.click("#blind")
    page.open("blind.png")
    assert not page.all("#answers progress, .others")
    assert not page.find("#heat").is_enabled()
    page.until(lambda: not page.text("#films .label").strip())
    sent = server.client.ok("GET", "/review/film", image="blind.png", reader="Blind", blind=True).text
    assert "p_0" not in sent and "KL 2" not in sent
    page.press("2")
    assert page.film == "blind.png"
    assert len(page.all("#answers progress")) == 5 and "In the manifest: KL 2" in page.text("#answers")
    page.press("4")
    assert page.texts(".mine") == ["You: KL 2"], "a digit that was meant for the next film changes nothing"
    page.press(Keys.ENTER)
    assert page.film != "blind.png"
    page.open("visit2.png")
    page.until(lambda: page.texts("#visits .graded") == ["not graded"] * 3)
    assert "Model" not in page.text("#history")


def test_a_reader_can_be_blind_from_the_first_film_and_is_not_once_they_have_looked(server, browser):
    page = Page(browser, server.client.url, reader=None)
    page.until(page.find("#reader-name").is_displayed)
    page.find("#reader-blind").click()
    page.find("#reader-name").send_keys("Peeking", Keys.ENTER)
    page.wait()
    assert page.film and not page.all("#answers progress")
    page.open("blind.png")
    page.press("2")
    page.open("mouse.png")
    page.click("#blind")
    page.click("#blind")
    page.press("3")
    records = SavedLabels(server.folder / ".monai_temporal/kl_grade").all()
    was_blind = {record.image: record.blind[""] for record in records if record.reader == "Peeking"}
    assert was_blind == {"blind.png": True, "mouse.png": False}


def test_a_mouse_alone_will_do_and_the_keys_are_shown(server, browser):
    page = Page(browser, server.client.url, "Mouse")
    page.open("mouse.png")
    assert page.texts(".choice kbd") == list("01234")
    page.click(".choice", 3)
    page.click("#back")
    assert (page.film, page.text(".mine")) == ("mouse.png", "You: KL 3")
    page.click("#open-keys")
    assert "Save KL 4" in page.text("#keys")


def test_a_digit_too_many_grades_no_film_that_was_not_seen(server, browser):
    """The second comes while the first is being saved, and the third at the moment at which the next film is there."""
    script = """const done = arguments[0];
        const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
        press("1");
        press("2");
        new MutationObserver((changes, observer) => {
            observer.disconnect();
            const said = document.getElementById("status").textContent;
            press("3");
            done(said);
        }).observe(document.body, { attributeFilter: ["aria-busy"] });"""
    page = Page(browser, server.client.url, "Hasty")
    page.open("mouse.png")
    assert browser.execute_async_script(script).endswith("mouse.png. A key or click came too soon, and was ignored.")
    page.wait()
    assert page.film != "mouse.png"
    assert [grade for grade in server.client.export()["reader: Hasty"] if grade] == ["1"]


def test_a_film_whose_pixels_did_not_come_takes_no_grade(server, browser):
    page = Page(browser, server.client.url, "Unseeing")
    script = """const real = fetch;
        fetch = (path, options) => (path.includes("pixels") ? Promise.reject() : real(path, options));"""
    browser.execute_script(script)
    page.choose("#show", "all")
    for _ in range(4):  # the first films had been fetched already
        if not page.text("#empty"):
            page.press("n")
    page.press("2")
    assert "isn't on the screen" in page.text("#status")
    assert "reader: Unseeing" not in server.client.export()


def test_a_tab_keeps_its_reader_when_another_tab_has_another(server, browser):
    page = Page(browser, server.client.url, "One")
    first_tab = browser.current_window_handle
    browser.switch_to.new_window("tab")
    Page(browser, server.client.url, "Two")
    browser.close()
    browser.switch_to.window(first_tab)
    browser.refresh()
    page.wait()
    assert page.text("#change-reader") == "Reader: One"


def test_names_and_notes_stay_text(server, browser):
    page = Page(browser, server.client.url, f"={HOSTILE}")
    page.open(f"{HOSTILE}.png")
    page.find("#note").send_keys(f"@SUM(1);={HOSTILE}", Keys.ENTER)
    page.wait_for("#status", "is saved")
    page.press("1")
    page = Page(browser, server.client.url, "Other")
    page.open(f"{HOSTILE}.png")
    assert page.text("#about") == f"Patient {HOSTILE}"
    assert f"={HOSTILE}'s note: @SUM(1);={HOSTILE}" in page.text("#answers")
    assert not page.all("img") and not page.errors()
    row = server.exported(f"{HOSTILE}.png").iloc[0]
    assert (row["graded_by"], row["reader_notes"]) == (f"'={HOSTILE}", f"'={HOSTILE}: @SUM(1);'={HOSTILE}")


def test_fine_tuning_runs_in_the_background_and_the_reader_chooses_the_model(server, browser):
    page = Page(browser, server.client.url, "Tuner")
    page.open("labelled.png")
    before = page.texts(".p")
    page.click("#open-models")
    page.find("#epochs").send_keys("6")
    page.click("#train")
    page.wait_for("#training-state", "Fine-tuning ·")
    assert server.client.infer("labelled.png")["p_3"]
    page.wait_for("#models", "It was not put to use")
    assert page.texts("#models button") == ["Use this one", "In use"]
    assert page.texts(".p") == before
    page.click("#models button")
    page.until(lambda: page.texts(".p") != before)
    page.click("#models button", 1)
    page.until(lambda: page.texts(".p") == before)

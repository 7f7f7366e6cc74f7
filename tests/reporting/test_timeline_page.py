"""The timeline in a real browser, on predictions that are made up here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from monai_temporal.data.tables import Question
from monai_temporal.metrics.standing import Standing
from monai_temporal.prediction.events import dated_events
from monai_temporal.prediction.listing import list_films
from monai_temporal.reporting.timeline import Timeline
from monai_temporal.targets import Binary, KellgrenLawrence, Multiclass, Regression, Survival

Keys = pytest.importorskip("selenium.webdriver").Keys
GOOD = Standing(True, "r", {"value": 0.9, "low": 0.8, "high": 0.95}, 200, "its own cohort", chance=0.0)
MARKUP = "</script><img src=x onerror=document.title=1>"


class Page:
    """The timeline of a `manifest` with these `predictions`, one for each row, open in the `browser`."""

    def __init__(self, browser, folder):
        self.browser = browser
        self.folder = folder

    def open(self, manifest, predictions, task=None, *, sided=False, standing=GOOD, history=None, **reading):
        manifest = pd.DataFrame(manifest)
        manifest["image"] = manifest.get("image", [f"{number}.png" for number in manifest.index])
        rows = list_films(manifest, **reading)
        known = {"film": rows.index, "patient_id": rows["patient_id"], "side": rows["side"], "error": "", "note": ""}
        table = pd.DataFrame(known | {"thumbnail": "film.png", "thumbnail_heat": "heat.png"} | predictions)
        for name in ("film.png", "heat.png"):
            Image.new("L", (8, 8)).save(self.folder / name)
        task = task or Regression()
        events = dated_events(manifest, rows, "icu", task.question)
        options = {"task": task, "target": MARKUP, "sided": sided, "standing": standing, "history": history}
        (self.folder / "patients.jsonl").unlink(missing_ok=True)
        timeline = Timeline(self.folder / "patients.jsonl", calibration=None, **options)
        timeline.add(table, rows, events)
        timeline.write(self.folder / "timeline.html")
        self.browser.get_log("browser")
        self.browser.get((self.folder / "timeline.html").as_uri())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [node.get_attribute("textContent") for node in self.all(selector)]

    def heights(self, line):
        """Where a line's points lie between the lowest and the highest rule of the chart, from 0 to 1."""
        rules = [float(node.get_attribute("y1")) for node in self.all("#chart .grid")]
        points = self.all(f'[data-line="{line}"] polyline')[0].get_dom_attribute("points").split()
        return [(max(rules) - float(point.split(",")[1])) / (max(rules) - min(rules)) for point in points]

    def press(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)

    @property
    def listed(self):
        return self.texts("#patients b")


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path)
    assert not browser.get_log("browser")


def values(*numbers, width=1.0):
    numbers = np.array(numbers, float)
    return {"prediction": numbers, "lower": numbers - width, "upper": numbers + width}


WARD = {"patient_id": [*"AABBBCDD"], "day": [0, 2, 9, 0, 4, 0, 0, 1]}
SCORES = values(5, 2, 6, 1, 5, 7, 2, 4)


def test_patients_are_listed_by_who_is_getting_worse_and_films_by_time(page):
    page.open(WARD, SCORES)
    assert page.listed == ["D", "B", "A", "C"]
    assert page.texts("#patients small") == ["+2.0 ", "+1.0 ", "\N{MINUS SIGN}3.0 ", ""]
    page.all("#order option")[1].click()
    assert page.listed == ["B", "D", "A", "C"]
    assert page.texts("#films .answer b") == ["1.0", "5.0", "6.0"]
    assert page.texts("#films dd") == ["0.0 to 2.0", "4.0 to 6.0", "5.0 to 7.0"]
    assert page.heights("Predicted value") == pytest.approx([1 / 8, 5 / 8, 6 / 8])
    assert len(page.all("#chart .interval")) == 3
    assert "on 200 patients" in page.texts("footer")[0]


def test_everything_can_be_done_by_keyboard(page):
    page.open(WARD, SCORES)
    page.press(Keys.DOWN)
    assert page.texts("#name") == ["B"]
    page.press(Keys.RIGHT)
    page.press(Keys.RIGHT)
    assert "Day 4" in page.browser.switch_to.active_element.text
    assert all(heat.is_displayed() for heat in page.all("img.heat"))
    page.press("h")
    page.press(Keys.DOWN)
    assert [heat.is_displayed() for heat in page.all("img.heat")] == [False, False]
    page.press("/")
    page.press("5.PNG")
    assert page.listed == page.texts("#name") == ["C"]
    page.browser.refresh()
    assert page.texts("#name") == ["C"]
    page.press("/")
    page.press("hh")
    assert page.texts("#count") == ["No patient matches"]
    assert not page.all("#patient")[0].is_displayed()


def test_no_interval_is_drawn_where_the_model_has_none(page):
    page.open(WARD, values(*range(8), width=np.nan))
    assert page.all("#chart .point")
    assert not page.all(".interval")
    assert not page.all("#films dd")


def test_a_refused_film_has_its_reason_and_no_point_and_an_event_has_its_place(page):
    dates = ["2021-03-01", "2021-03-03 14:30", "2021-03-08", ""]
    manifest = {"patient_id": "A", "date": dates, "icu": 1, "icu_date": "2021-03-05", "birth_date": "1950-06-07"}
    page.open(manifest, values(1, np.nan, 3, 4) | {"error": ["", "a lateral view", "", ""]})
    cards = page.texts("#films li")
    for card, words in zip(cards, ["03-01", "03-03 14:30a lateral", "icu2021-03-05", "03-08", "Undated"], strict=True):
        assert words in card
    assert len(page.all("#chart .point")) == 2
    assert page.texts("#chart text.event") == ["icu"]
    assert "1950" not in page.browser.page_source


def test_each_knee_has_its_own_course_with_the_grades_that_are_left_open(page):
    manifest = {"patient_id": "A", "month": [0, 0, 12, 12, 24], "side": ["R", "L", "R", "L", ""]}
    predictions = {f"p_{grade}": np.eye(5)[[1, 0, 1, 3, 0], grade] for grade in range(5)}
    predictions |= {"prediction": [1, 0, 1, 3, 0], "prediction_set": ["1", "0", "1", "2 or 3 or 4", ""]}
    page.open(manifest, predictions | {"error": [""] * 4 + ["empty"]}, KellgrenLawrence(), sided=True)
    assert page.listed == ["A, left", "A, right"]
    assert page.heights("Expected grade") == pytest.approx([0, 3 / 4])
    assert "KL 2 or KL 3 or KL 4" in page.texts("#films dd")
    for _ in page.listed:
        assert "Month 24empty" in page.texts("#films li")[-1]
        page.press(Keys.DOWN)


def test_the_history_models_line_stands_beside_the_risk_and_doubts_are_said_once(page):
    doubtful = Standing(calibrated=False)
    risks = np.array([0.2, 0.9])
    predictions = {"prediction": [0, 1], "p_0": 1 - risks, "p_1": risks, "prediction_set": ["0 or 1", "1"]}
    predictions |= {f"history_{name}": column for name, column in predictions.items()}
    predictions |= {"history_visits": [1, 2], "history_p_1": [0.2, 0.6], "note": f"odd lungs; {doubtful.note}"}
    page.open({"patient_id": "A", "visit": [1, 2]}, predictions, Binary(), standing=doubtful, history=GOOD)
    assert page.heights("Probability of a yes") == pytest.approx([0.2, 0.9])
    assert page.heights("With earlier visits") == pytest.approx([0.2, 0.6])
    assert len(page.all("#chart .undecided")) == 1
    assert not page.all(".interval")
    assert page.texts(".warning") == [doubtful.summary]
    assert page.texts("#films p.worse") == ["odd lungs"] * 2


def test_a_film_from_after_the_event_has_no_risk(page):
    task = Survival(Question(kind="survival", horizons=(3, 7), time_unit="day"))
    manifest = {"patient_id": [*"AAABB"], "day": [0, 2, 6, 0, 1], "icu_day": [5, 5, 5, None, None]}
    risks = np.array([0.1, 0.5, 0.9, 0.3, 0.2])
    reading = {"target": "icu", "question": task.question, "require_target": False}
    page.open(manifest, {"risk_3": risks / 2, "risk_7": risks}, task, **reading)
    assert page.listed == ["B", "A"]
    page.press(Keys.DOWN)
    assert page.heights("Within 7 days") == pytest.approx([0.1, 0.5])
    assert page.heights("Within 3 days") == pytest.approx([0.05, 0.25])
    assert page.texts("#films .answer b") == ["10%", "50%", "Not at risk"]


def test_a_target_can_fix_the_axis_and_give_facts_and_trends(page):
    class Scored(Regression):
        def course(self, table):
            facts = {"Opacity": table["opacity"].tolist()}
            return replace(super().course(table), axis="Extent", limits=(0, 10), facts=facts, trends=table["trend"])

    trends = [None, "better", "worse", None, "worse", None, None, "same"]
    page.open(WARD, SCORES | {"opacity": "dense", "trend": trends}, Scored())
    assert page.listed == ["B", "D", "A", "C"]
    assert page.heights("Predicted value") == pytest.approx([0.1, 0.5, 0.6])
    assert page.texts("#films .answer span") == ["", "worse", "worse"]
    assert page.texts("#films dd") == ["dense"] * 3


def test_a_users_text_stays_text(page):
    task = Multiclass(Question(kind="multiclass", classes=("clear", MARKUP)))
    manifest = {"image": [f"a{MARKUP}.png", "b.png"], "patient_id": MARKUP, "day": [0, 1]}
    predictions = {"prediction": MARKUP, "p_clear": 0.3, f"p_{MARKUP}": 0.7, "prediction_set": MARKUP}
    page.open(manifest, predictions | {"note": MARKUP, "error": ["", MARKUP]}, task)
    assert page.browser.title == f"Timeline: {MARKUP}"
    assert page.listed == page.texts("#name") == [MARKUP]
    assert page.texts("#films p.worse") == [MARKUP] * 2
    assert len(page.all("img")) == 2


def test_with_a_thousand_patients_only_the_shown_ones_pictures_are_asked_for(page):
    manifest = {"patient_id": np.repeat([f"P{number}" for number in range(1000)], 2), "day": [0, 1] * 1000}
    page.open(manifest, values(*(np.arange(2000) * np.tile([0, 1], 1000))))
    assert page.texts("#count") == ["1,000 patients"]
    assert page.texts("#name") == ["P999"]
    assert len(page.all("img")) == 4
    assert len(page.all("#patients li")) < 300
    page.all("#patients")[0].send_keys(Keys.END)
    assert page.texts("#name") == ["P0"]

"""The reading page in a real browser, as a reader uses it."""

import base64
import io
from urllib.parse import urlencode

import numpy as np
from PIL import Image
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait


class Page:
    def __init__(self, browser, url, reader="Ada"):
        self.browser = browser
        browser.set_window_size(1500, 950)
        browser.get(f"{url}/review/page/page.css")
        browser.execute_script("localStorage.clear(); sessionStorage.clear()")
        browser.get_log("browser")
        browser.get(f"{url}/?{urlencode({'reader': reader})}" if reader else url)
        if reader:
            self.wait()

    def until(self, condition):
        waiting = WebDriverWait(self.browser, 120, 0.05, [StaleElementReferenceException])
        return waiting.until(lambda _: condition())

    def wait(self):
        script = "return document.body.ariaBusy === 'false' && !document.querySelector('[aria-busy=true]')"
        self.until(lambda: self.browser.execute_script(script))

    def wait_for(self, selector, words):
        self.until(lambda: words in self.text(selector))

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.innerText)"
        )
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    @property
    def film(self):
        return self.text("#name")

    def press(self, *keys):
        for key in keys:
            ActionChains(self.browser).send_keys(key).perform()
            self.wait()

    def click(self, selector, place=0):
        self.until(lambda: len(self.all(selector)) > place and self.all(selector)[place].click() is None)
        self.wait()

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(value)
        self.wait()

    def listed(self):
        return self.browser.execute_script("return [...document.querySelectorAll('#films button')].map(b => b.title)")

    def open(self, image):
        """Jump to a film from the worklist."""
        self.choose("#show", "all")
        self.until(lambda: image in self.listed())
        self.until(lambda: self.find(f'#films button[title="{image}"]').click() is None)
        self.wait()
        assert self.film == image

    def drag(self, across, down):
        ActionChains(self.browser).drag_and_drop_by_offset(self.find("#present canvas"), across, down).perform()

    def picture(self, figure="#present"):
        """What the canvas shows, (H, W, 4), once it has been drawn."""
        script = """const [figure, done] = arguments;
            requestAnimationFrame(() => done(document.querySelector(figure + " canvas").toDataURL()))"""
        address = self.browser.execute_async_script(script, figure)
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))).astype(int)

    def errors(self):
        """What the browser has logged, but for the server's refusals."""
        return [line["message"] for line in self.browser.get_log("browser") if "status of 400" not in line["message"]]

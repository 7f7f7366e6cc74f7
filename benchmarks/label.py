"""How long a reader waits in the MONAI Label page, in a real browser, on a folder of 5,000 films.

    .venv-label/bin/python benchmarks/label.py --json label.json

It needs the environment of `make test-label`, Chromium and chromedriver, and an idle machine. "The server's start" is
the moment at which it prints its address. The time from typing the command, which is mostly spent importing PyTorch,
MONAI and MONAI Label, is given beside it. That time is about three times as long where Python has yet to compile them,
as at an environment's first start, or always under PYTHONDONTWRITEBYTECODE.

The browser is open already. Each next film is timed in the page, from the key that grades a film until the next one has
been drawn, after the reader has looked at the first for `--look` seconds. The page takes no grade within 0.35 of them.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from monai_temporal.data.phantom import draw_knee

_DRAWN = 50
_WAIT_FOR_FILM = """
const done = arguments[0];
const isShown = () => document.getElementById("name")?.textContent;
const look = () => (isShown() ? requestAnimationFrame(() => done()) : setTimeout(look, 5));
look();
"""
_GRADE = """
const done = arguments[0];
const name = document.getElementById("name");
const before = name.textContent;
const start = performance.now();
document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "2", bubbles: true }));
const look = () => {
  if (document.body.ariaBusy === "true") return setTimeout(look, 2);
  requestAnimationFrame(() => done(name.textContent === before ? null : (performance.now() - start) / 1000));
};
look();
"""
_RANKED = (
    "fetch('review/worklist?limit=0').then((answer) => answer.json()).then((list) => arguments[0](list.counts.ranked))"
)


def write_films(folder: Path, films: int, size: int) -> None:
    """Drawn knees as JPEG files. The pictures repeat, but bytes after their end make each file another film."""
    pictures = []
    for patient in range(_DRAWN):
        pixels = draw_knee(patient, severity=patient % 5, size=224).pixels
        picture = Image.fromarray(np.rint(255 * pixels).astype(np.uint8)).resize((size, size), Image.Resampling.BICUBIC)
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=90)
        pictures.append(file.getvalue())
    folder.mkdir()
    for number in range(films):
        (folder / f"{number:05}.jpg").write_bytes(pictures[number % _DRAWN] + b"%d" % number + bytes(number))


@contextmanager
def open_browser() -> Iterator[Any]:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    flags = ["--headless", "--window-size=1600,1000", "--disable-background-networking", "--disable-component-update"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    for flag in flags:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.set_script_timeout(300)
        yield browser


def sitting(browser: Any, bundle: str, studies: Path, grades: int, look: float) -> dict[str, Any]:
    """Start a server, and grade some films in its page."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "monai_temporal.apps.cli", "serve", "--bundle_root", bundle]
    command += ["--studies", str(studies), "--port", str(port)]
    typed = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any(line.startswith("Open http") for line in server.stdout):
                raise SystemExit("the server didn't start")
            started = time.perf_counter()
            while server.poll() is None and not is_listening(port):
                time.sleep(0.01)
            browser.get(f"http://127.0.0.1:{port}/?reader=benchmark")
            browser.execute_async_script(_WAIT_FOR_FILM)
            shown = time.perf_counter()
            ranked_at_first = browser.execute_async_script(_RANKED)
            waits = []
            for _ in range(grades):
                time.sleep(look)
                waits.append(browser.execute_async_script(_GRADE))
            if None in waits:
                raise SystemExit("a grade brought no next film")
            ranked_at_last = browser.execute_async_script(_RANKED)
            browser.get("about:blank")
        finally:
            server.kill()
    return {
        "first_film_seconds": shown - started,
        "first_film_from_command_seconds": shown - typed,
        "next_film_median_seconds": float(np.median(waits)),
        "next_film_slowest_seconds": max(waits),
        "ranked_at_first_film": ranked_at_first,
        "ranked_at_last_film": ranked_at_last,
    }


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def label_seconds(
    folder: Path,
    bundle: str = "knee_kl_classification",
    *,
    films: int = 5000,
    size: int = 1024,
    grades: int = 20,
    look: float = 1.0,
) -> dict[str, Any]:
    """The figures of a first start, and under `restart` those of a second on the same folder.

    Args:
        folder: an empty one, which takes the films.
        bundle: a knee grader's folder, or a shipped one's name.
        films: how many the studies have.
        size: each film's side, in pixels.
        grades: how many films are graded after each start.
        look: the seconds for which the reader looks at each.
    """
    studies = folder / "studies"
    write_films(studies, films, size)
    with open_browser() as browser:
        first = sitting(browser, bundle, studies, grades, look)
        again = sitting(browser, bundle, studies, grades, look)
    return {"films": films, "size": size, "look_seconds": look, **first, "restart": again}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", type=Path, help="where to write the figures")
    parser.add_argument("--bundle", default="knee_kl_classification")
    parser.add_argument("--films", type=int, default=5000)
    parser.add_argument("--size", type=int, default=1024, help="each film's side in pixels")
    parser.add_argument("--grades", type=int, default=20, help="films to grade after each start")
    parser.add_argument("--look", type=float, default=1.0, help="seconds for which the reader looks at each film")
    options = vars(parser.parse_args())
    path = options.pop("json")
    with tempfile.TemporaryDirectory() as folder:
        text = json.dumps(label_seconds(Path(folder), **options), indent=2)
    print(text)
    if path:
        path.write_text(text + "\n")


if __name__ == "__main__":
    main()

"""Whole commands, each in a new process: how they are typed, how long they take, and their peak memory."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

CHECKOUT = Path(__file__).resolve().parents[1]
RELEASE = "305d784"
WAYS = ("command", "bundle run", "Python")
_CONFIGS = {
    "train": "pipeline.yaml",
    "predict": "inference.json",
    "evaluate": "evaluate.yaml",
    "finetune": "finetune.yaml",
}
_CALLS = {
    "train": "mt.train(bundle, films, output_dir, **options)",
    "predict": "mt.load(bundle).predict(films, output_dir=output_dir, **options)",
    "evaluate": "mt.load(bundle).evaluate(films, output_dir, **options)",
    "finetune": "mt.finetune(bundle, films, output_dir, **options)",
    "embed": "mt.load(bundle, **options).embed(films).to_csv(output_dir + '/predictions.csv')",
}


class Cost(NamedTuple):
    """What a command took."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak resident memory of its main process."""


@dataclass(frozen=True)
class Job:
    """One thing that a user asks for.

    Args:
        verb: ``train``, ``predict``, ``evaluate``, ``finetune``, ``embed`` or ``check``.
        bundle: the name of one in the tree's ``bundles``, or a folder. ``check`` has none.
        films: a folder or a table.
        options: by the names that every way in shares.
    """

    verb: str
    bundle: str | Path
    films: Path
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def ways(self) -> tuple[str, ...]:
        """Those of :data:`WAYS` that offer it."""
        return {"check": ("command",), "embed": ("Python",)}.get(self.verb, WAYS)

    def run(self, way: str, output_dir: Path, tree: Path = CHECKOUT) -> Cost:
        """Do it in one of its :attr:`ways`, with the code and the bundles in the `tree`."""
        output_dir.mkdir(parents=True, exist_ok=True)
        cost = measure(self._words(way, output_dir, tree), tree)
        if self.verb in ("predict", "embed"):
            _require_predicted(output_dir / "predictions.csv")
        return cost

    def _words(self, way: str, output_dir: Path, tree: Path) -> list[str]:
        bundle = tree / "bundles" / self.bundle
        flags = [f"--{name}={value}" for name, value in {"output_dir": output_dir, **self.options}.items()]
        if way == "command":
            named = [] if self.verb == "check" else [str(bundle)]
            return ["-m", "monai_temporal.apps.cli", self.verb, *named, str(self.films), *flags]
        if way == "bundle run":
            config = bundle / "configs" / _CONFIGS[self.verb]
            source = "dataset_dir" if self.verb == "predict" else "manifest"
            places = [f"--bundle_root={bundle}", f"--config_file={config}", f"--{source}={self.films}"]
            return ["-m", "monai.bundle", "run", *places, *flags]
        lines = ["import sys", "import monai_temporal as mt", "bundle, films, output_dir = sys.argv[1:]"]
        lines += [f"options = {dict(self.options)!r}", _CALLS[self.verb]]
        return ["-c", "\n".join(lines), str(bundle), str(self.films), str(output_dir)]


def measure(words: list[str], tree: Path = CHECKOUT) -> Cost:
    """Run Python with these `words`, and with the package that is in the `tree`. It needs Linux."""
    paths = [str(tree), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, *words]
    peak_kb = 0
    cpu_before = sum(os.times()[2:4])
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment, cwd=tree) as process,
    ):
        while process.poll() is None:  # the usage that wait4 gives would count this process's memory too
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = max([peak_kb, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()[-2000:]}")
    return Cost(time.perf_counter() - start, sum(os.times()[2:4]) - cpu_before, peak_kb / 1024)


def released_tree(folder: Path) -> Path:
    """A copy of the released commit under `folder`, from this checkout's history."""
    tree = folder / RELEASE
    if not tree.exists():
        archive = folder / f"{RELEASE}.tar"
        subprocess.run(["git", "archive", f"--output={archive}", RELEASE], cwd=CHECKOUT, check=True)
        with tarfile.open(archive) as files:
            files.extractall(tree)
        (tree / "monai_temporal" / "bundles").symlink_to("../bundles")  # where an installation puts them
    return tree


def _require_predicted(table: Path) -> None:
    """A refused film takes less time, so a side that refuses many would seem faster than it is."""
    rows = pd.read_csv(table)
    refused = rows["error"].notna().mean() if "error" in rows else 0
    if refused > 0.02:
        raise RuntimeError(f"{refused:.0%} of the films in {table} were refused, so the time means nothing")

"""Wrote the folder ``format_1``, from the phantom. It is the record of how: the fixtures are never written again.

Run with the package of commit 305d784, in the environment of ``make label``:

    python tests/stored/write_format_1.py FOLDER
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from label.serving import serve_command, started
from running import CHEST, KNEE, QUICK, TEXT, command, run_config

from monai_temporal.data import Phantom
from monai_temporal.workflows.options import FORMAT_VERSION


def interrupted_run(manifest, folder):
    """A run that was killed while it trained its first classifier."""
    arguments = command(CHEST, "pipeline.yaml", manifest=manifest, output_dir=folder, **QUICK)
    with subprocess.Popen(arguments) as process:
        while not list(folder.glob("work/stages/recalibration-*/checkpoint.pt")):
            time.sleep(0.002)
        process.kill()


def saved_grades(bundle, studies):
    """Grades, one of them corrected, a model that was fine-tuned on them, and what the server then answered."""
    with started(serve_command(bundle, studies), Path("server.log")) as server:
        films = sorted(f"images/{path.name}" for path in (studies / "images").iterdir())
        server.save(films[0], 4).raise_for_status()
        for number, film in enumerate(films[:-1]):
            server.save(film, number % 5).raise_for_status()
        server.ok("POST", "/train/classification", json={"epochs": 2}, run_sync="true")
        answers = {film: server.infer(film)["predictions"] for film in films}
    Path("recorded/label.json").write_text(json.dumps(answers, indent=2) + "\n")


def main():
    assert FORMAT_VERSION == 1
    chests = Phantom(patients=60, unlabelled=16, visits=(2, 3), cue=0.1, size=64).write("chest_cohort")
    knees = Phantom(kind="knee", patients=40, unlabelled=8, visits=(1, 3), size=96).write("knee_cohort")
    site = Phantom(patients=60, visits=(1, 1), cue=0.1, size=64, seed=2).write("site_cohort")
    new_chests = Phantom(patients=3, visits=(2, 3), cue=0.1, size=96, seed=1).write("new_chests")
    new_knees = Phantom(kind="knee", patients=3, visits=(1, 1), size=96, seed=1).write("new_knees")

    run_config(CHEST, "pipeline.yaml", manifest=chests, output_dir="finished_run", **QUICK)
    interrupted_run(chests, Path("interrupted_run"))
    run_config(KNEE, "pipeline.yaml", manifest=knees, output_dir="knee_run", **QUICK)
    run_config(TEXT, "pipeline.yaml", manifest=knees, output_dir="text_run", **QUICK)
    run_config(Path("finished_run/bundle"), "calibrate.yaml", manifest=site, output_dir="site_run")
    for name in ("knee", "text", "site"):
        shutil.move(f"{name}_run/bundle", f"{name}_bundle")

    Path("recorded").mkdir()
    bundles = {"chest": "finished_run/bundle", "site": "site_bundle", "knee": "knee_bundle", "text": "text_bundle"}
    for name, bundle in bundles.items():
        films = new_chests if name in ("chest", "site") else new_knees
        run_config(Path(bundle), "inference.json", dataset_dir=films, output_dir=f"{name}_out", device="cpu")
        shutil.move(f"{name}_out/predictions.csv", f"recorded/{name}.csv")
    saved_grades(Path("knee_bundle").resolve(), new_knees.parent.resolve())

    for log in list(Path().glob("*_run/work/stages/*/tensorboard")):  # a log's name holds the computer's
        shutil.rmtree(log)
    packed = ["chest_cohort", "finished_run/work", "interrupted_run"]  # hundreds of small files
    with tarfile.open("runs.tar.xz", "w:xz") as archive:
        for folder in packed:
            archive.add(folder)
    unwanted = ["knee_cohort", "site_cohort", "knee_run", "text_run", "site_run", *Path().glob("*_out")]
    for folder in [*packed, *unwanted]:
        shutil.rmtree(folder)
    Path("server.log").unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    main()

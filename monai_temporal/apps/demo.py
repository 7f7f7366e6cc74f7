"""``monai-temporal demo``: the whole method on drawn films, with nothing to download."""

from __future__ import annotations

import shlex
from pathlib import Path

from monai_temporal.apps.api import run_job
from monai_temporal.data.phantom import Phantom
from monai_temporal.utils.output_folder import new_folder

COHORT = Phantom(patients=80, unlabelled=20, cue=0.1)
NEW_PATIENTS = Phantom(patients=8, visits=(1, 1), cue=0.1, seed=1)


def demo(output_dir: Path) -> Path:
    """Draw a cohort, train on it, and predict for new patients. Returns the report's path.

    Args:
        output_dir: takes the films and the results. A second call with the same folder resumes.
    """
    output_dir = output_dir.resolve()
    cohort = output_dir / "phantom_cohort"
    new = output_dir / "phantom_new_patients"
    run = output_dir / "run"
    patients = COHORT.patients + COHORT.unlabelled
    print(f"1. Draw {patients} phantom patients to learn from, and some new ones.", flush=True)
    for phantom, folder in ((COHORT, cohort), (NEW_PATIENTS, new)):
        if not folder.exists():
            with new_folder(folder) as staging:
                phantom.write(staging)
    _run("2. Train", "train", "covid_outcome_classification", cohort / "manifest.csv", output_dir=run, preset="smoke")
    _run("3. Predict", "predict", run / "bundle", new / "images", output_dir=output_dir / "predicted")
    return run / "report.html"


def _run(step: str, job: str, bundle: Path | str, films: Path, **options: Path | str) -> None:
    """Show a command, and do what it does in this process."""
    lines = [shlex.join(["monai-temporal", job, str(bundle), str(films)])]
    lines += [shlex.join([f"--{name}", str(value)]) for name, value in options.items()]
    command = " \\\n    ".join(lines)
    print(f"\n{step}, as this command does:\n  {command}\n", flush=True)
    run_job(bundle, job, films, **options)

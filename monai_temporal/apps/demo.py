"""``monai-temporal demo``: the whole method on drawn films, with nothing to download."""

from __future__ import annotations

import shlex
from pathlib import Path

from monai.bundle import ConfigWorkflow

from monai_temporal.apps.bundle_copy import new_folder
from monai_temporal.data.phantom import Phantom
from monai_temporal.utils.files import shipped_bundle
from monai_temporal.workflows.typed_options import literal

COHORT = Phantom(patients=80, unlabelled=20, cue=0.1)
NEW_PATIENTS = Phantom(patients=8, visits=(1, 1), cue=0.1, seed=1)


def demo(output_dir: Path) -> Path:
    """Draw a cohort, train on it, and predict for new patients. Returns the report's path. A second call resumes."""
    output_dir = output_dir.resolve()
    cohort, new, run = output_dir / "phantom_cohort", output_dir / "phantom_new_patients", output_dir / "run"
    print(
        f"1. Draw {COHORT.patients + COHORT.unlabelled} phantom patients to learn from, and some new ones.", flush=True
    )
    for phantom, folder in ((COHORT, cohort), (NEW_PATIENTS, new)):
        if not folder.exists():
            with new_folder(folder) as staging:
                phantom.write(staging)
    chest = shipped_bundle("covid_outcome_classification")
    _run("2. Train", chest, "pipeline.yaml", manifest=cohort / "manifest.csv", output_dir=run, preset="smoke")
    _run(
        "3. Predict", run / "bundle", "inference.json", dataset_dir=new / "images", output_dir=output_dir / "predicted"
    )
    return run / "report.html"


def _run(step: str, bundle: Path, config: str, **options: Path | str) -> None:
    """Show a ``monai.bundle run`` command, and do what it does in this process."""
    values = {"bundle_root": bundle, "config_file": bundle / "configs" / config, **options}
    words = " \\\n    ".join(f"--{name} {shlex.quote(str(value))}" for name, value in values.items())
    print(f"\n{step}, as this command does:\n  python -m monai.bundle run \\\n    {words}\n", flush=True)
    config_file = str(values.pop("config_file"))
    workflow = ConfigWorkflow(
        config_file=[config_file], **{name: literal(str(value)) for name, value in values.items()}
    )
    workflow.initialize()
    workflow.run()
    workflow.finalize()

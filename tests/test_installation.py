"""The package as users get it. Each environment is new, and borrows only the dependencies of the present one."""

import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from PIL import Image
from radiograph_variants import levels
from running import command, predictions

from monai_temporal.data.phantom import Phantom, draw_chest, draw_knee

ROOT = Path(__file__).parents[1]
QUICK_START = str(ROOT / "tests" / "quick_start")


def run(*words, cwd):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": QUICK_START, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout_and_is_never_written_to(source, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        (tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / name, tmp_path / "copy" / name)
    venv.create(environment := tmp_path / "env")
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python, cli, alone = (
        environment / "bin/python",
        environment / "bin/monai-temporal",
        ["--no-deps", "--no-build-isolation"],
    )
    if source == "wheel":
        run(python, "-m", "pip", "wheel", *alone, "./copy", cwd=tmp_path)
        (target,) = tmp_path.glob("*.whl")
        assert target.stat().st_size < 100_000_000
    else:
        for words in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy"]):
            run("git", "-c", "core.compression=0", *words, cwd=tmp_path / "copy")
        target = f"git+{(tmp_path / 'copy').as_uri()}"
    run(python, "-m", "pip", "install", "--ignore-installed", "--no-compile", *alone, target, cwd=tmp_path)
    shutil.rmtree(tmp_path / "copy")
    installed = {path: path.stat().st_mtime_ns for path in packages.rglob("*")}
    assert packages / "monai_temporal" / "py.typed" in installed
    assert packages / "monai_temporal" / "apps" / "label" / "page" / "page.js" in installed
    assert str(packages) in run(python, "-c", "import monai_temporal.bundles as b; print(b.__file__)", cwd=tmp_path)

    cohort = Phantom(patients=30, visits=(1, 2), size=64).write(tmp_path / "cohort")
    quick = ["--preset", "smoke", "--folds", "2", "--output_dir", "run"]
    run(cli, "train", "covid_outcome_classification", cohort, *quick, cwd=tmp_path)
    assert predictions(tmp_path / "run")["p_1"].count() == 30
    films = {"knee_kl_classification": draw_knee(0), "lung_segmentation": draw_chest(0)}
    for name, film in (films | {"covid_severity_scoring": draw_chest(0)}).items():
        Image.fromarray(levels(film.pixels, 255, "u1")).save(tmp_path / "film.png")
        run(cli, "bundle", name, "--output_dir", "bundles", cwd=tmp_path)
        words = command(Path("bundles", name), "inference.json", dataset_dir="film.png", output_dir=name)
        run(python, *words[1:], cwd=tmp_path)
        assert predictions(tmp_path / name)["error"].tolist() == [""]
    assert {path: path.stat().st_mtime_ns for path in packages.rglob("*")} == installed

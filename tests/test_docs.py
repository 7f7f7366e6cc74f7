import doctest
import importlib
import re
import runpy
from pathlib import Path

import pytest
from monai.utils import set_determinism

from monai_temporal.workflows.settings import Method, RunOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("bundles/*/docs/README.md")]
WITH_EXAMPLES = [path for path in sorted(ROOT.glob("monai_temporal/**/*.py")) if ">>> " in path.read_text()]


@pytest.mark.parametrize("number", [0, 1])
def test_the_library_examples_run_as_printed(number):
    examples, names = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "library.md").read_text(), re.DOTALL), {}
    exec(examples[number], names)
    set_determinism(None)
    assert names["accuracy"] >= 0.9 if number == 0 else names["embeddings"].requires_grad


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstring_examples_hold(path):
    failed, tried = doctest.testmod(importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)))
    assert tried and not failed


def test_the_api_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs" / "write_api.py"))["reference"]() == (ROOT / "docs" / "api.md").read_text()


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "settings.md").read_text()
    sections = [RunOptions, *(field.annotation for field in Method.model_fields.values())]
    assert not {name for section in sections for name in section.model_fields if f"`{name}`" not in page}


def test_links_and_named_tests_exist():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
        for name in re.findall(r"`(test_\w+)`", page.read_text()):
            assert f"def {name}(" in tests, f"{page.name}: {name}"

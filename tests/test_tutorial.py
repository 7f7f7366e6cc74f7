import runpy
from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient

from monai_temporal.utils.files import read_json

DOCS = Path(__file__).parents[1] / "docs"


def read_notebook():
    return nbformat.read(DOCS / "tutorial.ipynb", as_version=4)


def test_the_notebook_is_the_page_and_stores_no_output():
    assert read_notebook() == runpy.run_path(str(DOCS / "write_tutorial.py"))["notebook"]()


def test_the_notebook_goes_from_a_folder_of_films_to_predictions(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    notebook = read_notebook()
    notebook.cells.append(nbformat.v4.new_code_cell("predictions.to_csv('predicted.csv')"))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    assert pd.read_csv(tmp_path / "RUN/predictions.csv")["patient_id"].nunique() == 80
    assert (tmp_path / "RUN/report.html").is_file()
    predicted = pd.read_csv(tmp_path / "predicted.csv")
    assert len(predicted) == 40
    assert predicted["p_1"].between(0, 1).all()
    assert read_json(tmp_path / "SCORED/metrics.json")["pooled"]["auc"]["low"] > 0.5

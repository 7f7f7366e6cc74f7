"""Write docs/tutorial.ipynb from tutorial.md: ``python docs/write_tutorial.py``. A test checks that it is current."""

import re
from pathlib import Path

import nbformat

PAGE = Path(__file__).with_name("tutorial.md")


def notebook() -> nbformat.NotebookNode:
    """Each block of Python is a cell of code, and the text between two blocks is a cell of Markdown."""
    cells = []
    for number, text in enumerate(re.split(r"```python\n(.*?)```", PAGE.read_text(), flags=re.DOTALL)):
        new_cell = nbformat.v4.new_code_cell if number % 2 else nbformat.v4.new_markdown_cell
        cells.append(new_cell(text.strip("\n"), id=f"cell-{number}"))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


if __name__ == "__main__":
    nbformat.write(notebook(), PAGE.with_suffix(".ipynb"))

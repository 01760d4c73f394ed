"""After a change to a notebook, `python tools/run_notebooks.py` saves its results again."""

import re

import nbformat
import pytest

from tools.run_notebooks import NOTEBOOKS, executed

every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
PATH_OR_PROGRESS = re.compile(r"site-packages|\.py:\d|\d+% [\d,]+/[\d,]+")


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def results(notebook):
    """The kinds of output in each cell. A first run's notice on stderr is none."""
    return [
        [output.output_type for output in cell.outputs if output.get("name") != "stderr"]
        for cell in code_cells(notebook)
    ]


@every_notebook
def test_notebook_is_saved_after_one_clean_run_from_top_to_bottom(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not any("execution" in cell.metadata for cell in cells)  # the times of the run

    outputs = [output for cell in cells for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        assert output.output_type != "error" and output.get("name") != "stderr", text
        assert not PATH_OR_PROGRESS.search(text), text
    assert path.stat().st_size < 500_000


@every_notebook
def test_notebook_runs_and_gives_each_saved_result(path):
    assert results(executed(path)) == results(nbformat.read(path, as_version=4))

import logging
import os
import re
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from ppl.compiler.loops.formulas import FORMULAS
from ppl.graph.op import OPS
from ppl.structure import recipe

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


def python_blocks(page):
    """Each block's source, padded so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])
        for block in BLOCK.finditer(text)
    ]


MANUAL = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
GALLERY = ROOT / "docs" / "gallery.md"
PAGES = [page for page in MANUAL if python_blocks(page) and page != GALLERY]
QUESTIONS = re.findall(r"^### (.*)$", GALLERY.read_text("utf-8"), re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_of_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    if page.name == "pymc.md":
        pytest.importorskip("pymc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recipe, "REPAIRS", recipe.REPAIRS)  # CONTRIBUTING.md adds to these tables
    namespace = {"__name__": "__main__"}
    try:
        with plt.rc_context():
            for source in python_blocks(page):
                exec(compile(source, str(page), "exec"), namespace)
    finally:
        plt.close("all")
        FORMULAS.pop(OPS.pop("cbrt", None), None)


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("source", python_blocks(GALLERY), ids=QUESTIONS)
def test_a_gallery_model_recovers_the_truth_and_prints_its_answer(source, caplog, capsys):
    namespace = {}
    exec(compile(source, str(GALLERY), "exec"), namespace)
    trace = namespace["trace"]
    assert trace.report.ok
    assert [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING] == []

    truths = {name[5:]: value for name, value in namespace.items() if name.startswith("true_")}
    assert truths
    for name, truth in truths.items():
        low, high = np.quantile(trace[name], [0.005, 0.995], axis=0)
        assert np.mean((low <= truth) & (truth <= high)) >= 0.95, name
        # A vague posterior would cover the truth too.
        assert np.median(abs(trace[name] - truth)) < 0.25 * np.median(np.abs(truth)), name

    promised = numbers(source.rpartition("  # ")[2])
    np.testing.assert_allclose(numbers(capsys.readouterr().out), promised, rtol=0.05, atol=0.04)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_of_a_page_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_paths_that_a_page_names_exist(page):
    paths = re.findall(r"`([\w.-]+/[\w./-]*)`", (ROOT / page).read_text("utf-8"))
    assert len(paths) > 20 and not [path for path in paths if not (ROOT / path).exists()]


def test_the_architecture_lists_every_package_in_the_order_of_the_layers():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    rows = re.findall(
        r"^\| (`ppl/.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M
    )
    assert [" | ".join(re.findall(r"ppl/(\w+)/", row)) for row in rows] == layers[::-1]


def test_coin_example_finds_the_exact_posterior_and_saves_its_figures(tmp_path):
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "MPLBACKEND")
    headless = {name: value for name, value in os.environ.items() if name not in screens}
    command = [sys.executable, ROOT / "examples" / "coin.py"]
    result = subprocess.run(command, cwd=tmp_path, env=headless, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    sampled = re.search(r"^sampled +(.*)$", result.stdout, re.MULTILINE)[1].split()
    exact = stats.beta(22, 52)
    expected = [exact.mean(), exact.std(), *exact.ppf([0.025, 0.5, 0.975])]
    # The largest Monte Carlo error, that of the upper quantile, is about 0.0005.
    np.testing.assert_allclose(np.array(sampled, float), expected, atol=0.002)
    for name in "coin_trace.png", "coin_posterior.png":
        path = (tmp_path / "figures" / name).resolve()
        assert str(path) in result.stdout and plt.imread(path).std() > 0

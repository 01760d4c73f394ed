"""The report, and the notebook displays of variables and predictions."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ppl as pm

NAME = '<script>alert("$\\x$")</script>'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.cells = set(), [], []
        self.feed(text)
        self.text = " ".join(self.cells)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.cells.append(data)


def test_a_report_is_whole_and_text_stays_text(tmp_path):
    with pm.Model():
        pm.Normal("y", pm.Normal(NAME, 0, 1), 1, observed=[3.0, 5.0, 4.0])
        trace = pm.sample(random_seed=1, progressbar=False)
    other, own = plt.figure(), plt.figure()
    plt.figure(other)
    path = pm.report(trace, tmp_path / "fit.html", title=NAME, progressbar=False)
    assert plt.get_fignums() == [other.number, own.number] and plt.gcf() is other
    page = Page(path.read_text(encoding="utf-8"))
    assert "script" not in page.tags and page.cells.count(NAME) == 4
    assert len(page.links) == 4 and all(x.startswith("data:image/png") for x in page.links)
    for words in "found no problem", "Normal(mu=0, sigma=1)", "3 observations of y", "NUTS":
        assert words in page.text
    row = len(page.cells) - page.cells[::-1].index(NAME)
    assert [float(x) for x in page.cells[row : row + 2]] == pytest.approx([3, 0.5], abs=0.05)


def test_the_verdict_on_an_exported_fit_whose_chains_disagree(tmp_path, rng):
    values = {
        "价格\x01": rng.normal([[0], [5]], 1, (2, 100)),
        "long": rng.normal(size=(2, 100, 70)),
    }
    data = pm.to_inference_data(pm.Trace(values, {"diverging": np.eye(2, 100, dtype=bool)}))
    page = Page(pm.report(data, tmp_path / "fit.html").read_text(encoding="utf-8"))
    for words in "Do not rely", "R-hat", "diverge", "long (70 values)", "do not hold their model":
        assert words in page.text
    image = ElementTree.fromstring(base64.b64decode(page.links[0].partition(",")[2]))
    assert "价格" in "".join(image.itertext())


def test_a_bad_path_or_name_writes_nothing(tmp_path, trace):
    with pytest.raises(FileNotFoundError, match="no such folder"):
        pm.report(trace, tmp_path / "missing" / "fit.html")
    with pytest.raises(ValueError, match="nope"):
        pm.report(trace, tmp_path / "fit.html", var_names="nope")
    assert not list(tmp_path.iterdir())


def test_displays_of_variables_and_predictions():
    pretty = pytest.importorskip("IPython.lib.pretty").pretty
    with pm.Model(coords={"shop": range(1000)}):
        x = pm.Normal(NAME, 100 * np.arange(1000), 1, dims="shop")
        prior = pm.sample_prior_predictive(2000, random_seed=1)
    line = f"{NAME} ~ Normal(mu=<array (1000,)>, sigma=1)  [dims (shop)]"
    assert pretty(x) == Page(x._repr_html_()).text == line and pretty([x]) == f"[{NAME}]"
    page = Page(prior._repr_html_())
    assert "script" not in page.tags and "Prior: 2,000 draws" in page.text
    row = page.cells.index(f"{NAME}[999]") + 1
    shown = [float(cell.replace(",", "")) for cell in page.cells[row : row + 3]]
    assert shown == pytest.approx([99_900, 1, 99_900 - 1.645], abs=0.2)
    assert pretty(prior) == repr(prior) and len(repr(prior).splitlines()) < 30

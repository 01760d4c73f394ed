"""The words of `explain` and of the log, and the manual's tables of them."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import ppl as pm

ROOT = Path(__file__).parents[2]


def texts_of(node):
    """The strings under a node, but for docstrings, with {} for each formatted value."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(x.value if isinstance(x, ast.Constant) else "{}" for x in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_of(child)


def test_each_phrase_in_the_manuals_tables_is_part_of_a_message():
    trees = (ast.parse(path.read_bytes()) for path in ROOT.glob("ppl/**/*.py"))
    messages = "\n".join(text for tree in trees for text in texts_of(tree))
    cells = re.findall(r'^\| (".*?) \|', (ROOT / "docs/sampling.md").read_text("utf-8"), re.M)
    phrases = [phrase for cell in cells for phrase in re.findall('"(.*?)"', cell)]

    def occurs(phrase):
        # A number, an ellipsis or the s of a plural stands for a formatted value.
        words = re.split(r"\.\.\.|\d[\d.]*|(?<=divergence)s", phrase)
        return re.search(".+".join(map(re.escape, words)).removeprefix(".+"), messages)

    assert len(phrases) > 30 and [phrase for phrase in phrases if not occurs(phrase)] == []
    assert not occurs("Found 2 unicorns")


def test_explain_takes_refine_steps_as_sample_does():
    x = np.linspace(0, 20, 70)[:, None]
    with pm.Model():
        cov = pm.HalfNormal("scale") ** 2 * pm.gp.cov.ExpQuad(1, ls=2)
        pm.gp.Marginal(cov_func=cov).marginal_likelihood("y", x, np.sin(x[:, 0]), 1.0)
        assert pm.explain().startswith("Step methods: Metropolis-Hastings: [scale]")
        plan = pm.explain(refine_steps=False)
        assert plan.startswith("Step methods: NUTS") and "refine_steps=False" in plan
        with pytest.raises(TypeError, match=r"no switch 'refine'.*refine_steps"):
            pm.explain(refine=False)

"""Draws from many categories or components."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ppl as pm

COUNT, ROWS = 500, 4000
CENTRES = 100.0 * np.arange(COUNT)
WEIGHTS = np.arange(COUNT) % 3 / (np.arange(COUNT) % 3).sum()


@pytest.mark.parametrize("count", [1, 2, 3, 7, 64])
def test_each_row_searches_its_own_probabilities(count):
    p = np.random.default_rng(0).dirichlet(np.ones(count), 5)
    draws = pm.Categorical.dist(p).random(size=200, random_seed=np.random.default_rng(1))
    uniform = np.random.default_rng(1).random((200, 5, 1))
    assert_array_equal(draws, (p.cumsum(axis=1)[:, :-1] <= uniform).sum(axis=-1))


@pytest.mark.parametrize(
    "components",
    [
        lambda: pm.Normal.dist(CENTRES, 1),
        lambda: pm.Truncated.dist(pm.Normal.dist(CENTRES, 1), CENTRES - 9, CENTRES + 9),
        lambda: pm.MvNormal.dist(CENTRES[:, None] * np.ones(2), np.eye(2)),
        lambda: [pm.Normal.dist(centre, 1) for centre in CENTRES],
    ],
    ids=["axis", "truncated", "multivariate", "list"],
)
def test_a_mixture_draws_only_the_chosen_components(components):
    dist = pm.Mixture.dist(WEIGHTS, components(), size=ROWS)
    tracemalloc.start()
    draws = dist.random(size=3, random_seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    labels = np.rint(draws / 100).astype(int)
    assert peak < 8 * COUNT * ROWS / 2
    assert_allclose(np.bincount(labels.ravel() % 3) / labels.size, [0, 1 / 3, 2 / 3], atol=0.02)
    assert_allclose((draws - 100 * labels).std(), 1, atol=0.03)
    assert len(np.unique(draws)) == draws.size


@pytest.mark.parametrize("keyword", ["p", "logit_p"])
def test_rows_that_share_a_few_tables_are_not_expanded(keyword):
    rng = np.random.default_rng(0)
    group, words = rng.integers(-3, 3, ROWS), rng.integers(COUNT, size=ROWS)
    logits = rng.normal(size=(3, COUNT)) + 9 * np.eye(3, COUNT)
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    with pm.Model():
        table = pm.Normal("table", logits, 1e-9)
        rows = (pm.math.exp(table) if keyword == "p" else table)[pm.Data("group", group)]
        word = pm.Categorical("word", **{keyword: rows}, observed=pm.Data("words", words))
        assert_allclose(word.logp_elemwise({"table": logits}), np.log(p[group, words]))
        tracemalloc.start()
        drawn = pm.sample_prior_predictive(5, random_seed=1)["word"]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        pm.set_data({"group": [2, 0], "words": [2, 7]})
        assert_allclose(word.logp_elemwise({"table": logits}), np.log(p[[2, 0], [2, 7]]))
    assert peak < 8 * COUNT * ROWS / 2
    assert_allclose((drawn == group % 3).mean(), p[group, group % 3].mean(), atol=0.01)

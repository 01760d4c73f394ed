"""Fits that take over code and tuning must still find their own posteriors."""

import functools

import numpy as np
import pytest
from scipy import stats

import ppl as pm
from ppl.compiler import compile_density, templates
from ppl.compiler.pipeline import REUSING
from ppl.graph import Placeholder


def poisson_regression(x, y):
    b = Placeholder("b")
    return compile_density(pm.Poisson.dist(pm.math.exp(b * x)).logp(y).sum(), [b])


def test_a_template_takes_other_data_without_the_passes(monkeypatch):
    rng, patterns, functions = np.random.default_rng(1), {}, []
    data = [(rng.normal(size=40), rng.poisson(3, 40)) for _ in range(3)]
    for compile_job, pair in zip(
        ["compile_noting", "compile_like", "compile_like"], data, strict=True
    ):
        token = REUSING.set(functools.partial(getattr(templates, compile_job), patterns))
        try:
            functions.append(poisson_regression(*pair))
        finally:
            REUSING.reset(token)
        monkeypatch.setattr(templates, "compiled", None)
    for function, (x, y) in zip(functions, data, strict=True):
        rate = np.exp(0.3 * x)
        np.testing.assert_allclose(
            function([0.3]), [stats.poisson(rate).logpmf(y).sum(), x @ (y - rate)]
        )


def build(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1000), pm.Data("sd", y.std()), observed=y)
    return model


def test_later_fits_borrow_the_tuning_only_where_it_suits():
    rng = np.random.default_rng(2)
    shapes = [(0, 1)] * 9 + [(0.3, 1), (0, 1e-3), (0, 100), (500, 1)]
    datasets = [mean + sd * stats.zscore(rng.normal(size=50)) for mean, sd in shapes]
    traces = pm.sample_many(build, datasets, random_seed=1, progressbar=False)
    assert [trace.report.n_tune < 100 for trace in traces[7:12]] == [
        False,
        True,
        True,
        False,
        False,
    ]
    for trace, (mean, sd) in zip(traces, shapes, strict=True):
        z = (trace["mu"] - mean) / (sd / 50**0.5)
        assert z.mean() == pytest.approx(0, abs=0.12) and z.std() == pytest.approx(1, abs=0.08)
    again = pm.sample_many(build, datasets[:10], cores=1, random_seed=1, progressbar=False)
    assert np.array_equal(again[9]["mu"], traces[9]["mu"])
    tuned = pm.sample_many(build, datasets[:9], tune=300, random_seed=1, progressbar=False)
    assert tuned[8].report.n_tune == 300

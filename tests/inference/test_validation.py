"""Refits against the conditional densities of jointly normal data, and of conjugate models."""

import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import ppl as pm

QUIET = {"random_seed": 1, "progressbar": False}
SHORT = {"draws": 500, "tune": 300, "chains": 2, **QUIET}


def given(y, cov, known, row):
    """log p(y[row] | y[known]) under Normal(0, cov)."""
    slopes = np.linalg.solve(cov[np.ix_(known, known)], cov[known, row])
    variance = cov[row, row] - slopes @ cov[known, row]
    return stats.norm(slopes @ y[known], variance**0.5).logpdf(y[row])


def by_folds(y, cov, folds):
    return np.array([given(y, cov, np.flatnonzero(folds != k), i) for i, k in enumerate(folds)])


def forward(y, cov, start, horizon=1):
    return np.array([given(y, cov, np.arange(t - horizon + 1), t) for t in range(start, len(y))])


def assert_scores(result, exact, atol):
    np.testing.assert_allclose(result.loo_i, exact, atol=atol)
    assert abs(result.loo - exact.sum()) < 4 * result.mcse + 1e-3
    assert not result.warning and result.n_data_points == len(exact)


def fit(model):
    return pm.sample(model=model, **SHORT)


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(1)
    x = np.c_[np.ones(30), rng.normal(size=30)]
    y = x @ [1, 2] + rng.normal(size=30)
    with pm.Model() as model:
        mean = pm.Data("x", x) @ pm.Normal("b", 0, 3, shape=2)
        pm.Normal("y", mean, 1, observed=pm.Data("data", y))
    return fit(model), y, 9 * x @ x.T + np.eye(30)


@pytest.mark.parametrize("k", [5, 30])
def test_kfold_is_the_conditional_density_of_each_row(regression, k):
    trace, y, cov = regression
    result = pm.kfold(trace, k, **QUIET)
    assert np.array_equal(np.bincount(result.fold), np.full(k, 30 // k))
    assert_scores(result, by_folds(y, cov, result.fold.values), 0.1)
    assert 1 < result.p_loo < 4 and result.elpd_kfold == result.elpd_loo == result["loo"]


def test_a_large_model_scores_its_held_out_rows_alone():
    rng = np.random.default_rng(7)
    group, x = rng.integers(3, size=6000), rng.normal(size=(6000, 2))
    y = group + x @ [1, -1] + rng.normal(size=6000)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a", shape=3)[group] + x @ pm.Flat("b", shape=2), 1, observed=y)
    result, design = pm.kfold(fit(model), 2, **SHORT), np.c_[np.eye(3)[group], x]
    known, new = design[result.fold == 0], design[result.fold == 1]
    cov = np.linalg.inv(known.T @ known)
    exact = stats.norm(
        new @ cov @ known.T @ y[result.fold == 0], np.sqrt(1 + np.vecdot(new @ cov, new))
    )
    np.testing.assert_allclose(
        result.loo_i[result.fold == 1], exact.logpdf(y[result.fold == 1]), atol=0.03
    )


def test_refits_use_the_fitted_data_and_leave_the_model_alone(regression):
    trace, y, _ = regression
    model, before = trace.model, pm.kfold(trace, 3, **SHORT)
    x = model["x"].get_value()
    pm.set_data({"x": x[:7], "data": y[:7] + 5}, model=model)
    try:
        after = pm.kfold(pickle.loads(pickle.dumps(trace)), 3, model=model, **SHORT)
        assert model["data"].get_value().shape == (7,)
    finally:
        pm.set_data({"x": x, "data": y}, model=model)
    assert np.array_equal(before.loo_i, after.loo_i)


class Pickling(ThreadPoolExecutor):
    """Behind a plain object, so that tasks and results travel as they do to a process."""

    def wrapped(self):
        return type("Remote", (), {"submit": staticmethod(self.submit)})()


def test_scores_do_not_depend_on_the_workers(regression):
    here = pm.lfo(regression[0], 24, cores=1, **SHORT)
    with Pickling(2) as pool:
        there = pm.lfo(regression[0], -6, executor=pool.wrapped(), **SHORT)
    assert np.array_equal(here.loo_i, there.loo_i)


@pytest.mark.parametrize("is_centred", [True, False])
def test_a_new_group_is_integrated_over_however_sharp_its_rows_are(is_centred):
    rng, group = np.random.default_rng(2), np.repeat(np.arange(6), 4)
    y = 2 * rng.normal(size=6)[group] + 0.01 * rng.normal(size=24)
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1)
        a = pm.Normal("a", mu, 2, shape=6) if is_centred else mu + 2 * pm.Normal("z", shape=6)
        pm.Normal("y", a[group], 0.01, observed=y)
    result = pm.kfold(fit(model), 3, groups=np.array(list("fedcba"))[group], **QUIET)
    assert all(len(set(result.fold[group == g].tolist())) == 1 for g in range(6))
    cov = 1 + 4 * (group[:, None] == group) + 1e-4 * np.eye(24)
    assert_scores(result, by_folds(y, cov, result.fold.values), 0.05)


def test_kfold_through_an_integrated_block_with_an_unknown_scale():
    rng, times = np.random.default_rng(3), np.arange(60)
    y = np.cumsum(0.5 * rng.normal(size=60)) + 0.3 * rng.normal(size=60)
    with pm.Model() as model:
        s = pm.Uniform("s", 0.1, 1.5)
        level = pm.GaussianRandomWalk("level", sigma=s, init=pm.Normal.dist(0, 2), shape=60)
        pm.Normal("y", level, 0.3, observed=y)
    trace, scales = fit(model), np.linspace(0.1, 1.5, 41)
    covs = [4 + s**2 * np.minimum.outer(times, times) + 0.09 * np.eye(60) for s in scales]

    def exact(known, row):
        weights = [
            stats.multivariate_normal(cov=c[np.ix_(known, known)]).logpdf(y[known]) for c in covs
        ]
        return logsumexp(np.add(weights, [given(y, c, known, row) for c in covs])) - logsumexp(
            weights
        )

    result = pm.lfo(trace, 58, horizon=2, **QUIET)
    assert_scores(result, np.array([exact(np.arange(t - 1), t) for t in range(58, 60)]), 0.08)
    result = pm.kfold(trace, 2, **QUIET)
    expected = [exact(np.flatnonzero(result.fold != result.fold[i]), i) for i in range(8)]
    np.testing.assert_allclose(result.loo_i[:8], expected, atol=0.1)


def test_new_groups_of_a_collapsed_layer():
    hits, rates = np.array([30, 110, 260, 480, 700, 150]), np.linspace(1, 9, 401)
    with pm.Model() as model:
        p = pm.Beta("p", 2, pm.Uniform("b", 1, 9), shape=6)
        pm.Binomial("y", 1000, p, observed=hits)
    terms = stats.betabinom(1000, 2, rates[:, None]).logpmf(hits)
    exact = logsumexp(terms.sum(axis=1)) - logsumexp(terms.sum(axis=1)[:, None] - terms, axis=0)
    assert_scores(pm.kfold(fit(model), 6, **QUIET), exact, 0.08)


def test_a_rare_label_is_summed_over():
    y, means = np.array([0.3, -0.5, 6.1, 0.8, -1.0, 0.1]), np.linspace(-5, 5, 801)
    with pm.Model() as model:
        far = pm.Bernoulli("far", 0.002, shape=6)
        pm.Normal("y", pm.Normal("mu") + 6 * far, 1, observed=y)
    near, off = (stats.norm(means[:, None] + shift).pdf(y) for shift in (0, 6))
    terms = np.log(0.998 * near + 0.002 * off)
    whole = terms.sum(axis=1) + stats.norm.logpdf(means)
    exact = logsumexp(whole) - logsumexp(whole[:, None] - terms, axis=0)
    assert_scores(pm.kfold(fit(model), 6, **QUIET), exact, 0.08)


def test_the_elements_of_a_normal_vector_are_rows():
    x = np.linspace(0, 3, 12)
    kernel = np.exp(-0.5 * np.subtract.outer(x, x) ** 2) + 0.05 * np.eye(12)
    y = np.sin(2 * x)
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0, 2), cov=kernel, observed=y)
    trace = fit(model)
    result = pm.kfold(trace, 3, **QUIET)
    assert_scores(result, by_folds(y, kernel + 4, result.fold.values), 0.05)
    assert_scores(pm.lfo(trace, 9, 2, **QUIET), forward(y, kernel + 4, 9, 2), 0.08)


def test_gaps_are_neither_held_out_nor_scored():
    y = np.array([0.5, np.nan, 1.5, -0.2, np.nan, 0.9, 1.1])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    trace, present, cov = fit(model), y[~np.isnan(y)], 1 + np.eye(5)
    result = pm.kfold(trace, 5, **QUIET)
    assert_scores(result, by_folds(present, cov, np.arange(5)), 0.05)
    assert_scores(pm.lfo(trace, 3, **QUIET), forward(present, cov, 2), 0.05)
    assert abs(pm.compare({"exact": result, "psis": trace})["d_loo"].max()) < 0.3


def test_lfo_from_the_first_row_adds_up_to_the_evidence(regression):
    trace, y, cov = regression
    result = pm.lfo(trace, 0, **QUIET)
    assert_scores(result, forward(y, cov, 0), 0.12)
    assert result.mcse < 0.15


def drifting(y, **options):
    with pm.Model() as model:
        rho = pm.math.stack([pm.Normal("c", 0, 1), 0.8])
        pm.AR("y", rho, 0.5, constant=True, init=pm.Normal.dist(0, 1), observed=y, **options)
    return model


@pytest.mark.parametrize("horizon", [1, 3])
def test_lfo_integrates_over_what_a_series_does_before_the_horizon(horizon):
    lags = np.subtract.outer(np.arange(20), np.arange(20))
    response = np.where(lags >= 0, 0.8 ** abs(lags), 0)
    drift = response[:, 1:].sum(axis=1)
    cov = response * np.r_[1, np.full(19, 0.25)] @ response.T + np.outer(drift, drift)
    y = np.linalg.cholesky(cov) @ np.random.default_rng(4).normal(size=20)
    result = pm.lfo(fit(drifting(y)), 15, horizon, **QUIET)
    assert_scores(result, forward(y, cov, 15, horizon), 0.08)


def test_lfo_of_a_hidden_markov_chain_skips_the_times_in_between():
    y, moves = np.array([0.1, 2.2, 1.8, -0.3, 0.2, 2.4]), np.array([[0.9, 0.1], [0.3, 0.7]])
    with pm.Model() as model:
        pm.Normal("unrelated")
        pm.HiddenMarkov("y", moves, pm.Normal.dist([0, 2], 0.5), observed=y)
    emitted, belief, exact = stats.norm([0, 2], 0.5).pdf(y[:, None]), np.full(2, 0.5), []
    for t in range(4):
        belief = belief * emitted[t] / (belief @ emitted[t]) @ moves
        exact.append(np.log(belief @ moves @ emitted[t + 2]))
    np.testing.assert_allclose(pm.lfo(fit(model), 2, 2, **SHORT).loo_i, exact)


def test_lfo_never_sees_the_future():
    days = pd.date_range("2024-01-01", periods=20)
    y = pd.Series(np.random.default_rng(5).normal(size=20), days)
    calm, wild = (
        pm.lfo(fit(drifting(data)), "2024-01-15", **SHORT)
        for data in (y, y + 3 * (days > days[17]))
    )
    assert np.array_equal(calm.loo_i[:4], wild.loo_i[:4]) and calm.loo_i[4] != wild.loo_i[4]
    assert list(calm.loo_i.to_xarray().indexes["y_dim_0"]) == list(days[14:])


def test_reloo_refits_where_reweighting_fails():
    y = np.array([0.2, -0.4, 3.0, 1.0, -2.0])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", pm.Normal("mu"), 2, shape=5), 0.1, observed=y)
    trace = fit(model)
    high = pm.loo(trace).pareto_k > pm.loo(trace).good_k
    result = pm.loo(trace, reloo=True, **QUIET)
    exact = by_folds(y, 1 + 4.01 * np.eye(5), np.arange(5))
    assert high.sum() == result.n_refits > 2 and not result.warning
    np.testing.assert_allclose(result.loo_i[high], exact[high], atol=0.05)
    assert not result.pareto_k[high].any()


def test_a_failed_refit_is_reported_and_left_out(caplog):
    group, y = np.array([0, 0, 1, 1, 2, 2]), np.array([0.1, 0.4, 0.3, -0.2, 2.0, 2.4])
    with pm.Model() as model:  # only the last group says anything of `extra`
        mean = pm.Normal("mu") + pm.Flat("extra") * (group == 2)
        pm.Normal("y", mean, 1, observed=y)
    labels = np.array(["a", "b", "<c>"])[group]
    with caplog.at_level(logging.WARNING, "ppl"):
        result = pm.kfold(fit(model), groups=labels, max_treedepth=4, **SHORT)
    assert list(result.failed) == ["group <c> (refit 2)"] and "1 of 3 refits failed" in caplog.text
    assert result.warning and result.n_data_points == 4 and np.isnan(result.loo_i[4:]).all()
    assert result.loo == pytest.approx(result.loo_i[:4].sum())
    assert "group <c>" in repr(result) and "group &lt;c&gt;" in result._repr_html_()


def test_groups_are_matched_to_the_rows_by_label():
    y = pd.Series([0.1, 0.5, 1.0, 1.4], list("wxyz"))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
    groups = pd.Series(["b", "a", "b", "a"], list("ywzx"))
    assert pm.kfold(fit(model), groups=groups, **SHORT).fold.tolist() == [0, 0, 1, 1]


def test_compare_takes_scores_of_one_task_only(regression):
    trace, y, _ = regression
    with pm.Model() as flat:
        pm.Normal("y", pm.Normal("mu", 0, 3), 2, observed=y)
    scores = {"flat": pm.lfo(fit(flat), 20, **SHORT), "line": pm.lfo(trace, 20, **SHORT)}
    table = pm.compare(scores)
    assert list(table.index) == ["line", "flat"]
    assert table["loo"]["flat"] == pytest.approx(scores["flat"].elpd_lfo)
    with pytest.raises(ValueError, match="rows 1 step ahead, but 'psis' on single rows"):
        pm.compare({"line": scores["line"], "psis": trace})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: pm.kfold(t, 31), "only 30 observations"),
        (lambda t: pm.kfold(t, 1), "k must be"),
        (lambda t: pm.kfold(t, groups=[1, 2]), "a label for each row of 'y'"),
        (lambda t: pm.kfold(t, groups=[1] * 30), "one group only"),
        (lambda t: pm.kfold(t, groups=[1, 2, None] * 10), "missing values"),
        (lambda t: pm.kfold(t, store="x"), "cannot take `store`"),
        (lambda t: pm.kfold(t, drawz=500, **QUIET), "no argument 'drawz'"),
        (lambda t: pm.lfo(t, 30), "only 30 rows"),
        (lambda t: pm.lfo(t, 1, horizon=3), "row 2 or later"),
        (lambda t: pm.lfo(t, "May"), "an index, or a label"),
    ],
)
def test_bad_arguments_are_refused(regression, call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call(regression[0])


def test_what_would_give_held_out_rows_away_is_refused():
    y = np.random.default_rng(6).normal(size=20)
    with pytest.raises(ValueError, match=r"time series.*pm\.lfo"):
        pm.kfold(fit(drifting(y)))
    with pytest.raises(ValueError, match="dates of 'y' do not increase"):
        pm.lfo(fit(drifting(pd.Series(y, pd.date_range("2024", periods=20)[::-1]))), 10)
    with pm.Model() as lagged:
        seen = pm.Normal("y", pm.Normal("rho") * y[:-1], 1, observed=y[1:])
        with pytest.raises(ValueError, match="not known 2 steps ahead"):
            pm.lfo(fit(lagged), 10, horizon=2)
        pm.Potential("again", -(seen**2) * lagged["rho"] ** 2)
        with pytest.raises(ValueError, match="'again' reads 'y'"):
            pm.kfold(fit(lagged))

import pickle

import numpy as np
import pytest
from scipy import stats

import ppl as pm
from ppl.variational.starts import advi_starts
from tests.steps import harness

QUIET = {"progressbar": False, "random_seed": 1}


def regression(x):
    """Declares a line with known noise. Returns its posterior mean, precision and log evidence."""
    X = np.c_[np.ones(len(x)), x]
    y = 3 + 0.5 * x + np.random.default_rng(0).normal(size=len(x))
    pm.Normal("y", X @ pm.Normal("b", 0, 100, shape=2), 1, observed=y)
    precision = X.T @ X + np.eye(2) / 1e4
    mean = np.linalg.solve(precision, X.T @ y)
    joint = stats.norm.logpdf(y, X @ mean).sum() + stats.norm.logpdf(mean, 0, 100).sum()
    return mean, precision, joint + np.log(2 * np.pi) - np.linalg.slogdet(precision)[1] / 2


@pytest.mark.parametrize("first", [-5, 1950])
def test_advi_recovers_a_gaussian_posterior(first, caplog):
    with pm.Model():
        mean, precision, evidence = regression(first + np.arange(30.0))
        full = pm.fit(method="fullrank_advi", **QUIET)
        assert not caplog.text
        diagonal = pm.fit(method="advi", **QUIET)
    covariance = np.linalg.inv(precision)
    for approx in diagonal, full:
        assert (abs(approx.mean.eval() - mean) < 0.02 * np.sqrt(np.diag(covariance))).all()
        assert approx.hist.shape == (10_000,) and approx.hist[0] > approx.hist[-1]
    # Independent normals come closest with the conditional variances.
    np.testing.assert_allclose(diagonal.std.eval(), np.diag(precision) ** -0.5, rtol=0.04)
    np.testing.assert_allclose(full.cov.eval(), covariance, rtol=0.01)
    assert -full.hist[-1] == pytest.approx(evidence, abs=1e-3)
    np.testing.assert_allclose(np.cov(full.sample(20_000)["b"].T), covariance, rtol=0.06)
    assert full.sample().report.ok and not diagonal.sample().report.ok


def test_full_rank_in_thirty_dimensions():
    covariance = 0.9 ** abs(np.subtract.outer(np.arange(30), np.arange(30)))
    with pm.Model():
        pm.MvNormal("x", np.arange(30), cov=covariance, initval=np.zeros(30))
        approx = pm.FullRankADVI(random_seed=1).fit(progressbar=False)
    np.testing.assert_allclose(approx.cov.eval(), covariance, atol=0.01)


def test_means_of_many_nearly_collinear_coefficients():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 15)) * np.logspace(0, -2.5, 15) @ rng.normal(size=(15, 15))
    y = X @ rng.normal(0, 5, 15) + rng.normal(0, 0.1, 500)
    with pm.Model():
        pm.Normal("y", X @ pm.Flat("b", shape=15), pm.HalfFlat("sigma"), observed=y)
        found = pm.fit(**QUIET).mean.eval()[:15]
    errors = 0.1 * np.sqrt(np.diag(np.linalg.inv(X.T @ X)))
    np.testing.assert_allclose((found - np.linalg.lstsq(X, y)[0]) / errors, 0, atol=0.05)


def test_scales_far_apart_and_far_from_the_start():
    means, scales = np.array([500, 3, 1e6]), np.array([1e-4, 1, 1e4])
    with pm.Model():
        pm.Normal("x", means, scales, initval=np.zeros(3))
        approx = pm.fit(2000, **QUIET)
    np.testing.assert_allclose((approx.mean.eval() - means) / scales, 0, atol=0.01)
    np.testing.assert_allclose(approx.std.eval(), scales, rtol=0.01)


def test_the_closest_lognormal_to_a_gamma_counts_the_jacobian():
    # Maximising a m - b exp(m + s²/2) + log s gives s² = 1/a and m = log(a/b) - s²/2.
    with pm.Model():
        pm.Deterministic("twice", 2 * pm.Gamma("g", 2, 3))
        approx = pm.fit(**QUIET)
    assert approx.bij.rmap(approx.mean.eval())["g_log__"] == pytest.approx(
        np.log(2 / 3) - 0.25, abs=0.02
    )
    assert approx.std.eval() == pytest.approx(0.5**0.5, rel=0.03)
    trace = approx.sample(50, include_transformed=False)
    assert trace.varnames == ["g", "twice"] and trace.nchains == 1
    np.testing.assert_allclose(trace["twice"], 2 * trace["g"])


def test_leaves_the_centre_of_a_symmetric_posterior():
    with pm.Model():
        pm.Normal("y", pm.Normal("u") * pm.Normal("v"), 0.1, observed=4.0)
        assert pm.fit(3000, **QUIET).mean.eval().prod() == pytest.approx(4, abs=0.1)


RULES = [
    pm.sgd(learning_rate=0.02),
    pm.momentum,
    pm.nesterov_momentum,
    pm.adagrad,
    pm.adagrad_window(learning_rate=0.02),
    pm.rmsprop(learning_rate=0.002),
    pm.adadelta(learning_rate=0.2),
    pm.adam(learning_rate=0.005),
    pm.adamax,
]


@pytest.mark.parametrize("rule", RULES)
def test_each_optimiser_finds_a_correlated_gaussian(rule):
    covariance = [[1, 0.6], [0.6, 0.5]]
    with pm.Model():
        pm.MvNormal("x", [1, -2], cov=covariance, initval=[0, 0])
        approx = pm.fit(20_000, method="fullrank_advi", obj_optimizer=rule, **QUIET)
    np.testing.assert_allclose(approx.mean.eval(), [1, -2], atol=0.05)
    np.testing.assert_allclose(approx.cov.eval(), covariance, atol=0.1)


@pytest.mark.parametrize(
    ("rule", "options", "distance"),
    [
        (pm.sgd(learning_rate=0.1), {}, 0.1 * 3 * 2),
        (pm.sgd(learning_rate=0.1), {"obj_n_mc": 4}, 0.1 * 3 * 2),
        (pm.momentum(learning_rate=0.1, momentum=0.5), {}, 0.1 * 3 * (1 + 1.5)),
        (pm.nesterov_momentum(learning_rate=0.1, momentum=0.5), {}, 0.1 * 3 * (1.5 + 1.75)),
        (pm.adagrad(learning_rate=0.1), {}, 0.1 * (1 + 0.5**0.5)),
        (pm.adagrad_window(learning_rate=0.1, epsilon=7, n_win=1), {}, 0.1 * 2 * 3 / 4),
        (pm.adam(learning_rate=0.1), {}, 0.2),
        (pm.adamax(learning_rate=0.1), {}, 0.2),
    ],
)
def test_two_steps_up_a_slope_of_three(rule, options, distance):
    with pm.Model():
        pm.Potential("slope", 3 * pm.Flat("x"))
        approx = pm.fit(2, obj_optimizer=rule, start_sigma={"x": 1e-3}, **options, **QUIET)
    assert approx.mean.eval() == pytest.approx(distance, abs=1e-3)


def test_a_fit_that_has_not_converged_says_so(caplog):
    with pm.Model():
        pm.Normal("near")
        pm.Normal("far", 50, 1, initval=0)
        pm.fit(1000, obj_optimizer=pm.adagrad_window, **QUIET)
    assert "not converged, least of all in 'far'" in caplog.text


def test_hard_limits_are_announced(caplog):
    with pm.Model():
        pm.Potential("limit", pm.math.switch(pm.Normal("x") > -1, 0, -np.inf))
        pm.fit(1000, **QUIET)
    assert "had no finite density" in caplog.text


@pytest.mark.parametrize("replaced", [False, True])
def test_minibatches_give_the_posterior_of_the_whole_data(replaced, caplog):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=20_000)
    y = np.array([30.0, -5.0])[group] + rng.normal(size=20_000)
    batches = pm.Minibatch(group, 100), pm.Minibatch(y, 100)
    with pm.Model():
        data = (pm.Data("group", group), pm.Data("data", y)) if replaced else batches
        mu = pm.Flat("mu", shape=2)
        pm.Normal("y", mu[data[0]], 1, observed=data[1], total_size=20_000)
        new = dict(zip(data, batches, strict=True)) if replaced else None
        approx = pm.fit(more_replacements=new, **QUIET)
    counts = np.bincount(group)
    np.testing.assert_allclose(approx.mean.eval(), np.bincount(group, y) / counts, atol=0.007)
    np.testing.assert_allclose(approx.std.eval(), counts**-0.5, rtol=0.03)
    assert not caplog.text


def test_callbacks_track_and_stop():
    with pm.Model():
        pm.Normal("x", 4, 2, initval=0)
        advi = pm.ADVI(random_seed=1)
    tracker = pm.callbacks.Tracker(mean=advi.approx.mean.eval, i=lambda approx, losses, i: i)
    stop = pm.callbacks.CheckParametersConvergence()
    approx = advi.fit(100_000, callbacks=[tracker, stop], progressbar=False)
    assert tracker["i"] == list(range(1, len(approx.hist) + 1)) and len(advi.hist) < 2000
    assert tracker["mean"][0] == pytest.approx(0, abs=0.1)
    assert tracker["mean"][-1] == pytest.approx(4, abs=0.01)


def test_interruption_refinement_and_seeds():
    def interrupt(approx, losses, i):
        if i == 300:
            raise KeyboardInterrupt

    with pm.Model():
        pm.Gamma("g", 2, 3)
        advi = pm.ADVI(random_seed=1)
        stopped = advi.fit(1000, callbacks=[interrupt], progressbar=False).hist.copy()
        whole = pm.fit(1000, method="advi", **QUIET)
    np.testing.assert_array_equal(stopped, whole.hist[:300])
    assert len(advi.refine(50, progressbar=False).hist) == 350


def test_draws_belong_to_the_data_that_were_fitted_and_survive_pickling():
    with pm.Model():
        x, slope = pm.Data("x", [1.0, 2.0]), pm.Normal("slope")
        line = pm.Deterministic("line", slope * x)
        pm.Normal("y", line, observed=[1.0, 2.0])
        approx = pm.fit(1000, **QUIET)
        pm.set_data({"x": [5.0, 6.0, 7.0]})
    trace = pickle.loads(pickle.dumps(approx)).sample(4000)
    assert trace["line"].shape == (4000, 2) and trace["slope"].mean() == pytest.approx(
        5 / 6, abs=0.03
    )
    assert pm.sample_posterior_predictive(trace)["y"].shape == (4000, 3)
    centre = approx.sample_node(line, deterministic=True, more_replacements={x: [6.0]})
    assert centre.eval() == pytest.approx([5], abs=0.01)


def test_the_function_before_fit():
    with pm.Model():
        pm.Lognormal("x", 1, 0.5)
        means, stds, elbo = pm.variational.advi(n=2000, **QUIET)
    assert (means["x_log__"], stds["x_log__"], elbo[-1]) == pytest.approx((1, 0.5, 0), abs=0.01)


def test_starts_for_chains_are_draws_of_the_fit():
    with pm.Model() as model:
        pm.Normal("x", 100 * pm.Poisson("k", 3.5), 0.1, initval=0)
    points = advi_starts(model, [None] * 200, np.random.SeedSequence(1).spawn(200))
    assert {int(point["k"]) for point in points} == {3}
    assert stats.kstest([point["x"] for point in points], "norm", (300, 0.1)).pvalue > 0.001


@pytest.mark.parametrize("init", ["advi", "advi+adapt_diag", "advi_map"])
def test_nuts_from_such_starts(init):
    harness.assert_samples(harness.bounded, draws=1000, init=init, n_init=50_000)


def test_refusals():
    with pm.Model():
        pm.Normal("x")
        for options in [{"method": "svgd"}, {"n": -1}, {"obj_optimizer": len}, {"callbacks": [1]}]:
            with pytest.raises((ValueError, TypeError), match=next(iter(options))):
                pm.fit(**options)
        pm.Poisson("k", 1)
        with pytest.raises(ValueError, match="'k' is discrete"):
            pm.fit()

"""Split HMC: exact whatever its Gaussian, and chosen only where it pays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special, stats

import ppl as pm
from ppl.steps.split.fit import Fit
from ppl.steps.split.gaussian import Gaussian
from ppl.steps.split.method import SplitHMC
from tests.steps import harness
from tests.steps.harness import QUIET, assert_moments_within_mcse, same

NO_GROUPS = np.zeros((0, 1), int)


def fitted():
    """The step on the fitted Gaussian, with no trial to refuse it."""
    joint, nuts = pm.modelcontext(None).joint(), pm.NUTS()
    fit = Fit(nuts.density(joint, "native"), joint.start_state())
    return SplitHMC(nuts, fit.run([x.shape for x in joint.values.values()]), 2, 0.1)


def skewed():
    pm.Gamma("x", alpha=0.5, beta=1)
    return [("x", same, stats.gamma(0.5))]


def heavy_tailed():
    pm.StudentT("x", nu=3, mu=0, sigma=1)
    return [("x", stats.t(3).cdf, stats.uniform())]


def separated():
    # A probit of one success is a skew-normal posterior, here with nearly a wall at zero.
    slope = pm.Normal("slope", 0, 5)
    pm.Bernoulli("y", p=pm.math.invprobit(2 * slope), observed=1)
    return [("slope", same, stats.skewnorm(10, scale=5))]


@pytest.mark.parametrize("target", [*harness.CONTINUOUS, skewed, heavy_tailed, separated])
def test_harness(target):
    harness.assert_samples(target, fitted)


def test_a_wrong_gaussian_with_groups_leaves_the_posterior_exact():
    def target():
        pm.Normal("x", mu=np.arange(6.0), sigma=1, shape=6)
        return [("x", lambda x, i=i: x[..., i], stats.norm(i)) for i in range(6)]

    def step():
        rng, members = np.random.default_rng(0), np.array([[4, 1], [0, 3]])
        factors = np.eye(2) + rng.normal(0, 0.2, (2, 2, 2))
        directions = np.eye(6)[[2, 5]] + rng.normal(0, 0.2, (2, 6))
        wrong = Gaussian(np.arange(6) + 0.5, members, factors, directions, np.full((2, 4), 0.15))
        return SplitHMC(pm.NUTS(), wrong, 3, 0.1)

    trace = harness.assert_samples(target, step, draws=4000)
    expected = stats.norm.logpdf(trace["x"], np.arange(6)).sum(axis=1)
    np.testing.assert_allclose(trace.get_sampler_stats("model_logp"), expected)


def test_calibration():
    assert harness.calibration_pvalue(fitted, fits=60, tune=20) > 0.002


@pytest.mark.parametrize(
    ("prior", "truth", "design"),
    [
        (lambda: pm.Normal("b", 0, 10), stats.norm(0, 10), [-2.0, -1.0, 1.0, 2.0]),  # separated
        (lambda: pm.StudentT("b", nu=3, mu=0, sigma=2), stats.t(3, 0, 2), [0.5, 1.0]),
    ],
)
def test_calibration_where_a_gaussian_is_a_bad_guess(prior, truth, design):
    rng, ranks, x = np.random.default_rng(1), [], np.array(design)
    models = {}
    for seed in range(150):
        b = truth.rvs(random_state=rng)
        y = tuple(1 * (rng.random(x.size) < special.expit(b * x)))
        if y not in models:
            with pm.Model() as model:
                pm.Bernoulli("y", logit_p=prior() * x, observed=np.array(y))
                models[y] = model, fitted()
        model, step = models[y]
        trace = pm.sample(570, step, model=model, tune=100, chains=1, random_seed=seed, **QUIET)
        ranks.append((trace["b"][::30] < b).sum())
    assert stats.chisquare(np.bincount(np.array(ranks) // 4, minlength=5)).pvalue > 0.005


def logistic(rows=17_000, columns=8, groups=0, centred=True, unused=None):
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(rows, columns)), rng.integers(groups or 1, size=rows)
    X[:, 1] = 1000 * (X[:, 0] + 0.05 * X[:, 1])  # nearly collinear, and in other units
    effects = rng.normal(0, 0.6, groups)[group] if groups else 0
    y = rng.logistic(size=rows) < 0.5 * X[:, 2] + effects
    with pm.Model() as model:
        eta = X @ pm.Normal("b", 0, 10, shape=columns)
        if groups:
            tau = pm.HalfNormal("tau", 1)
            z = pm.Normal("z", 0, tau if centred else 1, shape=groups)
            eta += pm.Deterministic("a", z if centred else tau * z)[group]
        if unused:
            unused()
        pm.Bernoulli("y", logit_p=eta, observed=y)
    return model, X, y


def test_many_rows_take_few_passes_and_match_the_normal_limit():
    model, X, y = logistic()
    trace = pm.sample(500, model=model, random_seed=1, **QUIET)
    mode = np.zeros(8)
    for _ in range(8):
        p = special.expit(X @ mode)
        covariance = np.linalg.inv(X.T * (p * (1 - p)) @ X + np.eye(8) / 100)
        mode += covariance @ (X.T @ (y - p) - mode / 100)
    for i, sd in enumerate(np.sqrt(covariance.diagonal())):
        assert_moments_within_mcse(trace.array("b")[..., i], stats.norm(mode[i], sd), 1000)
    assert trace.report.n_tune == 20 and trace.report.n_gradients < 2500


def test_group_effects_agree_in_both_forms():
    traces = [
        pm.sample(400, model=logistic(12_000, groups=40, centred=x)[0], random_seed=1, **QUIET)
        for x in (True, False)
    ]
    for trace in traces:
        assert trace.report.n_gradients < 8 * pm.ess(trace.array("tau"))
    for name in ("tau", "a"):
        first, second = (trace[name] for trace in traces)
        assert (abs(first.mean(axis=0) - second.mean(axis=0)) < 0.2 * first.std(axis=0)).all()
        np.testing.assert_allclose(first.std(axis=0), second.std(axis=0), rtol=0.15)


def test_a_far_start_is_forgotten_in_the_short_warm_up():
    model, starts = logistic(12_000, groups=40, centred=False)[0], []
    for group, tau in enumerate([1e-4, 0.6, 300.0]):
        starts.append({"tau": tau, "z": 50.0 * np.eye(40)[group]})
    trace = pm.sample(30, model=model, start=starts, random_seed=1, **QUIET)
    assert np.abs(trace["z"]).max() < 5 and np.abs(trace["tau"] - 0.6).max() < 0.4
    assert trace.get_sampler_stats("mean_tree_accept").mean() > 0.6


def test_draws_follow_the_seed_alone(tmp_path):
    pytest.importorskip("zarr")
    settings = {"model": logistic()[0], "random_seed": 1, "chains": 2, "find_modes": False, **QUIET}
    expected = pm.sample(40, cores=1, **settings)
    assert expected.report.n_tune == 20
    pm.sample(15, store=tmp_path / "run", **settings)
    with ThreadPoolExecutor(2) as executor:
        for how in (
            {"cores": 3},
            {"executor": executor},
            {"store": tmp_path / "run", "resume": True},
        ):
            np.testing.assert_array_equal(pm.sample(40, **how, **settings)["b"], expected["b"])


def test_explicit_settings_are_obeyed():
    settings = {"model": logistic()[0], "random_seed": 1, "chains": 1, "find_modes": False, **QUIET}
    trace = pm.sample(10, tune=70, discard_tuned_samples=False, **settings)
    assert trace.get_sampler_stats("tune").sum() == 70
    assert len(np.unique(trace["b"][:70, 0])) > 60 and trace.report.n_gradients < 120
    for other in {"split_hmc": False}, {"target_accept": 0.9}, {"max_treedepth": 6}:
        assert pm.sample(1, tune=30, **other, **settings).report.n_gradients > 120


def test_small_and_reducible_data_are_left_alone():
    assert "split HMC" not in pm.explain(logistic(500)[0])
    with pm.Model():
        y = np.random.default_rng(0).normal(size=200_000)
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=y)
        assert "split HMC" not in pm.explain()


def test_a_heavy_tail_is_left_to_nuts():
    model = logistic(unused=lambda: pm.Cauchy("wild", 0, 1))[0]
    text = pm.explain(model, find_modes=False)
    assert "Step methods: NUTS" in text and "wild has a heavy tail" in text


def two_modes():
    x = pm.Normal("x", 0, 3)
    pm.Normal("square", x**2, 0.05, observed=1.0)


def test_a_second_mode_is_left_to_nuts():
    model = logistic(unused=two_modes)[0]
    assert "NUTS with jumps between 2 modes" in pm.explain(model)
    starts = [{"x": -1.0}, {"x": 1.0}]
    trace = pm.sample(5, tune=20, model=model, start=starts, find_modes=False, **QUIET)
    assert (np.sign(trace.array("x")) == [[-1], [1]]).all()
    assert "NUTS samples, not split HMC" in trace.report.plan[-1]


def test_tops_that_cannot_be_measured_are_left_to_nuts(monkeypatch):
    monkeypatch.setattr("ppl.steps.modes.shapes.laplace_modes", lambda *_: [])
    model, starts = logistic(unused=two_modes)[0], [{"x": -1.0}, {"x": 1.0}]
    trace = pm.sample(5, tune=20, model=model, start=starts, random_seed=1, **QUIET)
    assert (np.sign(trace.array("x")) == [[-1], [1]]).all()

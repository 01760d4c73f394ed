"""Latent Gaussian models with default settings, against quadrature over their one scale."""

import functools
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppl as pm
from ppl.graph import ops
from ppl.structure.latent import conditional
from tests.steps import harness
from tests.steps.harness import QUIET, same

N = 20
DATA = np.random.default_rng(5).normal(0, 0.4, N).cumsum() + np.random.default_rng(6).normal(size=N)
COUNTS = np.array([0, 0, 1, 0, 4, 2, 0, 1, 7, 0, 1, 3])
SCALES = np.linspace(0, 6, 401)


def on_grid(edges, logp):
    return stats.rv_histogram((np.exp(logp - logp.max()), edges), density=True).freeze()


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


def level():
    scale = pm.HalfNormal("scale", 1)
    x = pm.Normal("first", 0, 2) + pm.math.cumsum(scale * pm.Normal("steps", shape=N))
    pm.Normal("y", pm.Deterministic("x", x), 1, observed=DATA)
    return level_posterior()


@functools.cache
def level_posterior():
    walk, grid = np.tri(N) @ np.tri(N).T, np.linspace(-10, 10, 601)
    logp, last = [], []
    for s in middles(SCALES):
        prior = 4 + s**2 * walk
        gain = np.linalg.solve(prior + np.eye(N), prior[-1])
        logp.append(stats.multivariate_normal(cov=prior + np.eye(N)).logpdf(DATA) - s**2 / 2)
        last.append(
            stats.norm.logpdf(middles(grid), gain @ DATA, (prior[-1, -1] - gain @ prior[-1]) ** 0.5)
        )
    logp = np.array(logp)
    return [
        ("scale", same, on_grid(SCALES, logp)),
        ("x", lambda x: x[..., -1], on_grid(grid, special.logsumexp(logp[:, None] + last, axis=0))),
    ]


def counts():
    """Few counts, so the conditional is far from Gaussian."""
    cov = pm.HalfNormal("scale", 1) ** 2 * np.eye(COUNTS.size)
    pm.Poisson("y", pm.math.exp(pm.MvNormal("x", np.zeros(COUNTS.size), cov=cov)), observed=COUNTS)
    return counts_posterior()


@functools.cache
def counts_posterior():
    nodes, weights = special.roots_hermitenorm(120)
    x = middles(SCALES)[:, None] * nodes
    terms = np.log(weights) + stats.poisson.logpmf(COUNTS[:, None, None], np.exp(x))
    each = special.logsumexp(terms, axis=-1)
    logp = each.sum(axis=0) - middles(SCALES) ** 2 / 2
    grid = np.linspace(-12, 4, 601)
    prior = stats.norm.logpdf(middles(grid), 0, middles(SCALES)[:, None])
    first = special.logsumexp((logp - each[0])[:, None] + prior, axis=0) - np.exp(middles(grid))
    return [
        ("scale", same, on_grid(SCALES, logp)),
        ("x", lambda x: x[..., 0], on_grid(grid, first)),
    ]


def costly():
    rows = np.random.default_rng(1).normal(size=70)
    cov = pm.InverseGamma("variance", 3, 2) * np.eye(70) + 0 * np.ones((70, 70))
    pm.MvNormal("y", np.zeros(70), cov=cov, observed=rows)
    return [("variance", same, stats.invgamma(38, scale=2 + rows @ rows / 2))]


def with_labels():
    quantities = level()
    pm.Normal("signal", pm.Bernoulli("label", 0.5), 1, observed=1.5)
    return [*quantities, ("label", same, stats.bernoulli(special.expit(1.0)))]


@pytest.mark.parametrize("settings", [{}, {"target_accept": 0.9}], ids=["proposals", "NUTS"])
@pytest.mark.parametrize("target", [level, counts, with_labels])
def test_the_posterior_is_exact(target, settings, caplog):
    with caplog.at_level("INFO", "ppl"):
        trace = harness.assert_samples(target, draws=5000, min_ess=2000, **settings)
    assert "latent_gaussian=False turns this off" in caplog.text and "Did not" not in caplog.text
    assert ("accept" in trace.stat_names) == (not settings)
    assert set(pm.NUTS.stats) <= set(trace.stat_names)


def test_a_frequency_beside_a_walk_visits_both_of_its_aliases():
    """Times a little off whole numbers make `f` and `1 - f` two narrow modes of unequal weight."""
    rng = np.random.default_rng(2)
    times = np.arange(N) + rng.normal(0, 0.01, N)
    y = 2 * np.cos(2 * np.pi * 0.3 * times) + DATA / 2

    def wobble():
        walk = pm.math.cumsum(pm.Normal("steps", 0, 0.2, shape=N))
        wave = pm.Normal("size", 0, 2) * pm.math.cos(2 * np.pi * pm.Uniform("f", 0, 1) * times)
        pm.Normal("y", walk + wave, 0.5, observed=y)
        grid, rest = np.linspace(0, 1, 4001), 0.04 * np.tri(N) @ np.tri(N).T + 0.25 * np.eye(N)
        waves = np.cos(2 * np.pi * middles(grid)[:, None] * times)
        white = np.linalg.solve(rest, waves.T).T
        precision = 0.25 + (waves * white).sum(axis=1)
        logp = (white @ y) ** 2 / precision / 2 - np.log(precision) / 2
        return [("f", same, on_grid(grid, logp))]

    trace = harness.assert_samples(wobble, draws=2000, min_ess=2000)
    assert "accept" in trace.stat_names and 0.05 < (trace["f"] > 0.5).mean() < 0.95
    high = sum(mode["weight"] for mode in trace.report.modes if mode["at"]["f"] > 0.5)
    assert high == pytest.approx((trace["f"] > 0.5).mean(), abs=0.1)


def test_infinite_outer_cutpoints_leave_an_ordinal_model_its_block():
    def ratings():
        cov = pm.HalfNormal("scale", 1) ** 2 * np.eye(COUNTS.size)
        x, seen = pm.MvNormal("x", np.zeros(COUNTS.size), cov=cov), COUNTS.clip(0, 2)
        pm.OrderedLogistic("y", x, [-0.5, 0.5], observed=seen)
        nodes, weights = special.roots_hermitenorm(120)
        edges = np.array([-np.inf, -0.5, 0.5, np.inf])[:, None, None]
        chances = np.diff(special.expit(edges - middles(SCALES)[:, None] * nodes), axis=0) @ weights
        logp = np.log(chances[seen]).sum(axis=0) - middles(SCALES) ** 2 / 2
        return [("scale", same, on_grid(SCALES, logp))]

    assert "accept" in harness.assert_samples(ratings, draws=2000, min_ess=2000).stat_names


def test_a_classifier_does_not_stick_where_its_amplitude_is_large():
    rng = np.random.default_rng(1)
    x = 10 * np.sort(rng.random(50))
    with pm.Model():
        scaled = np.sqrt(5) * abs(x[:, None] - x) / pm.Gamma("length", 2, 1)
        shape = (1 + scaled + scaled**2 / 3) * pm.math.exp(-scaled)
        cov = pm.HalfNormal("amplitude", 3) ** 2 * shape + 1e-6 * np.eye(50)
        f = pm.MvNormal("f", np.zeros(50), cov=cov)
        pm.Bernoulli("y", logit_p=f, observed=rng.binomial(1, special.expit(3 * np.sin(x))))
        trace = pm.sample(random_seed=1, draw_on=False, **QUIET)
    assert pm.summary(trace, kind="diagnostics")["ess_tail"].min() > 500


def test_a_few_parameters_over_a_large_matrix_need_no_gradient():
    assert "accept" in harness.assert_samples(costly, draws=1500, min_ess=1500).stat_names


@pytest.mark.parametrize("target", [level, counts])
def test_the_harness_catches_a_dropped_jacobian(target, monkeypatch):
    original = conditional.Precision.__init__

    def with_wrong_determinant(self, *arguments):
        original(self, *arguments)
        self.half_log_det = 1.2 * self.half_log_det

    monkeypatch.setattr(conditional.Precision, "__init__", with_wrong_determinant)
    with pytest.raises(AssertionError, match="MCSE"):
        harness.assert_samples(target, draws=5000)


def test_the_harness_catches_a_dropped_remainder(monkeypatch):
    from ppl.steps.latent import alternating

    original = alternating.Stages.__init__

    def with_sites_alone(self, joint, model, sites):
        model.logp = conditional.Conditional(model, sites).surrogate + ops.zeros(())
        original(self, joint, model, sites)

    monkeypatch.setattr(alternating.Stages, "__init__", with_sites_alone)
    with pytest.raises(AssertionError, match="MCSE"):
        harness.assert_samples(counts, draws=5000)


@pytest.mark.parametrize(
    ("likelihood", "settings"),
    [("Normal", {}), ("Poisson", {}), ("Poisson", {"target_accept": 0.8, "tune": 200})],
)
def test_the_steps_are_calibrated(likelihood, settings):
    """Five problems with a scale each share a model, so that each fit gives five ranks."""
    rng, ranks = np.random.default_rng(0), []
    for seed in range(16):
        scale = rng.gamma(3, 0.2, 5)
        x = rng.normal(0, scale[:, None], (5, 4)).cumsum(axis=1)
        data = rng.normal(x) if likelihood == "Normal" else rng.poisson(np.exp(x))
        with pm.Model():
            steps = pm.Gamma("scale", 3, 5, shape=5)[:, None] * pm.Normal("z", shape=(5, 4))
            walk = pm.Deterministic("x", pm.math.cumsum(steps, axis=1))
            getattr(pm, likelihood)(
                "y", walk if likelihood == "Normal" else np.exp(walk), observed=data
            )
            trace = pm.sample(190, chains=1, random_seed=seed, **QUIET, **settings)
        assert ("accept" in trace.stat_names) == (not settings)
        ranks.append([(trace["scale"][::10] < scale).sum(0), (trace["x"][::10] < x).sum(0)[:, -1]])
    for found in np.swapaxes(ranks, 0, 1):
        assert stats.chisquare(np.bincount(found.ravel() // 5, minlength=4)).pvalue > 1e-3


@pytest.mark.parametrize("settings", [{}, {"target_accept": 0.9}], ids=["proposals", "NUTS"])
def test_draws_are_the_same_on_any_cores_in_workers_and_after_resuming(settings, tmp_path):
    with pm.Model() as model:
        counts()

    def draws(count=60, model=model, **more):
        return pm.sample(count, tune=200, model=model, random_seed=3, **QUIET, **settings, **more)[
            "x"
        ]

    expected = draws(cores=1)
    assert_array_equal(draws(cores=3), expected)
    assert_array_equal(draws(model=pickle.loads(pickle.dumps(model))), expected)
    with ThreadPoolExecutor(2) as executor:
        assert_array_equal(draws(executor=executor), expected)
    draws(25, store=tmp_path / "run")
    assert_array_equal(draws(store=tmp_path / "run", resume=True), expected)


def test_model_logp_is_the_models_own():
    with pm.Model() as model:
        level()
        trace = pm.sample(5, chains=1, **QUIET)
    assert_allclose(trace["model_logp"], [model.logp(point) for point in trace])


def vague():
    """Much of the weight is at scales far below the rounding of the mean."""
    cov = pm.Gamma("scale", 0.02, 0.02) ** 2 * np.eye(N)
    pm.Normal("y", pm.MvNormal("x", np.full(N, 5.0), cov=cov), 1, observed=5 + DATA / 10)


def mirrored():
    cov = pm.HalfNormal("scale") ** 2 * (np.eye(N) + 5)
    pm.Normal("y", pm.MvNormal("x", np.full(N, 0.01), cov=cov) ** 2, 0.3, observed=4 + DATA / 10)


def schools():
    pm.Normal("y", pm.Normal("x", pm.Normal("mu"), pm.HalfNormal("scale"), shape=N), observed=DATA)


@pytest.mark.parametrize(
    ("declare", "reason"),
    [(vague, "rounding|no mode"), (mirrored, "several modes"), (schools, "NUTS .* costs less")],
)
def test_a_block_that_is_left_to_nuts_has_a_reason(declare, reason):
    with pm.Model():
        declare()
        plan = pm.explain()
    assert plan.startswith("Step methods: NUTS") and re.search(f"Did not treat .*({reason})", plan)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: {"latent_gaussian": False},
        lambda: {"reparameterize": False},
        lambda: {"step": pm.NUTS()},
    ],
)
def test_the_switch_and_an_explicit_step_are_obeyed(arguments, caplog):
    with pm.Model(), caplog.at_level("INFO", "ppl"):
        level()
        trace = pm.sample(5, tune=5, chains=1, **arguments(), **QUIET)
    assert "accept" not in trace.stat_names and "Integrated" not in caplog.text


def two_noises():
    """Only the sum of two variances is known, so on the log scale the ridge turns a corner."""
    y = np.random.default_rng(2).normal(0, 1, 400)
    a, b = pm.Exponential("a", 1), pm.Exponential("b", 6)
    parts = pm.Normal("u", 0, a, shape=y.size) + pm.Normal("v", 0, b, shape=y.size)
    pm.Normal("y", parts, 0.1, observed=y)
    edges = np.linspace(0, 1.3, 651)
    a, b = middles(edges)[:, None], middles(edges)
    variance = a**2 + b**2 + 0.01
    logp = -(y.size * np.log(variance) + y @ y / variance) / 2 - a - 6 * b
    return [(k, same, on_grid(edges, special.logsumexp(logp, 1 - i))) for i, k in enumerate("ab")]


def test_proposals_follow_a_ridge_that_bends():
    harness.assert_samples(two_noises, draws=2000, min_ess=2000, draw_on=False)

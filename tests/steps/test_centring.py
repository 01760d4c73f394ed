import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from ppl.steps.centring.tables import CENTRING
from ppl.steps.chain import Chain, Plan
from ppl.steps.hmc import state as layout
from ppl.structure.hierarchy import scaled_priors
from tests.steps import harness
from tests.steps.harness import QUIET

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def nested():
    top = pm.Laplace("top", pm.Normal("mu", 0, 2), pm.Uniform("s", 0.1, 3), shape=3)
    tau, nu = pm.Gamma("tau", 3, 2), pm.Gamma("nu", 9, 1)
    location = pm.Deterministic("location", top[[0, 0, 1, 2, 2]])
    middle = pm.StudentT("middle", nu=nu, mu=location, lam=tau, shape=5)
    scales = pm.Lognormal("scales", top[1] / 4, pm.HalfNormal("spread", 0.5), shape=5)
    low = pm.Cauchy("low", middle, scales, shape=(2, 5))
    pm.Normal("y", low, 1, observed=np.arange(10.0).reshape(2, 5) ** 2 / 9)


def written_out():
    mu, s = pm.Normal("mu", 0, 2), pm.HalfNormal("s", 2)
    a = mu + s * pm.Normal("a_raw", shape=3)
    b = a[[0, 1, 1, 2, 2]] + pm.Normal("b_raw", shape=5) * s * pm.Gamma("local", 4, 4, shape=5)
    pm.Normal("y", b, 0.5, observed=[1.0, -2, -1, 4, 3])


def series():
    s, k = pm.HalfNormal("s", 1, shape=2), pm.Uniform("k", -1, 1)
    walk = pm.GaussianRandomWalk("walk", mu=pm.Normal("drift"), sigma=s, shape=(6, 2))
    noise = pm.AR1("noise", k=k, tau_e=pm.Gamma("tau", 3, 1), shape=6)
    level = pm.AR("level", [pm.Normal("c"), k], sigma=s[0], constant=True, shape=6)
    pm.Normal("y", walk, 1, observed=np.sin(np.arange(12.0)).reshape(6, 2))
    pm.Normal("v", noise, 1, observed=np.cos(np.arange(6.0)))
    pm.Normal("w", level, 1, observed=np.cos(np.arange(6.0)))


def centred_names(model):
    joint = model.joint()
    return {prior.name for prior in scaled_priors(joint, joint.values, ())}


def warmed_up(model, draws=300):
    joint = model.joint()
    plan = Plan(joint, [pm.NUTS(reparameterize=True, model=model)])
    chain = Chain(plan, joint.start_state(), np.random.SeedSequence(0), tune=1000)
    chain.advance(draws)
    return plan, chain


@pytest.mark.parametrize(
    ("declare", "names"),
    [
        (nested, {"top", "middle", "scales", "low"}),
        (written_out, {"a_raw", "b_raw"}),
        (series, {"walk", "noise", "level"}),
    ],
)
def test_the_map_has_its_inverse_jacobian_and_gradient(declare, names):
    with pm.Model() as model:
        declare()
    assert centred_names(model) == names
    _, chain = warmed_up(model)
    state, size = chain.transitions[0].state, chain.position.size
    state["active"], state["recentred"] = np.ones(len(names)), len(names)
    point = np.zeros(layout.HEADER + layout.VECTORS * state["width"])
    gradient, position = point[layout.HEADER :].reshape(layout.VECTORS, -1)[:2, :size]

    def call(name):
        CENTRING.function(name)(chain._state.address, state.address, point)

    def evaluate(u):
        position[:] = u
        call("evaluate_recentred")
        return np.r_[point[layout.LOGP], state["natural"][:size]]

    u = np.random.default_rng(0).normal(size=size) / 2
    slopes = np.array([(evaluate(u + h) - evaluate(u - h)) / 2e-6 for h in 1e-6 * np.eye(size)])
    value = evaluate(u)
    assert_allclose(gradient, slopes[:, 0], rtol=1e-5, atol=1e-6)
    jacobian = np.linalg.slogdet(slopes[:, 1:])[1]
    assert_allclose(value[0], chain.transitions[0].density.logp(value[1:]) + jacobian, rtol=1e-6)
    position[:] = 0
    call("from_natural")
    assert_allclose(position, u, atol=1e-9)


@pytest.mark.parametrize(
    "prior",
    [
        lambda s: pm.Normal("x", 0, s, shape=9),
        lambda s: pm.Normal("x", 1, tau=s**-2, shape=9),
        lambda s: pm.StudentT("x", nu=5, sigma=s, shape=9),
        lambda s: pm.Laplace("x", 0, pm.Deterministic("b", s * np.arange(1.0, 10)), shape=9),
        lambda s: pm.GaussianRandomWalk("x", sigma=s, init=pm.Normal.dist(), shape=9),
    ],
)
def test_neals_funnel_has_both_tails(prior):
    with pm.Model():
        prior(pm.math.exp(pm.Normal("v", 0, 3) / 2))
        trace = pm.sample(2000, random_seed=1, **QUIET)
    v = trace.array("v")
    harness.assert_moments_within_mcse(v, stats.norm(0, 3), min_ess=1500)
    for tail in (v < stats.norm.ppf(0.01, 0, 3), v > stats.norm.ppf(0.99, 0, 3)):
        assert abs(tail.mean() - 0.01) < 4.5 * np.sqrt(0.01 / pm.ess(1.0 * tail, method="mean"))
    assert not trace["diverging"].any()


def eight_schools():
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    pm.Normal("y", pm.Normal("theta", mu, tau, shape=8), ERRORS, observed=EFFECTS)


def assert_follows_grid(draws, grid, log_density, min_ess):
    middles = np.r_[grid[0], (grid[1:] + grid[:-1]) / 2, grid[-1]]
    weights = np.exp(log_density - np.max(log_density)) * np.diff(middles)
    exact = stats.rv_histogram((weights, middles), density=False)
    harness.assert_moments_within_mcse(draws, exact, min_ess)


def test_eight_schools_match_quadrature_on_the_users_scale(caplog):
    with pm.Model() as model, caplog.at_level(logging.INFO, "ppl"):
        eight_schools()
        trace = pm.sample(random_seed=1, **QUIET)
    assert caplog.text.count("Reparameterising 'theta'") == 1
    grid = np.linspace(-12, 5, 400)
    density = [
        stats.multivariate_normal.logpdf(EFFECTS, cov=25 + np.diag(ERRORS**2 + tau**2))
        + stats.halfcauchy.logpdf(tau, scale=5)
        + np.log(tau)
        for tau in np.exp(grid)
    ]
    assert_follows_grid(np.log(trace.array("tau")), grid, np.array(density), min_ess=800)
    assert not trace["diverging"].any()
    assert_allclose(trace["model_logp"][-1], model.logp(trace[-1]))


def test_a_noisy_walk_has_the_exact_posterior_of_its_step():
    rng, n = np.random.default_rng(0), 150
    y = np.cumsum(rng.normal(0, 0.1, n)) + rng.normal(size=n)
    with pm.Model():
        step = pm.HalfNormal("step", 1)
        walk = pm.GaussianRandomWalk("walk", sigma=step, init=pm.Normal.dist(), shape=n)
        pm.Normal("y", walk, 1, observed=y)
        trace = pm.sample(random_seed=1, **QUIET)
    variances, basis = np.linalg.eigh(np.minimum.outer(np.arange(n), np.arange(n)))
    grid, rotated = np.linspace(1e-3, 0.6, 80), y @ basis
    shared = np.outer(basis.sum(axis=0), basis.sum(axis=0))
    density = [
        stats.multivariate_normal.logpdf(rotated, cov=shared + np.diag(1 + s**2 * variances))
        - s**2 / 2
        for s in grid
    ]
    assert_follows_grid(trace.array("step"), grid, np.array(density), min_ess=1000)


def grouped(counts, is_centred=True):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    y = rng.normal(size=len(counts))[group] + rng.normal(0, 2, group.size)
    mu, s = pm.Normal("mu", 0, 5), pm.HalfNormal("s", 2)
    if is_centred:
        a = pm.Normal("a", mu, s, shape=len(counts))
    else:
        a = pm.Deterministic("a", mu + s * pm.Normal("raw", shape=len(counts)))
    pm.Normal("y", a[group], 2, observed=y)


def test_unequal_groups_beat_both_forms_per_gradient():
    def efficiency(is_centred, reparameterize):
        with pm.Model():
            grouped([300] * 5 + [1] * 25, is_centred)
            trace = pm.sample(reparameterize=reparameterize, random_seed=1, **QUIET)
        return (
            min(pm.ess(trace.array(x)).min() for x in ("mu", "s", "a")) / trace.report.n_gradients
        )

    by_hand = max(efficiency(True, False), efficiency(False, False))
    assert min(efficiency(True, True), efficiency(False, True)) > 2 * by_hand


def test_it_is_switched_off_where_the_users_form_is_better():
    with pm.Model() as rich:
        grouped([200] * 30)
    with pm.Model() as summed:
        steps = pm.HalfNormal("s", 1) * pm.Normal("raw", shape=60)
        pm.Normal("y", pm.math.cumsum(steps), 1, observed=np.sin(np.arange(60) / 9))
    for model in (rich, summed):
        assert warmed_up(model, 500)[1].transitions[0].state["recentred"] == 0


def test_the_switch_and_an_explicit_step_are_respected(caplog):
    with pm.Model(), caplog.at_level(logging.INFO, "ppl"):
        eight_schools()
        given = pm.sample(step=pm.NUTS(), random_seed=1, **QUIET)
        off = pm.sample(reparameterize=False, target_accept=0.8, random_seed=1, **QUIET)
    assert "Reparameterising" not in caplog.text
    assert given["diverging"].any() and off["diverging"].any()


def test_a_snapshot_in_warm_up_continues_with_the_same_draws():
    with pm.Model() as model:
        nested()
    plan, chain = warmed_up(model, 120)
    copy = Chain(plan, model.joint().start_state(), np.random.SeedSequence(9), tune=1000)
    copy.restore(chain.snapshot())
    for each in (chain, copy):
        each.advance(200)
    assert chain.transitions[0].state["recentred"]
    assert_array_equal(copy.position, chain.position)


@pytest.mark.parametrize("marginalize", [True, False])
def test_beside_a_discrete_variable_in_the_location(marginalize):
    def target():
        label, v = pm.Bernoulli("label", 0.3), pm.Normal("v", 0, 0.5)
        pm.Normal("x", 0.5 * label, pm.math.exp(v), shape=2)
        pm.Normal("z", 0, pm.math.exp(v), shape=2)
        return [
            ("v", harness.same, stats.norm(0, 0.5)),
            ("label", lambda x: 1 - x, stats.bernoulli(0.7)),
        ]

    harness.assert_samples(target, draws=5000, marginalize=marginalize)


def test_is_calibrated_with_the_repairs_on():
    rng, errors, ranks = np.random.default_rng(0), np.array([0.1, 0.3, 1, 3, 3]), []
    with pm.Model():
        mu, s = pm.Normal("mu", 0, 1), pm.Lognormal("s", -0.5, 1)
        theta = pm.Normal("theta", mu, s, shape=5)
        pm.StudentT("y", nu=4, mu=theta, sigma=errors, observed=pm.Data("data", np.zeros(5)))
        for seed in range(150):
            true_mu, true_s = rng.normal(), rng.lognormal(-0.5, 1)
            true_theta = rng.normal(true_mu, true_s, 5)
            data = true_theta + errors * rng.standard_t(4, 5)
            pm.set_data({"data": data})
            trace = pm.sample(57, tune=200, chains=1, random_seed=seed, **QUIET)[::3]
            thetas = np.vstack([true_theta, trace["theta"]])
            likelihoods = stats.t.logpdf(data, 4, thetas, errors).sum(axis=1)
            values = np.r_[true_mu, trace["mu"]], np.r_[true_s, trace["s"]], thetas[:, 0]
            ranks.append([(x[1:] < x[0]).sum() for x in (*values, thetas[:, 4], likelihoods)])
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 4, minlength=5)).pvalue > 1e-3


def test_a_scale_lost_to_rounding_does_not_trap_the_chain():
    grid = np.linspace(-80, 12, 5000)
    variances = np.exp(2 * grid)[:, None] + ERRORS**2
    precision, pull = (1 / variances).sum(1) + 1 / 25, (EFFECTS / variances).sum(1)
    misfit = (np.log(variances) + EFFECTS**2 / variances).sum(1) + (grid / 10) ** 2
    weights = np.exp((pull**2 / precision - np.log(precision) - misfit) / 2)
    with pm.Model():
        scale = pm.math.exp(pm.Normal("log_scale", 0, 10))
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), scale, shape=8)
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
        trace = pm.sample(2000, random_seed=1, progressbar=False)
    assert trace["log_scale"].mean() == pytest.approx(np.average(grid, weights=weights), abs=0.5)

"""Time series in models, and against arch and hmmlearn. `table_series.py` has their densities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppl as pm
from ppl.compiler import compile_density
from ppl.graph import Placeholder

P = np.array([[0.9, 0.07, 0.03], [0.2, 0.7, 0.1], [0.05, 0.25, 0.7]])
INITIAL = np.array([0.2, 0.5, 0.3])
MEANS, SCALES = np.array([0.1, 0.0, -0.5]), np.array([0.5, 1.0, 2.5])
QUIET = {"chains": 2, "random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def returns():
    from arch.data import sp500

    return 100 * np.diff(np.log(sp500.load()["Close"].to_numpy()))


def reference_chain(transitions=P, initial=INITIAL, means=MEANS, scales=SCALES):
    from hmmlearn.hmm import GaussianHMM

    chain = GaussianHMM(len(initial), implementation="log")
    chain.startprob_, chain.transmat_ = initial, transitions
    chain.means_, chain.covars_ = means[:, None], scales[:, None] ** 2
    return chain


def test_garch_mode_under_flat_priors_is_the_maximum_likelihood_of_arch(returns):
    from arch import arch_model

    backcast = returns.var()
    fit = arch_model(returns, mean="Zero").fit(disp="off", backcast=backcast, tol=1e-12)
    with pm.Model():
        omega, alpha, beta = pm.HalfFlat("omega"), pm.Uniform("alpha"), pm.Uniform("beta")
        first = pm.math.sqrt(omega + (alpha + beta) * backcast)
        r = pm.GARCH11("r", omega, alpha, beta, first, observed=returns)
        pm.Deterministic("volatility", r.distribution.get_volatility(r))
        mode = pm.find_MAP(progressbar=False)
    assert_allclose([mode[name] for name in ("omega", "alpha", "beta")], fit.params, rtol=1e-3)
    assert_allclose(mode["volatility"], fit.conditional_volatility, rtol=1e-3)
    assert_allclose(r.logp(mode), fit.loglikelihood, atol=1e-3)


LEFT_TO_RIGHT = np.array([[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]])


@pytest.mark.parametrize("transitions", [P, LEFT_TO_RIGHT], ids=["dense", "left to right"])
def test_hidden_markov_likelihood_and_gradient_are_those_of_hmmlearn(returns, transitions):
    # After the outlier the narrow states are less likely than the least float, yet they recover.
    y = np.insert(returns, 3, 25.0)
    matrix, means = Placeholder("P", (3, 3)), Placeholder("means", (3,))
    logp = pm.HiddenMarkov.dist(matrix, pm.Normal.dist(means, SCALES), INITIAL).logp(y)
    value, *slopes = compile_density(logp, [means], [matrix])(MEANS, transitions)
    expected, smoothed = reference_chain(transitions).score_samples(y[:, None])
    assert_allclose(value, expected, rtol=1e-11)
    assert_allclose(slopes, np.sum(smoothed * (y[:, None] - MEANS) / SCALES**2, axis=0), rtol=1e-6)


@pytest.mark.parametrize("forbidden", [False, True])
def test_gradient_for_many_states_counts_the_expected_moves(forbidden):
    rng, count = np.random.default_rng(1), 12
    transitions = np.triu(rng.uniform(size=(count, count)), 0 if forbidden else -count)
    transitions /= transitions.sum(axis=1, keepdims=True)
    y, means, initial = rng.normal(size=20), np.linspace(-2, 2, count), np.eye(count)[0]
    matrix = Placeholder("P", transitions.shape)
    logp = pm.HiddenMarkov.dist(matrix, pm.Normal.dist(means), initial).logp(y)
    value, *slopes = compile_density(logp, [matrix])(transitions)
    chain = reference_chain(transitions, initial, means, np.ones(count))
    expected, smoothed = chain.score_samples(y[:, None])
    assert_allclose(value, expected)
    moves = transitions * np.reshape(slopes, transitions.shape)
    assert_allclose(moves.sum(axis=0), smoothed[1:].sum(axis=0))
    assert_allclose(moves.sum(axis=1), smoothed[:-1].sum(axis=0))


def test_states_follow_the_smoothed_probabilities_of_hmmlearn(returns):
    y, draws = returns[2300:2500], 2000
    with pm.Model():
        means = pm.Normal("means", shape=3)
        pm.HiddenMarkov("y", P, pm.Normal.dist(means, SCALES), INITIAL, observed=pd.Series(y))
        points = [{"means": MEANS}, {"means": -3 * MEANS}] * draws
        states = pm.sample_states(points, random_seed=1)
        with pytest.raises(ValueError, match=r"HiddenMarkov variables \['y'\]"):
            pm.sample_states(points, "means")
    assert states.shape == (2 * draws, len(y))
    for paths, point in zip((states[::2], states[1::2]), points, strict=False):
        expected = reference_chain(means=point["means"]).predict_proba(y[:, None])
        counts = np.sum(paths[..., None] == np.arange(3), axis=0)
        tails = (
            stats.binom.cdf(counts, draws, expected),
            stats.binom.sf(counts - 1, draws, expected),
        )
        assert np.min(tails) > 1e-6


def test_drawn_states_make_no_impossible_move():
    with pm.Model():
        pm.HiddenMarkov(
            "y", LEFT_TO_RIGHT, pm.Normal.dist(pm.Normal("mu") * [0, 1, 2]), observed=np.ones(30)
        )
        moves = np.diff(pm.sample_states([{"mu": 0.7}] * 200, random_seed=1))
    assert set(moves.ravel()) == {0, 1}


def test_pointwise_likelihood_is_of_each_value_given_the_earlier_ones(returns):
    y = returns[:40]
    with pm.Model(coords={"day": range(40)}):
        shift = pm.Normal("shift")
        emission = pm.Normal.dist(MEANS + shift, SCALES)
        pm.HiddenMarkov("y", P, emission, INITIAL, observed=pm.Data("data", y), dims="day")
        trace = pm.sample(200, tune=200, **QUIET)
    terms, chain = trace.log_likelihood["y"], reference_chain(means=MEANS + trace["shift"][0])
    assert terms.dims == ("chain", "draw", "day")
    assert_allclose(terms[0, 0].cumsum(), [chain.score(y[: t + 1, None]) for t in range(40)])


def test_hidden_markov_in_other_shapes():
    y, normal = np.random.default_rng(1).normal(size=(5, 2)), pm.Normal.dist(MEANS, SCALES)

    def logp(value, transitions=P, emission=normal, initial=INITIAL):
        return pm.HiddenMarkov.dist(transitions, emission, initial).logp(value).eval()

    def forward(densities, matrices=(P,) * 4, initial=INITIAL):
        joint = initial * densities[0]
        for matrix, density in zip(matrices, densities[1:], strict=True):
            joint = joint @ matrix * density
        return np.log(joint.sum())

    each = stats.norm.pdf(y[..., None], MEANS, SCALES)
    assert_allclose(logp(y), forward(each[:, 0]) + forward(each[:, 1]))
    vectors = pm.MvNormal.dist(np.outer(MEANS, [1, 1]), chol=SCALES[:, None, None] * np.eye(2))
    assert_allclose(logp(y, emission=vectors), forward(each.prod(axis=1)))
    assert pm.HiddenMarkov.dist(P, vectors, shape=(5, 2)).random(size=4).shape == (4, 5, 2)
    y, each = y[:, 0], each[:, 0]
    listed = [pm.Normal.dist(*pair) for pair in zip(MEANS, SCALES, strict=True)]
    assert_allclose(logp(y, emission=listed), forward(each))
    trend = np.outer(np.arange(5), MEANS)
    assert_allclose(
        logp(y, emission=pm.Normal.dist(trend)), forward(stats.norm.pdf(y[:, None], trend))
    )
    matrices = np.array([np.linalg.matrix_power(P, k) for k in range(1, 6)])
    assert_allclose(logp(y, matrices), forward(each, matrices[1:]))
    assert_allclose(logp(y, matrices[1:]), forward(each, matrices[1:]))
    assert_allclose(logp(y, initial=None), forward(each, initial=1 / 3))
    long_run = np.linalg.matrix_power(P, 500)[0]
    assert_allclose(logp(y, initial="stationary"), forward(each, initial=long_run))
    assert_allclose(logp(y[:1]), special.logsumexp(np.log(each[0] * INITIAL)))


def test_gaps_in_a_walk_are_filled_by_a_bridge():
    with pm.Model():
        pm.GaussianRandomWalk("y", sigma=2.0, observed=[1.0, np.nan, np.nan, 7.0])
        filled = pm.sample(2000, **QUIET)["y_missing"]
    assert_allclose(filled.mean(axis=0), [3, 5], atol=0.2)
    assert_allclose(filled.var(axis=0), 4 * 2 / 3, rtol=0.15)


def test_a_flat_start_is_drawn_as_zero_or_as_the_observations():
    with pm.Model():
        sigma = pm.HalfNormal("sigma")
        pm.GaussianRandomWalk("walk", sd=sigma, shape=(4, 2))
        pm.AR("y", [0.5, 0.2], sigma, observed=[30.0, 20.0, 15.0])
        draws = pm.sample_prior_predictive(2000, random_seed=1)
    assert_array_equal(draws["walk"][:, 0], 0)
    assert (draws["y"][:, :2] == [30, 20]).all()
    assert stats.kstest((draws["y"][:, 2] - 16) / draws["sigma"], "norm").pvalue > 1e-3


def test_autoregressions_of_columns_have_their_lags_first():
    x, rho = np.random.default_rng(1).normal(size=(7, 3)), np.array([[0.5, 0, -1], [0.1, 0.2, 0.3]])
    errors = x[2:] - rho[0] * x[1:-1] - rho[1] * x[:-2]
    scales = np.linspace(1, 2, 5)[:, None]  # for the times after the first two, as in PyMC3
    assert_allclose(
        pm.AR.dist(rho, scales).logp(x).eval(), stats.norm(0, scales).logpdf(errors).sum()
    )


@pytest.mark.parametrize("length", [5, 200])
def test_an_equation_may_use_columns_variables_and_covariates(length):
    push = np.linspace(0, 1, length - 1)[:, None]
    with pm.Model():
        sigma = pm.Deterministic("sigma", pm.HalfNormal("scale") / 10)

        def spring(state, stiffness, push):
            return pm.math.stack([state[:, 1], -stiffness * state[:, 0]], axis=1) + push, sigma

        pm.EulerMaruyama("x", 0.04, spring, (pm.HalfNormal("k"), push), shape=(length, 2))
        draws = pm.sample_prior_predictive(100, random_seed=1)
    x = draws["x"]
    drift = np.stack([x[:, :-1, 1], -draws["k"][:, None] * x[:, :-1, 0]], axis=-1) + push
    noise = (np.diff(x, axis=1) - 0.04 * drift) / (0.2 * draws["sigma"][:, None, None])
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    "build",
    [
        lambda a, y: pm.GaussianRandomWalk("y", sigma=a, observed=y),
        lambda a, y: pm.AR("y", [a, 0.1], observed=y),
        lambda a, y: pm.GARCH11("y", 0.1, a, 0.5, 1.0, observed=y),
        lambda a, y: pm.EulerMaruyama("y", 0.1, lambda x: (-a * x, a), observed=y),
        lambda a, y: pm.HiddenMarkov("y", P, pm.Normal.dist(a * MEANS), observed=y),
    ],
)
def test_data_of_a_new_length_give_what_a_new_model_would(build):
    y, point = np.random.default_rng(1).normal(size=9), {"a": 0.3}
    with pm.Model() as changed:
        build(pm.Uniform("a"), pm.Data("data", np.ones(4)))
        pm.set_data({"data": y})
    with pm.Model() as fresh:
        build(pm.Uniform("a"), y)
    assert_allclose(changed.logp(point), fresh.logp(point))
    drawn = [
        pm.sample_posterior_predictive([point], model=m, random_seed=1) for m in (changed, fresh)
    ]
    assert_allclose(drawn[0]["y"], drawn[1]["y"])


THREE = pm.Normal.dist(MEANS)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.GaussianRandomWalk("x", shape=0), "at least 1"),
        (lambda: pm.GaussianRandomWalk("x", observed=1.0), "no axis of time"),
        (lambda: pm.GaussianRandomWalk("x", sigma=np.ones(3), shape=9), r"shape \(3,\)"),
        (lambda: pm.GaussianRandomWalk("x", init=THREE, shape=9), r"init has shape \(3,\)"),
        (lambda: pm.GaussianRandomWalk("x", init=0.0, shape=9), "init must be a distribution"),
        (lambda: pm.GaussianRandomWalk("x", size=9), "give shape"),
        (lambda: pm.GaussianRandomWalk("x", init_dist=THREE, shape=(9, 3)), "time is the last"),
        (lambda: pm.MvGaussianRandomWalk("x", cov=np.eye(2), shape=(2, 9)), r"\(2, 9\)"),
        (lambda: pm.AR("x", [0.1], constant=True, shape=9), "at least one lag"),
        (lambda: pm.AR("x", [0.1, 0.2, 0.3], observed=[1.0, 2.0]), "at least 3"),
        (lambda: pm.AR1("x", 1.0, 1.0, shape=9), "k must be above -1 and below 1"),
        (lambda: pm.GARCH11("x", 0, 0.5, 0, 1, shape=9), "not both be 0"),
        (lambda: pm.EulerMaruyama("x", 0.1, lambda x: x, shape=9), "drift and the diffusion"),
        (lambda: pm.HiddenMarkov("x", P.T, THREE, shape=9), "each row of P"),
        (lambda: pm.HiddenMarkov("x", P[:2], THREE, shape=9), "square"),
        (lambda: pm.HiddenMarkov("x", np.eye(2), THREE, shape=9), "P has 2 states"),
        (lambda: pm.HiddenMarkov("x", P, THREE, [0.5, 0.5], shape=9), "initial has shape"),
        (lambda: pm.HiddenMarkov("x", np.eye(3), THREE, "stationary"), "more than one"),
        (lambda: pm.HiddenMarkov("x", P, pm.Poisson.dist(SCALES), observed=[1, -1]), "support"),
    ],
)
def test_bad_arguments_are_refused_by_name(build, message):
    with pm.Model(), pytest.raises((TypeError, ValueError), match=f"'x'.*{message}"):
        build()


def test_long_series_are_drawn_by_the_same_rules():
    """From 128 steps on, draws come from machine code."""
    omega, alpha, beta = np.array([0.1, 0.5]), 0.2, np.array([0.7, 0.3])
    garch = pm.GARCH11.dist(omega, alpha, beta, 2.0, shape=(300, 2))
    x = garch.random(size=20, random_seed=1)
    variance = np.full_like(x, 4.0)
    for t in range(1, 300):
        variance[:, t] = omega + alpha * x[:, t - 1] ** 2 + beta * variance[:, t - 1]
    assert stats.kstest((x / np.sqrt(variance)).ravel(), "norm").pvalue > 1e-3
    assert_allclose(garch.get_volatility(x).eval() ** 2, variance)

    apart = pm.Normal.dist([0, 1, 2], 1e-3)
    states = pm.HiddenMarkov.dist(P, apart, shape=300).random(size=100, random_seed=1).round()
    moves, _, _ = np.histogram2d(states[:, :-1].ravel(), states[:, 1:].ravel(), bins=3)
    assert_allclose(moves / moves.sum(axis=1, keepdims=True), P, atol=0.02)


def test_a_gap_in_discrete_values_follows_its_neighbours():
    moves, p = np.array([[0.95, 0.05], [0.1, 0.9]]), np.array([0.1, 0.9])
    with pm.Model():
        pm.HiddenMarkov("y", moves, pm.Bernoulli.dist(p), observed=[1, np.nan, 1])
        filled = pm.sample(4000, **QUIET)["y_missing"]
    state = (p @ moves) * (moves @ p)
    assert_allclose(filled.mean(), state @ p / state.sum(), atol=0.03)

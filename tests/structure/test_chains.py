"""Markov chains of discrete states, in the ways that people write them."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import ppl as pm
from ppl.structure.chains.forward import Forward
from tests.steps import family, harness
from tests.steps.harness import QUIET, same
from tests.steps.test_calibration import pvalue_of_ranks
from tests.structure.marginals import assert_marginal

m = pm.math
Y = np.array([-1.2, 0.3, 1.9, 2.2, -0.4, 0.1, 1.4])
T = len(Y)
FIRST = np.array([0.2, 0.5, 0.3])
PATHS = family.every_configuration(3, T)


def moves(stay):
    """A transition matrix whose diagonal has the log-odds `stay` against each other entry."""
    weights = np.exp(stay * EYE + TILT)
    return weights / weights.sum(axis=1, keepdims=True)


EYE, TILT = np.eye(3), np.array([[0, 0.5, -1], [0.2, 0, 0.4], [-0.7, 0.1, 0]])


def path_logps(stay, gap):
    transitions = np.log(moves(stay))[PATHS[:, :-1], PATHS[:, 1:]].sum(axis=1)
    emissions = stats.norm.logpdf(Y, gap * (PATHS - 1)).sum(axis=1)
    return np.log(FIRST)[PATHS[:, 0]] + transitions + emissions


def chain_logp(s, P):
    return m.log(m.constant(FIRST)[s[0]]) + m.sum(m.log(P[s[:-1], s[1:]]))


def by_potential(P):
    s = pm.DiscreteUniform("s", 0, 2, shape=T)
    pm.Potential("chain", chain_logp(s, P) + T * np.log(3))
    return s


def by_logp_of_categoricals(P):
    s = pm.Categorical("s", np.ones(3) / 3, shape=T)
    pm.Potential("first", pm.logp(pm.Categorical.dist(FIRST), s[0]) + T * np.log(3))
    pm.Potential("rest", pm.logp(pm.Categorical.dist(P[s[:-1]]), s[1:]))
    return s


def by_loop_of_variables(P):
    states = [pm.Categorical("s0", FIRST)]
    for t in range(1, T):
        states.append(pm.Categorical(f"s{t}", P[states[-1]]))
    return m.stack(states)


def by_loop_of_terms(P):
    s = pm.DiscreteUniform("s", 0, 2, shape=T)
    total = m.log(m.constant(FIRST)[s[0]]) + T * np.log(3)
    for t in range(1, T):
        total = total + m.log(P[s[t - 1], s[t]])
    pm.Potential("chain", total)
    return s


def by_own_class(P):
    class States(pm.Categorical):
        def logp(self, s):
            return chain_logp(s, P)

    return States("s", np.ones(3) / 3, shape=T)


def by_indicators(P):
    s = pm.DiscreteUniform("s", 0, 2, shape=T)
    hot = m.eq(s[:, None], np.arange(3)) * 1.0
    pairs = m.sum(m.dot(hot[:-1], m.log(P)) * hot[1:])
    pm.Potential("chain", m.dot(hot[0], np.log(FIRST)) + pairs + T * np.log(3))
    return s


def by_scan(P):
    s = pm.DiscreteUniform("s", 0, 2, shape=T)
    terms = pm.scan(lambda a, b: m.log(P[a, b]), sequences=[{"input": s, "taps": [-1, 0]}])
    pm.Potential("chain", m.log(m.constant(FIRST)[s[0]]) + terms.sum() + T * np.log(3))
    return s


def shuffled(P):
    order = np.array([3, 0, 6, 2, 5, 1, 4])
    s = pm.DiscreteUniform("s", 0, 2, shape=T)[order]
    pm.Potential("chain", chain_logp(s, P) + T * np.log(3))
    return s


FORMS = [
    *(by_potential, by_logp_of_categoricals, by_loop_of_variables, by_loop_of_terms),
    *(by_own_class, by_indicators, by_scan, shuffled),
]


@pytest.mark.parametrize("form", FORMS)
def test_the_marginal_is_the_sum_over_every_path(form):
    with pm.Model() as model:
        stay, gap = pm.Flat("stay"), pm.Flat("gap")
        pm.Normal("y", gap * (form(moves(stay)) - 1), 1, observed=Y)
    assert "as a Markov chain of 3 states" in pm.explain(model, find_modes=False)
    # In the last, a path is e**-4000 times as likely as another for a while.
    points = [(1.0, 1.5), (-2.0, 0.1), (300.0, 40.0)]
    assert_marginal(model, lambda *x: special.logsumexp(path_logps(*x)), points)


def test_two_lags_two_coupled_chains_and_a_panel():
    y = Y[:6].reshape(2, 3)

    def logp(a, b, c, x):
        lags = x * a[..., 2:] * a[..., 1:-1] - 0.7 * a[..., 2:] * a[..., :-2]
        coupled = 0.4 * x * a * b
        panel = x * (c[..., 1:] * c[..., :-1]).sum(-1).sum(-1) + (c * y).sum(-1).sum(-1)
        return lags.sum(-1) + coupled.sum(-1) + (b[..., 1:] * b[..., :-1]).sum(-1) + panel

    with pm.Model() as model:
        a, b = (pm.Bernoulli(name, 0.5, shape=5) for name in "ab")
        c = pm.Bernoulli("c", 0.5, shape=(2, 3))
        pm.Potential("all", logp(a, b, c, pm.Flat("x")))
    z = family.every_configuration(2, 16)
    parts = z[:, :5], z[:, 5:10], z[:, 10:].reshape(-1, 2, 3)
    assert_marginal(
        model, lambda x: special.logsumexp(logp(*parts, x)) - 16 * np.log(2), [(0.8,), (-3.0,)]
    )


def test_forbidden_moves_are_never_drawn():
    forward_only = np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0, 0, 1]])
    with pm.Model():
        s = by_potential(m.constant(forward_only))
        pm.Normal("y", pm.Normal("gap", 1, 0.3) * (s - 1), 1, observed=Y)
        trace = pm.sample(300, random_seed=1, **QUIET)
    assert set(np.diff(trace["s"]).ravel()) == {0, 1}


def test_a_grid_is_left_with_a_reason():
    with pm.Model():
        z = pm.Bernoulli("z", 0.5, shape=(12, 12))
        pm.Potential("ising", (z[1:] * z[:-1]).sum() + (z[:, 1:] * z[:, :-1]).sum())
        assert "Did not treat 'z' as a Markov chain: it would have over 128" in pm.explain()


def hidden_states():
    gap = pm.Normal("gap", 0.5, 0.5)
    pm.Normal("y", gap * (by_potential(m.constant(moves(1.0))) - 1), 1, observed=Y)
    edges = np.linspace(-2, 3, 301)
    grid = (edges[1:] + edges[:-1]) / 2
    logps = np.array([path_logps(1.0, x) + stats.norm.logpdf(x, 0.5, 0.5) for x in grid])
    on_paths = special.logsumexp(logps, axis=0)
    density = special.softmax(special.logsumexp(logps, axis=1))
    quantities = [lambda s: s[..., 0], lambda s: s.sum(-1), lambda s: (np.diff(s) != 0).sum(-1)]
    return [
        ("gap", same, stats.rv_histogram((density, edges), density=True)),
        *[("s", f, family.tabulated(f(PATHS), on_paths)) for f in quantities],
    ]


@pytest.mark.parametrize("target", [hidden_states, family.spins])
def test_the_posterior_is_exact(target):
    harness.assert_samples(target, draws=3000, min_ess=2000)


def test_the_harness_catches_a_dropped_sum(monkeypatch):
    whole = Forward.log_total
    monkeypatch.setattr(Forward, "log_total", lambda self: whole(self)[1:])
    with pytest.raises(AssertionError, match="MCSE"):
        harness.assert_samples(hidden_states, draws=3000)


def test_calibration():
    """Each row of a panel is a problem of its own."""
    rng, copies, days = np.random.default_rng(0), 200, 8
    stay, gap = rng.beta(6, 2, copies), rng.gamma(6, 0.3, copies)
    flips = rng.random((copies, days)) > np.c_[np.full(copies, 0.5), np.tile(stay, (days - 1, 1)).T]
    states = flips.cumsum(axis=1) % 2
    y = rng.normal(gap[:, None] * states)
    with pm.Model():
        p, s = pm.Beta("stay", 6, 2, shape=(copies, 1)), pm.Bernoulli("s", 0.5, shape=y.shape)
        pm.Potential("chain", m.log(m.switch(m.eq(s[:, 1:], s[:, :-1]), p, 1 - p)))
        pm.Normal("y", pm.Gamma("gap", 6, 1 / 0.3, shape=(copies, 1)) * s, 1, observed=y)
        assert "as 200 Markov chains" in pm.explain(find_modes=False)
        trace = pm.sample(57, tune=150, chains=1, random_seed=1, find_modes=False, **QUIET)
    stay, gap, states = (
        np.concatenate([[truth], trace[name][::3].reshape(-1, *truth.shape)])
        for name, truth in [("stay", stay), ("gap", gap), ("s", states)]
    )
    likelihood = stats.norm.logpdf(y, gap[..., None] * states).sum(axis=-1)
    assert pvalue_of_ranks([stay, gap, states.sum(axis=-1), likelihood], rng) > 1e-3


def test_a_long_chain_matches_the_forward_algorithm():
    y = np.random.default_rng(0).normal(size=5000)
    with pm.Model() as model:
        stay, s = pm.Flat("stay"), pm.DiscreteUniform("s", 0, 2, shape=len(y))
        pm.Potential("chain", chain_logp(s, moves(stay)) + len(y) * np.log(3))
        pm.Normal("y", s - 1, 1, observed=y)

    def forward(stay):
        emissions, P = stats.norm.logpdf(y[:, None], [-1, 0, 1]), moves(stay)
        logs = itertools.accumulate(
            emissions[1:],
            lambda a, e: a.max() + np.log(np.exp(a - a.max()) @ P) + e,
            initial=np.log(FIRST) + emissions[0],
        )
        return special.logsumexp(list(logs)[-1])

    assert_marginal(model, forward, [(2.0,)])

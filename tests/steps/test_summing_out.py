import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppl as pm
from ppl.inference.planner import choose_steps
from ppl.inference.starts import Init
from ppl.steps.chain import Chain, Plan
from tests.steps import family, harness
from tests.steps.harness import QUIET, same


class Blend:
    """A mixture of SciPy distributions, as far as the harness needs it."""

    def __init__(self, weights, parts):
        self.weights, self.parts = weights, parts

    def mean(self):
        return self.weights @ self.parts.mean()

    def var(self):
        return self.weights @ (self.parts.var() + self.parts.mean() ** 2) - self.mean() ** 2

    def cdf(self, x):
        return self.weights @ self.parts.cdf(x)

    def ppf(self, q):
        return self.weights @ self.parts.ppf(q)  # any point will do: the harness asks its cdf


def switch_point(missing=()):
    day = np.arange(60)
    counts = np.random.default_rng(0).poisson(np.where(day < 25, 3, 1.5)).astype(float)
    counts[list(missing)] = np.nan
    switch = pm.DiscreteUniform("switch", 0, 60)
    early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
    rate = pm.Deterministic("rate", pm.math.switch(switch > day, early, late))
    pm.Poisson("counts", rate, observed=counts)

    before = np.arange(61)[:, None] > day
    a = [1 + side @ np.nan_to_num(counts) for side in (before, ~before)]
    b = [1 + side @ np.isfinite(counts).astype(int) for side in (before, ~before)]
    logps = (special.gammaln(a) - a * np.log(b)).sum(axis=0)
    weights, side = special.softmax(logps), before[:, 24]
    at_day = stats.gamma(np.where(side, *a), scale=1 / np.where(side, *b))
    return [
        ("switch", same, family.tabulated(range(61), logps)),
        ("early", same, Blend(weights, stats.gamma(a[0], scale=1 / b[0]))),
        ("late", same, Blend(weights, stats.gamma(a[1], scale=1 / b[1]))),
        ("rate", lambda rate: rate[..., 24], Blend(weights, at_day)),
    ]


def switch_point_with_gaps():
    """The missing counts have no bound, so Metropolis moves them beside the summed-out switch."""
    return switch_point(missing=[23, 24, 40])


def labelled_groups():
    """Centring and summing out together; `theta` has a prior that depends on a label."""
    z, scale = pm.Bernoulli("z", 0.3, shape=3), pm.Lognormal("scale", 0, 1)
    pm.Normal("effect", 0, scale, shape=4)
    pm.Normal("theta", 2 * z, 1, shape=3)
    return [
        ("scale", np.log, stats.norm()),
        ("z", lambda z: z.sum(-1), stats.binom(3, 0.3)),
        ("theta", lambda x: x[..., 0], Blend(np.array([0.7, 0.3]), stats.norm([0, 2]))),
    ]


@pytest.mark.parametrize(
    "target",
    [switch_point, switch_point_with_gaps, labelled_groups, family.labels, family.selection],
)
def test_exact_posteriors(target, caplog):
    with caplog.at_level(logging.INFO, "ppl"):
        harness.assert_samples(target, draws=4000)
    assert caplog.text.count("Marginalised") == 1 + (target is switch_point_with_gaps)


def test_a_thousand_labels_match_the_mixture():
    rng = np.random.default_rng(0)
    y, traces = rng.normal(2.5 * (rng.random(1000) < 0.35)), []
    for has_labels in (True, False):
        with pm.Model():
            w, mu = pm.Dirichlet("w", np.ones(2)), pm.Normal("mu", [0, 2.5], 0.5, shape=2)
            if has_labels:
                pm.Normal("y", mu[pm.Categorical("z", w, shape=1000)], observed=y)
            else:
                pm.NormalMixture("y", w, mu, sigma=1, observed=y)
            traces.append(pm.sample(chains=2, init="adapt_diag", random_seed=1, **QUIET))
    for name in ("w", "mu"):
        error = np.hypot(*[pm.mcse(trace.array(name)) for trace in traces])
        assert np.all(abs(traces[0][name].mean(0) - traces[1][name].mean(0)) < 4.5 * error)
        assert_allclose(traces[0][name].std(0), traces[1][name].std(0), rtol=0.12)
    w, mu = (traces[1][name][:, None] for name in ("w", "mu"))
    chances = special.softmax(np.log(w) - 0.5 * (y[:, None] - mu) ** 2, axis=-1)[..., 1]
    assert_allclose(traces[0]["z"].mean(0), chances.mean(0), atol=0.05)


@pytest.mark.parametrize(
    ("arguments", "is_summed"),
    [
        (dict, True),
        (lambda: {"max_treedepth": 8}, True),
        (lambda: {"marginalize": False}, False),
        (lambda: {"step": pm.NUTS()}, False),
        (lambda: {"step": pm.Metropolis(["switch"])}, False),
        (lambda: {"metropolis": {"scaling": 3}}, False),
    ],
)
def test_what_the_user_asks_for_is_respected(arguments, is_summed, caplog):
    with pm.Model(), caplog.at_level(logging.INFO, "ppl"):
        switch_point()
        pm.sample(5, tune=5, chains=1, **arguments(), **QUIET)
    assert ("Marginalised 'switch'" in caplog.text) == is_summed
    assert ("Metropolis: [switch]" in caplog.text) != is_summed


def test_a_restored_chain_continues_the_same_draws():
    with pm.Model() as model:
        labelled_groups()
    plan = Plan(model.joint(), choose_steps(model, None, Init(), None, {})[0])
    first, second = (
        Chain(plan, plan.joint.start_state(), np.random.SeedSequence(seed), 200) for seed in (1, 2)
    )
    first.advance(130)
    second.restore(first.snapshot())
    first.advance(120)
    second.advance(120)
    assert_array_equal(first.position, second.position)


def test_new_data_are_summed_over_afresh():
    with pm.Model():
        pm.Normal("y", pm.Bernoulli("z", 0.5), 0.1, observed=pm.Data("data", [0.0]))
        assert not pm.sample(20, **QUIET)["z"].any()
        pm.set_data({"data": [1.0, 1.0]})
        assert pm.sample(20, **QUIET)["z"].all()


def test_a_much_dearer_gradient_is_a_warning(caplog):
    with pm.Model():
        z, mu = pm.Categorical("z", np.ones(20), shape=300), pm.Normal("mu", shape=20)
        pm.Normal("y", mu[z], observed=np.linspace(0, 1, 300))
        with caplog.at_level(logging.WARNING, "ppl"):
            choose_steps(pm.modelcontext(None), None, Init(), None, {})
    assert "Marginalised 'z', so a gradient costs about" in caplog.text

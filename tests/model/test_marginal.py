"""Summed-out densities and exact draws against sums over every configuration of the joint."""

import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm
from ppl.compiler.rows.reduce import work
from ppl.graph import evaluate
from ppl.model.joint.joint import finite_support
from ppl.steps.exact_draw import ExactDraw
from ppl.structure.recipe import Recipe

SUMMING_OUT = Recipe(frozenset(), frozenset(["marginalize"]))

Y = np.array([-1.2, 0.3, 2.0, 0.9])
DAYS = np.arange(12)
COUNTS = np.array([4, 6, 3, 5, 0, 1, 2, 0, 1, 3, 0, 1])
switch = pm.math.switch


def labels(k=3, n=4):
    z = pm.Categorical("z", pm.Dirichlet("w", np.ones(k)), shape=n)
    pm.Normal("y", pm.Normal("mu", shape=k)[z], pm.HalfNormal("sd", shape=k)[z], observed=Y[:n])


def many_labels():
    labels(k=10, n=2)


def outliers():
    z = pm.Bernoulli("z", pm.Beta("p", 2, 2), shape=4)
    pm.Normal("y", (1 - z) * pm.Normal("mu"), switch(z, 5, pm.HalfNormal("sd")), observed=Y)


def labels_of_groups(k=2):
    z = pm.Categorical("z", logit_p=pm.Normal("logits", shape=(2, k)))
    mu = pm.Normal("mu", shape=(k, 2))
    pm.Normal("y", mu[z, 0][[0, 1, 1, 0]], observed=Y)
    pm.MvNormal("v", mu[z], cov=[[1, 0.5], [0.5, 2]], observed=Y.reshape(2, 2)) if k == 2 else None
    pm.Normal("u", mu.T[:, z], observed=Y.reshape(2, 2))


def many_labels_of_groups():
    labels_of_groups(k=9)


def two_labels_in_each_row():
    a, b = pm.Bernoulli("a", 0.3, shape=2), pm.Categorical("b", [0.2, 0.3, 0.5], shape=2)
    pm.Normal("y", pm.Normal("mu", shape=(2, 3))[a, b], observed=Y[:2])


def selection():
    X = np.random.default_rng(0).normal(size=(4, 5))
    z = pm.Bernoulli("z", 0.4, shape=5)
    pm.Normal("y", pm.math.dot(X, z * pm.Normal("beta", shape=5)), observed=Y)


def uneven_groups():
    k = pm.Binomial("k", np.array([1, 2, 3, 4]), pm.Beta("p", 2, 2), shape=4)
    pm.Normal("y", pm.math.stack([k[0] + k[3], k[2]]), observed=Y[:2])


def chain_of_scalars():
    p, mu, z = pm.Beta("p", 2, 2, shape=2), pm.Normal("mu", shape=2), 0
    for t, y in enumerate(Y):
        z = pm.Bernoulli(f"z{t}", p[z])
        pm.Normal(f"y{t}", mu[z], observed=y)


def missing_predictor():
    x = pm.Bernoulli("x", pm.Beta("p", 2, 2), observed=[1, np.nan, 0, np.nan])
    pm.Normal("y", pm.Normal("b") * x, observed=Y)


def missing_counts():
    pm.Binomial("x", np.array([9, 12, 3, 10]), pm.Beta("p", 2, 2), observed=[1, np.nan, 0, np.nan])


def unknown_total():
    pm.Binomial("y", pm.DiscreteUniform("n", 1, 40), pm.Beta("p", 2, 2), observed=[3, 5])


def index_out_of_range():
    k = pm.DiscreteUniform("k", 0, 4, initval=0)
    pm.Normal("y", pm.Normal("mu", shape=4)[k + pm.Bernoulli("b", 0.5)], observed=Y)


def sum_with_a_free_part():
    z, mu = pm.Bernoulli("z", 0.5, shape=3), pm.Normal("mu")
    pm.Potential("both", 0.5 * ((mu * z[:, None] * Y).sum(axis=1) - mu**2).sum() + mu)


def equal_terms():
    z, mu = pm.Bernoulli("z", 0.5), pm.Normal("mu")
    pm.Potential("once", z * mu), pm.Potential("twice", z * mu)


def switch_point(rate, low=0, high=12):
    def declare():
        s = pm.DiscreteUniform("s", low, high)
        pm.Poisson("y", rate(s, pm.Exponential("rate", 1, shape=2)), observed=COUNTS)

    return declare


SWITCH_POINTS = {
    "switch": switch_point(lambda s, r: switch(s >= DAYS, r[0], r[1])),
    "narrow": switch_point(lambda s, r: switch(s > DAYS, r[0], r[1]), 2, 10),
    "wide": switch_point(lambda s, r: switch(DAYS - 2 * s < 0.5, r[0], r[1]), -5, 20),
    "indexed": switch_point(lambda s, r: r[(s <= DAYS[::-1] // 2).astype(int)]),
    "products": switch_point(lambda s, r: (s > DAYS) * r[0] + (s <= DAYS) * r[1] * (1 + DAYS)),
    "looked up": switch_point(lambda s, r: r[1 * (pm.math.constant(DAYS**2)[s] > 9 * DAYS)], 0, 11),
    "impossible": switch_point(lambda s, r: switch(s > DAYS, r[0], r[1] * (DAYS > 1))),
    "window": switch_point(lambda s, r: switch((s <= DAYS) & (s + 3 > DAYS), r[0], r[1])),
    "hinge": switch_point(lambda s, r: r[0] + switch(s < DAYS, r[1] * (DAYS - s), 0)),
    "not monotone": switch_point(lambda s, r: switch((s - 6) ** 2 > DAYS, r[0], r[1])),
    "opposed": switch_point(lambda s, r: switch(s * (DAYS - 5) > 9, r[0], r[1])),
}


def two_switch_points():
    first = pm.DiscreteUniform("first", 0, 11)
    second, mu = pm.DiscreteUniform("second", 0, 11), pm.Normal("mu", shape=3)
    pm.Potential("order", switch(first <= second, 0, -np.inf))
    mean = switch(first > DAYS, mu[0], switch(second > DAYS, mu[1], mu[2]))
    pm.Normal("y", mean, 2, observed=COUNTS)


def switch_point_for_each_series():
    s, mu = pm.DiscreteUniform("s", 0, 11, shape=2), pm.Normal("mu", shape=2)
    pm.Normal("y", switch(s[:, None] > DAYS, mu[0], mu[1]), 2, observed=[COUNTS, COUNTS[::-1]])


MODELS = SWITCH_POINTS | {
    declare.__name__: declare
    for declare in [
        labels,
        many_labels,
        outliers,
        labels_of_groups,
        many_labels_of_groups,
        two_labels_in_each_row,
        selection,
        uneven_groups,
        chain_of_scalars,
        missing_predictor,
        missing_counts,
        unknown_total,
        index_out_of_range,
        sum_with_a_free_part,
        equal_terms,
        two_switch_points,
        switch_point_for_each_series,
    ]
}


@pytest.mark.parametrize("name", MODELS)
def test_density_gradient_and_draws_match_the_sum_over_all_configurations(name):
    with pm.Model() as model:
        MODELS[name]()
    joint, rng = model.joint(), np.random.default_rng(1)
    discrete = [v.name for v in model.free_variables() if v.is_discrete]
    continuous = [v for v in model.free_variables() if not v.is_discrete]
    marginal = SUMMING_OUT.target(joint)
    assert {x.name for x in marginal.draws} == set(discrete), marginal.decisions

    whole, places = joint.density(), joint.layout.indices(discrete)
    ranges = [
        low + np.arange(count)
        for each in discrete
        for low, count in zip(*finite_support(joint, each), strict=True)
    ]
    configurations = np.array(list(itertools.product(*ranges)))
    states = np.tile(rng.normal(size=joint.layout.size), (len(configurations), 1))
    states[:, places] = configurations
    all_terms = joint.density(gradient=False)
    logps = np.array([all_terms.logp(state) for state in states])
    chances = special.softmax(logps)
    gradients = np.array([whole.value_and_gradient(state)[1] for state in states[chances > 0]])

    total = sum(x.sum() for x in evaluate(marginal.logps, joint.points.values(states[0])))
    assert_allclose(total, special.logsumexp(logps), rtol=1e-10)
    step, nuts = ExactDraw(model, SUMMING_OUT), pm.NUTS(continuous, model=model)
    nuts.recipe = SUMMING_OUT
    _, gradient = nuts.prepare(joint, "native").density.value_and_gradient(states[0])
    assert_allclose(gradient, chances[chances > 0] @ gradients, rtol=1e-8, atol=1e-10)

    function = step.prepare(joint, "native").function
    numbers = {tuple(x): i for i, x in enumerate(configurations.tolist())}
    noise = rng.random((2000, function.input_size))
    drawn = [numbers[tuple(function(u, states[0]).tolist())] for u in noise]
    assert chances[drawn].min() > 0
    counts = np.bincount(drawn, minlength=len(chances))
    tails = np.minimum(
        stats.binom.cdf(counts, 2000, chances), stats.binom.sf(counts - 1, 2000, chances)
    )
    assert tails.min() > 1e-6


@pytest.mark.parametrize(
    "likelihood", [pm.Poisson, lambda *a, **k: pm.StudentT(a[0], 4, a[1], **k)]
)
def test_a_switch_point_costs_in_proportion_to_the_days(likelihood):
    n = 20_000
    with pm.Model() as model:
        s, rate = pm.DiscreteUniform("s", 0, n), pm.Exponential("rate", 1, shape=2)
        counts = np.random.default_rng(0).poisson(3, n)
        likelihood("y", switch(s > np.arange(n), rate[0], rate[1]), observed=counts)
    joint = model.joint()
    marginal = SUMMING_OUT.target(joint)
    assert [x.name for x in marginal.draws] == ["s"] and work(
        marginal.logp(joint.values.values())
    ) < 100 * n


def tied(n):
    pm.Normal("y", pm.Bernoulli("z", 0.5, shape=n).sum() * pm.Normal("b"), observed=1.0)


@pytest.mark.parametrize(
    ("declare", "reason"),
    [
        (lambda: tied(200), "ties 200 of its elements"),
        (lambda: tied(15), "32,768 values would cost too much"),
        (lambda: pm.DiscreteUniform("z", 0, 10**9), "1,000,000,001 values"),
        (
            lambda: pm.Potential("f", pm.as_op()(lambda z: 1.0 * z)(pm.Bernoulli("z", 0.5))),
            "Python",
        ),
        (lambda: [pm.Bernoulli(f"z{i}", 0.5) for i in range(70)], "declare them as one"),
        (
            lambda: pm.Normal(
                "y",
                pm.Normal("mu", shape=100)[pm.Categorical("z", np.ones(100), shape=500)],
                observed=np.linspace(0, 1, 500),
            ),
            "would cost .* times as much",
        ),
    ],
)
def test_what_is_not_summed_out_has_a_reason(declare, reason):
    with pm.Model() as model:
        declare()
    marginal = SUMMING_OUT.target(model.joint())
    assert not marginal.draws
    assert re.search(
        f"Did not marginalise .*{reason}", " ".join(x.line for x in marginal.decisions)
    )

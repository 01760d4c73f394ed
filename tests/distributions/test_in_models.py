"""The families of later PyMC as priors and likelihoods, with gaps, dims and predictions."""

import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

import ppl as pm
from ppl.distributions.families import neighbours
from ppl.graph import Placeholder
from tests.distributions.table_structured import W, car, icar, laplace_logp
from tests.steps import harness
from tests.steps.harness import QUIET, same

m = pm.math


def grid(rows, columns):
    paths = [sparse.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1]) for n in (rows, columns)]
    return sparse.kronsum(*paths, "csr")


def first(x):
    return x.reshape(*x.shape[:2], -1)[..., 0]


def priors():
    pm.HurdleGamma("rain", 0.3, 3, 2)
    pm.HurdlePoisson("visits", 0.6, 2)
    pm.ZeroSumNormal("zero", 2, n_zerosum_axes=2, shape=(3, 4))
    pm.StickBreakingWeights("w", 2, 4)
    pm.RandomWalk("rising", pm.Exponential.dist(1), pm.Gamma.dist(2, 1), steps=3)
    pm.CustomDist("down", -2.0, dist=lambda c, size: c * pm.Gamma.dist(3, 1, size=size))
    pm.CustomDist("share", dist=lambda size: m.sigmoid(pm.Logistic.dist(size=size)))
    return [
        ("rain", lambda x: 1 * (x > 0), stats.bernoulli(0.3)),
        ("rain_amount", same, stats.gamma(3, scale=0.5)),
        ("visits", lambda x: 1 * (x > 0), stats.bernoulli(0.6)),
        ("zero", first, stats.norm(0, 2 * (2 / 3 * 3 / 4) ** 0.5)),
        ("w", first, stats.beta(1, 2)),
        ("rising", lambda x: x[..., -1], stats.gamma(7)),
        ("down", lambda x: -x, stats.gamma(3, scale=2)),
        ("share", same, stats.uniform()),
    ]


def test_as_priors():
    trace = harness.assert_samples(priors, draws=3000, min_ess=200)
    for axis in (-1, -2):
        assert_allclose(trace["zero"].sum(axis), 0, atol=1e-12)


def on_grid(edges, logp):
    logs = logp((edges[1:] + edges[:-1]) / 2)
    return stats.rv_histogram((np.exp(logs - logs.max()), edges), density=True).freeze()


def noisy_field(name):
    """A scale, a field and noise; with 100 areas, the ICAR's soft constraint is a low-rank term."""
    links = grid(10, 10).toarray()
    laplacian, scale = np.diag(links.sum(axis=1)) - links, pm.HalfNormal("scale", 1)
    field, unit, fixed = {
        "ICAR": lambda: (
            pm.ICAR("x", sparse.csr_array(links), scale, 0.1),
            np.linalg.pinv(laplacian),
            0.01,
        ),
        "CAR": lambda: (
            pm.CAR("x", 0, links, 0.9, scale**-2),
            car(np.zeros(100), 0.9, 1, links).cov,
            0,
        ),
        "ZeroSumNormal": lambda: (pm.ZeroSumNormal("x", scale, shape=100), np.eye(100) - 0.01, 0),
    }[name]()
    y = np.random.default_rng(1).multivariate_normal(np.ones(100), unit + 0.25 * np.eye(100))
    pm.Normal("y", pm.Flat("level") + field, 0.5, observed=y)
    sizes, vectors = np.linalg.eigh(unit)  # the first vector is constant, unless it is a CAR

    def logp(s):
        variances, ones, z = np.outer(s**2, sizes) + 0.25, vectors.sum(axis=0), y @ vectors
        variances[:, 0] += 100 * fixed
        weight, score = (ones**2 / variances).sum(axis=1), (ones * z / variances).sum(axis=1)
        terms = (np.log(variances) + z**2 / variances).sum(axis=1) + np.log(weight)
        return -(terms - score**2 / weight + s**2) / 2

    level = [("level", same, stats.norm(y.mean(), (fixed + 0.0025) ** 0.5))] * (name != "CAR")
    return [("scale", same, on_grid(np.linspace(0, 3, 601), logp)), *level]


@pytest.mark.parametrize("name", ["ICAR", "CAR", "ZeroSumNormal"])
def test_fields_under_the_planner(name):
    with pm.Model():
        noisy_field(name)
        assert ("Reparameterising 'x'" if name[0] == "Z" else "Integrated out 'x'") in pm.explain()
    harness.assert_samples(lambda: noisy_field(name), draws=1500)


def test_an_interpolated_log_determinant_is_the_exact_one(monkeypatch):
    links = sparse.block_diag([grid(9, 12), W, grid(1, 60)]).toarray()
    monkeypatch.setattr(neighbours, "MOST_EIGENVALUES", 10)
    alpha, x = Placeholder("alpha"), np.sin(np.arange(len(links)))
    logp = pm.CAR.dist(0, links, alpha, 2).logp(x)
    for value in [-1 + 1e-7, -0.9, 0, 0.3, 0.99, 0.9999, 1 - 1e-7]:
        precision = 2 * (np.diag(np.maximum(links.sum(axis=1), 1)) - value * links)
        exact = (np.linalg.slogdet(precision / (2 * np.pi))[1] - x @ precision @ x) / 2
        assert_allclose(logp.eval({alpha: value}), exact, atol=2e-6, rtol=0)


def test_labelled_neighbours_follow_the_dimension():
    names, order, x = list("abcdefg"), [3, 0, 6, 2, 5, 1, 4], np.arange(7) / 7
    table = pd.DataFrame(W, names, names).iloc[order, order[::-1]]
    with pm.Model(coords={"area": names}) as model:
        pm.ICAR("x", table, zero_sum_stdev=0.5, dims="area")
    assert_allclose(model.logp({"x": x}), icar(1, 0.5).logpdf(x))


def changed(i, j, value, is_symmetric=False):
    matrix = W.copy()
    matrix[i, j] = value
    return np.maximum(matrix, matrix.T) if is_symmetric else matrix


BAD = {
    r"symmetric, but W\[0, 4\] is 1": lambda: pm.CAR("x", 0, changed(0, 4, 1), 0.5, 1),
    "zero diagonal": lambda: pm.ICAR("x", sparse.csc_matrix(changed(2, 2, 1))),
    "only 0s and 1s": lambda: pm.ICAR("x", changed(0, 1, 2, True)),
    "non-negative and finite": lambda: pm.ICAR("x", changed(0, 1, np.nan)),
    "square": lambda: pm.ICAR("x", W[:3]),
    "alpha must be": lambda: pm.CAR("x", 0, W, 1, 1),
    "not one for each area": lambda: pm.CAR("x", 0, W, 0.5, np.ones(7)),
    "how many values": lambda: pm.ZeroSumNormal("x"),
    "length 1 along": lambda: pm.ZeroSumNormal("x", np.ones(3), shape=3),
    "sum to 0": lambda: pm.ZeroSumNormal("x", observed=[1, 2, 3]),
    r"covs\[1\] must be": lambda: pm.KroneckerNormal("x", 0, [np.eye(2), -np.eye(2)]),
    "psi must be": lambda: pm.HurdleGamma("x", 1.5, 1, 1),
    "K must be": lambda: pm.StickBreakingWeights("x", 1, 0),
    "not monotone": lambda: pm.CustomDist("x", dist=lambda size: pm.Normal.dist() ** 2),
    "`sin` is not": lambda: pm.CustomDist("x", dist=lambda size: m.sin(pm.Normal.dist())),
    "`sum` is not": lambda: pm.CustomDist("x", dist=lambda n: pm.Normal.dist(size=n).sum()),
    "several draws": lambda: pm.CustomDist("x", dist=lambda _: pm.Normal.dist() + pm.Normal.dist()),
    "float64 values, so dtype": lambda: pm.CustomDist(
        "x", dist=lambda size: pm.Normal.dist(size=size), dtype="int64"
    ),
    "several series": lambda: pm.GaussianRandomWalk("x", sigma=np.ones(3), steps=3),
    "first is tau": lambda: pm.GaussianRandomWalk("x", 0.5, steps=3),
    "steps=3 gives": lambda: pm.GaussianRandomWalk("x", steps=3, shape=3),
    "last axis": lambda: pm.RandomWalk("x", pm.Normal.dist(), pm.Normal.dist(), shape=(3, 9)),
}


@pytest.mark.parametrize("cause", BAD)
def test_errors_name_the_variable_and_the_cause(cause):
    with pm.Model() as model, pytest.raises((ValueError, TypeError), match=f"'x'.*{cause}"):
        BAD[cause]()
    assert not model.named_vars


AMOUNTS = [0, 2.0, np.nan, 0, 1.0, 0, np.nan, 0]


@pytest.mark.parametrize(
    "family",
    [
        lambda psi, **k: pm.HurdleGamma("y", psi, 2, 1, **k),
        lambda psi, **k: pm.HurdleLogNormal("y", psi, **k),
        lambda psi, **k: pm.HurdlePoisson("y", psi, 2, **k),
        lambda psi, **k: pm.HurdleNegativeBinomial("y", psi, 2, 1, **k),
    ],
)
def test_hurdles_with_gaps(family):
    with pm.Model(coords={"day": list("abcdefgh")}):
        family(pm.Beta("psi", 1, 1), observed=AMOUNTS, dims="day")
        trace = pm.sample(2000, random_seed=1, **QUIET)
        predicted = pm.sample_posterior_predictive(trace, random_seed=1)["y"]
    harness.assert_moments_within_mcse(trace.array("psi"), stats.beta(3, 5))
    assert_allclose((predicted > 0).mean(axis=0), 3 / 8, atol=0.04)
    assert pm.loo(trace).n_data_points == 6


def test_a_gap_in_a_map_is_imputed_from_its_neighbours():
    def target():
        pm.CAR("y", 0, W, 0.8, 2, observed=[1, 2, np.nan, 3, 0, 0, 0])
        return [("y_missing", first, stats.norm(0.8 * 2, 6**-0.5))]

    harness.assert_samples(target, draws=1000)


def test_custom_functions_follow_new_data():
    def shifted(mu, size):
        return pm.Exponential.dist(2, size=size) + mu

    def normal(mu, rng, size):
        return rng.normal(mu, 0.01, size)

    with pm.Model():
        x, slope = pm.Data("x", [1.0, 2, 3]), pm.Uniform("slope", 0.99, 1.01)
        pm.CustomDist("a", slope * x, dist=shifted, observed=[2, 3, 4])
        pm.CustomDist(
            "b", slope * x, logp=lambda v, mu: -((v - mu) ** 2), random=normal, observed=[1, 2, 3]
        )
        trace = pm.sample(200, tune=100, random_seed=1, **QUIET)
        pm.set_data({"x": [5.0, 7]})
        new = pm.sample_posterior_predictive(trace, random_seed=1)
    assert_allclose([new[k].mean(axis=0) for k in "ab"], [[5.5, 7.5], [5, 7]], atol=0.1)


def test_custom_takes_the_dtype_that_its_dist_has():
    counts = pm.CustomDist.dist(dist=lambda size: pm.Poisson.dist(2, size=size) + 1, dtype="int32")
    assert_allclose(counts.logp(3).eval(), stats.poisson.logpmf(2, 2))


def test_custom_vectors_components_and_sums():
    def logp(value, mu):
        return laplace_logp(value, mu, 1).sum(axis=-1)

    vector = pm.CustomDist.dist(np.zeros(3), logp=logp, signature="(n)->(n)", size=2)
    assert vector.shape == (2, 3)
    assert_allclose(vector.logp(np.ones((2, 3))).eval(), 3 * stats.laplace.logpdf(1))
    cut = pm.CustomDist.dist(dist=lambda size: 2 * pm.Truncated.dist(pm.Normal.dist(), lower=1))
    assert_allclose(cut.logp(3).eval(), stats.truncnorm(1, np.inf, scale=2).logpdf(3))
    clipped = pm.CustomDist.dist(dist=lambda size: m.clip(pm.Normal.dist(), -1, 2))
    assert_allclose(clipped.logp([-1, 2]).eval(), special.log_ndtr([-1, -2]))
    logs = pm.CustomDist.dist(dist=lambda size: m.exp(pm.MvNormal.dist([0, 1], np.eye(2))))
    assert_allclose(logs.logp([1, 2]).eval(), stats.lognorm(1, 0, [1, np.e]).logpdf([1, 2]).sum())

    def total(size):
        return pm.Normal.dist(pm.Normal.dist(0, 3, size=size), 4, size=size)

    draws = pm.CustomDist.dist(dist=total, logp=lambda x: -x * x, shape=2).random(size=4000)
    assert_allclose(np.cov(draws.T), 25 * np.eye(2), atol=3)


FUNCTIONS = [m.exp, m.expm1, m.log, m.log1p, m.sigmoid, m.logit, m.softplus, m.tanh, m.arctanh]
FUNCTIONS += [m.sinh, m.arcsinh, m.arctan, m.erf, m.invprobit, m.probit, m.sqrt, m.sqr, m.log10]
FUNCTIONS += [lambda x: (x - 0.5) ** 3, lambda x: 0.5**x, lambda x: x**-1.5, lambda x: -x]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_derived_densities_are_the_slopes_of_the_mapped_cdf(function):
    dist = pm.CustomDist.dist(dist=lambda size: function(pm.Beta.dist(2, 3)))
    x, law = np.array([0.1, 0.4, 0.8]), stats.beta(2, 3)
    y, low, high = (function(m.constant(x + h)).eval() for h in (0, -1e-6, 1e-6))
    slopes = (high - low) / 2e-6
    assert_allclose(dist.logp(y).eval(), law.logpdf(x) - np.log(abs(slopes)), atol=1e-7)
    assert_allclose(dist.logcdf(y).eval(), np.where(slopes > 0, law.logcdf(x), law.logsf(x)))


def test_steps_count_those_after_the_first_values():
    walk = pm.GaussianRandomWalk.dist(sigma=2, steps=2)
    expected = stats.norm.logpdf([1, 2, -1], 0, [100, 2, 2]).sum()
    assert_allclose(walk.logp([1, 3, 2]).eval(), expected)
    assert pm.AR.dist([0.5, 0.2], steps=5, ar_order=2).shape == (7,)
    assert pm.MvGaussianRandomWalk.dist(cov=np.eye(3), steps=5).shape == (6, 3)


def test_ordered_multinomial_records_its_probabilities():
    with pm.Model(coords={"shop": ["a", "b"], "stars": [1, 2, 3]}) as model:
        pm.OrderedMultinomial(
            "y", [0, 1], [-1, 1], 9, observed=[[3] * 3] * 2, dims=("shop", "stars")
        )
    assert model.dims["y_probs"] == ("shop", "stars")
    assert_allclose(model["y_probs"].eval()[:, 0], special.expit([-1, -2]))


QUANTILES = [
    (pm.Normal.dist(1, 2), stats.norm(1, 2)),
    (pm.Lognormal.dist(1, 2), stats.lognorm(2, scale=np.e)),
    (pm.HalfNormal.dist(2), stats.chi(1, 0, 2)),
    (pm.Exponential.dist(2), stats.expon(0, 0.5)),
    (pm.Uniform.dist(1, 3), stats.uniform(1, 2)),
    (pm.Weibull.dist(2, 3), stats.weibull_min(2, 0, 3)),
    (pm.Logistic.dist(1, 2), stats.logistic(1, 2)),
    (pm.Gamma.dist(0.3, 1e-6), stats.gamma(0.3, 0, 1e6)),
    (pm.Beta.dist(2, 5), stats.beta(2, 5)),
    (pm.StudentT.dist(2, 3, sigma=1e-3), stats.t(2, 3, 1e-3)),
    (pm.Truncated.dist(pm.Normal.dist(), 1, 4), stats.truncnorm(1, 4)),
    (pm.Poisson.dist(40), stats.poisson(40)),
    (pm.DiscreteUniform.dist(-3, 6), stats.randint(-3, 7)),
]


@pytest.mark.parametrize(("dist", "law"), QUANTILES, ids=lambda x: type(x).__name__)
def test_quantiles(dist, law):
    q = np.array([1e-12, 0.01, 0.5, 0.75, 1 - 2.0**-30])
    got = pm.icdf(dist, [*q, 0, 1, 1.5]).eval()
    assert_allclose(got, [*law.ppf(q), *law.support(), np.nan], rtol=1e-7)
    assert_allclose(pm.logccdf(dist, got[2]).eval(), law.logsf(got[2]))


def test_a_quantile_is_compiled_and_has_a_gradient():
    def target():
        x = pm.icdf(pm.Gamma.dist(3, 1), pm.Uniform("q"))
        pm.Poisson("y", pm.Deterministic("x", x), observed=4)
        return [("x", same, stats.gamma(7, scale=0.5))]

    harness.assert_samples(target, draws=500, tune=200, min_ess=300, find_modes=False)


def test_constrained_priors():
    found = pm.find_constrained_prior(pm.Gamma, 0.1, 0.4, {"alpha": 1, "beta": 10})
    law = stats.gamma(found["alpha"], scale=1 / found["beta"])
    assert_allclose(law.cdf([0.1, 0.4]), [0.025, 0.975], atol=1e-6)
    found = pm.find_constrained_prior(pm.StudentT, -1, 3, {"sigma": 1}, 0.8, {"nu": 4, "mu": 0})
    assert_allclose(np.diff(stats.t(4, 0, found["sigma"]).cdf([-1, 3])), 0.8, atol=1e-6)
    with pytest.raises(ValueError, match="No Exponential was found"):
        pm.find_constrained_prior(pm.Exponential, 5, 6, {"lam": 1})


def test_var_names_and_quiet(caplog, capsys):
    with pm.Model():
        pm.Deterministic("twice", 2 * pm.Normal("x"))
        whole = pm.sample(20, tune=None, random_seed=1, **QUIET)
        caplog.clear()
        with caplog.at_level(logging.INFO, "ppl"):
            part = pm.sample(20, random_seed=1, var_names=["twice"], quiet=True)
    assert part.varnames == ["twice"] and not part.report.ok
    assert not caplog.records and not capsys.readouterr().err
    assert_array_equal(part["twice"], whole["twice"])


def test_positions_that_later_pymc_reads_otherwise_are_named(caplog):
    pm.SkewNormal.dist(1, 2, alpha=3), pm.LKJCorr.dist(eta=2, n=3)
    assert not caplog.records
    assert pm.LKJCorr.dist(2, 3).shape == (3,)
    assert "as eta, n. Name them: PyMC 6 would read them as n, eta" in caplog.text
    assert_allclose(pm.AsymmetricLaplace.dist(b=2, mu=1, q=0.2).logcdf(1).eval(), np.log(0.2))


def test_an_observed_walk_whose_steps_differ_in_time():
    with pm.Model() as model:
        steps = pm.Laplace.dist(pm.Flat("drift"), [1, 2, 3])
        pm.RandomWalk("y", pm.Normal.dist(), steps, observed=[0, 1, 3, 2])
    expected = stats.norm.logpdf(0) + stats.laplace.logpdf([1, 2, -1], 0.5, [1, 2, 3]).sum()
    assert_allclose(model.logp({"drift": 0.5}), expected)


def mapped(function, base, *params):
    return pm.CustomDist.dist(dist=lambda size: function(base.dist(*params, size=size)))


def test_quantiles_where_the_transform_falls_or_is_far_from_zero():
    q = np.array([1e-9, 0.1, 0.5, 0.9])
    for dist, expected in [
        (pm.TruncatedNormal.dist(0, 1, upper=1), stats.truncnorm(-np.inf, 1).ppf(q)),
        (pm.Truncated.dist(pm.StudentT.dist(3), upper=0), stats.t(3).ppf(q / 2)),
        (mapped(lambda x: -x, pm.Exponential, 1), np.log(q)),
        (mapped(lambda x: 1 / x, pm.Gamma, 3, 1), stats.invgamma(3).ppf(q)),
        (mapped(lambda x: x**3, pm.Normal, 2000, 1), stats.norm(2000).ppf(q) ** 3),
    ]:
        assert_allclose(pm.icdf(dist, q).eval(), expected, rtol=1e-7)


def test_a_derived_density_takes_every_keyword():
    def normal(size):
        return pm.Normal.dist(2, size=size)

    with pm.Model():
        x = pm.CustomDist("x", dist=normal, default_transform=pm.transforms.ordered, shape=3)
        y = pm.CustomDist("y", dist=normal, initval="support_point")
        z = pm.CustomDist("z", dist=normal, initval=5)
    assert x.transform.name == "ordered"
    assert y.initval is None
    assert z.initval.eval() == 5


def test_a_dist_function_that_needs_its_size():
    walk = pm.CustomDist.dist(
        dist=lambda size: m.cumsum(pm.Normal.dist(size=size), axis=-1),
        logp=lambda x: pm.logp(pm.Normal.dist(), x - m.concatenate([[0.0], x[:-1]])),
        shape=3,
    )
    assert_allclose(pm.draw(walk, 4000, random_seed=1).var(axis=0), [1, 2, 3], rtol=0.1)


def test_a_free_hurdle_can_be_observed():
    data = np.array([0, 1.5, 0, 4])
    with pm.Model(coords={"day": range(4)}) as model:
        psi = pm.Deterministic("psi", m.sigmoid(pm.Normal("odds")))
        rain = pm.HurdleGamma("rain", psi, 3, pm.HalfNormal("rate"), dims="day")
        pm.Deterministic("total", rain.sum())
    fitted = pm.observe(pm.do(model, {"psi": 0.3, "rate": 2}), {"rain": data})
    assert [x.name for x in fitted.basic_RVs] == ["odds", "rain"]
    each = np.where(data > 0, 0.3 * stats.gamma(3, scale=0.5).pdf(data), 0.7)
    assert_allclose(fitted.logp({"odds": 0.0}), np.log(each).sum() + stats.norm.logpdf(0))
    with pytest.raises(ValueError, match="'rain_amount' has been set"):
        pm.observe(pm.do(model, {"rain_amount": 1.0}), {"rain": data})
    with model:
        pm.Deterministic("wet", model["rain_nonzero"].sum())
    with pytest.raises(ValueError, match="'rain_nonzero' is in use"):
        pm.observe(model, {"rain": data})

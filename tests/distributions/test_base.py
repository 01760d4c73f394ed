"""Arguments, shapes, starts and rebuilding, which all distributions share."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppl as pm
from ppl.graph import Placeholder, Shared, evaluate, ops, stabilise, toposort


@pytest.mark.parametrize(
    ("dist", "reference"),
    [
        (pm.Normal.dist(), stats.norm()),
        (pm.Normal.dist(1, 4), stats.norm(1, 4)),
        (pm.Normal.dist(1, sd=4), stats.norm(1, 4)),
        (pm.Normal.dist(1, None, 4), stats.norm(1, 0.5)),
        (pm.HalfNormal.dist(tau=4), stats.halfnorm(0, 0.5)),
        (pm.LogNormal.dist(0, tau=4), stats.lognorm(0.5)),
        (pm.TruncatedNormal.dist(0, 1, None, -1, 2), stats.truncnorm(-1, 2)),
        (pm.TruncatedNormal.dist(1, 2), stats.norm(1, 2)),
        (pm.SkewNormal.dist(0, 2, None, 3), stats.skewnorm(3, 0, 2)),
        (pm.StudentT.dist(3, 0, 4), stats.t(3, 0, 0.5)),
        (pm.StudentT.dist(3, sd=2), stats.t(3, 0, 2)),
        (pm.HalfStudentT.dist(), stats.halfcauchy()),
        (pm.HalfStudentT.dist(1, 3), stats.halfcauchy(0, 3)),
        (pm.HalfStudentT.dist(lam=4), stats.halfcauchy(0, 0.5)),
        (pm.Beta.dist(mu=0.5, sd=0.1), stats.beta(12, 12)),
        (pm.Beta.dist(mu=0.25, nu=8), stats.beta(2, 6)),
        (pm.Gamma.dist(2, 4), stats.gamma(2, 0, 0.25)),
        (pm.Gamma.dist(mu=6, sigma=3), stats.gamma(4, 0, 1.5)),
        (pm.InverseGamma.dist(3), stats.invgamma(3)),
        (pm.InverseGamma.dist(mu=2, sigma=1), stats.invgamma(6, 0, 10)),
        (pm.Exponential.dist(scale=3), stats.expon(0, 3)),
        (pm.Wald.dist(2), stats.invgauss(2)),
        (pm.Wald.dist(mu=2, phi=3), stats.invgauss(1 / 3, 0, 6)),
        (pm.Wald.dist(lam=6, phi=3), stats.invgauss(1 / 3, 0, 6)),
        (pm.Rice.dist(b=2, sigma=3), stats.rice(2, 0, 3)),
        (pm.Triangular.dist(0, 4, 1), stats.triang(0.25, 0, 4)),
        (pm.NegativeBinomial.dist(2, 3), stats.nbinom(3, 0.6)),
        (pm.NegativeBinomial.dist(p=0.6, n=3), stats.nbinom(3, 0.6)),
        (pm.BetaBinomial.dist(1, 2, 5), stats.betabinom(5, 1, 2)),
        (pm.HyperGeometric.dist(9, 4, 3), stats.hypergeom(9, 4, 3)),
        (pm.ZeroInflatedPoisson.dist(1, mu=2), stats.poisson(2)),
        (pm.ZeroInflatedNegativeBinomial.dist(1, p=0.6, n=3), stats.nbinom(3, 0.6)),
    ],
    ids=lambda value: repr(value) if isinstance(value, pm.Distribution) else "",
)
def test_positional_order_and_other_parametrisations(dist, reference):
    expected = reference.logpmf(2) if dist.discrete else reference.logpdf(0.4)
    assert_allclose(dist.logp(2 if dist.discrete else 0.4).eval(), expected)


@pytest.mark.parametrize(
    ("cls", "args", "kwargs", "message"),
    [
        (pm.Normal, (0,), {"sd": 1, "tau": 1}, "only one of sigma and tau"),
        (pm.Normal, (0, 1), {"sd": 1}, "only one of sigma and sd"),
        (
            pm.Normal,
            (),
            {"scale": 1},
            "unknown keyword 'scale'; the parameters are (mu, sigma, tau)",
        ),
        (pm.Normal, (0, [1, 2, -3]), {}, "sigma must be positive and finite, but sigma[2] is -3"),
        (pm.Normal, (0,), {"tau": 0}, "tau must be positive"),
        (pm.Normal, ([0, np.nan],), {}, "mu must be finite, but mu[1] is nan"),
        (pm.Normal, ("a",), {}, "mu must be a number"),
        (pm.Normal, (None,), {}, "mu must not be None"),
        (pm.Normal, (pm.Normal.dist(),), {}, "mu is a distribution"),
        (pm.Normal, (np.zeros(2), np.ones(3)), {}, "mu (2,), sigma (3,)"),
        (pm.Normal, (np.zeros(2),), {"shape": 3}, "(2,), which does not broadcast to shape (3,)"),
        (pm.Normal, (), {"shape": -1}, "shape must hold whole numbers"),
        (pm.Normal, (), {"shape": "three"}, "shape must be a whole number"),
        (pm.Normal, (), {"testval": 1, "initval": 2}, "only one of initval and testval"),
        (pm.Normal, (), {"transform": "log"}, "transform must be"),
        (pm.Normal, (), {"dtype": int}, "dtype cannot be"),
        (pm.Cauchy, (0,), {}, "missing a required argument: 'beta'"),
        (pm.Cauchy, (0, 1, 2), {}, "too many positional arguments"),
        (pm.VonMises, (0,), {}, "kappa is required"),
        (pm.Beta, (1,), {"mu": 0.5}, "give either alpha and beta, or mu and sigma"),
        (pm.Beta, (), {"mu": 0.5, "sigma": 0.6}, "sigma must be below"),
        (pm.Uniform, (2, 1), {}, "lower must be below upper"),
        (pm.Bernoulli, (0.5, 0.0), {}, "only one of p and logit_p"),
        (pm.Bernoulli, (0.5,), {"transform": pm.transforms.log}, "discrete variable"),
        (pm.Binomial, (-2, 0.5), {}, "n must be non-negative"),
        (pm.Binomial, (3, 1.2), {}, "p must be between 0 and 1, but it is 1.2"),
        (pm.Categorical, (0.5,), {}, "p must be a vector"),
        (pm.Categorical, ([0, 0],), {}, "not all zero"),
        (pm.OrderedLogistic, (0, [1, -1]), {}, "cutpoints must be in increasing order"),
        (pm.Interpolated, ([0, 2, 1], [1, 1, 1]), {}, "strictly increasing"),
    ],
)
def test_bad_arguments_name_the_variable_and_the_cause(cls, args, kwargs, message):
    with pm.Model() as model, pytest.raises((ValueError, TypeError)) as caught:
        cls("yield", *args, **kwargs)
    assert "'yield'" in str(caught.value)
    assert message in str(caught.value)
    assert not model.named_vars


def test_variable_needs_a_name_and_a_model():
    with pytest.raises(TypeError, match=r"'x'.*with pm\.Model"):
        pm.Normal("x", 0, 1)
    with pm.Model(), pytest.raises(TypeError, match=re.escape("Normal.dist(...)")):
        pm.Normal(0, 1)


@pytest.mark.parametrize(
    ("dist", "start"),
    [
        (pm.Exponential.dist(2), 0.3466),
        (pm.HalfCauchy.dist(5), 5),
        (pm.Gamma.dist(2, 4), 0.5),
        (pm.HalfNormal.dist(1), 0.7979),
        (pm.Beta.dist(2, 6), 0.25),
        (pm.Poisson.dist(2.5), 2),
        (pm.Bernoulli.dist(0.5), 0),
        (pm.Normal.dist(shape=2, testval=3), [3, 3]),
        (pm.Triangular.dist(0, 4, 0), 2),
        (pm.Normal.dist(transform=pm.transforms.log), 1),
    ],
)
def test_start_values(dist, start):
    assert_allclose(dist.initial_value().eval(), start, atol=1e-4)


def test_parameters_are_read_by_position_from_any_container():
    dist = pm.Normal.dist(pd.Series([1, 2], index=[1, 0], dtype="Int8"), np.array([True, True]))
    assert_allclose(dist.logp([1.0, 2.0]).eval(), stats.norm.logpdf([0, 0]))


def test_value_that_does_not_broadcast_is_refused():
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        pm.Normal.dist(np.zeros(3)).logp(np.zeros(2))


def test_substitute_follows_data_of_a_new_length():
    top = Shared("top", [1.0, 2.0])
    dist = pm.Uniform.dist(0, 2 * top, shape=2)
    top.set_value([1.0, 2.0, 4.0])
    new = dist.substitute({})
    assert new.shape == (3,)
    assert_allclose(new.logp(0.5).eval(), -np.log([2, 4, 8]))
    assert_allclose(new.transform.backward(np.zeros(3)).eval(), [1, 2, 4])


def test_rows_of_probabilities_and_cutpoints_go_with_their_own_values():
    rng = np.random.default_rng(0)
    p, x = rng.dirichlet(np.ones(4), 3), rng.integers(4, size=(2, 3))
    expected = np.log(p[np.arange(3), x])
    assert_allclose(pm.Categorical.dist(5 * p).logp(x).eval(), expected)
    cutpoints = special.logit(p.cumsum(axis=1)[:, :-1])
    assert_allclose(pm.OrderedLogistic.dist(0, cutpoints).logp(x).eval(), expected)
    for dist in pm.Categorical.dist(p), pm.OrderedLogistic.dist(0, cutpoints):
        draws = dist.random(size=4000, random_seed=1)
        assert_allclose((draws[..., None] == np.arange(4)).mean(axis=0), p, atol=0.03)


def stable_logp(dist, x):
    (logp,) = stabilise([dist.logp(x)])
    costly = (ops.exp, ops.log, ops.log1p, ops.sigmoid, ops.softplus)
    return logp, [node.op for node in toposort([logp]) if node.op in costly]


@pytest.mark.parametrize(
    "link",
    [
        lambda eta: {"logit_p": eta},
        lambda eta: {"p": pm.math.sigmoid(eta)},
        lambda eta: {"p": pm.math.sigmoid(eta)[np.arange(4)]},
        lambda eta: {"p": 1 / (1 + np.exp(-eta))},
        lambda eta: {"p": np.exp(eta) / (1 + np.exp(eta))},
    ],
)
def test_logistic_likelihood_is_exact_and_takes_one_softplus(link):
    eta = Placeholder("eta", (4,))
    logp, costly = stable_logp(pm.Bernoulli.dist(**link(eta)), [1, 0, 1, 0])
    assert costly == [ops.softplus]
    assert_array_equal(evaluate([logp], {eta: [-800, 800, 800, -800]})[0], [-800, -800, 0, 0])


def test_categorical_of_a_softmax_is_exact_and_normalises_once():
    eta = Placeholder("eta", (2, 3))
    logp, costly = stable_logp(pm.Categorical.dist(pm.math.softmax(eta)), [1, 2])
    assert costly == [ops.exp, ops.log]
    assert_allclose(evaluate([logp], {eta: [[900, 0, 0], [0, 0, 0]]})[0], [-900, -np.log(3)])


def test_huge_observed_counts_keep_their_precision():
    with pm.Model() as model:
        pm.Poisson("y", pm.Flat("mu", initval=1e14), observed=10**14)
    assert_allclose(model.logp({"mu": 1e14}), -0.5 * np.log(2 * np.pi * 1e14), rtol=1e-12)


@pytest.mark.parametrize(("cls", "u"), [(pm.LogitNormal, 50.0), (pm.Lognormal, -900.0)])
def test_open_support_is_not_cut_short_by_rounding(cls, u):
    with pm.Model() as model:
        cls("x", 0, 400)
    assert_allclose(model.logp({model.free_RVs[0].name: u}), stats.norm.logpdf(u, 0, 400))


def test_size_is_the_shape_without_that_of_an_event():
    assert pm.Normal.dist(size=(2, 3)).shape == (2, 3)
    assert pm.Dirichlet.dist(np.ones(3), size=5).shape == (5, 3)
    with pytest.raises(ValueError, match="only one of shape and size"):
        pm.Normal.dist(size=2, shape=2)


@pytest.mark.parametrize(
    ("cls", "noise"), [(pm.OrderedLogistic, stats.logistic), (pm.OrderedProbit, stats.norm)]
)
@pytest.mark.parametrize("cutpoints", [[-1.0, 2.0], [[-1.0, 2.0], [0.0, 0.5]]])
def test_probabilities_of_ordered_categories(cls, noise, cutpoints):
    eta = np.array([0.3, -2.0])
    with pm.Model() as model:
        cls("y", eta, cutpoints, compute_p=True, observed=[0, 2])
    expected = np.diff(noise.cdf(cutpoints - eta[:, None]), prepend=0, append=1)
    np.testing.assert_allclose(model.y_probs.eval(), expected)


def test_repr_shows_components():
    assert repr(pm.Truncated.dist(pm.Poisson.dist(2), 1)) == "Truncated(Poisson(mu=2), lower=1)"


def test_a_random_length_is_refused():
    with pm.Model(), pytest.raises(TypeError, match=r"'x'.*fixed.*'n'"):
        pm.Normal("x", shape=(pm.Poisson("n", 3), 2))


@pytest.mark.parametrize(
    ("build", "value", "reference"),
    [
        (lambda: pm.Binomial.dist(3, [0.5, 1.2]), 1, stats.binom(3, 0.5).logpmf(1)),
        (lambda: pm.Normal.dist(0, [2, -1]), 1, stats.norm(0, 2).logpdf(1)),
        (lambda: pm.Normal.dist(0, tau=[0.25, -1]), 1, stats.norm(0, 2).logpdf(1)),
        (lambda: pm.Gamma.dist(mu=1, sigma=[1, -1]), 2, -2),
        (lambda: pm.Uniform.dist([0, 3], 2), 1, -np.log(2)),
        (lambda: pm.Categorical.dist([[1, 1], [-1, 2]]), 1, -np.log(2)),
    ],
)
def test_invalid_constant_gives_minus_infinity_alone_and_an_error_in_a_model(
    build, value, reference, caplog
):
    dist = build()
    assert "must be" in caplog.text and "-inf" in caplog.text
    np.testing.assert_allclose(dist.logp(value).eval(), [reference, -np.inf])
    with pytest.raises(ValueError, match="must be"):
        dist.random()
    with pm.Model(), pytest.raises(ValueError, match=r"'y'.*must be"):
        pm.Mixture("y", [1.0], [dist])


def test_a_packed_factor_is_not_taken_for_three_results():
    with pm.Model(), pytest.raises(TypeError, match=r"'L'.*compute_corr=True"):
        _, _, _ = pm.LKJCholeskyCov("L", eta=1, n=2, sd_dist=pm.HalfNormal.dist())

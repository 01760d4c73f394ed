"""Draws with random parameters, and distributions that users write."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from ppl.distributions import constraints, draw_values, generate_samples
from ppl.graph import Placeholder


class Rayleigh(pm.Continuous):
    domains = {"scale": constraints.positive}
    support = constraints.nonnegative

    @staticmethod
    def log_density(x, scale):
        return np.log(x / scale**2) - 0.5 * (x / scale) ** 2

    @staticmethod
    def draw(rng, shape, scale):
        return rng.rayleigh(scale, shape)


class OldRayleigh(pm.Continuous):
    def __init__(self, scale, transform=pm.transforms.log, *args, **kwargs):
        super().__init__(*args, transform=transform, **kwargs)
        self.scale = self.mode = scale

    def logp(self, value):
        return np.log(value / self.scale**2) - 0.5 * (value / self.scale) ** 2

    def random(self, point=None, size=None):
        (scale,) = draw_values([self.scale], point=point, size=size)
        return generate_samples(stats.rayleigh.rvs, scale=scale, dist_shape=self.shape, size=size)


class ForgetsItsShape(OldRayleigh):
    def random(self, point=None, size=None):
        return np.random.rayleigh(draw_values([self.scale], point=point)[0], size)


class Standardised(pm.Normal):
    def __init__(self, data, **kwargs):
        super().__init__(np.mean(data), np.std(data), **kwargs)


@pytest.mark.parametrize("cls", [Rayleigh, OldRayleigh, ForgetsItsShape])
def test_users_distribution_in_a_model(cls):
    y = np.array([0.5, 2.0, 3.0])
    with pm.Model() as model:
        cls("y", cls("scale", 2.0), observed=y)
        before = np.random.get_state()[1].copy()
        prior, again = (pm.sample_prior_predictive(300, random_seed=1) for _ in range(2))
    expected = stats.rayleigh.logpdf(1.5, 0, 2) + stats.rayleigh.logpdf(y, 0, 1.5).sum()
    assert_allclose(model.logp({"scale_log__": np.log(1.5)}), expected + np.log(1.5))
    assert np.isfinite(model.logp(model.test_point))
    ratios = (prior["y"] / prior["scale"][:, None]).ravel()
    assert stats.kstest(ratios, "rayleigh").pvalue > 1e-3
    assert np.unique(ratios).size == 900
    assert_array_equal(prior["y"], again["y"])
    assert_array_equal(np.random.get_state()[1], before)


def test_subclass_of_a_built_in_distribution():
    dist = Standardised.dist([1.0, 5.0], shape=2)
    assert_allclose(dist.logp([0.0, 1.0]).eval(), stats.norm.logpdf([0, 1], 3, 2))


@pytest.mark.parametrize("cls", [Rayleigh, OldRayleigh])
def test_size_comes_first_even_if_it_equals_a_length(cls):
    with pm.Model():
        scale = pm.Uniform("scale", 1, 2) * np.array([1e-9, 1.0, 1e9])
    draws = cls.dist(scale, shape=(2, 3)).random(size=3)
    assert draws.shape == (3, 2, 3)
    assert_allclose(np.log10(draws), np.broadcast_to([-9, 0, 9], (3, 2, 3)), atol=6)


def test_parents_come_from_the_point_or_are_drawn_once():
    with pm.Model():
        top = pm.Lognormal("top", 0, 3)
        near = pm.Normal("near", top, 1e-9)
    gap = pm.Normal.dist(near - top, 1e-9)
    assert np.abs(gap.random(size=50, random_seed=1)).max() < 1e-7
    for point in {"top": np.e}, {"top_log__": 1.0}:
        assert_allclose(pm.Normal.dist(near, 1e-9).random(point, size=2), [np.e, np.e], atol=1e-7)
    tops, nears = pm.draw([top, near], draws=20, random_seed=1)
    assert_allclose(tops, nears, atol=1e-7)
    assert np.unique(tops).size == 20


def test_unseeded_draws_follow_numpys_global_seed():
    def draws():
        np.random.seed(3)
        return pm.Normal.dist().random(size=4)

    assert_array_equal(draws(), draws())


def test_draws_that_cannot_be_made_say_why():
    with pm.Model():
        flat, signed = pm.Flat("flat"), pm.Normal("signed")
    with pytest.raises(ValueError, match="'flat': Flat has no way"):
        pm.Normal.dist(flat).random()
    with pytest.raises(ValueError, match="sigma must be positive"):
        pm.Normal.dist(0, signed).random(size=50, random_seed=1)
    with pytest.raises(ValueError, match="no value for 'mu'"):
        pm.Normal.dist(Placeholder("mu")).random()


def test_vague_priors_give_draws_that_are_valid_parameters():
    with pm.Model():
        precision, rate = pm.Gamma("precision", 1e-3, 1e-3), pm.Lognormal("rate", 0, 100)
    assert np.isfinite(pm.Normal.dist(0, tau=precision).random(size=500, random_seed=1)).all()
    assert pm.Poisson.dist(rate).random(size=500, random_seed=1).min() >= 0


def test_truncated_normal_draws_far_from_the_mean():
    for bounds in (40, 41), (-np.inf, -40):
        draws = pm.TruncatedNormal.dist(0, 1, None, *bounds).random(size=2000, random_seed=1)
        assert stats.kstest(draws, stats.truncnorm(*bounds).cdf).pvalue > 1e-3


@pytest.mark.parametrize("mu", [0.0, np.array([1.0, 0.0])])
def test_ordered_draws_are_the_prior_given_the_order(mu):
    dist = pm.Normal.dist(mu, 1, shape=2, transform=pm.transforms.ordered)
    gaps = np.diff(dist.random(size=3000, random_seed=1)).ravel()
    mean, sd = -np.max(mu), np.sqrt(2)
    assert stats.kstest(gaps, stats.truncnorm(-mean / sd, np.inf, mean, sd).cdf).pvalue > 1e-3


def test_functions_take_a_distribution_or_a_variable():
    with pm.Model():
        x = pm.Normal("x", 1, 2)
    assert_allclose(pm.logp(x, 0.0).eval(), stats.norm.logpdf(0, 1, 2))
    assert_allclose(pm.logcdf(pm.Normal.dist(1, 2), 0.0).eval(), stats.norm.logcdf(0, 1, 2))
    assert pm.draw(pm.Normal.dist(shape=3)).shape == (3,)


@pytest.mark.parametrize(
    ("transform", "low", "high"),
    [
        (pm.transforms.log, 0, np.inf),
        (pm.transforms.interval(-1, 0.5), -1, 0.5),
        (pm.transforms.circular, -np.pi, np.pi),
    ],
)
def test_draws_keep_to_what_the_transform_reaches(transform, low, high):
    draws = pm.Normal.dist(0, 3, shape=2, transform=transform).random(size=1000, random_seed=1)
    assert stats.kstest(draws.ravel(), stats.truncnorm(low / 3, high / 3, 0, 3).cdf).pvalue > 1e-3


def test_draws_keep_to_a_random_bound_of_the_transform():
    with pm.Model():
        floor = pm.Uniform("floor", -1, 1)
        pm.Normal("x", transform=pm.transforms.lowerbound(floor))
        prior = pm.sample_prior_predictive(1000, random_seed=1)
    ranks = stats.norm.sf(prior["x"]) / stats.norm.sf(prior["floor"])
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3


def test_many_ordered_elements_with_equal_parameters_are_order_statistics():
    ordered = pm.transforms.ordered
    draws = pm.Normal.dist(np.ones(15), 2, transform=ordered).random(size=1000, random_seed=1)
    assert stats.kstest(stats.norm.cdf(draws[:, 3], 1, 2), stats.beta(4, 12).cdf).pvalue > 1e-3


def test_transform_that_ties_elements_has_draws_only_if_the_distribution_does_too():
    tied = {"shape": 3, "transform": pm.transforms.sum_to_1}
    assert np.allclose(pm.Dirichlet.dist(np.ones(3), **tied).random(size=5).sum(axis=1), 1)
    with pytest.raises(ValueError, match="ties its elements"):
        pm.Normal.dist(**tied).random()
    with pm.Model():
        pm.Dirichlet("w", np.ones(3), transform=None)
        with pytest.raises(ValueError, match=r"'w'.*transform=None.*sum of 1"):
            pm.sample()


@pytest.mark.parametrize("draw", [lambda d, n: d.random(size=n), pm.draw])
def test_too_many_draws_are_refused_before_allocating(draw):
    with pytest.raises(ValueError, match=r"Normal.*limit"):
        draw(pm.Normal.dist(shape=1000), 10**12)


def test_vague_priors_on_counts_and_proportions_can_be_simulated():
    with pm.Model():
        mu = pm.math.exp(pm.Normal("a", 0, 1000))
        pm.NegativeBinomial("k", mu, pm.Gamma("alpha", 0.01, 0.01))
        pm.Dirichlet("local", 3 * pm.Dirichlet("shared", np.full(3, 0.001)))
        prior = pm.sample_prior_predictive(500, random_seed=1)
    assert prior["k"].min() == 0 and np.allclose(prior["local"].sum(axis=1), 1)


class OldNormal(pm.Continuous):
    def __init__(self, mu, sigma, **kwargs):
        super().__init__(**kwargs)
        self.mu = self.mode = mu
        self.sigma = sigma

    def logp(self, value):
        return pm.Normal.dist(self.mu, self.sigma).logp(value)

    def random(self, point=None, size=None):
        return np.random.normal(*draw_values([self.mu, self.sigma], point=point), size)


def test_a_random_method_tells_two_unnamed_parameters_apart():
    with pm.Model():
        a = pm.Normal("a", 0, 0.01)
        draws = pm.draw(OldNormal.dist(a + 10, pm.math.exp(a)), 400, random_seed=1)
    assert_allclose([draws.mean(), draws.std()], [10, 1], atol=0.15)

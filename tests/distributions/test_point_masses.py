"""Point masses inside mixtures, truncation and censoring, to any depth."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

GRID = np.arange(-2, 7) / 2


class Law:
    """Atoms as a dict, and the density and cdf of the rest, beside ppl's distribution."""

    def __init__(self, dist, atoms, pdf=np.zeros_like, smooth_cdf=np.zeros_like):
        self.dist, self.pdf, self.smooth_cdf = dist, pdf, smooth_cdf
        self.atoms = {x: mass for x, mass in atoms.items() if mass > 0}

    def cdf(self, x):
        return self.smooth_cdf(x) + sum(mass * (at <= x) for at, mass in self.atoms.items())

    def likelihood(self, points):
        return [self.atoms.get(x, self.pdf(x)) for x in points]


def smooth(dist, law):
    return Law(dist, {}, law.pdf, law.cdf)


def mixed(a, b):
    atoms = {x: 0.3 * a.atoms.get(x, 0) + 0.7 * b.atoms.get(x, 0) for x in a.atoms | b.atoms}
    return Law(
        pm.Mixture.dist([0.3, 0.7], [a.dist, b.dist]),
        atoms,
        lambda x: 0.3 * a.pdf(x) + 0.7 * b.pdf(x),
        lambda x: 0.3 * a.smooth_cdf(x) + 0.7 * b.smooth_cdf(x),
    )


def between(a, low, high):
    return lambda x: a.smooth_cdf(np.clip(x, low, high)) - a.smooth_cdf(np.float64(low))


def truncated(a, low, high):
    atoms = {x: mass for x, mass in a.atoms.items() if low <= x <= high}
    kept = between(a, low, high)(high) + sum(atoms.values())
    assume(kept > 1e-6)
    return Law(
        pm.Truncated.dist(a.dist, low, high),
        {x: mass / kept for x, mass in atoms.items()},
        lambda x: a.pdf(x) * (low <= x <= high) / kept,
        lambda x: between(a, low, high)(x) / kept,
    )


def censored(a, low, high):
    atoms = {x: mass for x, mass in a.atoms.items() if low < x < high}
    top = 1 - a.cdf(np.float64(high)) + a.atoms.get(high, 0)
    atoms |= {low: a.cdf(np.float64(low)), high: top * (top > 1e-12)}
    return Law(
        pm.Censored.dist(a.dist, low, high),
        atoms,
        lambda x: a.pdf(x) * (low <= x <= high),
        between(a, low, high),
    )


SIMPLE = st.sampled_from(
    [
        smooth(pm.Normal.dist(0.5, 1), stats.norm(0.5)),
        smooth(pm.Exponential.dist(1), stats.expon()),
        Law(pm.Constant.dist(0), {0: 1}),
        Law(pm.Constant.dist(2), {2: 1}),
        Law(pm.Constant.dist(0.5), {0.5: 1}),
        Law(pm.Bernoulli.dist(0.4), {0: 0.6, 1: 0.4}),
    ]
)
BOUNDS = st.sampled_from([(-1, 0), (0, 1), (0, 2), (1, 2), (1, 3), (-1, 2)])


def composed(parts):
    cut = st.builds(
        lambda how, a, bounds: how(a, *bounds),
        st.sampled_from([truncated, censored]),
        parts,
        BOUNDS,
    )
    return st.builds(mixed, parts, parts) | cut


@settings(max_examples=80)
@given(composed(composed(SIMPLE) | composed(composed(SIMPLE))))
def test_density_tails_and_draws_agree_at_any_depth(law):
    dist = law.dist
    assert_allclose(np.exp(dist.logp(GRID).eval()), law.likelihood(GRID), atol=1e-9)
    assert_allclose(np.exp(dist.logcdf(GRID).eval()), law.cdf(GRID), atol=1e-9)
    assert_allclose(np.exp(dist.logsf(GRID).eval()), 1 - law.cdf(GRID), atol=1e-9)
    draws = dist.random(size=2000, random_seed=1)[:, None]
    assert_allclose((draws <= GRID).mean(axis=0), law.cdf(GRID), atol=0.05)
    assert_allclose((draws == GRID).mean(axis=0), [law.atoms.get(x, 0) for x in GRID], atol=0.05)


def test_components_along_an_axis_with_limits_of_their_own():
    parts = pm.Censored.dist(pm.Normal.dist(0, 1), lower=[0.0, -1.0])
    found = np.exp(pm.Mixture.dist([0.25, 0.75], parts).logp([-1, -0.5, 0]).eval())
    assert_allclose(found, [0.75 * stats.norm.cdf(-1), 0.75 * stats.norm.pdf(0.5), 0.125])


def test_an_atom_without_weight_leaves_the_density():
    hurdle = pm.Mixture.dist([[0, 1], [0.5, 0.5]], [pm.Constant.dist(0), pm.Normal.dist()])
    assert_allclose(np.exp(hurdle.logp(0.0).eval()), [stats.norm.pdf(0), 0.5])


def test_a_row_that_is_censored_at_the_start_says_nothing():
    times = pm.Censored.dist(pm.Exponential.dist(2), upper=[0.0, 1.0])
    assert_allclose(times.logp([0.0, 1.0]).eval(), [0, -2])


def test_draws_by_inversion_keep_the_atom_on_the_bound():
    tail = stats.norm.sf(7)
    rare = pm.Mixture.dist([tail, 1 - tail], [pm.Constant.dist(7), pm.Normal.dist()])
    draws = pm.Truncated.dist(rare, lower=7).random(size=2000, random_seed=1)
    assert_allclose(np.mean(draws == 7), 0.5, atol=0.04)


def test_a_fit_of_a_truncated_hurdle():
    with pm.Model():
        share = pm.Uniform("share")
        hurdle = pm.Mixture.dist([share, 1 - share], [pm.Constant.dist(0), pm.Exponential.dist(1)])
        pm.Truncated("y", hurdle, lower=0, upper=1, observed=[0, 0, 0, 0.2, 0.9])
        found = pm.find_MAP()["share"]
    assert_allclose(found / (found + (1 - found) * stats.expon.cdf(1)), 3 / 5, rtol=1e-4)


def test_a_hidden_state_with_an_atom_takes_the_value_alone():
    rain = [pm.Censored.dist(pm.Normal.dist(0, 1), lower=0), pm.Normal.dist(0, 0.1)]
    series = pm.HiddenMarkov.dist([[0.9, 0.1], [0.2, 0.8]], rain, shape=2)
    assert_allclose(np.exp(series.logp([0.0, 0.0]).eval()), 0.5 * 0.5 * 0.9 * 0.5)


def test_a_constant_may_be_any_number():
    with pm.Model(coords={"shop": ["a", "b"]}):
        fee = pm.Constant("fee", 2.5, dims="shop")
        pm.Normal("y", pm.Flat("mu") + fee, 1, observed=[3.0, 4.0])
        assert_allclose(pm.find_MAP()["mu"], 1, atol=1e-5)
    assert_allclose(pm.draw(pm.Constant.dist(-0.25), 2), -0.25)


def test_a_bound_as_a_component_is_normalised():
    half = pm.Bound(pm.Normal, lower=0).dist(0, 1)
    mixture = pm.Mixture.dist([0.5, 0.5], [half, pm.Uniform.dist(-2, -1)])
    assert_allclose(np.exp(mixture.logp([1, -1.5]).eval()), [stats.norm.pdf(1), 0.5])
    with pytest.raises(TypeError, match=r"Bound.*SkewNormal"):
        pm.Mixture.dist([1.0], [pm.Bound(pm.SkewNormal, lower=0).dist()])
    with pm.Model() as model, pytest.raises(ValueError, match=r"'y'.*cannot be observed"):
        model.Var("y", half, data=[1.0])


def test_single_precision_data_lie_on_an_inner_atom():
    with pm.Model():
        parts = [pm.Constant.dist(0.7), pm.Normal.dist()]
        y = pm.Mixture("y", [0.25, 0.75], parts, observed=np.float32([0.7]))
    assert_allclose(y.logp({}), np.log(0.25))

"""Each transform is a bijection with the Jacobian that it states, and gives right posteriors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm
from ppl.distributions import transforms as tr


class Cube(tr.ElemwiseTransform):
    name = "cube"

    def forward(self, x):
        return np.log(x) / 3

    def backward(self, u):
        return pm.math.exp(u) ** 3


def ordered(cls, **params):
    return cls.dist(**params, shape=3, transform=tr.ordered).transform


TRANSFORMS = [
    tr.log,
    tr.log_exp_m1,
    tr.logodds,
    tr.lowerbound(-2),
    tr.upperbound([1, 2, 3]),
    tr.interval(-1, 3),
    tr.interval([0, -np.inf, 1], [np.inf, 2, 4]),
    tr.interval([-np.inf, 0, 0], [np.inf, 1, 1]),
    tr.ordered,
    tr.stick_breaking,
    tr.sum_to_1,
    tr.Chain([tr.log, tr.ordered]),
    tr.Chain([tr.sum_to_1, tr.logodds]),
    ordered(pm.Beta, alpha=1, beta=1),
    ordered(pm.TruncatedNormal, upper=2),
    Cube(),
]


@pytest.mark.parametrize("transform", TRANSFORMS, ids=lambda transform: transform.name)
@settings(max_examples=8)
@given(u=arrays(float, (2, 3), elements=st.floats(-1.5, 1.5)))
def test_inverse_and_jacobian(transform, u):
    def backward(u):
        return transform.backward(u).eval()

    assert transform.transformed_shape(backward(u).shape) == u.shape
    assert_allclose(transform.forward_val(backward(u)), u, atol=1e-9)
    steps = 1e-6 * np.eye(6).reshape(6, 2, 3)
    jacobian = [(backward(u + h) - backward(u - h))[:, :3].ravel() / 2e-6 for h in steps]
    log_det = np.linalg.slogdet(jacobian)[1]
    assert_allclose(transform.jacobian_det(u).eval().sum(), log_det, atol=1e-5)


@given(
    lower=st.floats(-1e9, 1e9),
    width=st.floats(1e-6, 1e9),
    u=arrays(float, 4, elements=st.floats(-800, 800)),
)
def test_rounding_never_leaves_the_support(lower, width, u):
    x = tr.interval(lower, lower + width).backward(np.append(u, 40)).eval()
    assert np.all((lower <= x) & (x <= lower + width))
    assert np.abs(tr.circular.backward(np.pi * np.round(u)).eval()).max() <= np.pi
    weights = tr.stick_breaking.backward(u).eval()
    assert np.all((weights >= 0) & (weights <= 1))
    assert_allclose(weights.sum(), 1)


def test_interval_whose_width_rounds_upwards():
    lower, upper = -0.1, 0.2
    assert lower + (upper - lower) > upper
    assert tr.interval(lower, upper).backward(50.0).eval() == upper


def test_names_and_values_are_pymc3s():
    assert_allclose(tr.ordered.forward_val([1, 3]), [1, np.log(2)])
    assert_allclose(tr.stick_breaking.backward(np.zeros(3)).eval(), 0.25)
    with pm.Model() as model:
        pm.Beta("a", 1, 1)
        pm.Uniform("b")
        pm.Pareto("c", 1, 1)
        pm.TruncatedNormal("d", upper=1)
        pm.VonMises("e", 0, 1)
        pm.HalfNormal("f", shape=2, transform=tr.ordered)
        pm.HalfNormal("g", transform=None)
    names = "a_logodds__ b_interval__ c_lowerbound__ d_upperbound__ e_circular__ f_ordered__ g"
    assert [variable.name for variable in model.free_RVs] == names.split()


def test_ordered_scalar_is_refused():
    with pm.Model(), pytest.raises(ValueError, match=r"'cut'.*needs a vector"):
        pm.Normal("cut", transform=tr.ordered)


def test_circular_weight_is_the_same_for_every_angle():
    u = np.linspace(-np.pi, np.pi, 50)[:, None] + 2 * np.pi * np.arange(-4, 5)
    assert_allclose(special.logsumexp(tr.circular.jacobian_det(u).eval(), axis=1), np.log(3))


def sample():
    return pm.sample(2000, random_seed=1, progressbar=False, compute_convergence_checks=False)


def assert_mean(trace, values, expected):
    chains = values.reshape(trace.nchains, -1)
    assert pm.ess(chains) > 500
    assert abs(values.mean() - expected) < 4.5 * values.std() / np.sqrt(
        pm.ess(chains, method="mean")
    )


@pytest.mark.parametrize(
    ("cls", "params", "law"),
    [
        (pm.Exponential, {"lam": 2}, stats.expon(0, 0.5)),
        (pm.Uniform, {"lower": -1, "upper": 3}, stats.uniform(-1, 4)),
        (pm.TruncatedNormal, {"upper": 0.5}, stats.truncnorm(-np.inf, 0.5)),
    ],
)
def test_ordered_bounded_variable_gives_order_statistics(cls, params, law):
    with pm.Model():
        cls("x", **params, shape=3, transform=tr.ordered)
        trace = sample()
    for rank in range(3):
        assert_mean(trace, law.cdf(trace["x"][:, rank]), (rank + 1) / 4)
    assert trace["diverging"].mean() < 0.01


@pytest.mark.parametrize("kappa", [0.01, 1.0, 30.0])
def test_circular_variable_centred_on_the_cut(kappa):
    with pm.Model():
        pm.VonMises("angle", 3.1, kappa)
        pm.Normal("other")
        trace = sample()
    assert np.abs(trace["angle"]).max() <= np.pi
    assert_mean(trace, np.cos(trace["angle"] - 3.1), special.i1(kappa) / special.i0(kappa))
    assert_mean(trace, np.sin(trace["angle"] - 3.1), 0)
    assert_mean(trace, trace["other"] ** 2, 1)


def test_the_default_transform_may_be_given_by_its_name():
    assert pm.VonMises.dist(0, 1, transform="circular").transform is pm.transforms.circular
    with pytest.raises(TypeError, match="'circular'"):
        pm.Normal.dist(transform="circular")

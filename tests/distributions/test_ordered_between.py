"""`ordered` where each element has its own bounds."""

import autograd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl as pm
from ppl.graph import Placeholder, evaluate

INF = np.inf


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        ([0, 2, 1], [4, 3, 6]),
        ([-INF, 0, -INF], [1, INF, INF]),
        (-INF, [2, 1, INF]),
        (np.arange(20.0), np.arange(20.0) + 3),
    ],
)
def test_it_is_a_bijection_with_its_jacobian(lower, upper):
    dist = pm.TruncatedNormal.dist(0, 5, lower=lower, upper=upper, transform=pm.transforms.ordered)
    transform, u = dist.transform, np.random.default_rng(0).normal(size=(2, *dist.shape))
    x = transform.backward(u).eval()
    assert (np.diff(x) > 0).all() and (x > lower).all() and (x < upper).all()
    assert_allclose(transform.forward(x).eval(), u, atol=1e-8)
    leaf = Placeholder("u", dist.shape)
    natural = transform.backward(leaf)
    slopes = autograd.jacobian(lambda v: evaluate([natural], {leaf: v})[0])(u[0])
    assert_allclose(transform.jacobian_det(u).eval()[0], np.linalg.slogdet(slopes)[1])
    assert np.isfinite(transform.forward(dist.initial_value()).eval()).all()


def test_the_sampler_finds_the_prior():
    lower, upper = np.array([0, 1, 0.5]), np.array([3, 2, 4])
    with pm.Model():
        pm.Uniform("cuts", lower, upper, transform=pm.transforms.ordered)
        trace = pm.sample(2000, chains=2, random_seed=1, progressbar=False)
    exact = np.random.default_rng(0).uniform(lower, upper, (100_000, 3))
    exact = exact[(np.diff(exact) > 0).all(axis=1)]
    assert trace["diverging"].mean() < 0.01
    assert_allclose(trace["cuts"].mean(axis=0), exact.mean(axis=0), atol=0.05)


def test_bounds_that_leave_no_order_are_refused():
    with pm.Model(), pytest.raises(ValueError, match=r"'cuts'.*increasing order"):
        pm.Uniform("cuts", [2, 0], [3, 1], transform=pm.transforms.ordered)


@pytest.mark.parametrize(
    "transform",
    [
        pm.transforms.interval(-3, 4),
        pm.transforms.Chain([pm.transforms.log, pm.transforms.ordered]),
    ],
)
def test_a_transform_that_overshoots_the_support_is_narrowed_to_it(transform):
    with pm.Model():
        x = pm.Uniform("x", [1, 2], [3, 5], transform=transform)
        trace = pm.sample(2000, chains=1, random_seed=1, progressbar=False)
    exact = np.random.default_rng(0).uniform([1, 2], [3, 5], (100_000, 2))
    exact = exact[exact[:, 0] < exact[:, 1] if transform.sorts else exact[:, 1] < 4]
    assert x.transformed.name == f"x_{transform.name}__"
    assert not trace["diverging"].any()
    assert_allclose(trace["x"].mean(axis=0), exact.mean(axis=0), atol=0.06)

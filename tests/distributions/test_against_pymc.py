"""The densities of later PyMC's families are PyMC's, but for the constants that it leaves out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl as pm

pymc = pytest.importorskip("pymc", minversion="5.20")

RING = np.roll(np.eye(5, dtype=int), 1, 0) + np.roll(np.eye(5, dtype=int), -1, 0)
FIELD, COV = np.array([0.3, -1, 0.5, 0.1, 0.102]), np.array([[2, 0.5], [0.5, 1]])


def shifted_logs(library):
    return lambda mu, size: library.math.exp(library.Normal.dist(mu, 2, size=size)) + 1


CASES = {
    "HurdlePoisson": (lambda _: (0.4, 3.0), {}, [0, 1, 7]),
    "HurdleNegativeBinomial": (lambda _: (0.4, 3.0, 1.5), {}, [0, 1, 7]),
    "HurdleGamma": (lambda _: (0.4, 3.0, 1.5), {}, [0, 0.1, 7]),
    "HurdleLogNormal": (lambda _: (0.4, 1.0, 1.5), {}, [0, 0.1, 7]),
    "SkewStudentT": (lambda _: (2.0, 5.0), {"mu": 1.0, "sigma": 2.0}, [-9.0, 0, 3]),
    "ZeroSumNormal": (lambda _: (2.0,), {"shape": (2, 3)}, [[1.0, 2, -3], [0, 1, -1]]),
    "StickBreakingWeights": (lambda _: (1.5, 2), {}, [0.2, 0.5, 0.3]),
    "OrderedMultinomial": (lambda _: (0.5, np.array([-1.0, 1]), 6), {}, [1, 2, 3]),
    "KroneckerNormal": (lambda _: (np.ones(4), [COV, COV @ COV]), {"sigma": 0.5}, FIELD[:4]),
    "RandomWalk": (lambda x: (x.Normal.dist(), x.Laplace.dist(0.5, 2)), {"steps": 4}, FIELD),
    "GaussianRandomWalk": (lambda _: (), {"mu": 0.5, "sigma": 2.0, "steps": 4}, FIELD),
    "AR": (lambda _: (np.array([0.5, -0.2]),), {"sigma": 2.0, "steps": 3}, FIELD),
}


def theirs(dist, value):
    return pymc.logp(dist, np.array(value)).eval(mode="FAST_COMPILE")


@pytest.mark.filterwarnings("ignore:Initial distribution")
@pytest.mark.parametrize("name", CASES)
def test_equal_densities(name):
    arguments, keywords, value = CASES[name]
    ours, other = (getattr(x, name).dist(*arguments(x), **keywords) for x in (pm, pymc))
    assert_allclose(pm.logp(ours, value).eval(), theirs(other, value), rtol=1e-6)


def test_a_derived_density():
    ours, other = (x.CustomDist.dist(0.5, dist=shifted_logs(x)) for x in (pm, pymc))
    assert_allclose(pm.logp(ours, 2.5).eval(), theirs(other, 2.5))


def test_car_differs_by_a_constant_of_the_map():
    ours, other = (x.CAR.dist(np.zeros(5), RING, 0.7, 2.0) for x in (pm, pymc))
    assert_allclose(pm.logp(ours, FIELD).eval(), theirs(other, FIELD) - 2.5 * np.log(np.pi))


@pytest.mark.parametrize("sigma", [1.0, 3.0])
def test_icar_differs_by_the_normaliser_of_its_steps(sigma):
    """Without the power of sigma, a random sigma would be drawn towards infinity."""
    ours, other = (x.ICAR.dist(RING, sigma) for x in (pm, pymc))
    # A ring of five has five spanning trees, and the sum is five times the mean.
    constant = 1.5 * np.log(5) - 4 * np.log(sigma * np.sqrt(2 * np.pi))
    assert_allclose(pm.logp(ours, FIELD).eval(), theirs(other, FIELD) + constant, rtol=1e-6)

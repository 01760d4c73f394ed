"""Every row of every table, through every check of the harness."""

import dataclasses
import importlib
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import ppl as pm
from ppl.distributions.constraints import Interval
from ppl.graph import ops
from tests.distributions import harness

TABLES = sorted(path.stem for path in Path(__file__).parent.glob("table_*.py"))
ROWS = [
    row for name in TABLES for row in importlib.import_module(f"tests.distributions.{name}").ROWS
]
BASES = {"Distribution", "Continuous", "Discrete", "PositiveContinuous", "UnitContinuous"}

# Flat has no slope, and masked points multiply zero by infinity.
pytestmark = pytest.mark.filterwarnings("ignore:Output seems independent", "ignore:invalid value")


def rows(keep=lambda row: True):
    return pytest.mark.parametrize("row", [r for r in ROWS if keep(r)], ids=lambda row: row.name)


def for_examples(check, row, count):
    reals = arrays(float, row.size, elements=st.floats(-1.5, 1.5, width=32))

    @settings(max_examples=count)
    @given(reals, st.integers(0, 2**32))
    def run(reals, seed):
        check(row, reals, seed)

    run()


def some_parameters(row):
    return row.parameters(np.linspace(0.2, 0.9, row.size))


@rows()
def test_densities_match_the_reference(row):
    for_examples(harness.check_values, row, 12)


@rows(lambda row: row.far or row.huge or row.edges)
def test_edges_far_tails_and_huge_parameters(row):
    harness.check_extremes(row)


@rows(lambda row: row.smooth)
def test_gradient_matches_finite_differences(row):
    for_examples(harness.check_gradient, row, 6)


@rows(lambda row: row.smooth)
def test_compiled_matches_autograd(row):
    for_examples(harness.check_compiled, row, 6)


@rows(lambda row: row.proper)
def test_draws_follow_the_density(row):
    for_examples(harness.check_draws, row, 4)


@rows()
def test_start_has_a_finite_density_and_survives_pickling(row):
    dist = row.build(**some_parameters(row))
    start = dist.initial_value().eval()
    assert start.shape == dist.shape
    assert np.isfinite(dist.logp(start).eval()).all()
    if dist.transform is not None:
        assert np.isfinite(dist.transform.forward_val(start)).all()
    assert_array_equal(pickle.loads(pickle.dumps(dist)).logp(start).eval(), dist.logp(start).eval())


@rows(lambda row: row.build(**some_parameters(row)).event_ndim == 0)
def test_limits_outside_the_support(row):
    dist = row.build(**some_parameters(row))
    lower, upper = dist.support.lower, dist.support.upper
    below = [-np.inf] + ([] if lower is None else [np.min(lower.eval()) - 1])
    above = [np.inf] + ([] if upper is None else [np.max(upper.eval()) + 1])
    for x in below + above + ([0.5] if dist.discrete else []):
        assert np.all(dist.logp(x).eval() == -np.inf)
    for x in below + above if row.tails else []:
        tails = [np.exp(dist.logcdf(x).eval()), np.exp(dist.logsf(x).eval())]
        assert_allclose(tails, [0, 1] if x in below else [1, 0], atol=1e-14)


@rows(lambda row: row.domains == row.cls.domains)
def test_invalid_parameter_is_refused_if_constant_and_masked_if_random(row):
    params = some_parameters(row)
    x = row.values(params, 0)
    for name, domain in row.domains.items():
        if isinstance(domain, Interval) and domain.lower is not None:
            invalid = params | {name: params[name] * 0 + int(domain.lower.eval()) - 1}
            with (
                warnings.catch_warnings(action="ignore"),
                pytest.raises(ValueError, match=f"{name} must be"),
            ):
                pm.Model().Var("x", row.build(**invalid))
            for method in row.methods:
                assert np.all(row.evaluate(method, {"x": x, **invalid}) == -np.inf)


def test_every_exported_distribution_has_a_row():
    exported = [getattr(pm.distributions, name) for name in set(pm.distributions.__all__) - BASES]
    classes = {c for c in exported if isinstance(c, type) and issubclass(c, pm.Distribution)}
    assert sorted(c.__name__ for c in classes - {row.cls for row in ROWS}) == []


class LostConstant(pm.Gamma):
    @staticmethod
    def log_density(x, alpha, beta):
        return pm.Gamma.log_density(x, alpha, beta) + ops.gammaln(alpha)


class LostDerivative(pm.Gamma):
    @staticmethod
    def log_cdf(x, alpha, beta):
        return pm.Gamma.log_cdf(x, ops.stop_gradient(alpha), beta)


class RateAsScale(pm.Gamma):
    @staticmethod
    def draw(rng, shape, alpha, beta):
        return rng.gamma(alpha, beta, shape)


class NaiveTail(pm.Gamma):
    @staticmethod
    def log_sf(x, alpha, beta):
        return ops.log(1 - ops.exp(pm.Gamma.log_cdf(x, alpha, beta)))


@pytest.mark.parametrize(
    ("faulty", "check"),
    [
        (LostConstant, harness.check_values),
        (LostDerivative, harness.check_gradient),
        (RateAsScale, harness.check_draws),
        (NaiveTail, lambda row, reals, seed: harness.check_extremes(row)),
    ],
)
def test_harness_finds_a_planted_bug(faulty, check):
    row = next(row for row in ROWS if row.cls is pm.Gamma)
    check(row, np.array([0.9, 0.1]), 1)
    with pytest.raises(AssertionError):
        check(dataclasses.replace(row, build=faulty.dist), np.array([0.9, 0.1]), 1)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from tests.steps import harness
from tests.steps.harness import QUIET


@pytest.mark.parametrize("target", harness.CONTINUOUS + harness.DISCRETE)
def test_finds_the_posterior(target):
    harness.assert_samples(target, pm.Metropolis, draws=20_000)


def test_is_calibrated():
    assert harness.calibration_pvalue(pm.Metropolis, thin=30) > 1e-3


@pytest.mark.parametrize("target", [harness.bounded, harness.counts])
@pytest.mark.parametrize("proposal", [pm.UniformProposal, pm.CauchyProposal, pm.LaplaceProposal])
def test_other_proposals(target, proposal):
    harness.assert_samples(target, lambda: pm.Metropolis(proposal_dist=proposal))


def test_poisson_proposal_is_symmetric():
    harness.assert_samples(
        harness.counts, lambda: pm.Metropolis(S=2, proposal_dist=pm.PoissonProposal, tune=False)
    )


def test_a_covariance_matrix_shapes_the_jumps():
    covariance = np.array([[1.0, 0.999], [0.999, 1.0]])
    harness.assert_samples(
        lambda: harness.correlated(0.999), lambda: pm.Metropolis(S=covariance), min_ess=3000
    )


def test_a_users_proposal_gets_the_chains_generator():
    def two_sided(s):
        return lambda rng: s * rng.choice([-1, 1], s.shape) * rng.gamma(2.0, size=s.shape)

    def run():
        step = lambda: pm.Metropolis(proposal_dist=two_sided)  # noqa: E731
        return harness.assert_samples(harness.bounded, step, draws=2500, min_ess=200)["p"]

    assert_array_equal(run(), run())


def test_acceptance_is_the_known_rate_and_tuning_ends_with_warm_up():
    with pm.Model():
        pm.Normal("x", 0, 1)
        fixed = pm.sample(20_000, pm.Metropolis(S=3, scaling=2, tune=False), random_seed=1, **QUIET)
        tuned = pm.sample(5000, pm.Metropolis(scaling=1e-6), random_seed=1, **QUIET)
    assert_allclose(fixed["accepted"].mean(), 2 / np.pi * np.arctan(2 / 6), atol=0.01)
    assert_allclose(tuned["accepted"].mean(), 0.44, atol=0.06)
    assert np.ptp(tuned.stat_array("scaling"), axis=1).max() == 0


def test_blocked_moves_all_elements_or_none():
    with pm.Model():
        pm.Normal("x", 0, 1, shape=5)
        trace = pm.sample(10_000, pm.Metropolis(blocked=True), random_seed=1, **QUIET)
    moved = np.diff(trace.array("x"), axis=1) != 0
    assert_array_equal(moved.any(axis=2), moved.all(axis=2))
    harness.assert_moments_within_mcse(trace.array("x")[..., 3], stats.norm())


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ({"S": [1, 2, 3]}, "S has shape"),
        ({"S": [[1, 2], [2, 1]]}, "positive definite"),
        ({"scaling": 0}, "scaling must be positive"),
        ({"tune_interval": 0}, "tune_interval"),
        ({"proposal_dist": pm.NormalProposal(1)}, "proposal_dist"),
    ],
)
def test_bad_settings_are_refused(arguments, mention):
    with pm.Model():
        pm.Normal("x", 0, 1, shape=2)
        with pytest.raises((ValueError, TypeError), match=mention):
            pm.Metropolis(**arguments)

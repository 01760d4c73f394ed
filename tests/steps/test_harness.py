"""The harness must fail on planted faults."""

import numpy as np
import pytest
from scipy import stats

import ppl as pm
from tests.steps import harness


class WithoutJacobian(pm.Metropolis):
    def prepare(self, joint, backend):
        _, fields = super().prepare(joint, backend)
        return joint.density(self.vars, gradient=False, jacobian=False), fields


def test_a_dropped_jacobian_is_caught():
    def target():
        pm.Gamma("rate", alpha=5, beta=1)
        return [("rate", harness.same, stats.gamma(5))]

    harness.assert_samples(target, pm.Metropolis)
    with pytest.raises(AssertionError, match="MCSE from"):
        harness.assert_samples(target, WithoutJacobian)


def test_calibration_catches_a_dropped_jacobian():
    assert harness.calibration_pvalue(WithoutJacobian) < 1e-3


def test_a_chain_that_barely_moves_is_caught():
    walk = np.random.default_rng(0).normal(size=(4, 1000)).cumsum(axis=1) / 20
    with pytest.raises(AssertionError, match="ESS"):
        harness.assert_moments_within_mcse(walk, stats.norm())

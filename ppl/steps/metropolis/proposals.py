"""Symmetric jumps for `Metropolis(proposal_dist=...)`.

The kernel draws these itself. Calling one, as a subclass may, gives the same jump from NumPy.
"""

from __future__ import annotations

from typing import Any

import numpy as np


class Proposal:
    """The base of proposals: built from `S`, and called for one jump of all the elements."""

    def __init__(self, s: Any) -> None:
        self.s = np.asarray(s, float)


class NormalProposal(Proposal):
    """Normal jumps with standard deviations `s`.

    >>> pm.Metropolis(proposal_dist=pm.NormalProposal)
    """

    def __call__(self, rng: Any = None) -> np.ndarray:
        return np.random.default_rng(rng).normal(scale=self.s)


class UniformProposal(Proposal):
    """Jumps uniform on (-s, s).

    >>> pm.Metropolis(proposal_dist=pm.UniformProposal)
    """

    def __call__(self, rng: Any = None) -> np.ndarray:
        return np.random.default_rng(rng).uniform(-self.s, self.s)


class CauchyProposal(Proposal):
    """Cauchy jumps with scales `s`.

    >>> pm.Metropolis(proposal_dist=pm.CauchyProposal)
    """

    def __call__(self, rng: Any = None) -> np.ndarray:
        return self.s * np.random.default_rng(rng).standard_cauchy(self.s.shape)


class LaplaceProposal(Proposal):
    """Laplace jumps with scales `s`.

    >>> pm.Metropolis(proposal_dist=pm.LaplaceProposal)
    """

    def __call__(self, rng: Any = None) -> np.ndarray:
        return np.random.default_rng(rng).laplace(scale=self.s)


class PoissonProposal(Proposal):
    """Jumps of `Poisson(s) - s`, with a random sign that makes them symmetric.

    >>> pm.Metropolis(proposal_dist=pm.PoissonProposal)
    """

    def __call__(self, rng: Any = None) -> np.ndarray:
        rng = np.random.default_rng(rng)
        return (rng.poisson(self.s) - self.s) * rng.choice([-1, 1], self.s.shape)


class MultivariateNormalProposal(Proposal):
    """Normal jumps with covariance matrix `s`.

    >>> pm.Metropolis(S=np.eye(2), proposal_dist=pm.MultivariateNormalProposal)
    """

    def __call__(self, rng: Any = None) -> np.ndarray:
        return np.linalg.cholesky(self.s) @ np.random.default_rng(rng).normal(size=len(self.s))

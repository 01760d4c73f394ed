"""Differential-evolution Metropolis, which learns its proposal from the chain's own past."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppl.common.arguments import between, whole_number
from ppl.model import Density, Model
from ppl.steps.arguments import positive_vector
from ppl.steps.chain import Chain
from ppl.steps.gibbs.finite import BLOCKED_KERNELS
from ppl.steps.metropolis import proposals
from ppl.steps.metropolis import state as kinds
from ppl.steps.metropolis.random_walk import NATIVE_PROPOSALS
from ppl.steps.metropolis.state import DIFFERENTIAL
from ppl.steps.protocol import StepMethod, Transition

_HISTORY_DRAWS = 4096
_HISTORY_VALUES = 2**22  # a large model keeps fewer draws


class DEMetropolisZ(StepMethod):
    """DE-MCz: a jump is `lamb` times the difference of two earlier draws, plus a little noise.

    It follows correlations without a gradient. Variables must be continuous.

    Parameters
    ----------
    vars : the variables to sample; by default all continuous ones.
    S, proposal_dist, scaling : the noise is `scaling` times a draw from `proposal_dist(S)`,
        which is one of the built-in univariate proposals, uniform by default.
    lamb : the factor of the difference; by default `2.38 / sqrt(2 * d)`, for `d` elements.
    tune : what warm-up adapts: "lambda", "scaling" or None. Unless it is None, the first half
        of warm-up also walks in each element, to give the history every element's scale.
    tune_interval : the draws between two adaptations.
    tune_drop_fraction : the share of the warm-up's history that is forgotten when it ends.

    >>> trace = pm.sample(20_000, tune=5000, step=pm.DEMetropolisZ())
    """

    continuous_only = True
    walks = True
    libraries = (BLOCKED_KERNELS,)
    stats = {"accept": float, "accepted": bool, "tune": bool, "scaling": float, "lambda": float}

    def __init__(
        self,
        vars: Any = None,
        S: Any = None,
        proposal_dist: Any = None,
        lamb: float | None = None,
        scaling: float = 0.001,
        tune: str | None = "lambda",
        tune_interval: int = 100,
        tune_drop_fraction: float = 0.9,
        model: Model | None = None,
    ) -> None:
        super().__init__(vars, model)
        self.proposal_dist = proposal_dist or proposals.UniformProposal
        if NATIVE_PROPOSALS.get(self.proposal_dist, kinds.CORRELATED) == kinds.CORRELATED:
            raise ValueError(
                "proposal_dist must be a built-in univariate class such as pm.NormalProposal, "
                f"not {proposal_dist!r}"
            )
        if tune not in ("lambda", "scaling", None):
            raise ValueError(f"tune must be 'lambda', 'scaling' or None, not {tune!r}")
        if not 0 <= tune_drop_fraction <= 1:
            raise ValueError(f"tune_drop_fraction must be from 0 to 1, not {tune_drop_fraction!r}")
        self.S = 1.0 if S is None else S
        self.lamb = None if lamb is None else between("lamb", lamb)
        self.scaling = between("scaling", scaling)
        self.tune = tune
        self.tune_interval = whole_number("tune_interval", tune_interval, least=1)
        self.tune_drop_fraction = float(tune_drop_fraction)
        positive_vector("S", self.S, self.model.layout.indices(self.vars).size)

    def start(self, prepared: Density, chain: Chain) -> Transition:
        size = prepared.size
        capacity = max(min(_HISTORY_DRAWS, _HISTORY_VALUES // size), 16)
        return Transition(
            BLOCKED_KERNELS.address("differential"),
            DIFFERENTIAL,
            prepared,
            x=size,
            logp=2,
            scaling=self.scaling,
            tune_interval=self.tune_interval if self.tune else 0,
            kind=NATIVE_PROPOSALS[self.proposal_dist],
            spread=positive_vector("S", self.S, size),
            lamb=self.lamb or 2.38 / math.sqrt(2 * size),
            tunes_lamb=self.tune == "lambda",
            drop_fraction=self.tune_drop_fraction,
            history=capacity * size,
            capacity=capacity,
            stride=1,
            scouting=np.ones(size),
        )

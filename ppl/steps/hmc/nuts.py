"""The No-U-Turn sampler."""

from __future__ import annotations

import logging
from typing import Any

from ppl.common.arguments import whole_number
from ppl.native import Library
from ppl.steps.chain import Chain
from ppl.steps.climb import CLIMB
from ppl.steps.hmc import state as layout
from ppl.steps.hmc.hamiltonian import WARM_UP, HamiltonianStep, Prepared
from ppl.steps.protocol import Transition

log = logging.getLogger("ppl")

KERNELS = Library("ppl.steps.hmc.nuts_kernel")


class NUTS(HamiltonianStep):
    """The No-U-Turn sampler, for continuous variables. `sample` chooses it by default.

    Parameters
    ----------
    vars : the variables to sample; by default all continuous ones.
    max_treedepth : a draw takes at most `2**max_treedepth` leapfrog steps; the limit is 20.
    early_max_treedepth : the same for the first 200 draws of warm-up.
    target_accept : the mean acceptance that the step size is tuned to. Raise it, to 0.9 or
        0.99, against divergences.
    metric : what warm-up learns. "auto" is a scale for each element and those correlations
        that pay for their cost, "diag" the scales alone, and "full" all correlations.
    reparameterize : whether warm-up learns how far to centre hierarchical priors and random
        walks. `sample` turns it on for the NUTS step that it assigns.
    refine_steps : whether a leapfrog step that loses too much accuracy is retaken in up to eight
        parts, and trajectories may be lengthened along slow ridges. `sample` turns it on with
        `reparameterize`.
    scaling, is_cov : a fixed metric: a vector or matrix of precisions, or with `is_cov=True`
        of covariances, on the unconstrained scale and in model order. A point, such as
        `find_MAP()`, gives only the first scales, from the curvature there.
    step_scale : the first step size is this over the fourth root of the number of elements.
    adapt_step_size : if False, that step size is kept.
    Emax : the error in energy beyond which a trajectory has diverged.
    gamma, k, t0 : constants of the step size's dual averaging.

    >>> trace = pm.sample(step=pm.NUTS(target_accept=0.95))
    """

    libraries = (CLIMB, WARM_UP, KERNELS)
    stats = layout.NUTS_STATS
    has_many_rows = False  # set by `sample`, if split HMC was tried in its place

    def __init__(
        self,
        vars: Any = None,
        max_treedepth: int = 10,
        early_max_treedepth: int = 8,
        *,
        refine_steps: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(vars, **settings)
        self.refine_steps = bool(refine_steps)
        self.max_treedepth = whole_number("max_treedepth", max_treedepth, least=1)
        self.early_max_treedepth = whole_number("early_max_treedepth", early_max_treedepth, least=1)
        if self.max_treedepth > layout.MAX_TREEDEPTH:
            log.warning("max_treedepth is lowered to its limit, %d.", layout.MAX_TREEDEPTH)
            self.max_treedepth = layout.MAX_TREEDEPTH

    def start(self, prepared: Prepared, chain: Chain) -> Transition:
        depth = self.max_treedepth
        return prepared.transition(
            KERNELS.address("step"),
            layout.NUTS,
            max_treedepth=depth,
            early_max_treedepth=min(self.early_max_treedepth, depth),
            refine_steps=self.refine_steps,
            spare=3 * depth + 4,
            subtrees=4 * (depth + 1),
            weights=depth + 1,
            points=self.room_for(3 * depth + 5, prepared.density.size),
        )

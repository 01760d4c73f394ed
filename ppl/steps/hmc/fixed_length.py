"""Hamiltonian Monte Carlo with a set path length."""

from __future__ import annotations

from typing import Any

from ppl.common.arguments import between, whole_number
from ppl.native import Library
from ppl.steps.chain import Chain
from ppl.steps.climb import CLIMB
from ppl.steps.hmc.hamiltonian import WARM_UP, HamiltonianStep, Prepared
from ppl.steps.hmc.state import HMC, HMC_STATS
from ppl.steps.protocol import Transition

KERNELS = Library("ppl.steps.hmc.fixed_length_kernel")


class HamiltonianMC(HamiltonianStep):
    """Hamiltonian Monte Carlo, for continuous variables.

    Parameters
    ----------
    vars : the variables to sample; by default all continuous ones.
    path_length : each trajectory runs for between 0.5 and 1.5 times this. It is measured under
        the metric, so after warm-up its unit is about one posterior standard deviation.
    max_steps : the most leapfrog steps in a trajectory.
    target_accept : the mean acceptance that the step size is tuned to.
    settings : the arguments of `NUTS` for the metric and the step size, such as `scaling`,
        `step_scale` and `adapt_step_size`.

    >>> trace = pm.sample(step=pm.HamiltonianMC(path_length=2.0, step_scale=0.25))
    """

    libraries = (CLIMB, WARM_UP, KERNELS)
    stats = HMC_STATS

    def __init__(
        self,
        vars: Any = None,
        path_length: float = 2.0,
        max_steps: int = 1024,
        *,
        target_accept: float = 0.65,
        **settings: Any,
    ) -> None:
        super().__init__(vars, target_accept=target_accept, **settings)
        self.path_length = between("path_length", path_length)
        self.max_steps = whole_number("max_steps", max_steps, least=1)

    def start(self, prepared: Prepared, chain: Chain) -> Transition:
        return prepared.transition(
            KERNELS.address("step"),
            HMC,
            path_length=self.path_length,
            max_steps=self.max_steps,
            points=self.room_for(2, prepared.density.size),
        )

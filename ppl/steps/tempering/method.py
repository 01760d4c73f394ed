"""Parallel tempering as a step method."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.model import Density, Joint, Model
from ppl.native import Library
from ppl.steps.chain import Chain
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.modes.screen import moving_nodes
from ppl.steps.modes.starts import at_landmarks, from_prior
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.tempering.state import TEMPERING

KERNELS = Library("ppl.steps.tempering.kernel")

MOST_TEMPERATURES = 1000
_PRIOR_DRAWS = 256


class ParallelTempering(StepMethod):
    """Non-reversible parallel tempering, for continuous variables with several modes.

    Each chain keeps a ladder of replicas between a Gaussian as wide as the prior, which is drawn
    afresh, and the posterior. They make Hamiltonian moves and swap places; warm-up spaces them.

    Parameters
    ----------
    vars : the variables to sample; by default all continuous ones. Their density must not depend
        on other free variables.
    temperatures : the rungs of the ladder; by default 12 to 64, by the number of elements. Raise
        it if the statistic `swap_rate` is under 0.5, or `round_trips` is nearly always 0.
    max_steps : the most leapfrog steps in a move. A draw makes two moves on each rung.

    >>> trace = pm.sample(step=pm.ParallelTempering())
    """

    needs_gradient = True
    libraries = (KERNELS,)
    stats = {"accept": float, "swap_rate": float, "round_trips": int}

    def __init__(
        self,
        vars: Any = None,
        temperatures: int | None = None,
        max_steps: int = 8,
        model: Model | None = None,
    ) -> None:
        super().__init__(vars, model)
        if temperatures is None:
            size = len(self.model.layout.indices(self.vars))
            temperatures = int(np.clip(8 * size**0.5, 12, 64))
        self.temperatures = whole_number("temperatures", temperatures, least=2)
        if self.temperatures > MOST_TEMPERATURES:
            raise ValueError(f"temperatures is {temperatures}; the limit is {MOST_TEMPERATURES:,}")
        self.max_steps = whole_number("max_steps", max_steps, least=1)
        self._beside: tuple[NUTS, np.ndarray, np.ndarray] | None = None
        self._is_apart = False

    @classmethod
    def beside(
        cls, nuts: NUTS, centre: np.ndarray, spread: np.ndarray, is_rewritten: bool
    ) -> ParallelTempering:
        """On the density of `nuts`, from a Gaussian with this centre and standard deviations.

        The ladder must not take back a draw that a later step relabels or puts on another scale.
        """
        method = cls(nuts.vars, model=nuts.model)
        method._beside, method._is_apart = (nuts, centre, spread), is_rewritten
        return method

    def prepare(self, joint: Joint, backend: str) -> tuple[Density, np.ndarray, np.ndarray]:
        if self._beside is not None:
            nuts, centre, spread = self._beside
            return nuts.prepare(joint, backend).density, centre, spread
        nodes = moving_nodes([term.logp for term in joint.terms_of(self.vars)])
        own = {v.value_name for v in self.vars}
        for name, leaf in joint.values.items():
            # Another step would change it given the posterior's replica alone, not the others.
            if name not in own and leaf.size and leaf in set(nodes):
                raise ValueError(
                    f"{self!r} cannot be used, as its density depends on "
                    f"'{joint.layout[name].natural_name}', which it does not sample. Include that "
                    "variable or, if it is discrete, use pm.sample_smc or leave out step=."
                )
        density, rng = super().prepare(joint, backend), np.random.default_rng(0)
        drawn = from_prior(joint, rng, _PRIOR_DRAWS)
        marks = at_landmarks(joint, nodes, drawn, rng)
        ends = np.vstack([np.quantile(drawn, [0.05, 0.95], axis=0), marks])[:, density.indices]
        low, high = ends.min(axis=0), ends.max(axis=0)
        return density, (low + high) / 2, np.where(high > low, (high - low) / 3, 1.0)

    def start(self, prepared: tuple[Density, np.ndarray, np.ndarray], chain: Chain) -> Transition:
        (density, centre, spread), rungs = prepared, self.temperatures
        return Transition(
            KERNELS.address("step"),
            TEMPERING,
            density,
            n_rungs=rungs,
            n_leapfrogs=self.max_steps,
            is_apart=self._is_apart,
            centre=centre,
            spread=spread,
            betas=np.linspace(0, 1, rungs) ** 4,
            replicas=(rungs + 1) * (2 * density.size + 2),
            momentum=density.size,
            log_scales=rungs * density.size,
            scale=density.size,
            log_steps=rungs,
            rejections=rungs,
            new_betas=rungs,
        )

"""Self-tuning random-walk Metropolis."""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.model import Density, Joint, Model
from ppl.native import Library
from ppl.steps.arguments import cholesky_factor, positive_vector
from ppl.steps.chain import Chain
from ppl.steps.metropolis import proposals
from ppl.steps.metropolis import state as kinds
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.sweep import blocks as sweep
from ppl.steps.sweep.state import WALK

log = logging.getLogger("ppl")

KERNELS = Library("ppl.steps.metropolis.random_walk_kernel")

NATIVE_PROPOSALS: dict[Any, int] = {
    proposals.NormalProposal: kinds.NORMAL,
    proposals.UniformProposal: kinds.UNIFORM,
    proposals.CauchyProposal: kinds.CAUCHY,
    proposals.LaplaceProposal: kinds.LAPLACE,
    proposals.PoissonProposal: kinds.POISSON,
    proposals.MultivariateNormalProposal: kinds.CORRELATED,
}


class Metropolis(StepMethod):
    """Random-walk Metropolis, for continuous and discrete variables.

    A jump is `scaling` times a draw from `proposal_dist(S)`, on the unconstrained scale, and is
    rounded for discrete variables. Elements move one at a time, each with its own tuned scaling.

    Parameters
    ----------
    vars : the variables to sample; by default all free ones.
    S : the proposal's scale for each element, in model order, or a covariance matrix.
    proposal_dist : a proposal class, or any callable that takes `S` and returns a function for
        symmetric jumps. That function is given the chain's generator if it has an `rng` argument.
    scaling : the initial factor, one for all elements or one for each.
    tune, tune_interval : whether to adapt `scaling` in warm-up, and after how many draws.
    blocked : move all elements at once, as a matrix `S` or a user's proposal always does.

    >>> trace = pm.sample(10_000, step=pm.Metropolis())
    """

    walks = True
    libraries = (KERNELS,)

    def __init__(
        self,
        vars: Any = None,
        S: Any = None,
        proposal_dist: Callable[[np.ndarray], Callable[..., Any]] | None = None,
        scaling: Any = 1.0,
        tune: bool = True,
        tune_interval: int = 100,
        model: Model | None = None,
        *,
        blocked: bool = False,
    ) -> None:
        super().__init__(vars, model)
        is_matrix = np.ndim(S) == 2
        if proposal_dist is None:
            proposal_dist = (
                proposals.MultivariateNormalProposal if is_matrix else proposals.NormalProposal
            )
        if not callable(proposal_dist) or isinstance(proposal_dist, proposals.Proposal):
            raise TypeError(
                f"proposal_dist must be a class such as pm.NormalProposal, not {proposal_dist!r}"
            )
        self.S = 1.0 if S is None else S
        self.proposal_dist = proposal_dist
        self.scaling = scaling
        self.tune = bool(tune)
        self.tune_interval = whole_number("tune_interval", tune_interval, least=1)
        self._kind = NATIVE_PROPOSALS.get(proposal_dist, kinds.CALLBACK)
        self.blocked = blocked or self._kind in (kinds.CORRELATED, kinds.CALLBACK)
        n_blocks = self._fields(self.model.joint())["n_blocks"]
        # Over several blocks, `accepted` is the share of them.
        accepted = bool if n_blocks == 1 else float
        self.stats = {"accept": float, "accepted": accepted, "tune": bool, "scaling": float}

    def prepare(self, joint: Joint, backend: str) -> tuple[Any, dict[str, Any]]:
        if self._kind == kinds.CALLBACK:
            log.info("%r calls its proposal_dist in Python for every draw, which is slower.", self)
        fields = self._fields(joint)
        longest = max(joint.layout[variable].size for variable in self.vars)
        if fields["n_blocks"] == fields["x"] and longest >= sweep.SHORTEST_SEPARATED:
            return sweep.blocks_of(self, joint, backend, self.vars), fields
        return super().prepare(joint, backend), fields

    def start(self, prepared: tuple[Any, dict[str, Any]], chain: Chain) -> Transition:
        density, fields = prepared
        if not isinstance(density, Density):
            return self._start_sweep(density, fields, chain.joint)
        transition = Transition(KERNELS.address("step"), kinds.METROPOLIS, density, **fields)
        if self._kind == kinds.CALLBACK:
            propose = self.proposal_dist(fields["spread"].copy())
            if "rng" in inspect.signature(propose).parameters:
                propose = functools.partial(propose, rng=chain.generator)
            fill = functools.partial(_fill_jump, transition.state["jump"], propose)
            transition.state["propose"] = transition.callback(fill)
        return transition

    def _start_sweep(
        self, blocks: list[sweep.Block], fields: dict[str, Any], joint: Joint
    ) -> Transition:
        """The same walk, in which an element of a long variable costs only its own terms."""
        of_elements = {
            name: sweep.by_state(joint, self.vars, fields[name])
            for name in ("discrete", "spread", "scaling")
        }
        parts = [
            block.transition(
                "walk",
                WALK,
                **{name: values[block.density.indices] for name, values in of_elements.items()},
                kind=self._kind,
                acceptance=block.density.size,
                tune_interval=fields["tune_interval"],
                share=1 / fields["x"],
            )
            for block in blocks
        ]
        return sweep.InSequence(parts, len(self.stats))

    def _fields(self, joint: Joint) -> dict[str, Any]:
        discrete: list[bool] = []
        edges = [0]
        for variable in self.vars:
            count = joint.layout[variable].size
            discrete += [variable.is_discrete] * count
            # One count of a multinomial cannot change alone.
            if variable.is_discrete and variable.distribution.support.event_ndim:
                edges.append(len(discrete))
            else:
                edges += range(edges[-1] + 1, len(discrete) + 1)
        size = len(discrete)
        if self.blocked:
            edges = [0, size]

        if self._kind == kinds.CORRELATED:
            spread = cholesky_factor("S", self.S, size)
        elif self._kind == kinds.CALLBACK and np.ndim(self.S):
            spread = np.asarray(self.S, float)
        else:
            spread = positive_vector("S", self.S, size)
        return {
            "x": size,
            "logp": 2,
            "jump": size,
            "discrete": np.array(discrete),
            "kind": self._kind,
            "spread": spread,
            "n_blocks": len(edges) - 1,
            "edges": np.array(edges),
            "scaling": positive_vector("scaling", self.scaling, size),
            "acceptance": len(edges) - 1,
            "tune_interval": self.tune_interval if self.tune else 0,
        }


def _fill_jump(jump: np.ndarray, propose: Callable[[], Any]) -> None:
    drawn = np.ravel(propose())
    if drawn.size != jump.size:
        raise ValueError(f"proposal_dist gave {drawn.size} values for {jump.size} elements")
    jump[:] = drawn

"""What NUTS and HamiltonianMC share: the metric, the step size and their warm-up."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.common.arguments import between
from ppl.compiler import compile_density
from ppl.graph import Expr
from ppl.model import Density, Joint, Model
from ppl.native import Library
from ppl.native.struct import padded
from ppl.steps.arguments import cholesky_factor, positive_vector
from ppl.steps.centring.tables import Centring
from ppl.steps.climb import CLIMB, climb_work
from ppl.steps.hmc import state as layout
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.state import MOST_GRADIENTS
from ppl.structure.hierarchy import Centre
from ppl.structure.recipe import Recipe
from ppl.structure.repair import Target

WARM_UP = Library("ppl.steps.hmc.warm_up")

METRICS = {"auto": layout.AUTOMATIC, "diag": layout.DIAGONAL, "full": layout.FULL}
MAX_RANK = 128  # directions beyond the diagonal that warm-up looks for
MAX_FULL_SIZE = 1000
HISTORY_DRAWS = 256  # that the directions are fitted to...
HISTORY_VALUES = 2**19  # ...but fewer for a large model
# The factor by which a direction's variance must be off for it to be kept. In a large model many
# are off by a little, and together they would cost each leapfrog step more than they save.
CUTOFF, LARGE_CUTOFF, LARGE = 2.0, 3.0, 100

_marginals: weakref.WeakKeyDictionary[Target, dict[tuple[str, ...], Density]]
_marginals = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Prepared:
    """What the chains of a run share."""

    density: Density
    shared: dict[str, Any]
    centring: Centring | None = None

    def transition(self, kernel: int, layout: Mapping[str, str], **own: Any) -> Transition:
        """The step in a new chain. Its `own` fields include `points`: see `room_for`."""
        fields = self.shared | own | {"climb_work": climb_work(self.density.size)}
        if self.centring is None:
            return Transition(kernel, layout, self.density, **fields)
        transition = Transition(kernel, layout, self.density, **fields, **self.centring.fields())
        self.centring.attach(transition)
        return transition


class HamiltonianStep(StepMethod):
    """The base of steps that use `integrator.py`. `NUTS` explains the arguments."""

    needs_gradient = True
    recipe: Recipe | None = None  # of the repairs, in a step that `sample` assigns

    def __init__(
        self,
        vars: Any = None,
        *,
        target_accept: float = 0.8,
        scaling: Any = None,
        is_cov: bool = False,
        metric: str = "auto",
        reparameterize: bool = False,
        step_scale: float = 0.25,
        adapt_step_size: bool = True,
        Emax: float = 1000.0,
        gamma: float = 0.05,
        k: float = 0.75,
        t0: float = 10.0,
        model: Model | None = None,
    ) -> None:
        super().__init__(vars, model)
        if metric not in METRICS:
            raise ValueError(f"metric must be one of {', '.join(METRICS)}, not {metric!r}")
        self.target_accept = between("target_accept", target_accept, high=1.0)
        self.scaling = scaling
        self.is_cov = bool(is_cov)
        self.metric = metric
        self.reparameterize = bool(reparameterize)
        self.step_scale = between("step_scale", step_scale)
        self.adapt_step_size = bool(adapt_step_size)
        self.Emax = between("Emax", Emax)
        self.gamma = between("gamma", gamma)
        self.k = between("k", k)
        self.t0 = between("t0", t0, low=-1.0)
        if self._is_fixed():
            if metric != "auto":
                raise ValueError("scaling fixes the metric: give scaling or metric, not both")
            if reparameterize:
                raise ValueError("scaling fixes the metric, so reparameterize cannot be used")
            self._fixed_metric(len(self.model.layout.indices(self.vars)))

    def target(self, joint: Joint) -> Target:
        """What is left of the model for this step, after the repairs."""
        switches = frozenset([Centre.switch] if self.reparameterize else [])
        own = Recipe(frozenset(v.value_name for v in self.vars), switches)
        return (self.recipe or own).target(joint)

    def density(self, joint: Joint, backend: str) -> Density:
        """That of the target. It is compiled once."""
        target = self.target(joint)
        if not target.draws:
            return super().prepare(joint, backend)
        made, key = _marginals.setdefault(target, {}), (backend, *(v.name for v in self.vars))
        if key not in made:
            inputs = [joint.values[v.value_name] for v in self.vars]
            given = list(joint.values.values())
            function = compile_density(target.logp(inputs), inputs, given, backend=backend)
            made[key] = Density(function, joint.layout.indices(self.vars), joint.layout.size, True)
        return made[key]

    def prepare(self, joint: Joint, backend: str) -> Prepared:
        target, inputs = self.target(joint), [joint.values[v.value_name] for v in self.vars]

        def logp(joint: Joint) -> Expr:
            """Centring asks for it in another joint too, whose scales have floors."""
            return self.target(joint).logp(inputs) if target.draws else joint.logp(self.vars)

        density = self.density(joint, backend)
        size, width = density.size, padded(density.size)
        fields = {
            "width": width,
            "temporary": 2 * width,
            "max_energy_error": self.Emax,
            "step_size": self.step_scale / size**0.25,
            "warm_up": WARM_UP.address("warm_up"),
            "climb": CLIMB.address("climb"),
            "climb_through": WARM_UP.address("evaluate_for_climb"),
            "climb_limit": MOST_GRADIENTS,
            "adapt_step_size": self.adapt_step_size,
            "target_accept": self.target_accept,
            "gamma": self.gamma,
            "kappa": self.k,
            "t0": self.t0,
            "begun": -1,
        }
        if self._is_fixed():
            return Prepared(density, fields | self._fixed_metric(size))
        scale = np.ones(width)
        if self.scaling is not None:
            scale[:size] = _scale_at(density, joint.state(self.scaling, joint.start_state()))
        priors = target.centred
        centring = Centring(joint, self.vars, priors, backend, logp) if priors else None
        return Prepared(density, fields | self._learnt_metric(size) | {"scale": scale}, centring)

    @staticmethod
    def room_for(points: int, size: int) -> int:
        """The length of the field `points`; warm-up needs two."""
        return points * (layout.HEADER + layout.VECTORS * padded(size))

    def _is_fixed(self) -> bool:
        return self.scaling is not None and not isinstance(self.scaling, Mapping)

    def _learnt_metric(self, size: int) -> dict[str, Any]:
        width, learn = padded(size), METRICS[self.metric]
        capacity = min(HISTORY_DRAWS, HISTORY_VALUES // width)
        max_rank = min(size, MAX_RANK, capacity // 2)
        if learn == layout.FULL:
            if size > MAX_FULL_SIZE:
                raise ValueError(
                    f"a full metric is limited to {MAX_FULL_SIZE} elements, and {self!r} has "
                    f"{size}; the default metric learns the directions that matter"
                )
            capacity, max_rank = max(HISTORY_DRAWS, 2 * size), size
        elif learn == layout.DIAGONAL or size == 1 or capacity < 8:
            learn, capacity, max_rank = layout.DIAGONAL, 0, 0
        return {
            "learn": learn,
            "cutoff": 1.0 if learn == layout.FULL else LARGE_CUTOFF if size > LARGE else CUTOFF,
            "counts": 2,
            "moments": 8 * width,
            "history": capacity * 2 * width,
            "capacity": capacity,
            "max_rank": max_rank,
            "directions": max_rank * width,
            "stretch": max_rank,
            "matrix": size * width if 2 * max_rank >= size else 0,
            "scratch": max_rank * width + layout.SQUARES * padded(max_rank) ** 2,
        }

    def _fixed_metric(self, size: int) -> dict[str, Any]:
        width, power = padded(size), 0.5 if self.is_cov else -0.5
        scale = np.ones(width)
        if np.ndim(self.scaling) < 2:
            scale[:size] = positive_vector("scaling", self.scaling, size) ** power
            return {"learn": layout.FIXED, "scale": scale}
        factor = cholesky_factor("scaling", self.scaling, size)
        norms = np.linalg.norm(factor, axis=1)
        vectors, roots, _ = np.linalg.svd(factor / norms[:, None])
        scale[:size] = norms ** (2 * power)
        return {
            "learn": layout.FIXED,
            "scale": scale,
            "rank": size,
            "directions": np.pad(vectors.T, ((0, 0), (0, width - size))),
            "stretch": roots ** (2 * power) - 1,
            "matrix": size * width,
        }


def _scale_at(density: Density, state: np.ndarray) -> np.ndarray:
    """Each element's conditional standard deviation, from the curvature; 1 if that fails."""
    gradient = density.value_and_gradient(state)[1]
    scale = np.ones(density.size)
    for i, index in enumerate(density.indices):
        moved = state.copy()
        moved[index] += (step := 1e-6 * (1 + abs(state[index])))
        curvature = (gradient[i] - density.value_and_gradient(moved)[1][i]) / step
        if 0 < curvature < np.inf:
            scale[i] = curvature**-0.5
    return scale


def with_target_accept(steps: list[StepMethod], target_accept: float) -> list[StepMethod]:
    """Copies of the steps, so that the user's stay as they are."""
    copies = [copy.copy(step) for step in steps]
    for step in copies:
        if hasattr(step, "target_accept"):
            step.target_accept = target_accept
    return copies

"""The step for a latent Gaussian block with few hyperparameters. It needs no gradient in them."""

from __future__ import annotations

import dataclasses
import weakref
from typing import Any

import numpy as np

from ppl.compiler.stages import compile_in_stages
from ppl.graph import Placeholder, as_expr, gradient, ops
from ppl.model import Density, Joint, Model
from ppl.native import Library
from ppl.native.struct import Borrowed
from ppl.steps.chain import Chain
from ppl.steps.latent.approximation import Laplace, Part
from ppl.steps.latent.state import ALTERNATING, STATS
from ppl.steps.protocol import StepMethod, Transition
from ppl.steps.student_mixture import StudentMixture
from ppl.structure.latent.conditional import Conditional, LatentModel, latent_model
from ppl.structure.recipe import Recipe

KERNELS = Library("ppl.steps.latent.kernels")

LEARNING_DRAWS = 150  # of warm-up; the plan's trial run has done the rest
START_DROP = 10.0  # of the log-density, for each hyperparameter


@dataclasses.dataclass(frozen=True, eq=False)
class Tuning:
    """What a trial run has learnt."""

    mixture: StudentMixture
    proposals: int = 1
    walk_scale: float = 0.5
    step_size: float = 1.0
    masses: Any = ()  # of the modes


class Stages:
    """The compiled functions of a block's change of variables."""

    def __init__(self, joint: Joint, model: LatentModel, sites: np.ndarray) -> None:
        self.block, self.is_exact = block, is_exact = model.block, model.is_exact
        conditional, u = Conditional(model, sites), Placeholder("u", (block.size,))
        if is_exact:
            first, second = conditional.laplace(), [as_expr(0.0), ops.zeros(u.shape)]
        else:
            (logp,) = model.at(conditional.z(u), [model.logp])
            first, second = conditional.log_jacobian, [logp, *gradient(logp, [u])]
        late: list[Any] = [([u], [*second, model.latents_at(conditional.z(u))])]
        late += [(block.latents, [conditional.u()])] if block.size else []
        early = [first, conditional.log_jacobian]
        self.functions = compile_in_stages(block.hyperparameters, early, late)
        places = [joint.layout.indices(x) for x in (block.hyperparameters, block.latents)]
        self.density = Density(self.functions[0], np.concatenate(places), joint.layout.size, False)

    def at(self, t: np.ndarray, u: Any = 0.0) -> tuple[float, np.ndarray]:
        """The log-density and the latents."""
        cache, size = self.functions[0](t), self.block.size
        results = self.functions[1](np.append(np.broadcast_to(u, size), cache))
        return cache[0] + results[0], results[1 + size :]

    def move_start(self, position: np.ndarray, mode: np.ndarray) -> None:
        """Put the latents at their mean, and the hyperparameters where the sites still fit."""
        t = position[self.density.indices[: mode.size]]
        least = self.at(mode)[0] - START_DROP * mode.size
        for share in [*0.5 ** np.arange(60), 0.0]:
            logp, latents = self.at(moved := mode + share * (t - mode))
            if logp >= least:
                break
        position[self.density.indices] = np.append(moved, latents)


_stages: weakref.WeakKeyDictionary[Laplace, Stages] = weakref.WeakKeyDictionary()


def stages_of(joint: Joint, recipe: Recipe, laplace: Laplace) -> Stages:
    model = latent_model(recipe.target(joint))
    if laplace not in _stages or _stages[laplace].block is not model.block:
        _stages[laplace] = Stages(joint, model, laplace.sites)
    return _stages[laplace]


class LatentGaussian(StepMethod):
    """The hyperparameters by independence proposals, then the latent block."""

    libraries = (KERNELS,)
    stats = STATS
    target_accept = 0.85  # of the moves of `u`

    def __init__(self, model: Model, recipe: Recipe, laplace: Laplace, tuning: Tuning) -> None:
        super().__init__(sorted(recipe.target(model.joint()).moved), model)
        self._recipe, self._laplace, self._tuning = recipe, laplace, tuning

    def __repr__(self) -> str:
        block = self._recipe.target(self.model.joint()).block
        if block is not None and block.size:
            return super().__repr__()
        return f"Metropolis-Hastings: [{', '.join(v.name for v in self.vars)}]"

    @property
    def hyperparameter_modes(self) -> list[Part]:
        """With their masses as the trial run weighed them."""
        weighed = zip(self._laplace.modes, self._tuning.masses, strict=True)
        return [mode._replace(mass=float(mass)) for mode, mass in weighed]

    @property
    def hyperparameter_names(self) -> list[str]:
        block = self._recipe.target(self.model.joint()).block
        return [leaf.name for leaf in block.hyperparameters] if block else []

    def prepare(self, joint: Joint, backend: str) -> Stages:
        return stages_of(joint, self._recipe, self._laplace)

    def start(self, prepared: Stages, chain: Chain) -> Transition:
        functions, tuning = prepared.functions, self._tuning
        d, n, n_cache = self._laplace.mode.size, prepared.block.size, functions[0].output_size
        if chain.tune:
            prepared.move_start(chain.position, self._laplace.mode)
        return Transition(
            KERNELS.address("step"),
            ALTERNATING,
            prepared.density,
            second=functions[1].address,
            second_data=functions[1].data_address,
            second_work=Borrowed(functions[1].new_workspace()),
            standardise=functions[-1].address,
            standardise_data=functions[-1].data_address,
            standardise_work=Borrowed(functions[-1].new_workspace()),
            n_proposed=d,
            n_latent=n,
            n_cache=n_cache,
            is_exact=prepared.is_exact,
            points=2 * (d + 3 * n + n_cache + 1),
            scratch=Borrowed(np.zeros(d + 4 * n + 1)),
            learn_until=min(chain.tune, LEARNING_DRAWS),
            components=Borrowed(tuning.mixture.table()),
            n_components=len(tuning.mixture.shares),
            proposals=tuning.proposals if d else 0,
            walk_scale=tuning.walk_scale,
            step_size=tuning.step_size,
            target_accept=self.target_accept,
        )

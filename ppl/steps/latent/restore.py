"""A latent Gaussian model as a target for NUTS, where the hyperparameters need a gradient."""

from __future__ import annotations

import dataclasses
import weakref

from ppl.graph import Placeholder, ops, substitute
from ppl.graph.loop import joined
from ppl.model import Density, Joint
from ppl.steps.chain import Chain
from ppl.steps.exact_draw import ExactDraw
from ppl.steps.latent.alternating import stages_of
from ppl.steps.latent.approximation import Laplace
from ppl.steps.protocol import Transition
from ppl.structure.hierarchy import scaled_priors
from ppl.structure.latent.conditional import Conditional, latent_model, split
from ppl.structure.recipe import Recipe
from ppl.structure.repair import Target

_targets: weakref.WeakKeyDictionary[Laplace, Target] = weakref.WeakKeyDictionary()


@dataclasses.dataclass(frozen=True, eq=False)
class StandardisedRecipe:
    """A recipe's target with its block integrated out, or else with `u` in the latents' places."""

    recipe: Recipe
    laplace: Laplace

    def target(self, joint: Joint) -> Target:
        target, made = self.recipe.target(joint), _targets.get(self.laplace)
        if made is not None and made.block is target.block:
            return made
        model = latent_model(target)
        conditional, latents = Conditional(model, self.laplace.sites), model.block.latents
        noise, moved = Placeholder("noise", (model.block.size * model.is_exact,)), target.moved
        if model.is_exact:
            u, logp = ops.ndtri(ops.maximum(noise, 2.0**-54)), conditional.laplace()
            moved -= {leaf.name for leaf in latents}
        else:
            u, logp = joined(latents), conditional.logp(joined(latents))
        draws = split(model.latents_at(conditional.z(u)), latents)
        draws |= zip(target.draws, substitute(target.draws.values(), draws), strict=True)
        barred = {name for name, leaf in joint.values.items() if leaf in draws}
        made = _targets[self.laplace] = dataclasses.replace(
            target,
            logps=[logp],
            moved=moved,
            draws=draws,
            noise=[noise, *target.noise],
            centred=scaled_priors(joint, moved - barred, barred),
        )
        return made


class RestoreLatents(ExactDraw):
    """Writes the user's variables. NUTS keeps its own `u`, as it does not read them back."""

    recipe: StandardisedRecipe

    def start(self, prepared: Density, chain: Chain) -> Transition:
        laplace = self.recipe.laplace
        stages = stages_of(chain.joint, self.recipe.recipe, laplace)
        stages.move_start(chain.position, laplace.mode)
        chain.position[stages.density.indices[laplace.mode.size :]] = 0.0
        return super().start(prepared, chain)

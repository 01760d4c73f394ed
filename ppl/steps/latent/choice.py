"""The steps for a latent Gaussian block, chosen by a trial run."""

from __future__ import annotations

import numpy as np
from scipy import special

from ppl.model import Model
from ppl.native.struct import Borrowed
from ppl.steps.chain import Chain, Plan
from ppl.steps.latent.alternating import LEARNING_DRAWS, LatentGaussian, Tuning
from ppl.steps.latent.approximation import Laplace
from ppl.steps.latent.laplace import fit_laplace
from ppl.steps.latent.proposal import Proposal
from ppl.steps.latent.restore import StandardisedRecipe
from ppl.steps.latent.state import STATS
from ppl.structure.latent.conditional import latent_model
from ppl.structure.latent.repair import MOST_PROPOSED
from ppl.structure.recipe import Recipe
from ppl.structure.repair import NoStructure

EVALUATIONS_ALTERNATING, EVALUATIONS_NUTS = 3, 15  # for an effective draw, in gradients
BATCH, REFITS = 50, (4, 8, 12, 18, 26, 36, 50, 70)  # after so many batches
BETWEEN = 5  # draws of the chain, from one batch to the next
# Effective draws for each weighted one.
LEAST_EFFICIENCY, GOOD_EFFICIENCY = 0.15, 0.7
PROPOSALS_WORTH, MOST_PROPOSALS = 1.2, 5  # in a draw: effective ones, and real ones


def fit_block(
    model: Model, recipe: Recipe, needs_nuts: bool
) -> LatentGaussian | StandardisedRecipe:
    """A step for the block and its hyperparameters, or else a recipe for NUTS.

    `NoStructure` gives the reason if plain NUTS would do better than either.
    """
    joint = model.joint()
    latent, start = latent_model(recipe.target(joint)), joint.start_state()
    block = latent.block
    if needs_nuts and not block.size:
        raise NoStructure("you gave a setting of NUTS")
    dearest = block.rival / EVALUATIONS_ALTERNATING
    laplace, price = fit_laplace(joint, latent, start, dearest, "find_modes" in recipe.switches)
    is_few = block.n_hyperparameters <= MOST_PROPOSED or not block.size
    if is_few and not needs_nuts and (tuning := _trial(model, recipe, laplace, start)):
        return LatentGaussian(model, recipe, laplace, tuning)
    if not block.size or (latent.is_exact and not block.n_hyperparameters):
        raise NoStructure(
            "you gave a setting of NUTS" if needs_nuts else "a trial run accepted too few proposals"
        )
    if price * EVALUATIONS_NUTS > block.rival:
        raise NoStructure(f"a gradient would cost {price:.0f} times as much")
    return StandardisedRecipe(recipe, laplace)


def _trial(model: Model, recipe: Recipe, laplace: Laplace, start: np.ndarray) -> Tuning | None:
    """Fit the proposal by adaptive importance sampling; None if it stays poor.

    One chain keeps `u` moving meanwhile. The streams are fixed, so the result follows the model.
    """
    joint, size, rng = model.joint(), laplace.mode.size, np.random.default_rng(0)
    proposal = Proposal(laplace)
    mixture = proposal.mixture()
    plan = Plan(joint, [LatentGaussian(model, recipe, laplace, Tuning(mixture))])
    (stages,), start = plan.prepared, start.copy()
    start[stages.density.indices[:size]] = laplace.mode
    chain = Chain(plan, start, np.random.SeedSequence(0), LEARNING_DRAWS)
    state, stats = chain.transitions[0].state, np.zeros((REFITS[-1], BETWEEN, len(STATS)))
    points, weights, efficiency, refitted = [], [], 1.0, 0
    for batch in range(1, 1 + REFITS[-1] * bool(size)):
        chain.advance(BETWEEN, np.empty((BETWEEN, start.size)), stats[batch - 1])
        u = state["points"].reshape(2, -1)[state["current"], size : size + stages.block.size]
        points.append(mixture.draw(rng, BATCH))
        gains = np.array([stages.at(t, u)[0] for t in points[-1]]) - mixture.logp(points[-1])
        weights.append(special.softmax(np.where(np.isfinite(gains), gains, -1e300)))
        if batch not in REFITS:
            continue
        efficiency, refitted = 1 / np.mean((BATCH * np.array(weights[refitted:])) ** 2), batch
        # A batch counts by its effective size, so that the poor early ones fade.
        pooled = np.concatenate([w / (w @ w) for w in weights]) + 1e-300
        proposal.refit(np.concatenate(points), pooled, rng)
        mixture = proposal.mixture()
        state["components"], state["n_components"] = Borrowed(mixture.table()), len(mixture.shares)
        if batch > REFITS[0] and efficiency > GOOD_EFFICIENCY - 0.005 * batch:
            break
    (late,) = plan.split_stats(stats[len(points) // 2 : len(points)])
    if efficiency < LEAST_EFFICIENCY or (late["diverging"] | late["reached_max_treedepth"]).any():
        return None
    proposals = int(np.clip(round(PROPOSALS_WORTH / efficiency), 1, MOST_PROPOSALS))
    return Tuning(mixture, proposals, state["walk_scale"], state["step_size"], proposal.masses)

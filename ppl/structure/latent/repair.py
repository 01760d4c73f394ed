"""Whether a model's latent Gaussian block is worth a factorisation."""

from __future__ import annotations

import dataclasses

from ppl.compiler.cost import solves_odes
from ppl.graph import Expr, calls_python, dependents, ops
from ppl.graph.ops.series import sum_series
from ppl.model import Joint
from ppl.structure.hierarchy import scaled_priors
from ppl.structure.latent.block import SHORTEST_VECTOR, Block, find_block
from ppl.structure.repair import Decision, Repair, Target, eliminated, listed, switchable
from ppl.structure.switches import few_summed_out

FEWEST_LATENTS = 8
MOST_PROPOSED, MOST_HYPERPARAMETERS = 10, 60  # without a gradient, and with one
MOST_BESIDE_SWITCHES = 16
FEWEST_IN_FUNNEL = 3
COSTLY_COUNTS = 16  # that are summed out
# The elements from which a block repays its set-up: where learnt centring serves all its parts,
# where it serves its only one, and where a matrix mixes them. Then the side of a costly matrix.
FEWEST_CENTRED, FEWEST_ALONE, FEWEST_IN_BASIS, COSTLY_SIDE = 50, 1000, 12, 64
# What an effective draw costs plain NUTS, in gradients, where centring serves and where not.
CENTRED_GRADIENTS, UNCENTRED_GRADIENTS = 100, 1000

_FACTORISATIONS = "cholesky", "solve", "log_abs_det", "eigh"


class LatentGaussianBlock(Repair):
    """Marks the block in the target. The planner then fits its steps, and tries them."""

    switch = "latent_gaussian"
    subject = "Gaussian variables that are correlated or share an unknown scale"

    def find(self, target: Target) -> Block | None:
        moved = [leaf for name, leaf in self.joint.values.items() if name in target.moved]
        size = sum(leaf.size for leaf in moved)
        if size > FEWEST_LATENTS:
            block = find_block(self.joint, target)
            if block.size >= FEWEST_LATENTS and block.structured:
                return block
        if 0 < size <= MOST_BESIDE_SWITCHES and _has_switch(target, moved):
            return Block([], moved, [], is_quadratic=True, cases=target.cases)
        if 0 < size <= MOST_PROPOSED and _has_costly_gradient(target, moved):
            return Block([], moved, [], is_quadratic=True)
        return None

    def plan(self, target: Target, found: Block) -> Target:
        self._block, self._reason = found, None
        priors = scaled_priors(self.joint, target.moved, ())
        parts = [x for x in found.structured if x.size >= SHORTEST_VECTOR] or found.structured
        # Centring works element by element, so it misses what a sum over elements ties together.
        reached = dependents(target.logps, parts)
        passed = {node.op for node in reached}
        is_centred = bool(parts) and {prior.leaf for prior in priors}.issuperset(parts)
        is_centred &= passed.isdisjoint([ops.cumsum, ops.scan])
        # So does a prior mean that mixes other parts, as those of correlated effects do.
        means = [prior.parameters[0] for prior in priors]
        is_centred &= all(node.op is not ops.matmul for node in dependents(means, parts))
        if len(target.moved) + len(target.draws) < sum(
            x.size > 0 for x in self.joint.values.values()
        ):
            self._reason = "other step methods move some of the variables"
        elif calls_python(target.logps):
            self._reason = "the model calls a Python function"
        elif found.n_hyperparameters > MOST_HYPERPARAMETERS:
            self._reason = f"it would leave {found.n_hyperparameters:,} other parameters"
        elif found.cases is not None and sum(x.leaf.size for x in priors) >= FEWEST_IN_FUNNEL:
            self._reason = "a hierarchical prior needs NUTS and its reparameterisation"
        elif is_centred:
            is_series = any(x.family == "series" for x in priors)
            fewest = FEWEST_CENTRED if len(parts) > 1 or is_series else FEWEST_ALONE
            fewest = FEWEST_IN_BASIS if any(map(_mixes, reached)) else fewest
            is_lone_series = is_series and len(parts) == 1 and not found.is_quadratic
            if found.size < fewest or is_lone_series or found.n_hyperparameters > MOST_PROPOSED:
                self._reason = "NUTS with its reparameterisation costs less"
        if self._reason:
            return target
        gradients = CENTRED_GRADIENTS if is_centred else UNCENTRED_GRADIENTS
        return dataclasses.replace(target, block=dataclasses.replace(found, rival=gradients))

    def explain(self) -> Decision:
        if self._reason:
            return declined(self.joint, self._block, self._reason)
        return accepted(self.joint, self._block)


def _names(joint: Joint, leaves: list) -> str:
    return listed([joint.layout[leaf.name].natural_name for leaf in leaves])


def accepted(joint: Joint, block: Block) -> Decision:
    names = _names(joint, block.latents or block.hyperparameters)
    proposed = f"Sampling {names} by Metropolis-Hastings with fitted proposals"
    if block.cases is not None:
        done = f"{proposed}, which also reach rare values of the discrete variables"
    elif not block.size:
        done = f"{proposed}, because this model's gradient is slow"
    elif block.is_quadratic:
        done = f"Integrated out {names} as one Gaussian block"
        return Decision(eliminated(done, LatentGaussianBlock.switch))
    else:
        done = f"Sampling {names} as one block, rescaled to remove its correlations"
    return Decision(switchable(done, LatentGaussianBlock.switch))


def declined(joint: Joint, block: Block, reason: str) -> Decision:
    names = _names(joint, block.latents)
    what = f"treat {names} as one block" if block.size else "replace NUTS by Metropolis-Hastings"
    return Decision(f"Did not {what}: {reason}.", is_used=False)


def _has_switch(target: Target, moved: list) -> bool:
    """Whether a few discrete values that depend on the others are summed out over fixed ranges."""
    draws = [target.draws[leaf] for leaf in few_summed_out(target)]
    return not dependents(draws, moved).isdisjoint(draws)


def _has_costly_gradient(target: Target, moved: list) -> bool:
    moving = dependents(target.logps, moved)
    return any(map(_is_costly, moving)) or solves_odes(moving)


def _is_costly(node: Expr) -> bool:
    if node.op is sum_series:
        return node.shape[0] >= COSTLY_COUNTS
    if node.op is ops.solve_triangular and node.ndim == 2:  # as at inducing points
        side = node.shape[0]
        return side >= FEWEST_IN_BASIS and side * node.size >= COSTLY_SIDE**3
    return node.op.name in _FACTORISATIONS and node.inputs[0].shape[-1] >= COSTLY_SIDE


def _mixes(node: Expr) -> bool:
    """Whether it is a matrix product, or one written as a long sum within each row."""
    is_row_sum = node.op is ops.sum_ and node.ndim > 0
    return node.op is ops.matmul or (
        is_row_sum and node.inputs[0].size >= FEWEST_IN_BASIS * node.size
    )

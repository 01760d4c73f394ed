"""Rejection sampling of the parents of variables whose densities are not normalised.

Such a variable weighs its parents by the mass that they leave it, so they are drawn by rejection.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl.common.errors import naming
from ppl.distributions import Distribution
from ppl.distributions.families.lost_mass import log_mass_kept, may_weigh_parents
from ppl.graph import Expr, Placeholder
from ppl.model.joint.batches import Stages, chunks
from ppl.model.variables import FreeVariable, ObservedVariable, reachable

MAX_PROPOSALS = 20_000_000
MAX_ELEMENTS = 500_000_000
# The largest weight so far serves as the envelope once the weights add up to this many times it.
_LEAST_WEIGHT = 50
_LEAST_BATCH = 256


class Step(NamedTuple):
    """A draw of `leaf` from a distribution whose own leaves take the values of `arguments`."""

    leaf: Placeholder
    distribution: Distribution
    arguments: dict[Placeholder, Expr]


def weighing(targets: Iterable[Expr], is_known: Callable[[Expr], bool]) -> list[FreeVariable]:
    """The unnormalised variables of the model that bear on what `targets` need drawn."""

    def unknowns(roots: Iterable[Expr], stop: Callable[[Expr], bool]) -> set[FreeVariable]:
        nodes = reachable(roots, stop)
        return {x for x in nodes if isinstance(x, FreeVariable) and not is_known(x)}

    drawn = unknowns(targets, is_known)
    parents = {
        x: unknowns(x.sources, lambda y, x=x: y is x or is_known(y) or _is_data(y)) - {x}  # type: ignore[misc]
        for model in {x.model.root for x in drawn}
        for x in model.named_vars.values()
        if isinstance(x, FreeVariable)
        and x.imputes is None
        and not is_known(x)
        and may_weigh_parents(x.distribution)
    }
    found: list[FreeVariable] = []
    while new := [x for x, above in parents.items() if above & drawn]:
        found += new
        drawn.update(*(parents.pop(x) for x in new))
    return sorted(found, key=lambda x: x.position)


def _is_data(node: Expr) -> bool:
    return isinstance(node, ObservedVariable)


def draw_weighted(
    parents: Sequence[Step],
    children: Sequence[Step],
    given: Mapping[Placeholder, np.ndarray],
    rng: np.random.Generator,
    rows: np.ndarray,
) -> dict[Expr, np.ndarray]:
    """Draws of `parents`, weighted by the mass of `children`, for these rows of `given`."""
    steps = [*parents, *children]
    stages = Stages([step.arguments.values() for step in steps])
    held = [*given, *(step.leaf for step in steps), *stages.graphs]
    most = next(chunks(MAX_PROPOSALS, held)).stop

    def propose(chosen: np.ndarray) -> tuple[dict[Expr, np.ndarray], np.ndarray]:
        count, log_weights = len(chosen), np.zeros(len(chosen))
        values: dict[Expr, np.ndarray] = {x: array[chosen] for x, array in given.items()}
        for number, (leaf, distribution, names) in enumerate(steps):
            with naming(leaf.name):
                pairs = zip(names, stages.evaluate(number, values, count), strict=True)
                arguments: dict[Expr, np.ndarray] = dict(pairs)
                if number < len(parents):
                    batch = distribution.draw_batch(rng, count, arguments)
                    values[leaf] = batch.reshape(count, *leaf.shape)
                else:
                    log_weights += log_mass_kept(distribution, rng, count, arguments)
        return values, np.where(np.isnan(log_weights), -np.inf, log_weights)

    result: dict[Expr, np.ndarray] = {
        leaf: np.empty((len(rows), *leaf.shape), leaf.dtype) for leaf, _, _ in parents
    }
    limit = min(MAX_PROPOSALS, MAX_ELEMENTS / max(1, sum(step.leaf.size for step in steps)))
    # A proposal is accepted while its key, log(weight / uniform), is above the envelope.
    keys, envelope, total, tried = np.full(len(rows), -np.inf), -np.inf, -np.inf, 0
    while True:
        pending = np.flatnonzero(keys <= envelope)
        weight = np.exp(total - envelope) if np.isfinite(envelope) else 0.0
        if not pending.size and weight >= _LEAST_WEIGHT:
            return result
        wanted = max(pending.size, _LEAST_WEIGHT - weight) * tried / max(weight, 1)
        if tried > limit / 100 and tried + wanted > limit + 20 * len(rows):
            names = ", ".join(f"'{step.leaf.name}'" for step in children)
            raise ValueError(
                f"The prior of {names} is cut off without being renormalised, which changes that "
                "of its parents too much to draw them forwards. Use pm.Truncated, which leaves "
                "them alone, or pm.sample on the model without its data."
            )
        count = int(min(most, max(wanted, pending.size, _LEAST_BATCH)))
        places = np.resize(pending if pending.size else np.arange(len(rows)), count)
        values, log_weights = propose(rows[places])
        envelope, tried = max(envelope, log_weights.max()), tried + count
        total = np.logaddexp(total, np.logaddexp.reduce(log_weights))
        new_keys = log_weights + rng.standard_exponential(count)
        np.maximum.at(keys, places, new_keys)
        is_best = new_keys == keys[places]
        for leaf, array in result.items():
            array[places[is_best]] = values[leaf][is_best]

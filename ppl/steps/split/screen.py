"""Whether a gradient is costly enough to try for fewer of them. Every fit pays for this test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ppl.graph import calls_python, toposort
from ppl.model import FreeVariable, Model
from ppl.steps.hmc.nuts import NUTS
from ppl.structure.latent.repair import LatentGaussianBlock
from ppl.structure.recipe import Recipe

SWITCH = "split_hmc"
FEWEST_ROWS, ROWS_EACH = 2000, 10  # in all, and for each element that is sampled
COSTLY = 300_000  # of `Function.cost`: some twenty microseconds


def costly_nuts(
    model: Model,
    recipe: Recipe,
    settings: Mapping[str, Any],
    others: Sequence[FreeVariable],
    backend: str,
) -> NUTS | None:
    """The NUTS for all that the repairs leave, if there are many rows that cannot be reduced.

    `others` are the variables that were assigned another method.
    """
    joint = model.joint()
    target = recipe.target(joint)
    size = sum(joint.values[name].size for name in target.moved)
    rows = max((n for node in toposort(target.logps) for n in node.shape), default=0)
    if not size or rows < max(FEWEST_ROWS, ROWS_EACH * size) or calls_python(target.logps):
        return None
    if any(joint.values[v.value_name] not in target.draws for v in others):
        return None
    if target.block is not None:
        if target.block.is_quadratic:  # it is integrated out, which no sampler beats
            return None
        recipe = recipe._replace(switches=recipe.switches - {LatentGaussianBlock.switch})
    moved = [v for v in model.free_variables() if v.value_name in target.moved]
    nuts = NUTS(moved, model=model, **settings)
    nuts.recipe = recipe
    # NUTS would need the same function, so compiling it here costs nothing.
    return nuts if nuts.density(joint, backend).function.cost >= COSTLY else None

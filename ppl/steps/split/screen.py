"""Whether a gradient is costly enough to try for fewer of them. Every fit pays for this test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ppl.compiler.cost import cost_of
from ppl.graph import calls_python, toposort
from ppl.model import FreeVariable, Joint, Model
from ppl.steps.hmc.nuts import NUTS
from ppl.structure.latent.repair import LatentGaussianBlock
from ppl.structure.recipe import Recipe

SWITCH = "split_hmc"
FEWEST_ROWS, ROWS_EACH = 2000, 10  # in all, and for each element that is sampled
COSTLY = 300_000  # of `Function.cost`: some twenty microseconds


def _rows(joint: Joint) -> int:
    """Of the longest likelihood. One that is summed already is searched for its longest axis."""
    terms = [term.logp for term in joint.terms if term.kind in ("likelihood", "potential")]
    inside = (n for node in toposort(x for x in terms if not x.shape) for n in node.shape)
    return int(max([0, *inside, *(x.size for x in terms)]))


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
    if not size or _rows(joint) < max(FEWEST_ROWS, ROWS_EACH * size):
        return None
    # A gradient costs at most a few times as much as the density.
    if 4 * cost_of(target.logps) < COSTLY or calls_python(target.logps):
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
    # The function is kept, so a NUTS that goes on does not compile it again.
    return nuts if nuts.density(joint, backend).function.cost >= COSTLY else None

"""Choosing step methods for the variables that the user gave none."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence

from ppl.graph import single_value, without_gradient
from ppl.model import FreeVariable, Joint, Model
from ppl.steps.gibbs.finite import BinaryGibbsMetropolis, CategoricalGibbsMetropolis
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.metropolis.random_walk import Metropolis
from ppl.steps.protocol import StepMethod
from ppl.steps.sweep.slice import Slice
from ppl.structure.switches import continuous_switches

log = logging.getLogger("ppl")


def default_method(variable: FreeVariable, has_gradient: bool) -> type[StepMethod]:
    """The step method that suits a variable."""
    if not variable.is_discrete:
        return NUTS if has_gradient else Slice
    if not variable.distribution.is_categorical:
        return Metropolis
    upper = variable.distribution.support.upper
    is_binary = upper is not None and single_value(upper) == 1
    return BinaryGibbsMetropolis if is_binary else CategoricalGibbsMetropolis


def assign_methods(
    model: Model, given: Sequence[StepMethod]
) -> dict[type[StepMethod], list[FreeVariable]]:
    """The variables that no step in `given` samples, grouped by their default method."""
    for step in given:
        if step.model is not model:
            raise ValueError(f"{step!r} was made for another model; make it inside this one")
    covered = {variable for step in given for variable in step.vars}
    layout = model.joint().layout
    remaining = [v for v in model.free_variables() if v not in covered and layout[v].size]
    blockers = _functions_without_gradient(model.joint()) if remaining else {}
    # NUTS would shrink its steps without end, and still not cross from one stair to the next.
    staircases = continuous_switches(model.joint()) if remaining else ()

    groups: dict[type[StepMethod], list[FreeVariable]] = {}
    for variable in remaining:
        _check_can_move(variable)
        blocker = blockers.get(variable.value_name)
        method = default_method(variable, not blocker and variable.value_name not in staircases)
        groups.setdefault(method, []).append(variable)
        if blocker and not variable.is_discrete:
            log.warning(
                "'%s' is sampled with %s, not NUTS, because %s has no gradient.",
                *(variable.name, method.__name__, blocker),
            )
    return groups


def _check_can_move(variable: FreeVariable) -> None:
    """No default method moves along a surface, such as that of weights which sum to 1."""
    if variable.transform is not None or variable.imputes is not None:
        return
    support = variable.distribution.support
    usual, shape = support.transform(), tuple(map(int, variable.shape))
    if usual is not None and math.prod(usual.transformed_shape(shape)) < math.prod(shape):
        raise ValueError(
            f"'{variable.name}' has transform=None, but its elements are tied: it must be "
            f"{support}. Leave out transform=None, or give it a step method of your own."
        )


def _functions_without_gradient(joint: Joint) -> dict[str, str]:
    """For each variable that the density sees through such a function, the function's name."""
    blocked = without_gradient([term.logp for term in joint.terms])
    return {name: blocked[leaf] for name, leaf in joint.values.items() if leaf in blocked}

"""Uses of a Deterministic that have kept only its formula, which an intervention would miss."""

from __future__ import annotations

from collections.abc import Iterator

from ppl.distributions.parameters import components_in
from ppl.distributions.special import known_log_complement, known_log_odds, unaliased
from ppl.graph import Expr, ops, toposort
from ppl.model.model import Model
from ppl.model.variables import DeterministicVariable, RandomVariable
from ppl.model.what_if.copier import calls_users_density, is_density
from ppl.model.what_if.rebuild import closed_over, nearest_parents


def check_not_bypassed(node: DeterministicVariable, model: Model) -> None:
    """Refuse to replace `node` if some part of the model would go on using its formula."""
    for user in _bypassing(node, model):
        raise ValueError(
            f"{user} is built from the formula of '{node.name}' and not from its value, so an "
            "intervention would not reach it. Intervene on the variables in that formula"
        )


def _bypassing(node: DeterministicVariable, model: Model) -> Iterator[str]:
    if node.name in model._graph.bypassed:
        yield "what was declared after set_data"
    formula = unaliased(node)
    # Densities are written in the log-odds of a probability, or the like, where they can see them.
    forms = known_log_odds(node), known_log_complement(node), known_log_complement(1 - node)
    behind = [x for x in forms if x is not None]
    users: list[tuple[str, Expr]] = [
        (x.name, x.inputs[0]) for x in (*model.potentials, *model.deterministics) if x.inputs
    ]
    for variable in model.variables:
        distribution, is_parameter = variable.distribution, _is_parameter(node, variable)
        if calls_users_density(distribution):
            users += [] if is_parameter else [(variable.name, variable.logp_elemwiset)]
        elif node in set(closed_over(variable)) and not is_parameter:
            yield f"the function in '{variable.name}'"
        for part in (distribution, *components_in(distribution)):
            if formula.op is ops.take and getattr(part, "group", None) is formula.inputs[1]:
                yield f"'{variable.name}'"
    for name, user in users if behind else ():
        densities = [x for x in toposort([user]) if is_density(x)]
        if not set(behind).isdisjoint(nearest_parents(densities, behind)):
            yield f"the log-density in '{name}'"


def _is_parameter(node: Expr, variable: RandomVariable) -> bool:
    return node in set(toposort(variable.distribution.inputs))

"""Potentials in predictive draws: a constraint is kept, a likelihood has no part."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping

import numpy as np

from ppl.distributions.densities import is_density_of_data
from ppl.graph import Expr, Shared, constant_value, leaves, ops, substitute, toposort
from ppl.model import Model, ObservedVariable
from ppl.model.joint.ancestral import Simulation
from ppl.model.variables import PotentialTerm, RandomVariable, TransformedVariable, ancestry

_log = logging.getLogger("ppl")

Plan = Callable[[Mapping[str, Expr]], Simulation]

_EXCLUDED = -100.0  # a term this low rules a value out, as the -1e10 that books write for -inf does
_PROBED_DRAWS = 200
_MAX_TRIES = 2000  # for each draw that is kept
_BATCH_ELEMENTS = 2**22


def draw_under_potentials(
    model: Model,
    targets: Mapping[str, Expr],
    plan: Plan,
    ignored: Collection[Expr],
    rng: np.random.Generator,
    rows: np.ndarray | None,
    count: int,
) -> dict[str, np.ndarray]:
    """`plan(targets).run(rng, count, rows)`, given the constraints on what that draws."""
    simulation = plan(targets)
    pending = [x for x in model.potentials if x not in set(ignored)]
    constraints: dict[str, Expr] = {}
    while reached := [x for x in pending if set(ancestry([x])) & set(simulation.drawn)]:
        pending = [x for x in pending if x not in set(reached)]
        found = {x.name: x for x in reached if _is_constraint(x, model, plan, rows, count)}
        if found:
            constraints |= found
            simulation = plan({**targets, **constraints})
    if not constraints:
        return simulation.run(rng, count, rows)
    values = _by_rejection(simulation, constraints, rng, np.arange(count) if rows is None else rows)
    return {name: values[name] for name in targets}


def _variables_in(potential: Expr) -> set[RandomVariable]:
    found = [x.variable if isinstance(x, TransformedVariable) else x for x in leaves([potential])]
    return {x for x in found if isinstance(x, RandomVariable)}


def _mirrored(potential: PotentialTerm) -> dict[str, Expr]:
    """The term with the sign of one array of effects changed, for each such array."""
    effects = [x for x in _variables_in(potential) if x.size > 1 and x.dtype.kind == "f"]
    return {f"-{x.name}": substitute(potential.inputs, {x: -x})[0] for x in effects}


def _is_constraint(
    potential: PotentialTerm, model: Model, plan: Plan, rows: np.ndarray | None, count: int
) -> bool:
    """True if it only rules values out, and False for a likelihood. Any other is an error."""
    name = potential.name
    if any(isinstance(x, ObservedVariable) for x in leaves([potential])):
        return False
    is_likelihood = _holds_data(potential, model)
    some = np.arange(_PROBED_DRAWS) % count
    try:
        simulation = plan({name: potential, **_mirrored(potential)})
        rng = np.random.default_rng(0)
        probed = simulation.run(rng, len(some), some if rows is None else rows[some])
    except ValueError:
        if not is_likelihood:
            raise
    else:
        terms = probed.pop(name)
        # Responses tell effects from their negatives. A penalty's weights and differences do not.
        is_even = any(np.allclose(x, terms, 1e-12, 0) for x in probed.values())
        is_likelihood = is_likelihood and (is_density_of_data(potential) or not is_even)
        allowed = terms[terms > _EXCLUDED]
        is_step = np.unique(terms[~(terms > _EXCLUDED)]).size <= 2
        if is_step and (allowed == allowed[:1]).all() and (allowed.size or not is_likelihood):
            return True
    if not is_likelihood:
        names = ", ".join(
            f"'{x.name}'" for x in ancestry([potential]) if x in _variables_in(potential)
        )
        raise ValueError(
            f"The Potential '{name}' reweights {names}, which cannot be drawn directly under it. "
            "For draws from the prior, run pm.sample on the model without its observed data. If "
            f"it is part of the likelihood, pass ignore_potentials=['{name}']."
        )
    _log.warning("The Potential '%s' is a likelihood of data, so the draws leave it out.", name)
    return False


def _holds_data(potential: PotentialTerm, model: Model) -> bool:
    """Whether it is a density of data, or has responses: no index, predictor or prior's setting."""
    if is_density_of_data(potential):
        return True
    predictors = set(toposort(x for v in model.variables for x in v.distribution.inputs))
    nodes = [x for x in toposort([potential], stop=predictors) if x not in predictors]
    settings = {x.size for x in _variables_in(potential)} if model.observed_RVs else set()
    for x in (x for node in nodes for x in node.inputs[: 1 if node.op is ops.take else None]):
        value = x.value if isinstance(x, Shared) else constant_value(x)
        if x not in predictors and value is not None and value.size not in (1, *settings):
            return True
    return False


def _by_rejection(
    simulation: Simulation, constraints: Collection[str], rng: np.random.Generator, rows: np.ndarray
) -> dict[str, np.ndarray]:
    def holds(values: Mapping[str, np.ndarray]) -> np.ndarray:
        terms = [values[name].reshape(len(values[name]), -1) for name in constraints]
        return np.concatenate(terms, axis=1).min(axis=1) > _EXCLUDED

    values = simulation.run(rng, len(rows), rows)
    size = max(1, sum(x[0].size for x in values.values()))
    lacking, tried, repeats = np.flatnonzero(~holds(values)), len(rows), 1
    while lacking.size:
        if tried > _MAX_TRIES * (len(rows) - lacking.size + 50):
            raise ValueError(
                f"Almost no draw meets the Potential {', '.join(map(repr, constraints))}. Build "
                "the constraint into the distribution, as with pm.Truncated or an ordered "
                "transform, or run pm.sample on the model without its observed data."
            )
        repeats = max(1, min(2 * repeats, _BATCH_ELEMENTS // (size * lacking.size)))
        places = np.tile(lacking, repeats)
        more = simulation.run(rng, len(places), rows[places])
        good = np.flatnonzero(holds(more))
        filled, first = np.unique(places[good], return_index=True)
        for name, array in values.items():
            array[filled] = more[name][good[first]]
        lacking, tried = np.setdiff1d(lacking, filled), tried + len(places)
    return values

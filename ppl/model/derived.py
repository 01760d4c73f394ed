"""Named expressions: `Deterministic` and `Potential`."""

from __future__ import annotations

from typing import Any

from ppl.model.coords import read_dims
from ppl.model.errors import naming
from ppl.model.model import Model, modelcontext
from ppl.model.variables import DeterministicVariable, PotentialTerm


def Deterministic(
    name: str, var: Any, model: Model | None = None, dims: Any = None
) -> DeterministicVariable:
    """Name an expression, so that traces and predictions record it.

    It is computed after sampling and does not slow the sampler.

    >>> theta = pm.Deterministic("theta", mu + tau * offset)
    """
    return _add(DeterministicVariable, name, var, model, dims)


def Potential(name: str, var: Any, model: Model | None = None, dims: Any = None) -> PotentialTerm:
    """Add the sum of an expression to the model's log-density.

    It shapes the posterior; prior and posterior predictive draws ignore it.

    >>> pm.Potential("ordered", pm.math.switch(low < high, 0, -np.inf))
    """
    return _add(PotentialTerm, name, var, model, dims)


def _add(kind: type, name: str, expression: Any, model: Model | None, dims: Any) -> Any:
    with naming(name):
        model = modelcontext(model)
    name = model.name_for(name)
    with naming(name):
        if expression is None or hasattr(type(expression), "dist"):
            raise TypeError(f"its value must be an expression or an array, not {expression!r}")
        node = kind(name, expression)
    node.dims = read_dims(name, dims)
    model.register(node)
    return node

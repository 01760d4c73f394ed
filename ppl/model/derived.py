"""Named expressions: `Deterministic` and `Potential`."""

from __future__ import annotations

from typing import Any

from ppl.common.errors import naming
from ppl.model.model import Model, modelcontext
from ppl.model.variables import DeterministicVariable, PotentialTerm


def Deterministic(
    name: str, var: Any, model: Model | None = None, dims: Any = None
) -> DeterministicVariable:
    """Name an expression, so that traces and predictions record it.

    It is computed after sampling and does not slow the sampler.

    >>> theta = pm.Deterministic("theta", mu + tau * offset)
    """
    return _model_for(name, model).add_deterministic(name, var, dims)


def Potential(name: str, var: Any, model: Model | None = None, dims: Any = None) -> PotentialTerm:
    """Add the sum of an expression to the model's log-density.

    It shapes the posterior; prior and posterior predictive draws ignore it.

    >>> pm.Potential("ordered", pm.math.switch(low < high, 0, -np.inf))
    """
    return _model_for(name, model).add_potential(name, var, dims)


def _model_for(name: str, model: Model | None) -> Model:
    with naming(name):
        return modelcontext(model)

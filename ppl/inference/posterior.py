"""The draws of a trace, matched to the variables of a model."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl.graph import Expr, leaves
from ppl.model import FreeVariable, Model, ObservedVariable, modelcontext
from ppl.model.forward import Simulation
from ppl.trace import groups, select
from ppl.trace.grouped import has_groups

_log = logging.getLogger("ppl")


class Posterior:
    """The draws in a trace that belong to a model, with the chains end to end."""

    def __init__(self, trace: Any, model: Model) -> None:
        if isinstance(trace, Mapping) and not has_groups(trace) and not hasattr(trace, "data_vars"):
            raise TypeError("Pass a trace or a list of points, such as [point], not a dict.")
        if isinstance(trace, list | tuple) and not (trace and isinstance(trace[0], Mapping)):
            raise ValueError("A list in place of a trace must hold at least one point (a dict).")
        self.trace, self.model = trace, model
        found = select(trace, include_transformed=True)
        wanted = [x.name for x in model.unobserved_RVs if x.name in found]
        if not found or (model.free_RVs and not wanted):
            raise ValueError(
                f"The trace has none of the model's variables: it has {list(found)}, and the model "
                f"has {[x.name for x in model.free_variables()]}."
            )
        self.batch = next(iter(found.values())).values.shape[:2]
        self.size = self.batch[0] * self.batch[1]
        if not self.size:
            raise ValueError("The trace has no draws.")
        self.draws = {
            name: np.reshape(found[name].values, (self.size, *found[name].shape)) for name in wanted
        }

    def predict(
        self,
        targets: Mapping[str, Expr],
        rows: np.ndarray | None,
        rng: np.random.Generator,
        as_data: Iterable[Expr] = (),
    ) -> dict[str, np.ndarray]:
        """The targets for each of these draws; by default for all."""
        resolver = self.model.contents().resolver()
        simulation = Simulation(targets, self.draws, resolver, as_data)
        self._report(simulation, targets)
        if rows is None:
            return simulation.run(rng, self.size)
        return simulation.run(rng, len(rows), rows % self.size)

    def _report(self, simulation: Simulation, targets: Mapping[str, Expr]) -> None:
        drawn = [x for x in simulation.drawn if isinstance(x, FreeVariable)]
        if unasked := [x.name for x in drawn if x.name not in targets]:
            _log.warning(
                "The trace has no draws of %s, so they are drawn from their distributions.",
                ", ".join(unasked),
            )
        inputs = [x for variable in simulation.drawn for x in variable.distribution.inputs]
        inputs += [x for x in targets.values() if x.inputs]
        for variable in leaves(inputs):
            if isinstance(variable, ObservedVariable) and variable in set(simulation.drawn):
                _log.warning(
                    "What depends on the observed '%s' is predicted from simulated values of it. "
                    "To use its data, pass keep_observed=['%s'].",
                    variable.name,
                    variable.name,
                )
        if not (changed := self._changed_data()):
            return
        for variable in simulation.kept:
            for leaf in leaves(variable.distribution.inputs):
                if leaf.name in changed:
                    _log.warning(
                        "'%s' keeps its draws from the trace, though the data '%s' in its "
                        "distribution have changed. For new values, declare a new variable.",
                        variable.name,
                        leaf.name,
                    )

    def _changed_data(self) -> set[str]:
        now = self.model.snapshot().constant_data
        if not now or "constant_data" not in groups(self.trace):
            return set()
        return {
            name
            for name, then in select(self.trace, group="constant_data").items()
            if name in now and not np.array_equal(then.values[0, 0], now[name], equal_nan=True)
        }


def model_of(trace: Any, model: Model | None) -> Model:
    """The given model, or else the open one, or else the one that the trace was sampled from."""
    try:
        return modelcontext(model)
    except TypeError:
        if model is not None or not isinstance(getattr(trace, "model", None), Model):
            raise
        return trace.model

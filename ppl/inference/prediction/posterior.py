"""The draws of a trace, matched to the variables of a model."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ppl.graph import Expr, leaves
from ppl.inference.prediction.checks import prediction_checks, refuse_failed
from ppl.inference.prediction.potentials import draw_under_potentials
from ppl.inference.prediction.reuse import Reuse
from ppl.model import FreeVariable, Model, ObservedVariable, modelcontext
from ppl.model.joint.ancestral import Simulation
from ppl.model.variables import ancestry
from ppl.trace import select
from ppl.trace.fitted import Fitted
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
        self._found, self._fitted = found, Fitted(trace)

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """The draws that hold, whole, for the model's present data and labels."""
        reuse = self._reuse([*self.model.variables])
        return {name: x for name, x in reuse.known.items() if name not in reuse.fresh}

    def observations(self, name: str) -> tuple[np.ndarray | None, dict[str, Any]]:
        """The fitted data of an observed variable, or else the model's, and their labels."""
        coords = dict(self.model.coords)
        if name in self._fitted.data:
            return self._fitted.values(name), coords | self._fitted.data[name].coords
        return self.model.snapshot().observed_data.get(name), coords

    def _reuse(
        self, targets: Collection[Expr], named: Collection[Expr] = (), kept: Collection[Expr] = ()
    ) -> Reuse:
        is_own_model = getattr(self.trace, "model", None) is self.model
        return Reuse(self._found, self._fitted, self.model, targets, named, is_own_model, kept)

    def predict(
        self,
        targets: Mapping[str, Expr],
        rows: np.ndarray | None,
        rng: np.random.Generator,
        as_data: Collection[Expr] | None = None,
        ignored: Collection[Expr] = (),
    ) -> dict[str, np.ndarray]:
        """The targets for each of these draws; by default for all.

        `as_data` are the observed variables that keep their data; None if the user has not said.
        """
        named = list(targets.values())
        kept = as_data or ()
        reuse = self._reuse(named, named, kept)

        def plan(outputs: Mapping[str, Expr]) -> Simulation:
            found = reuse if outputs is targets else self._reuse([*outputs.values()], named, kept)
            resolver = self.model.contents().resolver()
            simulation = Simulation(outputs, found.known, resolver, as_data or (), found.fresh)
            self._check_drawn(simulation, found, set(named), as_data or ())
            if outputs is targets and as_data is None:
                _check_predictors(simulation, found, named)
            return simulation

        chosen = None if rows is None else rows % self.size
        count = self.size if rows is None else len(rows)
        values = draw_under_potentials(self.model, targets, plan, ignored, rng, chosen, count)
        checks = prediction_checks(named)
        refuse_failed(checks, self.model.contents(), reuse.known, self.size, reuse.changed)
        return values

    def _check_drawn(
        self, simulation: Simulation, reuse: Reuse, named: set[Expr], as_data: Collection[Expr]
    ) -> None:
        """Refuse to draw from its prior what the fit, or data that are kept, say more about."""
        drawn = [x for x in simulation.drawn if isinstance(x, FreeVariable)]
        for variable in drawn:
            if variable.name in reuse.refused:
                raise ValueError(reuse.refused[variable.name])
        record, simulated = self._fitted.fingerprint, set(simulation.drawn)
        kept = [x for x in self.model.observed_RVs if x in set(as_data) - simulated]
        explained = {parent: x.name for x in kept for parent in leaves(x.distribution.inputs)}
        for variable in drawn:
            name = variable.name
            if variable in explained:
                raise ValueError(
                    f"'{name}' must be drawn anew, and that cannot take the data of "
                    f"'{explained[variable]}' into account. Sample again with these data."
                )
            is_new = record is not None and name not in record["free"]
            is_new = is_new or variable in reuse.interventions.downstream
            if name in self._found or is_new or variable not in self._informed:
                continue
            if record is not None and name in record["unrecorded"]:
                raise ValueError(
                    f"'{name}' was fitted but not recorded, and the prediction needs its draws. "
                    "Sample again, and record it too."
                )
            if variable not in named:
                raise ValueError(
                    f"The trace has no draws of '{name}', which the prediction needs. If it is "
                    "new, and is to be drawn from its prior, name it in `var_names`."
                )

    @cached_property
    def _informed(self) -> set[Expr]:
        """The variables whose posterior is not their prior given their parents."""
        model = self.model.root
        recorded = [x for x in model.variables if x.name in self._found]
        return set(ancestry([*model.observed_RVs, *model.potentials, *recorded]))


def _check_predictors(simulation: Simulation, reuse: Reuse, targets: Collection[Expr]) -> None:
    """An observed predictor is simulated, which would pass over new data that it was given."""
    inputs = [x for variable in simulation.drawn for x in variable.distribution.inputs]
    drawn = set(simulation.drawn)
    for variable in leaves([*inputs, *(x for x in targets if x.inputs)]):
        if not isinstance(variable, ObservedVariable) or variable not in drawn:
            continue
        name = variable.name
        if not set(reuse.changed).isdisjoint(leaves(variable.observed_parts.values())):
            raise ValueError(
                f"The observed '{name}' has new data, and others depend on it. To predict from "
                f"these data, pass keep_observed=['{name}']; to simulate it, keep_observed=[]."
            )
        _log.warning(
            "The observed '%s' is replicated together with what depends on it. To hold it at its "
            "data instead, pass keep_observed=['%s'].",
            name,
            name,
        )


def model_of(trace: Any, model: Model | None) -> Model:
    """The given model, or else the open one, or else the one that the trace was sampled from."""
    try:
        return modelcontext(model)
    except TypeError:
        if model is not None or not isinstance(getattr(trace, "model", None), Model):
            raise
        return trace.model

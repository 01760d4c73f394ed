"""What lies downstream of the interventions that a model has and a fit had not, or the reverse."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from ppl.graph import Expr, Shared, leaves, toposort
from ppl.model import FreeVariable, Model
from ppl.model.fingerprint import constant_arrays, fingerprint
from ppl.model.usage import Usage, ValueDependents
from ppl.trace.fitted import Fitted


class Interventions:
    """No draw of the fit holds for a node in `downstream`. Observed `as_data` shield what follows.

    Draws that do not record their model count as those of one without interventions.
    """

    def __init__(self, model: Model, fitted: Fitted, as_data: Collection[Expr] = ()) -> None:
        self._model, self._fitted, self._now = model, fitted, fingerprint(model)
        now = self._now.get("interventions", {})
        then = fitted.fingerprint.get("interventions", {}) if fitted.fingerprint else {}
        self._set = [model.named_vars[name] for name in now if now[name] != then.get(name)]
        lifted = [self._named(name) for name in then if name not in now]
        self.downstream: set[Expr] = set(self._set)
        if not self._set and not lifted:
            return
        sources = [*self._set, *(x for x in lifted if x is not None)]
        moved, shields = ValueDependents(sources), set(as_data)
        for variable in model.variables:
            distribution = variable.distribution
            inputs = [x for x in distribution.inputs if x is not distribution.initval]
            if variable not in shields and moved.reach(
                [*inputs, variable.logp_elemwiset], variable
            ):
                self.downstream.add(variable)
        self.downstream.update(x for x in model.deterministics if x.inputs and moved.reach([x]))

    def _named(self, name: str) -> Expr | None:
        while name not in self._model.named_vars and name.startswith("do_"):
            name = name.removeprefix("do_")
        return self._model.named_vars.get(name)

    @cached_property
    def of_same_rows(self) -> set[Expr]:
        """The arrays in them that give the rows of the fit other values, and so are no new rows."""
        arrays: set[Expr] = set()
        for x in self._set:
            if not isinstance(x, Shared):
                parts = toposort(x.distribution.inputs if isinstance(x, FreeVariable) else [x])
                arrays |= constant_arrays(self._model.contents()).keys() & set(parts)
            elif _shape(self._fitted.checksum(x.name)) == _shape(self._now["data"][x.name]):
                arrays.add(x)
        return arrays

    @cached_property
    def _were_data(self) -> list[Shared]:
        """The arrays that were a `pm.Data` of the fit, with other values."""
        record, now = self._fitted.fingerprint, self._now["data"]
        then = record["data"] if record else {}
        arrays = [x for x in self._set if isinstance(x, Shared) and x.ndim]
        return [x for x in arrays if then.get(x.name, now[x.name]) != now[x.name]]

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._model.variables, self._model.deterministics)

    def why_unclear(self, variable: FreeVariable, is_named: bool) -> str | None:
        """The error for a variable whose tie to the data that were set need not be a cause."""
        for data in self._were_data:
            usage = self._usage
            rows, inputs = (
                usage.with_rows_of([data], {len(data.value)}),
                variable.distribution.inputs,
            )
            if usage.is_whitened(variable, rows):
                return (
                    f"The draws of '{variable.name}' give a process at the values of '{data.name}' "
                    "that it was fitted to. Declare a new variable for other points, as "
                    "`gp.conditional` does."
                )
            under = set(leaves(inputs)) if variable in self.downstream else set()
            is_setting = data in under and all(isinstance(x, Shared) for x in under)
            if is_setting and rows.isdisjoint(inputs) and not is_named:
                return (
                    f"The prior of '{variable.name}' is set by a summary of '{data.name}', which "
                    "pm.do has changed. To keep its draws, change the data with pm.set_data; to "
                    "draw it anew, name it in `var_names`."
                )
        return None


def _shape(checksum: str | None) -> str:
    return (checksum or "").rpartition(" ")[0]

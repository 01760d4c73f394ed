"""Which of a trace's draws still hold in a model whose data or labels may have changed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np

from ppl.distributions.families.autoregressive import can_continue
from ppl.graph import Expr, Shared, leaves
from ppl.graph.lengths import Length
from ppl.inference.prediction.alignment import Alignment
from ppl.inference.prediction.interventions import Interventions
from ppl.model import FreeVariable, Model, ObservedVariable
from ppl.model.fingerprint import checksum, constant_arrays, data_keys, fingerprint
from ppl.model.joint.ancestral import Simulation
from ppl.model.joint.resolver import Resolver, value_shape
from ppl.model.missing import MissingValues
from ppl.model.usage import Usage
from ppl.model.variables import DeterministicVariable, ancestry, reachable
from ppl.trace.fitted import Fitted
from ppl.trace.grouped import Group

_PROBED_DRAWS = 3
_NAME_IT = "To draw all of it afresh from its distribution, name it in `var_names`."
_LABEL_IT = f"To keep its draws, give it dims with labels, before sampling. {_NAME_IT}"
_CONDITION_IT = (
    "Sample again with the new points included, or declare a new variable for them, as "
    "`gp.conditional` does for a Gaussian process."
)


class Reuse:
    """The draws that `targets` may use: `known` and `fresh`, as `Simulation` takes them.

    A variable whose draws do not hold is left out of `known`. Unless it is clear that it should
    be drawn anew, `refused` has the error to raise if it is needed. Users ask for a
    variable to be drawn anew by listing it in `named`.
    """

    def __init__(
        self,
        draws: Group,
        fitted: Fitted,
        model: Model,
        targets: Collection[Expr],
        named: Collection[Expr],
        is_own_model: bool,
        as_data: Collection[Expr] = (),
    ) -> None:
        self._draws, self._fitted, self._model = draws, fitted, model
        self._targets, self._named, self._is_own_model = list(targets), set(named), is_own_model
        self._contents = model.root.contents()
        self.known: dict[str, np.ndarray] = {}
        self.fresh: dict[str, np.ndarray] = {}
        self.refused: dict[str, str] = {}
        self._as_fitted: dict[str, np.ndarray] = {}
        self.interventions = Interventions(model.root, fitted, as_data)
        self.changed = [x for x in self._changed_data() if x not in self.interventions.of_same_rows]
        self._redrawn: set[Expr] = set()  # in whole or in part
        for variable in ancestry(targets):
            if isinstance(variable, ObservedVariable):
                self._add_gaps(variable)
            elif isinstance(variable, FreeVariable) and variable.imputes is None:
                self._add(variable)
        for node in reachable(targets):
            if isinstance(node, DeterministicVariable) and node.name in draws:
                self._add_deterministic(node)

    # What has changed

    @cached_property
    def _names(self) -> dict[Shared, str]:
        """The name under which the trace has each of the model's data."""
        names = data_keys(self._contents)
        for variable in self._model.root.observed_RVs:
            for name, part in variable.observed_parts.items():
                if isinstance(part, Shared) and names.get(part) not in self._fitted.data:
                    names[part] = name
        return names

    def _changed_data(self) -> list[Shared]:
        now, changed = fingerprint(self._model.root)["data"], []
        for leaf, key in data_keys(self._contents).items():
            then = self._fitted.checksum(key) or self._fitted.checksum(self._names[leaf])
            if then not in (None, now[key]):
                changed.append(leaf)
        return changed

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._contents.variables, [*self._targets])

    @cached_property
    def _new_rows(self) -> set[Expr]:
        """The nodes that hold rows of changed data."""
        observing = [
            x
            for x in self._model.root.observed_RVs
            if not set(self.changed).isdisjoint(leaves(x.observed_parts.values()))
        ]
        return self._with_rows_of([*self.changed, *observing])

    @cached_property
    def _other_rows(self) -> set[Expr]:
        """As `_new_rows`, and those of a model that was built afresh on other constant arrays."""
        record = self._fitted.fingerprint
        if record is None:
            return self._new_rows
        known = {*record["constants"], *record["data"].values()}
        others = [x for x, value in constant_arrays(self._contents).items() if value not in known]
        others = [x for x in others if x not in self.interventions.of_same_rows]
        return self._new_rows | self._with_rows_of(others)

    def _with_rows_of(self, sources: Collection[Expr]) -> set[Expr]:
        shapes = [x.shape for x in sources]
        shapes += [self._model.root._graph.shared.get(x, ()) for x in self.changed]
        lengths = {int(shape[0]) for shape in shapes if shape}
        return self._usage.with_rows_of(sources, lengths) if sources else set()

    def _changed_under(self, *expressions: Expr) -> str:
        """The changed data, or else the variables, that `expressions` rest on, for a message."""
        under = set(reachable(expressions))
        found = [x for x in self.changed if x in under]
        causes = found or [x for x in self._contents.variables if x in under & self._redrawn]
        return ", ".join(f"'{x.name}'" for x in causes or self.changed) or "the data"

    # Free variables

    def _align(self, name: str, dims: tuple[str | None, ...] | None) -> Alignment:
        return Alignment(self._draws[name], dims, self._contents.coords, self._fitted)

    def _add(self, variable: FreeVariable) -> None:
        name, hidden = variable.name, variable.value_name
        if unclear := self.interventions.why_unclear(variable, variable in self._named):
            self.refused[name] = unclear
        if unclear or variable in self.interventions.downstream:
            self._redrawn.add(variable)
            return
        if name not in self._draws:
            is_intact = not self.changed and not self._is_relabelled(variable)
            if hidden in self._draws and (is_intact or not variable.ndim):
                self.known[hidden] = self._align(hidden, None).values
            return
        draws = self._align(name, variable.dims)
        self._as_fitted[name] = draws.values[:_PROBED_DRAWS]
        self.known[name], new = draws.placed(draws.values), draws.is_new()
        if new.any():
            self.fresh[name] = new
        if (refusal := self._why_not(variable, draws)) is not None:
            del self.known[name]
            self.fresh.pop(name, None)
            if refusal:
                self.refused[name] = refusal
        if refusal is not None or new.any():
            self._redrawn.add(variable)
        elif hidden != name and hidden in self._draws and not (draws.moved or self.changed):
            # It has no labels of its own, and with other data a transform's bounds may differ.
            self.known[hidden] = self._align(hidden, None).values

    def _is_relabelled(self, variable: FreeVariable) -> bool:
        coords, dims = self._contents.coords, [dim for dim in variable.dims or () if dim]
        is_known = self._fitted.fingerprint is not None
        return is_known and not all(self._fitted.had_labels(dim, coords[dim]) for dim in dims)

    def _why_not(self, variable: FreeVariable, draws: Alignment) -> str | None:
        """None to keep the draws, "" to draw the variable anew, or else the error."""
        name, shape = variable.name, self._shape(variable)
        is_disturbed = (
            self.changed or self._other_rows or self._redrawn or draws.moved or draws.fault
        )
        is_as_declared = shape in (draws.shape, tuple(map(int, variable.shape)))
        if (is_as_declared and not is_disturbed) or len(shape) != len(draws.shape):
            return None  # Simulation reports draws of a wrong shape

        def unless_named(reason: str, advice: str = _NAME_IT) -> str:
            return "" if variable in self._named else f"{reason}. {advice}"

        if self._usage.is_whitened(variable, self._other_rows):
            factors = [x for x in self._other_rows if x.op.name == "cholesky"]
            return (
                f"The draws of '{name}' give a process at the values of "
                f"{self._changed_under(*factors)} that it was fitted to. {_CONDITION_IT}"
            )
        is_process = 0 < variable.ndim <= variable.distribution.event_ndim
        is_named = bool(variable.ndim) and draws.axes[0].is_named
        rows = [] if is_process else self._usage.observations_of(variable)
        is_renumbered = self._is_renumbered(variable, draws)
        inputs = variable.distribution.inputs
        moved_inputs = (
            f"The draws of '{name}' belong to the values of {self._changed_under(*inputs)} that it "
            "was fitted to"
        )
        if shape != draws.shape or is_renumbered:
            if is_process and not self._new_rows.isdisjoint(inputs):
                return f"{moved_inputs}. {_CONDITION_IT}"
            if rows and shape[1:] == draws.shape[1:] and self._follows_data(variable):
                return ""
            return unless_named(
                f"'{name}' has shape {shape} in the model, but its draws have shape "
                f"{draws.values.shape[1:]}, and no labels tell which elements are new",
                f"Give the labels, as in set_data(..., coords=...). {_NAME_IT}",
            )
        if rows and not is_named and any(x in self._other_rows for pair in rows for x in pair):
            if self._follows_data(variable):
                return ""
            return unless_named(
                f"'{name}' has a value for each row, and "
                f"{self._changed_under(*(y for _, y in rows))} has changed since the fit",
                _LABEL_IT,
            )
        if not is_named and not (self._other_rows - self._new_rows).isdisjoint(inputs):
            if rows:
                return ""
            if is_process and self._usage.observations_of(variable):
                return f"{moved_inputs}. {_CONDITION_IT}"
        if draws.fault:
            return unless_named(f"The draws of '{name}' cannot be used: {draws.fault}")
        if fault := self._why_not_by_label(variable, draws):
            return fault
        if not self._has_new_prior(variable, draws):
            return None
        if is_process:
            return f"{moved_inputs}. {_CONDITION_IT}"
        return "" if rows and not is_named else unless_named(moved_inputs)

    def _shape(self, variable: FreeVariable) -> tuple[int, ...]:
        """Its shape with the present data, which may have resized its parents too."""
        if not self._contents.data and not variable.dims:
            return tuple(map(int, variable.shape))
        return self._shapes.get(variable, tuple(map(int, variable.shape)))

    @cached_property
    def _shapes(self) -> dict[Expr, tuple[int, ...]]:
        resolve = self._contents.resolver()
        Simulation({str(i): x for i, x in enumerate(ancestry(self._targets))}, {}, resolve)
        free = [x for x in ancestry(self._targets) if isinstance(x, FreeVariable)]
        return {x: value_shape(x, resolve.distribution(x)) for x in free if x.imputes is None}

    def _is_renumbered(self, variable: FreeVariable, draws: Alignment) -> bool:
        """Whether set_data numbered a resized dimension, so that its labels name nothing."""
        resized = {dim for x in self._contents.data for dim in getattr(x, "dims", None) or ()}
        dims = [draws.axes[i].dim for i in draws.moved]
        return any(
            dim in resized and self._contents.coords[dim] == range(len(self._contents.coords[dim]))
            for dim in dims
            if dim
        )

    def _follows_data(self, variable: FreeVariable) -> bool:
        """Whether its first axis is declared as the rows of some data."""
        length, dim = variable.distribution.shape[0], (variable.dims or [None])[0]
        return (
            isinstance(length, Length)
            or self._shape(variable)[0] != int(variable.shape[0])
            or any(x in self._other_rows and x.ndim for x in variable.distribution.inputs)
            or any(dim and (getattr(x, "dims", None) or [None])[0] == dim for x in self.changed)
        )

    def _why_not_by_label(self, variable: FreeVariable, draws: Alignment) -> str | None:
        """An error if the model ties the elements of a relabelled axis together."""
        for i in draws.moved:
            dim, places, _ = draws.axes[i]
            assert dim is not None and places is not None
            if self._fitted.had_labels(dim, self._contents.coords[dim]):
                continue  # the draws were sorted, and the model is as it was
            uses, count = self._usage.along(variable, i), draws.values.shape[i + 1]
            old = places[places >= 0]
            in_order = np.array_equal(places[:count], np.arange(min(count, len(places))))
            changed = f"The labels of '{dim}' have changed, and '{variable.name}'"
            is_tied = i >= variable.ndim - variable.distribution.event_ndim
            goes_on = np.array_equal(places[: len(old)], np.arange(count - len(old), count))
            is_forecast = i == 0 and goes_on and can_continue(variable.distribution, len(old))
            if is_tied and len(old) < len(places) and not is_forecast:
                if i == 0 and can_continue(variable.distribution, count):
                    return f"{changed} is a series. To go on, put new labels after the old ones."
                return f"{changed} is drawn as a whole along it. {_CONDITION_IT}"
            if "sequence" in uses and not in_order:
                return f"{changed} is accumulated along it. Put new labels after all the old ones."
            if "whole" in uses and old.size and not len(old) == len(places) == count:
                return f"{changed} is pooled along it, as by a mean. Keep the labels of the fit."
            if "position" in uses and self._is_own_model and old.size and not in_order:
                return (
                    f"{changed} is used with a constant array or index that has their old order. "
                    "Hold that in a pm.Data and set it too, or keep the order."
                )
        return None

    def _has_new_prior(self, variable: FreeVariable, draws: Alignment) -> bool:
        """Whether new rows have changed the distribution of an element that keeps its draws."""
        inputs, kept = variable.distribution.inputs, ~draws.is_new()
        rows = self._new_rows | self._with_rows_of(self._redrawn)
        touched = [x for x in inputs if x in rows]
        if not touched or not kept.any():
            return False
        has_parents = any(not isinstance(x, Shared) for x in leaves(inputs))
        if not has_parents and not any(x.ndim for x in touched):
            return False  # a setting of its prior, which the fit has taken into account
        if variable.ndim <= variable.distribution.event_ndim > 0 and not draws.moved:
            return True  # a stationary process has the same density at shifted inputs
        then = {leaf: self._fitted.values(self._names[leaf]) for leaf in self.changed}
        if any(value is None for value in then.values()):
            return True
        labels = {dim: x for d in self._draws.values() for dim, x in d.coords.items()}
        fitted = Resolver(self._contents.data | then, self._contents.coords | labels)  # type: ignore[operator]
        known = {name: x[:_PROBED_DRAWS] for name, x in self.known.items()}
        try:
            before = draws.placed(self._density(variable, self._as_fitted, fitted, {}))
            after = self._density(variable, known, self._contents.resolver(), self.fresh)
            same = np.isclose(before, after, rtol=1e-9, atol=1e-9).all(axis=0)
        except (ValueError, IndexError):  # the two have no form in common
            return True
        return not same[kept.any(axis=tuple(range(same.ndim, kept.ndim)))].all()

    def _density(
        self,
        variable: FreeVariable,
        known: Mapping[str, np.ndarray],
        resolve: Resolver,
        fresh: Mapping[str, np.ndarray],
    ) -> np.ndarray:
        observed = [x for x in ancestry([variable]) if isinstance(x, ObservedVariable)]
        target = {variable.name: variable.logp_elemwiset}
        simulation = Simulation(target, known, resolve, observed, fresh)
        return simulation.run(np.random.default_rng(0), len(known[variable.name]))[variable.name]

    # Gaps and deterministics

    def _add_gaps(self, variable: ObservedVariable) -> None:
        """A gap keeps its draws if it is in the same row of the same data. Others are drawn."""
        if not isinstance(variable.observations, Expr):
            return
        name = f"{variable.name}_missing"
        data = self._model.root.snapshot().observed_data.get(variable.name)
        if data is None or data.dtype.kind != "f" or not np.isnan(data).any():
            return
        if variable in self.interventions.downstream:
            self.fresh[name] = np.ones(MissingValues(data).shape, bool)
            return
        values = self._align(name, None).values if name in self._draws else None
        if self._fitted.checksum(variable.name) in (None, checksum(data)):
            if values is not None:
                self.known[name] = values
                self._as_fitted[name] = values[:_PROBED_DRAWS]
            return
        gaps = MissingValues(data)
        places = np.full(gaps.shape, -1)
        if values is not None and variable.name in self._fitted.data:
            places = self._earlier_gaps(variable, data)[gaps.mask]
        if values is not None and (places >= 0).any():
            self.known[name] = values[:, places]
        if (places < 0).any():
            self.fresh[name] = places < 0

    def _earlier_gaps(self, variable: ObservedVariable, data: np.ndarray) -> np.ndarray:
        """For each observation, its number among the gaps of the fit, or -1."""
        fitted = self._fitted.data[variable.name]
        rows = Alignment(fitted, variable.dims, self._contents.coords, self._fitted)
        if rows.shape != data.shape or rows.fault:
            return np.full(data.shape, -1)
        was_gap = np.isnan(rows.values.astype(float))
        numbers = np.where(was_gap, np.cumsum(was_gap).reshape(was_gap.shape) - 1, -1)
        numbers = np.where(rows.is_new(), -1, rows.placed(numbers)[0])
        if not (rows.axes and rows.axes[0].is_named):
            then = rows.placed(rows.values)[0]
            both = ~np.isnan(then) & ~np.isnan(data) & ~rows.is_new()
            if rows.moved or not both.any() or (then[both] != data[both]).any():
                return np.full(data.shape, -1)  # these are other rows
        return numbers

    def _add_deterministic(self, node: DeterministicVariable) -> None:
        """It stands in for inputs that were not recorded, so long as nothing under it changed."""
        if node in self.interventions.downstream:
            return
        under = leaves([node])
        free = [x for x in under if isinstance(x, FreeVariable)]
        if all(x.name in self.known for x in free) or any(x.name in self.refused for x in free):
            return
        if not {*self.changed, *self._redrawn}.isdisjoint(under):
            return
        draws = self._align(node.name, node.dims)
        is_placed = node.dims or not any(map(self._is_relabelled, free))
        if is_placed and not draws.fault and not draws.is_new().any():
            self.known[node.name] = draws.placed(draws.values)

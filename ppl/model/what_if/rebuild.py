"""A new model with copies of another's variables, and with some of them declared anew."""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ppl.common.errors import naming
from ppl.graph import Alias, Expr, Shape, Shared, dependents, leaves, substitute, toposort
from ppl.graph.escapes import Escape
from ppl.graph.lengths import sources_of
from ppl.graph.named import ALIAS, Named
from ppl.graph.size import new_node
from ppl.graph.walk import Where, is_random, named_inputs
from ppl.model.labels import Axis
from ppl.model.model import Model
from ppl.model.variables import (
    DataContainer,
    FreeVariable,
    ObservedVariable,
    RandomVariable,
    TransformedVariable,
    group_of,
)
from ppl.model.what_if.copier import Copier, calls_users_density, expressions_in, lengths_of
from ppl.model.what_if.targets import is_stale, present_shape


class Change(NamedTuple):
    """`declare(rebuild)` adds what stands for a variable, once its `parents` have been copied."""

    parents: list[Expr]
    declare: Callable[[Rebuild], Expr]
    is_observed: bool = False
    replaces: tuple[Any, ...] = ()  # further variables, which stay only if another needs them


def _named_or(others: Iterable[Expr]) -> Where:
    nodes = set(others)
    return Where(lambda x: isinstance(x, Named) or x in nodes)


def nearest_parents(outputs: Iterable[Expr], stop: Iterable[Expr] = ()) -> list[Expr]:
    """The nearest nodes under `outputs` that are named or in `stop`, or that give a length."""
    boundary, found = _named_or(stop), []
    for node in toposort(outputs, boundary):
        found += [node] if node in boundary else sources_of(lengths_of(node))
    return found


def closed_over(variable: RandomVariable) -> list[Expr]:
    """The named nodes that its density reads without their being among its parameters."""
    own = {*variable.distribution.inputs, *group_of(variable)}
    own.update(variable.observed_parts.values() if isinstance(variable, ObservedVariable) else ())
    outer = [x for x in toposort([variable.logp_elemwiset], _named_or(own)) if x not in own]
    return [x for x in toposort(x for x in outer if isinstance(x, Named)) if isinstance(x, Named)]


def parents_of(node: Expr) -> list[Expr]:
    """What must have been copied before it."""
    if isinstance(node, TransformedVariable):
        return [node.variable]
    if isinstance(node, FreeVariable) and node.imputes is not None:
        return [node.imputes]
    if isinstance(node, Shared):
        return []
    parents = [*node.inputs, *sources_of(lengths_of(node))]
    parents += expressions_in(getattr(node, "stands_for", ()))
    if isinstance(node, RandomVariable):
        held = [getattr(node, name, None) for name in ("transform", "initval", "observations")]
        parents += expressions_in([node.distribution, held])
        parents += nearest_parents([node.logp_elemwiset], parents)
    own = set(group_of(node))
    return [x for x in parents if x not in own]


def _is_own_declaration(node: Expr) -> bool:
    return not isinstance(node, TransformedVariable) and getattr(node, "imputes", None) is None


class Rebuild:
    """`model` is the new model, and `copy` carries expressions over to it.

    With `prune`, it has only the observed variables and Potentials, and what they depend on.
    """

    def __init__(self, old: Model, changes: Mapping[Expr, Change], prune: bool = False) -> None:
        self.old, self._changes = old, changes
        self.model = contextvars.Context().run(Model)  # no part of whichever model is open
        self.model.coords.update(old.coords)
        self.model._has_labelled_data = old._has_labelled_data
        self.model._graph.has_nan = old._graph.has_nan
        self.model._graph.bypassed = old._graph.bypassed
        self.copy, self._is_stale = Copier({}), is_stale(old)
        parameters = (x for variable in old.variables for x in variable.distribution.inputs)
        self._renamed = dependents(parameters, [x for x in changes if isinstance(x, Alias)])
        self._kept: dict[Expr, Expr] = {}
        # The shapes that the copied expressions take their data to have.
        self.first_shapes: dict[Any, Shape] = {**old._graph.shared}

        gone = {x for change in changes.values() for x in change.replaces}
        declared = [x for x in old.named_vars.values() if _is_own_declaration(x) and x not in gone]
        needed = set(self._in_order(filter(self._is_evidence, declared))) if prune else None
        for node in self._in_order(declared):
            if needed is None or node in needed:
                with naming(node.name):
                    change = changes.get(node)
                    self.copy.named[node] = (
                        change.declare(self) if change else self.keep(node, self.copy)
                    )
        self._carry_data_checks()
        self._carry_pairings()
        self._carry_first_shapes()
        self.model.name = old.name  # only now, since the names have their prefix already

    def _is_evidence(self, node: Expr) -> bool:
        if node in self._changes:
            return self._changes[node].is_observed
        return isinstance(node, ObservedVariable) or node in self.old.potentials

    def _in_order(self, roots: Iterable[Expr]) -> list[Any]:
        """The declarations among and above `roots`, parents first, and otherwise as they were."""
        order: list[Expr] = []
        is_done: dict[Expr, bool] = {}
        stack: list[tuple[Any, Any]] = [(None, iter(roots))]
        while stack:
            node, pending = stack[-1]
            for parent in pending:
                if parent not in is_done:
                    is_done[parent], change = False, self._changes.get(parent)
                    stack.append((parent, iter(change.parents if change else parents_of(parent))))
                    break
                if not is_done[parent]:
                    path = [x for x, _ in stack]
                    raise _circular(path[[x is parent for x in path].index(True) :])
            else:
                stack.pop()
                is_done[node] = True
                if node in self.old and _is_own_declaration(node):
                    order.append(node)
        return order

    def keep(self, node: Any, copy: Copier) -> Any:
        """Add a copy of a declaration, which was checked when it was first made."""
        group, model = group_of(node), self.model
        copies = [object.__new__(type(member)) for member in group]
        for old, new in zip(group, copies, strict=True):
            shape = () if isinstance(old, Shared) else copy(old.shape)
            Expr.__init__(new, old.op, copy(old.inputs), old.attrs, shape, old.dtype)
            new.name = old.name
        copy.named.update(zip(group, copies, strict=True))
        outer = closed_over(node) if isinstance(node, RandomVariable) else ()
        for old, new in zip(group, copies, strict=True):
            held = {k: v for k, v in vars(old).items() if k not in ("escapes", "indexes")}
            vars(new).update(copy(held, outer))
        made = self._kept[node] = copies[-1]
        if isinstance(node, DataContainer):
            made.model = model
            made.hold(node.value)
            self.first_shapes[made] = self.first_shapes[node]
        elif isinstance(node, RandomVariable) and self._renamed.intersection(
            node.distribution.inputs
        ):
            self._derive_density(made)
        fresh = model._graph.inspect(made, set(copies), model)
        model._graph.take_in(fresh, model._graph.has_nan)
        model.enrol(copies)
        return made

    def shape_of(self, node: Expr) -> Shape:
        """The shape of a part of the old model, with its data and coordinates as they are now."""
        is_current = isinstance(node, Shared) or not self._is_stale
        return tuple(map(int, node.shape)) if is_current else present_shape(node, self.old)

    def up_to_date(self, held: Any, copy: Callable[[Any], Any]) -> Any:
        """A copy of an expression or a distribution, with the shapes of the present data."""
        new = copy(held)
        if not self._is_stale:
            return new
        views = {}
        for old in named_inputs(expressions_in(held)):
            if old in self.old and not isinstance(x := copy(old), Shared):
                shape = self.shape_of(old)
                views[x] = x if x.shape == shape else new_node(ALIAS, (x,), {}, shape, x.dtype)
        return substitute([new], views)[0] if isinstance(new, Expr) else new.substitute(views)

    def _derive_density(self, variable: Any) -> None:
        """A density may be written in terms of what lay behind a Deterministic that is gone."""
        named = getattr(variable, "observations", None)
        value = named if isinstance(named, dict) else variable
        try:
            variable.logp_elemwiset = variable.distribution.logp(value)
        except ValueError:
            if not self._is_stale or calls_users_density(variable.distribution):
                raise  # otherwise it is derived again for the new shapes, when it is used

    def _carry_first_shapes(self) -> None:
        """They come last, so that no declaration puts a formula in place of a Deterministic."""
        shared = self.model._graph.shared
        order = [x for x in self.old._graph.shared if x in shared]  # traces know arrays by it
        self.model._graph.shared = {
            x: tuple(map(int, self.first_shapes.get(x, shared[x]))) for x in (*order, *shared)
        }

    def _carry_data_checks(self) -> None:
        """Plain numbers that were read from data must still hold, now and after `set_data`."""
        containers = [x for x in self.old.named_vars.values() if isinstance(x, DataContainer)]
        escapes = {x: data for data in containers for x in data.escapes if x.is_in_model}
        for old, data in escapes.items():
            escape = Escape(self.copy(old.probe), old.digest, old.what, 0, 0, True)
            is_unknown = is_random(escape.probe) and not old.what.startswith("its length")
            if is_unknown or not escape.holds({}):
                raise escape.error(data)
            for leaf in leaves([escape.probe]):
                if isinstance(leaf, DataContainer) and leaf in self.model:
                    leaf.escapes = (*leaf.escapes, escape)
        for data in containers:
            new = self.copy(data)
            if isinstance(new, DataContainer) and new is not data:
                new.indexes = {self.copy(x): what for x, what in data.indexes.items()}

    def _carry_pairings(self) -> None:
        def carried(axis: Axis) -> Axis | None:
            if not isinstance(axis.container, DataContainer):
                return axis
            container = self._kept.get(axis.container)
            return None if container is None else dataclasses.replace(axis, container=container)

        for pairing in self.old._pairings:
            node, first, second = (
                self.old[pairing.name],
                *map(carried, (pairing.first, pairing.second)),
            )
            if node in self._kept and first and second:
                self.model._pairings.append(
                    dataclasses.replace(pairing, first=first, second=second)
                )


def _circular(path: list[Expr]) -> ValueError:
    names = [f"'{x.name}'" for x in path if isinstance(x, Named)]
    return ValueError(
        f"That would make {names[0]} depend on itself: {' needs '.join([*names, names[0]])}. To "
        "change a variable by its own value, write the expression in terms of that variable."
    )

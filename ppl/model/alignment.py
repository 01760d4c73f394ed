"""Putting the labelled data of one declaration into one order.

Arrays meet where they are combined element by element or multiplied as matrices. There, a Series
or table takes the order of the dimension, or else of the first data, that has the same labels.
Slices, cumulative sums and the like work by position, so nothing is matched across them.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from ppl.common.arrays import Labelled, axes_of, is_numbered, read_labelled
from ppl.common.labels import (
    is_shuffled_numbering,
    permutation,
    share_labels,
    shuffled_numbering_error,
)
from ppl.distributions import Distribution
from ppl.graph import Expr, Shared, as_expr, compact, constant_value, toposort
from ppl.graph.labelled import LabelledConstant
from ppl.graph.op import holds_nodes, labelled_constant
from ppl.graph.walk import rebuild
from ppl.model import labels as rules
from ppl.model.coords import Coords, Dims
from ppl.model.labels import Axis, Pairing
from ppl.model.regions import Regions, axes_of_dims, data_axes, dimension_axes, passes_labels


def is_labelled(value: Any) -> bool:
    """Whether it is, or holds, a pandas, xarray or polars object with labelled or named axes."""
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return not set(map(type, items)) <= {int, float} and any(map(is_labelled, items))
    return any(x is not None for part in axes_of(value) for x in part)


class Alignment:
    """The labels of one declaration."""

    def __init__(self, name: str, dims: Dims | None, coords: Coords, regions: Regions) -> None:
        self.name, self.dims, self.coords, self._regions = name, dims, coords, regions
        self.axes: list[Axis] = []  # those that its own data, and not a dimension, have settled
        self.pairings: list[Pairing] = []
        self._moved: dict[str, Any] = {}  # the labels of each axis to which data were reordered
        self._has_moved = False
        self._new: dict[Expr, Expr] = {}
        self._observed: set[Expr] = set()

    def declaration(self, parameters: Any, observed: Any, is_scalar: bool) -> tuple[Any, Any]:
        """Both, aligned. `is_scalar` says that each parameter has the axes of the variable."""
        is_data = not isinstance(observed, dict) and not holds_nodes(observed)
        if is_data and is_labelled(observed):
            observed = self._observations(observed)
        self._observed = set(self._regions.around(self._roots(observed, {})))
        made: dict[int, Expr] = {}
        if self.dims:
            parameters = _mapped(parameters, lambda x: self._placed(x, is_scalar))
        roots = self._roots([observed, parameters], made)
        self._check_row_numbers(roots, list(flat_items([observed, parameters])))
        new = dict(zip(roots, self.expressions(roots), strict=True))
        if self._moved:
            self._check_nothing_unlabelled(list(_plain_arrays([observed, parameters])))

        def replaced(value: Any) -> Any:
            if isinstance(value, Distribution):
                changed = {x: new[x] for x in value.inputs if new[x] is not x}
                return value.substitute(changed) if changed else value
            node = value if isinstance(value, Expr) else made.get(id(value))
            return value if node is None or new[node] is node else new[node]

        return _mapped(parameters, replaced), _mapped(observed, replaced)

    def expressions(self, roots: Sequence[Expr]) -> list[Expr]:
        """Expressions that have the declaration's axes, aligned."""
        # Most often nothing moves, which the summaries of earlier expressions suffice to show.
        quick = copy.copy(self)
        quick.axes, quick.pairings, quick._moved, quick._new = [*self.axes], [], {}, {}
        quick._regions = self._regions.summarised()
        quick._aligned(roots)
        if not (self._moved or quick._has_moved):
            self.axes, aligned = quick.axes, list(roots)
            self.pairings += quick.pairings
        else:
            aligned = self._aligned(roots)
        self._regions.summarise(aligned)
        return aligned

    def _aligned(self, roots: Sequence[Expr]) -> list[Expr]:
        for node in self._regions.barriers(roots):
            self._align_beneath(node)
        own = [*axes_of_dims(self.dims), *self.axes]
        aligned = self._align(roots, own, is_top=True)
        self._check_nothing_unlabelled(aligned)
        return aligned

    def _check_row_numbers(self, roots: Sequence[Expr], given: list[Any]) -> None:
        """Refuse a shuffled index that meets pandas' default one."""
        near = self._regions.summarised().around(roots)
        rows = [labels[0] for x in near if (labels := getattr(x, "labels", ()))]
        if shuffled := {len(x) for x in rows if is_shuffled_numbering(x)}:
            for x in (*given, *self._regions.around(roots)):
                if is_numbered(x) and x.shape[0] in shuffled:
                    raise shuffled_numbering_error("one Series or table in it", "another")

    def _observations(self, observed: Any) -> Expr:
        given = read_labelled("the observed data", observed)
        given = rules.transposed_to(given, self.dims, self.coords)
        data = rules.arranged("the observed data", given, self.dims, self.coords)
        for before, after, dim in zip(
            given.labels[::-1], data.labels[::-1], (self.dims or ())[::-1], strict=False
        ):
            if before is not after:
                self._moved[f"dimension '{dim}'"] = after
        return labelled_constant(data)

    def _placed(self, value: Any, is_scalar: bool) -> Any:
        """A parameter with each axis at the dimension that it belongs to."""
        node = _as_node(value) if is_labelled(value) else None
        if node is None or constant_value(node) is None or not self.dims:
            return value
        given = read_labelled("a parameter", value)
        data = rules.transposed_to(given, self.dims, self.coords)
        if is_scalar and data.values.ndim == 1:
            places = rules.dimension_of(data.labels[0], data.names[0], self.dims, self.coords)
            if places and (after := (None,) * (len(self.dims) - 1 - places[-1])):
                data = Labelled(data.values[(..., *after)], data.labels + after, data.names + after)
        return value if data is given else labelled_constant(data)

    def _roots(self, values: Any, made: dict[int, Expr]) -> list[Expr]:
        roots = []
        for value in flat_items(values):
            if isinstance(value, Distribution):
                roots += value.inputs
            elif isinstance(value, Expr):
                roots.append(value)
            elif is_labelled(value) and (node := _as_node(value)) is not None:
                roots.append(made.setdefault(id(value), node))
        return roots

    def _align_beneath(self, node: Expr) -> None:
        """Each input of an operation that works by position is aligned by itself."""
        outer, self._moved = self._moved, {}
        inputs = []
        for x in node.inputs[:1] if node.op.name == "take" else node.inputs:
            inputs += self._align([x], [], is_top=False)
            self._check_nothing_unlabelled(inputs[-1:])
            self._moved = {}
        self._moved = outer
        if any(new is not old for new, old in zip(inputs, node.inputs, strict=False)):
            self._new[node] = rebuild(node, [*inputs, *node.inputs[len(inputs) :]])

    def _align(self, roots: Sequence[Expr], own: list[Axis], is_top: bool) -> list[Expr]:
        region = self._regions.around(roots)
        settled = own + [axis for node in region for axis in dimension_axes(node)]
        for node in region:
            for axis in data_axes(node):
                self._check_settled(axis, node, settled)
        first_free = len(settled)
        new: dict[Expr, Expr] = {}
        for node in region:
            if isinstance(node, LabelledConstant):
                new[node] = self._moved_into_order(node, settled)
            elif node in self._new and node.op.name != "take":
                new[node] = self._new[node]
            elif node.inputs:
                inputs = [new.get(x, x) for x in node.inputs]
                if node.op.name == "take":
                    inputs[0] = self._new[node].inputs[0] if node in self._new else node.inputs[0]
                elif not passes_labels(node):
                    continue
                if any(a is not b for a, b in zip(inputs, node.inputs, strict=True)):
                    new[node] = rebuild(node, inputs)
        if is_top:
            self.axes += settled[first_free:]
        return [new.get(root, root) for root in roots]

    def _partner(self, labels: Any, position: int, settled: list[Axis]) -> Axis | None:
        """The settled axis with the same labels; a dimension of that name or place comes first."""
        name = getattr(labels, "name", None)

        def rank(axis: Axis) -> tuple[bool, ...]:
            return axis.dim is None, axis.dim != name, axis.position != position

        for axis in sorted(settled, key=rank):
            wanted = axis.labels(self.coords)
            if wanted is None or len(wanted) != len(labels):
                continue
            meant = axis.dim is None or rules.names_entries(labels, axis.dim, wanted)
            if meant and rules.holds_same(labels, wanted):
                return axis
        return None

    def _order(self, what: str, labels: Any, partner: Axis) -> np.ndarray | None:
        wanted = partner.labels(self.coords)
        if partner.dim is None:
            return permutation(labels, wanted)
        return rules.order_along(what, labels, partner.dim, wanted)

    def _pair(self, axis: Axis, partner: Axis, node: Expr) -> None:
        if axis.container is not None or partner.fixed is None:
            in_data = node in self._observed or partner.container in self._observed
            self.pairings.append(Pairing(self.name, axis, partner, in_data))

    def _check_settled(self, axis: Axis, node: Expr, settled: list[Axis]) -> None:
        labels = axis.labels(self.coords)
        container = axis.container
        if container is not None and container.was_reordered and axis.position == -node.ndim:
            self._moved[f"dimension '{container.dims[0]}'"] = labels
        partner = self._partner(labels, axis.position, settled)
        if partner is not None and self._order(axis.owner, labels, partner) is not None:
            raise ValueError(
                f"{axis.owner} has the labels of {partner.owner} in another order. Give both the "
                "same `dims`, which matches them by label"
            )
        if partner is not None:
            self._pair(axis, partner, node)
        settled.append(axis)

    def _moved_into_order(self, node: LabelledConstant, settled: list[Axis]) -> Expr:
        what = f"the {'observed ' if node in self._observed else ''}data in '{self.name}'"
        given = data = Labelled(node.attrs["value"], node.labels, (None,) * node.ndim)
        for position, labels in enumerate(node.labels, -node.ndim):
            if labels is None or len(labels) < 2:
                continue
            partner = self._partner(labels, position, settled)
            if partner is None:
                self._check_not_nearly(labels, settled)
                settled.append(Axis(what, position, fixed=labels))
                continue
            if (order := self._order(what, labels, partner)) is not None:
                data = rules.reordered(data, position, order)
                self._moved[partner.owner] = data.labels[position]
            self._pair(Axis(what, position, fixed=data.labels[position]), partner, node)
        return node if data is given else labelled_constant(data)

    def _check_not_nearly(self, labels: Any, settled: list[Axis]) -> None:
        """Refuse labels that are in part those of a dimension, as after a misspelling."""
        for axis in settled:
            wanted = axis.labels(self.coords)
            if (
                axis.dim is not None
                and wanted is not None
                and len(wanted) == len(labels)
                and share_labels(labels, wanted)
                and not rules.is_lag_or_lookup(labels, wanted)
            ):
                rules.order_along("a Series or table in it", labels, axis.dim, wanted)

    def _check_nothing_unlabelled(self, roots: Sequence[Expr]) -> None:
        """An array without those labels may be in the order that the data had, or the new one."""
        self._has_moved |= bool(self._moved)
        if not self._moved or self._regions.is_summarised:
            return
        nodes = toposort(roots)
        indices = {node.inputs[1] for node in nodes if node.op.name == "take"}
        for node in nodes:
            array = node.value if isinstance(node, Shared) else constant_value(node)
            if array is None or _is_structure(array, indices, node):
                continue
            held = getattr(node, "labels", None) or (None,) * array.ndim
            for (axis, own), (owner, labels) in product(enumerate(held), self._moved.items()):
                if (
                    compact(array).shape[axis] == len(labels)
                    and not any(x is not None and rules.in_same_order(x, labels) for x in held)
                    and not self._is_another_dimension(own, labels)
                    and (array != array.take([0], axis)).any()
                ):
                    raise ValueError(
                        f"its data are put in the order of {owner} by their labels, but it also "
                        f"holds an array of shape {array.shape} without labels that match, whose "
                        "order is then unclear. Give that the same labels, or sort the table "
                        "into that order first, as with table.loc[labels]"
                    )

    def _is_another_dimension(self, own: Any, labels: Any) -> bool:
        if own is None or rules.holds_same(own, labels):
            return False
        return any(rules.in_same_order(own, other) for other in self.coords.values())


def _is_structure(array: np.ndarray, indices: Container[Expr], node: Expr) -> bool:
    """Whether a square array only builds a matrix, as an identity or a triangle's index does."""
    if array.ndim != 2 or array.shape[0] != array.shape[1]:
        return False
    is_triangle = np.isin(array, (0, 1)).all() and not np.triu(array, 1).any()
    return node in indices or bool(is_triangle)


def _as_node(value: Any) -> Expr | None:
    try:
        return as_expr(value)
    except (TypeError, ValueError):  # it is for the distribution to read or to refuse
        return None


def _plain_arrays(values: Any) -> Iterator[Expr]:
    for value in flat_items(values):
        is_array = hasattr(value, "__len__") and not isinstance(value, Expr | Distribution | str)
        if is_array and not is_labelled(value) and (node := _as_node(value)) is not None:
            yield node


def _is_nested(value: Any) -> bool:
    if type(value) not in (dict, list, tuple):
        return False
    return isinstance(value, dict) or not all(isinstance(x, int | float | np.number) for x in value)


def flat_items(value: Any) -> Iterator[Any]:
    """What nested lists and dicts of parameters hold."""
    if _is_nested(value):
        for item in value.values() if isinstance(value, dict) else value:
            yield from flat_items(item)
    else:
        yield value


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    if not _is_nested(value):
        return function(value)
    if isinstance(value, dict):
        return {key: _mapped(item, function) for key, item in value.items()}
    return type(value)(_mapped(item, function) for item in value)

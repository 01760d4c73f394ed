"""What `set_data` does: new values matched by label, and the labels that dimensions then have."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.arrays import Labelled, is_numbered, read_labelled
from ppl.common.labels import (
    is_row_numbers,
    is_shuffled_numbering,
    label_order,
    permutation,
    share_labels,
    shuffled_numbering_error,
)
from ppl.graph import Expr, constant_value, replace_values, toposort
from ppl.model import labels as rules
from ppl.model.coords import Coords, new_dimensions, read_labels
from ppl.model.variables import DataContainer, FreeVariable

if TYPE_CHECKING:
    from ppl.model.model import Model

NewData = dict[DataContainer, Labelled]
Place = tuple[DataContainer, int]


def containers_of(model: Model) -> list[DataContainer]:
    """The `pm.Data` of a model, and of those that share its dimensions."""
    return [x for x in model.root.named_vars.values() if isinstance(x, DataContainer)]


def replace_data(
    model: Model, values: Mapping[DataContainer, Any], coords: Mapping[str, Any]
) -> None:
    """Give containers new values and dimensions new labels: all or, after an error, none."""
    given = {dim: read_labels(dim, labels) for dim, labels in coords.items()}
    for dim in given:
        if dim not in model.coords:
            raise ValueError(f"The model has no dimension '{dim}'; add one with model.add_coord.")
    new = {x: _read(x, value, model.coords | given) for x, value in values.items()}
    for dim in {dim: None for x in new for dim in x.dims or () if dim and dim not in given}:
        if (brought := _labels_from_data(dim, model.coords[dim], new)) is not None:
            given[dim] = brought
    labels = _with_lengths(model, new, given)
    _bring_along(model, new, given)

    as_given = dict(new)
    for container in new:
        for axis in range(container.ndim):
            order = _order(model, (container, axis), new, model.coords | labels)
            new[container] = rules.reordered(new[container], axis, order)
    _check_order_is_clear(as_given, new, values)
    for first, second in itertools.permutations(values, 2):
        is_pair = (
            is_numbered(values[first])
            and new[first].values.shape[:1] == new[second].values.shape[:1]
        )
        if (
            is_pair
            and is_shuffled_numbering(new[second].labels[0])
            and _belong_together((first, 0), (second, 0))
        ):
            raise shuffled_numbering_error(f"'{first.name}'", f"'{second.name}'")

    replace_values({container: container.converted(x.values) for container, x in new.items()})
    for container, data in new.items():
        container.is_numbered = is_numbered(values.get(container))
        container.labels = _kept_labels(container, data, model.coords | labels)
    for dim in coords:
        if not any(dim in (container.dims or ()) for container in new):
            _rename(model, dim, given[dim])
    model.coords.update(labels)


def _rename(model: Model, dim: str, labels: Sequence[Any]) -> None:
    """New labels with no new data are other names for the same entries, unless some have moved."""
    old = model.coords[dim]
    if len(old) != len(labels):
        return
    shared = set(old) & set(labels)
    if any(a != b and (a in shared or b in shared) for a, b in zip(old, labels, strict=True)):
        return
    model.unpair(dim)
    for container in containers_of(model):
        container.labels = tuple(
            labels
            if own is not None and _dim(container, axis) == dim and rules.in_same_order(own, old)
            else own
            for axis, own in enumerate(container.labels)
        )


def _kept_labels(container: DataContainer, data: Labelled, coords: Coords) -> tuple[Any, ...]:
    """Those of the new value. A plain array has the columns of the table before it."""
    labels = list(data.labels)
    for axis, old in enumerate(container.labels):
        dim, own = _dim(container, axis), labels[axis]
        was_matched = dim and old is not None and rules.holds_same(old, container.model.coords[dim])
        if dim and was_matched and own is not None and not rules.in_same_order(own, coords[dim]):
            labels[axis] = None  # they are not the dimension's, so they were read by position
        is_column = axis and not dim and old is not None
        if is_column and labels[axis] is None and len(old) == data.values.shape[axis]:
            labels[axis] = old
    return tuple(labels)


def _what(container: DataContainer) -> str:
    return f"The data '{container.name}'"


def _dim(container: DataContainer, axis: int) -> str | None:
    return container.dims[axis] if container.dims else None


def _read(container: DataContainer, value: Any, coords: Coords) -> Labelled:
    data = read_labelled(_what(container), value)
    if data.values.ndim != container.ndim:
        raise ValueError(
            f"'{container.name}' has shape {container.shape}, so its new value needs "
            f"{container.ndim} axes, but it has shape {data.values.shape}."
        )
    rules.check_numbering(_what(container), value, container.dims, coords)
    return rules.transposed_to(data, container.dims, coords)


def _labels_from_data(dim: str, present: Sequence[Any], new: NewData) -> Sequence[Any] | None:
    """The labels of a window that has moved on, or of other rows than the dimension had."""
    if isinstance(present, range) and present.start == 0:
        return None
    for container, data in new.items():
        for axis, (old, labels) in enumerate(zip(container.labels, data.labels, strict=True)):
            if _dim(container, axis) != dim or labels is None:
                continue
            if rules.holds_same(labels, present):
                return None
            if axis and len(labels) == len(present) and not rules.is_lag_or_lookup(labels, present):
                continue  # some other columns among as many are more likely a mistake
            gave_them = old is not None and rules.holds_same(old, present)
            if gave_them and is_row_numbers(labels) == is_row_numbers(old):
                return read_labels(dim, labels)
            if rules.names_entries(labels, dim, present):
                return read_labels(dim, labels)
    return None


def _with_lengths(model: Model, new: NewData, given: Coords) -> Coords:
    """`given`, and numbers for the other dimensions whose length changes."""
    lengths = dict(given)
    for container, data in new.items():
        lengths |= new_dimensions(container.name, container.dims, data.values.shape, lengths)
    return {dim: x for dim, x in lengths.items() if len(x) != len(model.coords[dim])} | given


def _bring_along(model: Model, new: NewData, given: Coords) -> None:
    """Labelled data that stay must follow a dimension whose labels are put in another order."""
    for container in containers_of(model):
        for axis, labels in enumerate(container.labels):
            dim = _dim(container, axis)
            if container in new or labels is None or dim is None or dim not in given:
                continue
            if container.mutable and permutation(labels, given[dim]) is not None:
                names = (None,) * container.ndim
                new[container] = Labelled(container.value, container.labels, names)


def _order(model: Model, place: Place, new: NewData, coords: Coords) -> np.ndarray | None:
    container, axis = place
    labels, old, dim = new[container].labels[axis], container.labels[axis], _dim(*place)
    if labels is None:
        return None
    if dim is not None and rules.names_entries(labels, dim, coords[dim]):
        return rules.order_along(_what(container), labels, dim, coords[dim])
    if _is_observed(model, container):  # observations follow their predictors
        for other in containers_of(model):
            theirs = other.labels[0] if other.ndim and other not in new else None
            if theirs is not None and not axis and rules.holds_same(labels, theirs):
                return permutation(labels, theirs)
    if old is not None and len(old) == len(labels):
        if axis and share_labels(labels, old) and not rules.is_lag_or_lookup(labels, old):
            return label_order(_what(container), labels, old, "its earlier table")
        order = permutation(labels, old)
        if order is not None and (axis or _something_stays(model, len(labels), new)):
            return order
    for other, other_axis in _places(new):
        if other is container:
            break
        theirs = new[other].labels[other_axis]
        if theirs is not None and _belong_together(place, (other, other_axis)):
            return permutation(labels, theirs)
    return None


def _is_observed(model: Model, container: DataContainer) -> bool:
    parts = (x for y in model.root.observed_RVs for x in y.observed_parts.values())
    return any(part is container for part in parts)


def _places(new: NewData) -> list[Place]:
    return [(container, axis) for container in new for axis in range(container.ndim)]


def _belong_together(first: Place, second: Place) -> bool:
    """Whether two axes are one dimension, or else are rows of which there were as many."""
    if _dim(*first) and _dim(*second):
        return _dim(*first) == _dim(*second)
    return first[1] == second[1] == 0 and len(first[0].value) == len(second[0].value)


def _something_stays(model: Model, length: int, new: NewData) -> bool:
    """Whether the model has parameters, or data that stay, with an entry for each of the rows."""
    root = model.root
    roots: list[Expr] = [x for variable in root.variables for x in variable.distribution.inputs]
    return any(
        length in node.shape
        and node not in new
        and (isinstance(node, FreeVariable | DataContainer) or constant_value(node) is not None)
        for node in toposort([*roots, *root.deterministics, *root.potentials])
    )


def _check_order_is_clear(before: NewData, after: NewData, values: Mapping[Any, Any]) -> None:
    """An array without labels may be in the order of the Series beside it, or in the model's."""
    for container, axis in _places(after):
        if after[container].labels[axis] is before[container].labels[axis]:
            continue
        for other, other_axis in _places(after) if container in values else ():
            data = after[other]
            if (
                data.labels[other_axis] is None
                and data.values.shape[other_axis] == after[container].values.shape[axis]
                and _belong_together((container, axis), (other, other_axis))
                and (data.values != data.values.take([0], other_axis)).any()
            ):
                dim = _dim(container, axis)
                raise ValueError(
                    f"'{container.name}' is put in the order of "
                    f"{f'dimension {dim!r}' if dim else 'the other data'} by its labels, but "
                    f"'{other.name}' has none, so its order is unclear. Give both as Series, or "
                    "both as arrays."
                )

"""Data that can be replaced after the model is built."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.caller import warn
from ppl.common.arrays import read_array
from ppl.common.errors import naming
from ppl.model.coords import Coords, new_dimensions, read_dims, read_labels
from ppl.model.model import Model, modelcontext
from ppl.model.variables import DataContainer


def Data(
    name: str,
    value: Any,
    *,
    dims: Any = None,
    coords: Mapping[str, Any] | None = None,
    export_index_as_coords: bool = False,
    mutable: bool = True,
    model: Model | None = None,
) -> DataContainer:
    """A named array that `set_data` can replace, also by one with another number of rows.

    Integers stay integers, so it can index. `coords` labels its `dims`; with
    `export_index_as_coords`, a pandas object's index and columns do.

    >>> x = pm.Data("x", [0.5, 1.5, 2.5])
    >>> pm.Normal("y", slope * x, 1, observed=[1, 3, 5])
    """
    with naming(name):
        model = modelcontext(model)
    name = model.name_for(name)
    container = DataContainer(name, read_array(f"The data '{name}'", value))
    container.dims, container.mutable = read_dims(name, dims), mutable
    container.columns = tuple(getattr(value, "columns", ()))
    labelled = dict(coords or {})
    if export_index_as_coords:
        if not hasattr(value, "axes"):
            raise TypeError(f"'{name}': export_index_as_coords needs a Series or a DataFrame.")
        names = container.dims or [axis.name for axis in value.axes]
        labelled |= {dim: axis for dim, axis in zip(names, value.axes, strict=False) if dim}
    before = dict(model.coords)
    try:
        model.add_coords(labelled)
        model.register(container)
    except (ValueError, TypeError):
        model.coords.clear()
        model.coords.update(before)
        raise
    return container


def MutableData(name: str, value: Any, **options: Any) -> DataContainer:
    """The same as `Data`.

    >>> x = pm.MutableData("x", [0.5, 1.5])
    """
    return Data(name, value, mutable=True, **options)


def ConstantData(name: str, value: Any, **options: Any) -> DataContainer:
    """As `Data`, but `set_data` refuses to change it.

    >>> x = pm.ConstantData("x", [0.5, 1.5])
    """
    return Data(name, value, mutable=False, **options)


def set_data(
    new_data: Mapping[Any, Any],
    model: Model | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
) -> None:
    """Replace the values of `Data` containers: all of them or, after an error, none.

    Lengths may change, but not the number of axes. A dimension whose length changes takes its
    labels from `coords`, or else is numbered from 0. Earlier traces keep the data they had.

    >>> pm.set_data({"x": [3.5, 4.5]})
    >>> pm.sample_posterior_predictive(trace)["y"]  # (draws, 2)
    """
    model = modelcontext(model)
    if not hasattr(new_data, "items"):
        raise TypeError("set_data takes a dict from the names of pm.Data containers to values.")
    arrays: dict[DataContainer, np.ndarray] = {}
    for key, value in new_data.items():
        container = _container(model, key)
        array = arrays[container] = read_array(f"The data '{container.name}'", value)
        if array.ndim != container.ndim:
            raise ValueError(
                f"'{container.name}' has shape {container.shape}, so its new value needs "
                f"{container.ndim} axes, but it has shape {array.shape}."
            )
        columns = tuple(getattr(value, "columns", ()))
        if columns != container.columns and set(columns) == set(container.columns):
            warn(
                f"'{container.name}' had the columns {container.columns} and now has {columns}. "
                "They are read by position, so put them in the same order."
            )
    labels = _new_labels(model, arrays, coords or {})
    for container, array in arrays.items():
        container.set_value(array)
    model.coords.update(labels)


def _container(model: Model, key: Any) -> DataContainer:
    found = (model[key] if isinstance(key, str) else key) if key in model else None
    if not isinstance(found, DataContainer):
        known = [name for name, x in model.named_vars.items() if isinstance(x, DataContainer)]
        raise (ValueError if found is None else TypeError)(
            f"'{key}' is not a pm.Data container of this model, which has: "
            f"{', '.join(known) or 'none'}."
        )
    if not found.mutable:
        raise TypeError(f"'{found.name}' is constant; declare it with pm.Data to change it.")
    return found


def _new_labels(
    model: Model, arrays: Mapping[DataContainer, np.ndarray], given: Mapping[str, Any]
) -> Coords:
    labels = {dim: read_labels(dim, values) for dim, values in given.items()}
    for dim in labels:
        if dim not in model.coords:
            raise ValueError(f"The model has no dimension '{dim}'; add one with model.add_coord.")
    lengths = dict(labels)
    for container, array in arrays.items():
        lengths |= new_dimensions(container.name, container.dims, array.shape, lengths)
    resized = {dim: x for dim, x in lengths.items() if len(x) != len(model.coords[dim])}
    return resized | labels

"""Data that can be replaced after the model is built."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ppl.common.arrays import Labelled, is_numbered, read_labelled
from ppl.common.errors import naming
from ppl.common.labels import permutation
from ppl.graph.expr import TensorLike
from ppl.model.coords import Dims, DimsLike, read_dims
from ppl.model.labels import arranged, check_numbering, reordered, transposed_to
from ppl.model.model import Model, modelcontext
from ppl.model.variables import DataContainer


def Data(
    name: str,
    value: TensorLike,
    *,
    dims: DimsLike = None,
    coords: Mapping[str, Any] | None = None,
    export_index_as_coords: bool = False,
    mutable: bool = True,
    model: Model | None = None,
) -> DataContainer:
    """An array `value` under a `name`, which `set_data` can replace, also with other lengths.

    Integers stay integers, so it can index. `dims` names its axes, and a Series or table is put in
    their order by label. `coords` labels them; with `export_index_as_coords`, a pandas object's
    index and columns do. With `mutable=False` it cannot be replaced. `model` is by default the open
    one.

    >>> x = pm.Data("x", [0.5, 1.5, 2.5])
    >>> pm.Normal("y", slope * x, 1, observed=[1, 3, 5])
    """
    with naming(name):
        model = modelcontext(model)
    name = model.name_for(name)
    what, dims = f"The data '{name}'", read_dims(name, dims)
    data = read_labelled(what, value)
    labelled = dict(coords or {})
    if export_index_as_coords:
        if not hasattr(value, "axes"):
            raise TypeError(f"'{name}': export_index_as_coords needs a Series or a DataFrame.")
        names = dims or [axis.name for axis in value.axes]
        labelled |= {dim: axis for dim, axis in zip(names, value.axes, strict=False) if dim}
    before = dict(model.coords)
    try:
        model.add_coords(labelled)
        check_numbering(what, value, dims, model.coords)
        data = transposed_to(data, dims, model.coords)
        ordered = _like_others(arranged(what, data, dims, model.coords), dims, model)
        container = DataContainer(name, ordered.values)
        container.dims, container.mutable, container.labels = dims, mutable, ordered.labels
        container.was_reordered = (
            bool(dims and data.labels) and ordered.labels[0] is not data.labels[0]
        )
        container.model, container.is_numbered = model, is_numbered(value)
        model.register(container)
    except (ValueError, TypeError):
        model.coords.clear()
        model.coords.update(before)
        raise
    return container


def MutableData(name: str, value: TensorLike, **options: Any) -> DataContainer:
    """The same as `Data`.

    >>> x = pm.MutableData("x", [0.5, 1.5])
    """
    return Data(name, value, mutable=True, **options)


def ConstantData(name: str, value: TensorLike, **options: Any) -> DataContainer:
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

    `new_data` maps their names to the new values, in `model` or else the open model.

    Lengths may change, but not the number of axes. Series and tables are matched by label. A
    dimension takes new labels from `coords`, or else from the data that gave it the old ones; if
    neither has any and its length changes, it is numbered from 0. Earlier traces keep their data.

    >>> pm.set_data({"x": [3.5, 4.5]})
    >>> pm.sample_posterior_predictive(trace)["y"]  # (draws, 2)
    """
    model = modelcontext(model)
    if not hasattr(new_data, "items"):
        raise TypeError("set_data takes a dict from the names of pm.Data containers to values.")
    model.replace_data({_container(model, k): v for k, v in new_data.items()}, coords or {})


def _like_others(data: Labelled, dims: Dims | None, model: Model) -> Labelled:
    """`data` in the order of earlier data on the same dimensions, where those have no labels."""
    for axis, (labels, dim) in enumerate(zip(data.labels, dims or (), strict=False)):
        if labels is not None and (first := model.first_labelled(dim)) is not None:
            data = reordered(data, axis, permutation(labels, first.labels(model.coords)))
    return data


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

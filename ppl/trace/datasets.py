"""To and from xarray, which is an extra and is imported only here and only on demand."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.common.extras import import_extra
from ppl.common.labels import same_labels
from ppl.trace.draws import SAMPLE_DIMS, STACKED_DIMS, Draws
from ppl.trace.netcdf import labels_of

DATA_GROUPS = ("observed_data", "constant_data")
OWN_NAME = "ppl_name"  # the attribute of a variable that xarray cannot hold under its own name


def to_dataset(
    variables: Mapping[str, Draws],
    chains: Sequence[int] | None = None,
    sampled: bool = True,
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """A Dataset over the same memory. Unless `sampled`, it has no chain and draw axes.

    A variable named like one of those axes gets a trailing `_`, and keeps its name as an attribute.
    """
    xarray = import_extra("xarray", "A labelled view of the draws")
    arrays: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    seen: dict[str, Any] = {}
    for name, draws in variables.items():
        values, dims = draws.values, []
        for axis, (dim, labels) in enumerate(draws.coords.items()):
            # A name means one thing in a Dataset.
            if dim in variables or not same_labels(seen.get(dim, labels), labels):
                dim = free_name(f"{name}_dim_{axis}", {*variables, *seen})
            if dim not in seen:
                seen[dim], coords[dim] = labels, _index(labels)
            dims.append(dim)
        if sampled:
            key = free_name(name, variables) if name in SAMPLE_DIMS else name
            arrays[key] = ((*SAMPLE_DIMS, *dims), values, {} if key == name else {OWN_NAME: name})
            numbers = np.arange(len(values)) if chains is None else np.array(chains)
            coords = {"chain": numbers, "draw": np.arange(values.shape[1])} | coords
        else:
            arrays[name] = (dims, values[0, 0])
    return xarray.Dataset(arrays, coords, {"inference_library": "ppl", **(attrs or {})})


def free_name(name: str, taken: Container[Any]) -> str:
    while name in taken:
        name += "_"
    return name


def to_tree(datasets: Mapping[str, Any]) -> Any:
    """Datasets as the children of a DataTree."""
    xarray = import_extra("xarray", "A labelled view of the draws")
    return xarray.DataTree.from_dict({k: without_slashes(x) for k, x in datasets.items()})


def without_slashes(dataset: Any) -> Any:
    """In a DataTree and in netCDF, a slash separates groups."""
    for name in [x for x in dict.fromkeys([*dataset.variables, *dataset.dims]) if "/" in str(x)]:
        key = free_name(name.replace("/", "_"), dataset.variables)
        dataset = dataset.rename({name: key})
        if key in dataset.variables:
            dataset[key] = dataset[key].assign_attrs({OWN_NAME: name})
    return dataset


def _index(labels: Any) -> Any:
    import pandas as pd

    if isinstance(labels, range):
        return np.array(labels, dtype=np.int64)
    return pd.Index(list(labels), tupleize_cols=False).to_numpy()


def from_data_array(name: str, array: Any) -> Draws:
    """Read a DataArray, whose chain and draw axes may be anywhere, stacked or absent."""
    stacked = [d for d in array.dims if d in STACKED_DIMS]
    if stacked and not set(SAMPLE_DIMS) & set(array.dims):
        array = _unstacked(array, stacked[0])
    own = [dim for dim in array.dims if dim not in SAMPLE_DIMS]
    variable = array.variable.set_dims([*SAMPLE_DIMS, *own])
    dims = [_own_name(str(dim), array[dim]) for dim in own]
    labelled = [(given, dim) for given, dim in zip(dims, own, strict=True) if dim in array.indexes]
    coords = {given: labels_of(array[dim]) for given, dim in labelled}
    return Draws(_own_name(name, array), variable.data, dims, coords)


def _own_name(name: str, array: Any) -> str:
    """Its name in the model, unless this is a copy under a new one."""
    given = array.attrs.get(OWN_NAME, name)
    return given if given.replace("/", "_").rstrip("_") == name.rstrip("_") else name


def _unstacked(array: Any, dim: str) -> Any:
    """Chains again if all their draws are there, as after `stack`; else one chain."""
    index = array.indexes.get(dim)
    if index is not None and tuple(index.names) == SAMPLE_DIMS:
        chains, draws = (index.get_level_values(level).nunique() for level in SAMPLE_DIMS)
        if index.is_unique and chains * draws == len(index):
            return array.unstack(dim)
    along = [name for name, coord in array.coords.items() if dim in coord.dims]
    return array.drop_vars(along).rename({dim: "draw"})

"""To and from xarray, which is an extra and is imported only here and only on demand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.extras import import_extra
from ppl.trace.draws import SAMPLE_DIMS, Draws

DATA_GROUPS = ("observed_data", "constant_data")


def to_dataset(
    variables: Mapping[str, Draws],
    chains: Sequence[int] | None = None,
    sampled: bool = True,
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """A Dataset over the same memory. Unless `sampled`, it has no chain and draw axes."""
    xarray = import_extra("xarray", "A labelled view of the draws")
    arrays: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    for name, draws in variables.items():
        values, dims = draws.values, []
        for axis, (dim, labels) in enumerate(draws.coords.items()):
            if len(coords.get(dim, labels)) != len(labels) or dim in variables:
                dim = f"{name}_dim_{axis}"  # a name means one thing in a Dataset
            if dim not in coords:
                coords[dim] = _index(labels)
            dims.append(dim)
        if sampled:
            arrays[name] = ((*SAMPLE_DIMS, *dims), values)
            numbers = np.arange(len(values)) if chains is None else np.array(chains)
            coords = {"chain": numbers, "draw": np.arange(values.shape[1])} | coords
        else:
            arrays[name] = (dims, values[0, 0])
    if sampled and (clash := set(variables) & set(SAMPLE_DIMS)):
        raise ValueError(
            f"The variable {clash.pop()!r} has the name of an axis of every xarray view. Give it "
            "another name in the model, or copy it with trace.add_values and trace.remove_values."
        )
    return xarray.Dataset(arrays, coords, {"inference_library": "ppl", **(attrs or {})})


def _index(labels: Any) -> Any:
    import pandas as pd

    if isinstance(labels, range):
        return np.array(labels, dtype=np.int64)
    return pd.Index(list(labels), tupleize_cols=False).to_numpy()


def from_data_array(name: str, array: Any) -> Draws:
    """Read a DataArray, whose chain and draw axes may be anywhere, stacked or absent."""
    stacked = [d for d in array.dims if d in ("sample", "__sample__")]
    if stacked and not set(SAMPLE_DIMS) & set(array.dims):
        array = _unstacked(array, stacked[0])
    own = [dim for dim in array.dims if dim not in SAMPLE_DIMS]
    variable = array.variable.set_dims([*SAMPLE_DIMS, *own])
    coords = {str(dim): array.indexes[dim] for dim in own if dim in array.indexes}
    return Draws(name, variable.data, [str(dim) for dim in own], coords)


def _unstacked(array: Any, dim: str) -> Any:
    """Chains again if all their draws are there, as after `stack`; else one chain."""
    index = array.indexes.get(dim)
    if index is not None and tuple(index.names) == SAMPLE_DIMS:
        chains, draws = (index.get_level_values(level).nunique() for level in SAMPLE_DIMS)
        if index.is_unique and chains * draws == len(index):
            return array.unstack(dim)
    along = [name for name, coord in array.coords.items() if dim in coord.dims]
    return array.drop_vars(along).rename({dim: "draw"})

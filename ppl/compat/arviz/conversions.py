"""Making, joining and unpacking an InferenceData."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.common.extras import import_extra
from ppl.common.labels import label_order
from ppl.compat.arviz.data import InferenceData
from ppl.trace import Draws, Trace, extend, groups, select
from ppl.trace.datasets import DATA_GROUPS, from_data_array, to_dataset
from ppl.trace.draws import SAMPLE_DIMS, is_numbering, name_of
from ppl.trace.export import collect_groups
from ppl.trace.grouped import Group, Grouped, has_groups, read_group
from ppl.trace.selection import as_numbers, with_chain_axis
from ppl.trace.warmup import after_warmup

Labels = Mapping[str, Any] | None


def from_pymc3(trace: Any = None, **options: Any) -> InferenceData:
    """A trace, `prior` and `posterior_predictive` as one object; see `pm.to_inference_data`."""
    source, found = collect_groups(trace, **options)
    return InferenceData.of(found, source.origin.fingerprint)


def from_dict(
    posterior: Any = None, *, coords: Labels = None, dims: Labels = None, **others: Any
) -> InferenceData:
    """An InferenceData from a dict of `(chain, draw, ...)` arrays for each named group."""
    given = {"posterior": posterior, **others}
    return InferenceData.of(
        {name: as_group(name, v, dims, coords) for name, v in given.items() if v is not None}
    )


def as_group(
    name: str, arrays: Mapping[Any, Any], dims: Labels = None, coords: Labels = None
) -> Group:
    """Arrays as the variables of the group `name`."""
    group = {}
    for key, given in arrays.items():
        key = name_of(key)
        if isinstance(given, Draws):
            group[key] = given
            continue
        if hasattr(type(given), "dims") and (name in DATA_GROUPS or "draw" in given.dims):
            group[key] = from_data_array(key, given)
            continue
        values = as_numbers(key, given)
        if name in DATA_GROUPS:
            values = values[None, None]
        elif key not in (dims or {}) or values.ndim != 2 + np.size((dims or {})[key]):
            values = with_chain_axis(values)
        group[key] = Draws(key, values, (dims or {}).get(key), coords)
    return group


def convert_to_inference_data(
    obj: Any, *, group: str = "posterior", coords: Labels = None, dims: Labels = None
) -> Any:
    """A trace, Dataset, dict or array of draws as an InferenceData."""
    if isinstance(obj, Trace):
        return from_pymc3(obj, coords=coords, dims=dims)
    if has_groups(obj):
        return obj
    variables: dict[str, Any] = select(obj)
    for name, draws in variables.items():
        own = (dims or {}).get(name, draws.dims)
        variables[name] = Draws(name, draws.source, own, draws.coords | dict(coords or {}))
    return InferenceData.of({group: as_group(group, variables, dims, coords)})


def concat(*args: Any, dim: str | None = None, inplace: bool = False) -> Any:
    """Join different groups or, with `dim="chain"` or `"draw"`, more draws of the same groups.

    With `inplace` the first is changed, and nothing is returned.
    """
    parts = list(args[0] if len(args) == 1 and isinstance(args[0], Sequence) else args)
    if dim not in (None, *SAMPLE_DIMS):
        raise ValueError(f"dim must be 'chain', 'draw' or None, not {dim!r}.")
    if not parts or not all(map(has_groups, parts)):
        raise TypeError("concat takes InferenceData objects or traces.")
    joined: dict[str, Group] = {}
    read = [after_warmup(part) if isinstance(part, Trace) else part for part in parts]
    for part in read:
        if dim is not None and set(groups(part)) != set(groups(parts[0])):
            raise ValueError(f"To join along {dim!r}, all parts need the same groups.")
        for name in groups(part):
            if name not in joined:
                joined[name] = read_group(part, name)
            elif name not in DATA_GROUPS:
                joined[name] = _joined(name, joined[name], read_group(part, name), dim)
            elif dim is not None:
                _check_same_data(joined[name], read_group(part, name))
    if not inplace:
        return InferenceData.of(joined)
    if not isinstance(parts[0], Grouped):
        extend(parts[0], InferenceData.of(joined))
    elif dim is None:
        parts[0].extend(InferenceData.of(joined))
    else:
        parts[0].add_groups(joined)
    return None


def _joined(group: str, first: Group, second: Group, dim: str | None) -> Group:
    if dim is None:
        raise ValueError(f"Two parts have the group {group!r}. Give dim='chain' or dim='draw'.")
    if first.keys() != second.keys():
        raise ValueError(f"The parts differ in {sorted(first.keys() ^ second.keys())} of {group}.")
    axis = SAMPLE_DIMS.index(dim)
    joined = {}
    for name, x in first.items():
        other = _in_order_of(x, second[name])
        joined[name] = Draws(name, np.concatenate([x.values, other], axis), x.dims, x.coords)
    return joined


def _check_same_data(first: Group, second: Group) -> None:
    for name, x in first.items():
        if name in second and not np.array_equal(x.values, _in_order_of(x, second[name]), True):
            raise ValueError(f"The parts were fitted to different values of {name!r}.")


def _in_order_of(first: Draws, second: Draws) -> np.ndarray:
    """The values of `second`, with the axes and labels of `first`."""
    second = second.arranged(first.dims, {})
    values, dims = second.values, second.dims
    for axis, (dim, wanted) in enumerate(zip(dims, first.coords.values(), strict=False), 2):
        given = second.coords[dim]
        if dim in first.dims or not (is_numbering(given) or is_numbering(wanted)):
            order = label_order(repr(first.name), given, wanted, f"{dim!r} of the first part")
            values = values if order is None else values.take(order, axis)
    return values


def extract(
    data: Any,
    group: str = "posterior",
    combined: bool = True,
    var_names: Any = None,
    filter_vars: str | None = None,
    num_samples: int | None = None,
    keep_dataset: bool = False,
    rng: Any = None,
) -> Any:
    """A group as a Dataset, with chains and draws `combined` into a last axis, `sample`.

    One named variable gives a DataArray unless `keep_dataset`. `num_samples` are picked at random.
    """
    if num_samples is not None and not combined:
        raise ValueError("num_samples needs combined=True.")
    variables = select(data, var_names, filter_vars=filter_vars, group=group)
    result = to_dataset(variables, sampled=group not in DATA_GROUPS)
    if combined and group not in DATA_GROUPS:
        result = result.stack(sample=SAMPLE_DIMS)
        order = np.arange(result.sizes["sample"])
        if rng is not False and (rng is not None or num_samples is not None):
            np.random.default_rng(None if rng is True else rng).shuffle(order)
        result = result.isel(sample=order[:num_samples])
    if group in ("posterior_predictive", "predictions"):
        from ppl.trace.old_axes import with_old_axes

        result = with_old_axes(result)
    is_one = var_names is not None and len(variables) == 1 and not keep_dataset
    return result[next(iter(variables))] if is_one else result


def to_netcdf(data: Any, filename: Any) -> Any:
    """Write a trace or an InferenceData to a netCDF file, and return its name."""
    data = convert_to_inference_data(data)
    if not isinstance(data, InferenceData):  # ArviZ's own, or a predictive result
        found = {name: data[name] for name in groups(data)}
        data = InferenceData(
            **{k: x.to_dataset() if hasattr(type(x), "children") else x for k, x in found.items()}
        )
    return data.to_netcdf(filename)


def from_netcdf(filename: Any) -> InferenceData:
    """Read what `to_netcdf` or ArviZ wrote."""
    xarray = import_extra("xarray", "from_netcdf")
    with xarray.open_datatree(filename) as tree:
        return InferenceData(**{k: v.to_dataset().load() for k, v in tree.children.items()})

"""An InferenceData's methods, for traces and predictive results too. Each takes the data first."""

from __future__ import annotations

import copy as copying
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.common.old_keywords import log
from ppl.compat.arviz.conversions import from_pymc3
from ppl.compat.arviz.data import InferenceData
from ppl.trace import Trace
from ppl.trace.grouped import Grouped

# A trace computes its log-likelihood when it is read, and a copy of that must not swamp memory.
MOST_LIKELIHOOD_VALUES = 2**24


def _as_inference_data(data: Grouped) -> InferenceData:
    if isinstance(data, InferenceData):
        return data
    if isinstance(data, Trace) and not data.stores("log_likelihood"):
        rows = sum(np.size(values) for values in data.origin.observed_data.values())
        if data.nchains * len(data) * rows > MOST_LIKELIHOOD_VALUES:
            log.warning("The log_likelihood is large and left out; pm.to_inference_data keeps it.")
            return from_pymc3(data, log_likelihood=False)
        try:
            return from_pymc3(data)
        except ValueError as error:  # as when the trace records only some variables
            log.warning("The log_likelihood is left out. %s", error)
            return from_pymc3(data, log_likelihood=False)
    return from_pymc3(data)


def _delivered(data: Grouped, before: InferenceData, after: Any, inplace: bool) -> Any:
    if not inplace:
        return after
    changed = [name for name in after.groups() if not after[name].identical(before[name])]
    if not isinstance(data, InferenceData):
        for name in changed:
            if any(
                before[name].sizes.get(x) != after[name].sizes.get(x) for x in ("chain", "draw")
            ):
                raise ValueError(
                    f"A {type(data).__name__} keeps its chains and draws. Leave out inplace=True, "
                    "and use the InferenceData that is returned."
                )
    if "posterior" in changed and "log_likelihood" in after.groups():
        changed.append("log_likelihood")  # which a trace could not compute from renamed draws
    for name in changed:
        setattr(data, name, after[name])
    return None


def map(
    data: Grouped, fun: Callable[..., Any], groups: Any = None, inplace: bool = False, **kwargs: Any
) -> Any:
    """Apply a function of a Dataset to the named groups, by default to all."""
    before = _as_inference_data(data)
    return _delivered(data, before, before.map(fun, groups, **kwargs), inplace)


def _by_name(method: str) -> Callable[..., Any]:
    def call(data: Grouped, given: Any = None, *, inplace: bool = False, **more: Any) -> Any:
        before = _as_inference_data(data)
        return _delivered(data, before, before._where_it_applies(method, given, **more), inplace)

    call.__doc__ = f"`Dataset.{method}`, on each group that has the dimensions or variables named."
    return call


def _reduction(method: str) -> Callable[..., Any]:
    def call(data: Grouped, dim: Any = None, **options: Any) -> Any:
        dims = None if dim is None else [dim] if isinstance(dim, str) else list(dim)
        known = {x for name in data.groups() if name != "log_likelihood" for x in data[name].dims}  # type: ignore[index]
        if unknown := set(dims or ()) - known:
            raise ValueError(f"{method}: no group has the dimensions {sorted(unknown)}.")

        def reduced(dataset: Any, **more: Any) -> Any:
            own = None if dims is None else [x for x in dims if x in dataset.dims]
            return dataset if own == [] else getattr(dataset, method)(own, **more)

        return map(data, reduced, **options)

    call.__doc__ = f"`Dataset.{method}` of each group, over those of `dim` that it has."
    return call


def copy(data: Grouped) -> Grouped:
    """Another trace over the same draws, to which groups and variables can be added apart."""
    return copying.copy(data)


def to_netcdf(data: Grouped, filename: Any) -> Any:
    """Write a netCDF file that ArviZ reads too, and return its name."""
    return from_pymc3(data).to_netcdf(filename)


sel = _by_name("sel")
isel = _by_name("isel")
stack = _by_name("stack")
rename = _by_name("rename")
rename_vars = _by_name("rename_vars")
assign_coords = _by_name("assign_coords")
mean = _reduction("mean")
median = _reduction("median")

"""One way to read draws, whatever holds them. Statistics and plots all start here."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.common.arrays import read_array
from ppl.model import Model
from ppl.trace.datasets import from_data_array
from ppl.trace.draws import SAMPLE_DIMS, STACKED_DIMS, Draws, is_hidden, missing, name_of
from ppl.trace.grouped import Group, group_names, has_groups, read_dataset, read_group
from ppl.trace.origin import origin_of_points
from ppl.trace.trace import Trace
from ppl.trace.warmup import after_warmup

_log = logging.getLogger("ppl")

_STAND_INS_FOR_POSTERIOR = (
    "posterior",
    "prior",
    "posterior_predictive",
    "prior_predictive",
    "predictions",
)
# Up to here a first axis may be chains: whatever the second axis is, and if that is no shorter.
_FEW_CHAINS, _MOST_CHAINS = 8, 499


def select(
    data: Any,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    coords: Mapping[str, Any] | None = None,
    group: str = "posterior",
    include_transformed: bool = False,
) -> Group:
    """The chosen variables of `data` as labelled `(chains, draws, *shape)` arrays.

    `data` is a trace, a predictive result, an InferenceData, a Dataset or DataArray, a dict of
    arrays, a DataFrame, a list of points or an array. An array is chains by draws by the
    variable's own axes, unless `begins_with_draws`. A trace's warm-up draws are left out.

    `var_names` are names or variables, and `"~name"` leaves one out. `filter_vars="like"` reads
    them as parts of names and `"regex"` as patterns. `coords` picks labels: `{"school": ["A"]}`.
    Names that end in `__` are left out unless named or `include_transformed`.

        select(trace, ["~mu"])["theta"].labels()
    """
    variables = {draws.name: draws for draws in _read(data, group).values()}
    names = choose_names(list(variables), var_names, filter_vars, include_transformed)
    chosen = {name: variables[name] for name in names}
    if not coords:
        return chosen
    dims = dict.fromkeys([*SAMPLE_DIMS, *(d for draws in variables.values() for d in draws.dims)])
    for dim in coords:
        if dim not in dims:
            raise missing("dimension", dim, dims)
    return {name: draws.at(coords) for name, draws in chosen.items()}


def groups(data: Any) -> list[str]:
    """The groups that `select` can read from `data`. Plain draws count as a posterior."""
    return group_names(data) if has_groups(data) else ["posterior"]


def is_bare_array(data: Any) -> bool:
    """Whether `data` is just numbers, so that a statistic of it is just numbers too."""
    if isinstance(data, list | tuple):
        return not (data and isinstance(data[0], Mapping))
    if has_groups(data) or isinstance(data, Mapping):
        return False
    return not (hasattr(type(data), "dims") or hasattr(type(data), "columns"))


def as_numbers(name: str, values: Any) -> np.ndarray:
    """An array of real numbers with NaN for gaps, or an error that names the variable."""
    return read_array(repr(name), values, copy=False)


def begins_with_draws(shape: tuple[int, ...]) -> bool:
    """Whether an array's first axis is too long to be chains, as that of `trace["theta"]` is."""
    return len(shape) == 1 or shape[0] > min(max(shape[1], _FEW_CHAINS), _MOST_CHAINS)


def with_chain_axis(array: np.ndarray) -> np.ndarray:
    """An array of draws as `(chains, draws, *shape)`."""
    array = np.atleast_1d(array)
    return array[None] if begins_with_draws(array.shape) else array


def _read(data: Any, group: str) -> Group:
    if isinstance(data, Model):
        raise TypeError("Expected draws, but got a Model. Pass the trace that pm.sample returns.")
    available = groups(data)
    if isinstance(data, Trace) and group in ("posterior", "sample_stats", "log_likelihood"):
        data = after_warmup(data)
    if has_groups(data):
        if group == "posterior":
            group = next((name for name in _STAND_INS_FOR_POSTERIOR if name in available), group)
        return read_group(data, group)
    if group not in available:
        raise missing("group", group, available)
    if hasattr(type(data), "data_vars"):
        return read_dataset(data)
    if hasattr(type(data), "columns"):
        data = {column: data[column] for column in data.columns}
    elif isinstance(data, list | tuple) and not is_bare_array(data):
        data = _stack_points(data)
    elif not isinstance(data, Mapping):
        name = getattr(data, "name", None)
        data = {name if isinstance(name, str) else "x": data}
    names = [str(getattr(key, "name", key)) for key in data]
    return {name: _as_draws(name, v) for name, v in zip(names, data.values(), strict=True)}


def _stack_points(points: Any) -> Group:
    for name in points[0]:
        if not all(isinstance(point, Mapping) and name in point for point in points):
            raise ValueError(f"{name!r} is in the first point, but not in all of them.")
    origin = origin_of_points(points)
    stacked = {name: as_numbers(name, [p[name] for p in points])[None] for name in points[0]}
    return {k: Draws(k, x, origin.dims.get(k), origin.coords) for k, x in stacked.items()}


def _as_draws(name: str, values: Any) -> Draws:
    if isinstance(values, Draws):
        return Draws(name, values.source, values.dims, values.coords)
    if {*SAMPLE_DIMS, *STACKED_DIMS} & set(getattr(values, "dims", ())):
        return from_data_array(name, values)
    return Draws(name, with_chain_axis(as_numbers(name, values)))


def choose_names(
    names: list[str], var_names: Any, filter_vars: str | None, include_transformed: bool
) -> list[str]:
    """Those of `names` that the arguments of `select` ask for."""
    if filter_vars not in (None, "like", "regex"):
        raise ValueError(f"filter_vars must be None, 'like' or 'regex', got {filter_vars!r}.")
    visible = [name for name in names if include_transformed or not is_hidden(name)]
    if var_names is None:
        return visible
    is_one = isinstance(var_names, str) or not np.iterable(var_names) or hasattr(var_names, "op")
    wanted: list[str] = []
    unwanted: set[str] = set()
    requests = [name_of(each) for each in ([var_names] if is_one else var_names)]
    for request in requests:
        excludes = request.startswith("~") and request not in names
        pattern = request[1:] if excludes else request
        found = _matches(pattern, names, visible, filter_vars)
        if not found and excludes and not filter_vars:
            _log.warning("var_names leaves out %r, but there is no such variable.", pattern)
        if not found and not excludes:
            raise missing("variable matching" if filter_vars else "variable", pattern, visible)
        (unwanted.update if excludes else wanted.extend)(found)
    chosen = [name for name in dict.fromkeys(wanted or visible) if name not in unwanted]
    if not requests or not chosen:
        raise ValueError(f"var_names={requests} leaves no variable.")
    return chosen


def _matches(
    pattern: str, names: list[str], visible: list[str], filter_vars: str | None
) -> list[str]:
    if filter_vars is None:
        return [pattern] if pattern in names else []
    try:
        search = re.compile(re.escape(pattern) if filter_vars == "like" else pattern).search
    except re.error as error:
        raise ValueError(
            f"var_names has a bad regular expression, {pattern!r}: {error}."
        ) from error
    return [name for name in visible if search(name)] or [name for name in names if search(name)]

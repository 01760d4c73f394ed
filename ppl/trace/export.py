"""A trace for other libraries: ArviZ's InferenceData and pandas' DataFrame."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.extras import import_extra
from ppl.trace.draws import Draws, is_hidden, missing, name_of
from ppl.trace.grouped import Group, Grouped, group_names, has_groups, read_group
from ppl.trace.origin import Origin
from ppl.trace.selection import as_numbers, select
from ppl.trace.trace import Trace

if TYPE_CHECKING:
    import pandas as pd

    from ppl.model import Model


def to_inference_data(
    trace: Grouped | None = None,
    *,
    prior: Mapping[str, Any] | None = None,
    posterior_predictive: Mapping[str, Any] | None = None,
    log_likelihood: bool | Iterable[str] = True,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    model: Model | None = None,
    include_transformed: bool = False,
) -> Any:
    """A trace or predictive result as an `arviz.InferenceData`, over the same memory.

    It has `posterior`, `sample_stats`, `log_likelihood`, `observed_data` and `constant_data`,
    and whatever `prior`, `posterior_predictive` or `trace.extend` added. `log_likelihood` takes
    chains x draws x observations numbers: pass `False`, or the names that you want.
    `coords` and `dims` add to the model's labels. `model` replaces what the trace recorded.

        idata = pm.to_inference_data(trace, prior=pm.sample_prior_predictive())
    """
    arviz = import_extra("arviz", "to_inference_data")
    source, found = collect_groups(
        trace, prior, posterior_predictive, log_likelihood, coords, dims, model, include_transformed
    )
    if issubclass(arviz.InferenceData, Grouped):  # our stand-in, which needs no xarray
        return arviz.InferenceData.of(found)
    return arviz.InferenceData(**{name: source.as_dataset(name, x) for name, x in found.items()})


def collect_groups(
    trace: Grouped | None = None,
    prior: Mapping[str, Any] | None = None,
    posterior_predictive: Mapping[str, Any] | None = None,
    log_likelihood: bool | Iterable[str] = True,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    model: Model | None = None,
    include_transformed: bool = False,
) -> tuple[Grouped, dict[str, Group]]:
    """The result that `to_inference_data` reads, and the groups that it makes Datasets of."""
    source = _with_model(trace, model, (prior, posterior_predictive))
    found = {name: source.group(name) for name in source.groups() if name != "log_likelihood"}
    if log_likelihood is not False and "log_likelihood" in source.groups():
        names = None if log_likelihood is True else log_likelihood
        found["log_likelihood"] = select(source, names, group="log_likelihood")
    for name, draws in (("prior", prior), ("posterior_predictive", posterior_predictive)):
        if draws is not None:
            found |= _predictive_groups(name, draws, source)
    _check_labels(found, dims or {}, coords or {})
    collected = {}
    for name, group in found.items():
        shown = {
            key: _relabelled(draws, dims or {}, coords or {})
            for key, draws in group.items()
            if include_transformed or not is_hidden(key)
        }
        if shown:
            collected[name] = shown
    return source, collected


def _with_model(trace: Any, model: Model | None, others: tuple[Any, ...]) -> Grouped:
    if trace is not None and not isinstance(trace, Grouped):
        raise TypeError(f"Expected a trace or a predictive result, got {type(trace).__name__}.")
    if trace is None and all(other is None for other in others):
        raise ValueError("to_inference_data needs a trace, prior or posterior_predictive.")
    if trace is None:
        trace = Grouped(next((o.origin for o in others if isinstance(o, Grouped)), Origin()))
    if model is not None and model is not getattr(trace, "model", None):
        trace = copy.copy(trace)
        trace.origin = Origin.of(model)
    return trace


def _predictive_groups(kind: str, result: Any, source: Grouped) -> dict[str, Group]:
    if has_groups(result):
        names = [name for name in group_names(result) if name.startswith(kind)]
        if not names:
            raise missing("group", kind, group_names(result))
        return {name: read_group(result, name) for name in names}
    origin = source.origin
    whole = (source.nchains, len(source)) if isinstance(source, Trace) and kind != "prior" else None
    found: dict[str, Group] = {}
    for key, given in result.items():
        name = name_of(key)
        values = as_numbers(name, given)
        if whole and values.shape[:1] == (whole[0] * whole[1],):
            values = values.reshape(*whole, *values.shape[1:])
        elif values.shape[:2] != whole:
            values = values[None]
        group = "prior_predictive" if kind == "prior" and name in origin.observed_data else kind
        draws = Draws(name, values, origin.dims.get(name), origin.coords)
        found.setdefault(group, {})[name] = draws
    return found


def _check_labels(
    found: Mapping[str, Group], dims: Mapping[str, Sequence[str]], coords: Mapping[str, Any]
) -> None:
    variables = [draws for group in found.values() for draws in group.values()]
    names = dict.fromkeys(draws.name for draws in variables)
    for name in dims:
        if name not in names:
            raise missing("variable in dims,", name, names)
    for draws in variables:
        own = _as_dims(dims.get(draws.name, draws.dims))
        if len(own) > len(draws.shape):
            raise ValueError(f"{draws.name!r} has shape {draws.shape}, too few axes for {own}.")
        for dim, length in zip(own, draws.shape, strict=False):
            if dim in coords and len(coords[dim]) != length:
                raise ValueError(
                    f"{draws.name!r} has length {length} along {dim!r}, which has "
                    f"{len(coords[dim])} labels."
                )


def _as_dims(dims: Sequence[str]) -> tuple[str, ...]:
    return (dims,) if isinstance(dims, str) else tuple(dims)


def _relabelled(
    draws: Draws, dims: Mapping[str, Sequence[str]], coords: Mapping[str, Any]
) -> Draws:
    labels = draws.coords | {dim: list(values) for dim, values in coords.items()}
    return Draws(draws.name, draws.source, _as_dims(dims.get(draws.name, draws.dims)), labels)


def extend(target: Any, result: Grouped) -> None:
    """Put the groups of a predictive result into a trace or an InferenceData, replacing old ones.

    The observed data stay those that the target was fitted to.
    """
    names = [name for name in result.groups() if name not in ("observed_data", "constant_data")]
    if isinstance(target, Grouped):
        target.add_groups({name: result.group(name) for name in names})
    elif hasattr(target, "extend") and has_groups(target):
        fresh = type(target)(**{name: result.dataset(name) for name in names})
        target.extend(fresh, join="right")
    else:
        raise TypeError(f"Can extend a trace or an InferenceData, not a {type(target).__name__}.")


def trace_to_dataframe(
    trace: Any,
    chains: int | Iterable[int] | None = None,
    varnames: Any = None,
    include_transformed: bool = False,
) -> pd.DataFrame:
    """A row for each draw, chains end to end, and columns `s`, `a__0`, `a__1`, `m__0_1`.

    `chains` and `varnames` choose a part: `pm.trace_to_dataframe(trace, varnames=["mu"])`.

    >>> pm.trace_to_dataframe(trace).corr()
    """
    import pandas as pd

    if isinstance(trace, Trace) and chains is not None:
        chains = trace.rows(chains)
    part = None if chains is None else {"chain": chains}
    frames = []
    for name, draws in select(
        trace, varnames, coords=part, include_transformed=include_transformed
    ).items():
        places = ("_".join(map(str, place)) for place in np.ndindex(draws.shape))
        columns = [f"{name}__{place}" for place in places] if draws.shape else [name]
        values = draws.columns()
        rows = values.reshape(values.shape[0] * values.shape[1], draws.size)
        frames.append(pd.DataFrame(rows, columns=columns, copy=True))
    return pd.concat(frames, axis=1) if frames else pd.DataFrame()

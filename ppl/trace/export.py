"""A trace for other libraries: ArviZ's InferenceData and pandas' DataFrame."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.extras import import_extra
from ppl.common.old_keywords import old_keywords
from ppl.model import Model
from ppl.trace.datasets import DATA_GROUPS, to_tree, without_slashes
from ppl.trace.draws import Draws, is_hidden, missing, name_of
from ppl.trace.foreign import as_grouped
from ppl.trace.grouped import Group, Grouped, group_names, has_groups, read_group
from ppl.trace.netcdf import storable
from ppl.trace.origin import Origin
from ppl.trace.selection import as_numbers, choose_names, select
from ppl.trace.trace import Trace
from ppl.trace.warmup import warmup_length

if TYPE_CHECKING:
    import pandas as pd

_log = logging.getLogger("ppl")
_SAMPLED_GROUPS = ("posterior", "sample_stats")


def to_inference_data(
    trace: Any = None,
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

    Kept warm-up draws go to `warmup_posterior` and `warmup_sample_stats`. Beside ArviZ 1 the result
    is its container, an `xarray.DataTree`, and `trace` may be either. Labels take types that netCDF
    can hold: periods and dates become timestamps, and tuples and the like become text.

    `coords` and `dims` add to the model's labels. `model` replaces what the trace recorded.

        idata = pm.to_inference_data(trace, prior=pm.sample_prior_predictive())
    """
    arviz = import_extra("arviz", "to_inference_data")
    source, found = collect_groups(
        trace, prior, posterior_predictive, log_likelihood, coords, dims, model, include_transformed
    )
    if arviz.__name__.startswith("ppl."):  # our stand-in, which needs no xarray
        return arviz.InferenceData.of(found, source.origin.fingerprint)
    datasets = {
        name: storable(source.as_dataset(name.removeprefix("warmup_"), group))
        for name, group in found.items()
    }
    is_early = arviz.__version__.startswith("0.")
    return arviz.InferenceData(**datasets) if is_early else to_tree(datasets)


def is_exported(return_inferencedata: Any, idata_kwargs: Mapping[str, Any] | None) -> bool:
    """Whether a fit is returned as an InferenceData: by default, if a trace would not do.

    A trace has a `log_likelihood` that costs nothing until it is read.
    """
    if return_inferencedata is not None:
        return bool(return_inferencedata)
    options = (idata_kwargs or {}).items()
    return any(key != "log_likelihood" or not isinstance(x, bool) for key, x in options)


def check_export(return_inferencedata: Any, idata_kwargs: Mapping[str, Any] | None) -> None:
    """Refuse what `export_fit` could not do, before there are draws to wait for."""
    if idata_kwargs and return_inferencedata is not None and not return_inferencedata:
        raise ValueError("idata_kwargs needs return_inferencedata=True")
    if is_exported(return_inferencedata, idata_kwargs):
        import_extra("arviz", "return_inferencedata=True")
        known = list(inspect.signature(to_inference_data).parameters)[1:]
        if unknown := [name for name in idata_kwargs or () if name not in known]:
            raise TypeError(f"idata_kwargs has {unknown[0]!r}, but takes only {', '.join(known)}.")


def export_fit(trace: Trace, idata_kwargs: Mapping[str, Any] | None) -> Any:
    """`to_inference_data` of a finished fit. Whatever goes wrong, the draws are returned."""
    options = dict(idata_kwargs or {})
    try:
        return to_inference_data(trace, **options)
    except (Exception, KeyboardInterrupt) as error:
        cause = f"{type(error).__name__}: {error}"
    options["log_likelihood"] = False
    try:
        data = to_inference_data(trace, **options)
    except (Exception, KeyboardInterrupt):
        _log.warning(
            "The fit is returned as a Trace, since it could not be made an InferenceData (%s). "
            "Call pm.to_inference_data on it once that is mended.",
            cause,
        )
        return trace
    _log.warning("The InferenceData has no log_likelihood group (%s).", cause)
    return data


def collect_groups(
    trace: Any = None,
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
    warmup: dict[str, Group] = {}
    names = source.groups()
    if isinstance(source, Trace) and (length := warmup_length(source)):
        early, source = source[:length], source[length:]
        warmup = {f"warmup_{x}": early.group(x) for x in _SAMPLED_GROUPS if x in names}
        if not len(source):
            names = [name for name in names if name not in (*_SAMPLED_GROUPS, "log_likelihood")]
    found = {name: source.group(name) for name in names if name != "log_likelihood"} | warmup
    if log_likelihood is not False and "log_likelihood" in names:
        found["log_likelihood"] = _log_likelihood(source, log_likelihood)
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


def _log_likelihood(source: Grouped, names: bool | Iterable[str]) -> Group:
    if not isinstance(source, Trace) or source.stores("log_likelihood"):
        return select(source, None if names is True else names, group="log_likelihood")
    snapshot = source.origin.snapshot()
    if names is True and (reason := snapshot.why_not_pointwise()):
        # All of it, or loo would score the other variables as if they were the whole data.
        _log.warning("The InferenceData has no log_likelihood group: %s", reason)
        return {}
    draws = {name: each.source for name, each in source.group("posterior").items()}
    chosen = choose_names(snapshot.observed_names, None if names is True else names, None, True)
    return {
        name: Draws(name, terms, snapshot.log_likelihood_dims.get(name), source.coords)
        for name, terms in snapshot.log_likelihood(draws, chosen).items()
    }


def _with_model(trace: Any, model: Model | None, others: tuple[Any, ...]) -> Grouped:
    if has_groups(trace) and not isinstance(trace, Grouped):
        trace = as_grouped(trace)
    if trace is not None and not isinstance(trace, Grouped):
        raise TypeError(f"Expected a trace or a predictive result, got {type(trace).__name__}.")
    if trace is None and all(other is None for other in others):
        raise ValueError("to_inference_data needs a trace, prior or posterior_predictive.")
    if trace is None:
        trace = Grouped(next((o.origin for o in others if isinstance(o, Grouped)), Origin()))
    if model is not None and model is not getattr(trace, "model", None):
        trace = copy.copy(trace)
        trace.origin = origin_under(model, trace)
    return trace


def origin_under(model: Model, data: Any) -> Origin:
    """`model` as the origin of some draws, with the data that those were fitted to if they know."""
    own = Origin.of(model)
    if isinstance(data, Grouped) and data.origin.observed_data:
        fitted = dataclasses.replace(data.origin, dims=own.dims | data.origin.dims)
    else:
        held = {
            group: {
                name: own.arranged(draws).values[0, 0]
                for name, draws in read_group(data, group).items()
            }
            for group in DATA_GROUPS
            if has_groups(data) and group in group_names(data)
        }
        if not held:
            return own
        observed, constant = (held.get(group, {}) for group in DATA_GROUPS)
        fitted = Origin(own.dims, own.coords, observed, constant)
    return fitted.with_likelihood_of(model)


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
    names = [name for name in result.groups() if name not in DATA_GROUPS]
    if isinstance(target, Grouped):
        target.add_groups({name: result.group(name) for name in names})
    elif not has_groups(target):
        raise TypeError(f"Can extend a trace or an InferenceData, not a {type(target).__name__}.")
    elif hasattr(type(target), "children"):
        for name in names:
            target[name] = without_slashes(storable(result.dataset(name)))
    else:
        fresh = type(target)(**{name: storable(result.dataset(name)) for name in names})
        target.extend(fresh, join="right")


@old_keywords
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
    if isinstance(trace, Trace):  # a row for each draw that the trace holds, as in trace["x"]
        trace = trace.group("posterior")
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

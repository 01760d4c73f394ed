"""A trace of ppl as PyMC's own, so that PyMC lays out the groups, dims and coords."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc
from pymc.backends.base import IBaseTrace, MultiTrace

from ppl.common.version import __version__
from ppl.inference.variants import states_of
from ppl.model import Joint
from ppl.trace import Trace
from ppl.trace.warmup import warmup_length

# The statistics of PyMC's NUTS, and the value of one that ppl's steps do not have.
_STATISTICS: dict[str, Any] = {
    "diverging": False,
    "reached_max_treedepth": False,
    "depth": 0,
    "tree_size": 0.0,
    **dict.fromkeys(["step_size", "step_size_bar", "mean_tree_accept", "model_logp"], np.nan),
    **dict.fromkeys(["energy", "energy_error", "max_energy_error"], np.nan),
    **dict.fromkeys(["index_in_trajectory", "largest_eigval", "smallest_eigval"], np.nan),
    **dict.fromkeys(["perf_counter_start", "perf_counter_diff", "process_time_diff"], np.nan),
}


class _Chain(IBaseTrace):
    def __init__(self, chain: int, values: dict[str, Any], stats: dict[str, Any]) -> None:
        self.chain, self._values, self._stats = chain, values, stats
        self.varnames = list(values)
        self.sampler_vars = [{name: x.dtype for name, x in stats.items()}]

    def __len__(self) -> int:
        return len(self._stats["diverging"])

    def get_values(self, varname: str, burn: int = 0, thin: int = 1) -> np.ndarray:
        return self._values[varname][burn::thin]

    def get_sampler_stats(
        self, stat_name: str, sampler_idx: int | None = None, burn: int = 0, thin: int = 1
    ) -> np.ndarray:
        return self._stats[stat_name][burn::thin]

    def _slice(self, idx: slice) -> _Chain:
        return _Chain(self.chain, _at(self._values, idx), _at(self._stats, idx))

    def point(self, idx: int) -> dict[str, np.ndarray]:
        return _at(self._values, idx)


def _at(arrays: dict[str, Any], index: Any) -> dict[str, Any]:
    return {name: x[index] for name, x in arrays.items()}


def as_result(
    fit: Trace,
    source: Any,
    names: Sequence[str],
    seconds: float,
    idata_kwargs: dict[str, Any] | None,
) -> Any:
    """What `pymc.sample` returns: without `idata_kwargs`, a `MultiTrace`."""
    variables = {x.name: x for x in source.value_vars} | dict(source.named_vars)
    values = {name: fit.array(name).astype(variables[name].dtype, copy=False) for name in names}
    warmup = warmup_length(fit)
    stats = _statistics(fit, warmup)
    trace = MultiTrace([_Chain(i, _at(values, i), _at(stats, i)) for i in range(fit.nchains)])
    report = trace.report
    report._n_tune, report._n_draws = fit.report.n_tune, len(fit) - warmup
    report._t_sampling = seconds
    if idata_kwargs is None:
        return trace

    data = pymc.to_inference_data(
        trace, **{"model": source, "save_warmup": warmup > 0} | idata_kwargs
    )
    for group in ("posterior", "sample_stats", "warmup_posterior", "warmup_sample_stats"):
        if group in data:
            data[group].attrs.update(inference_library="ppl", inference_library_version=__version__)
    return data


def _statistics(fit: Trace, warmup: int) -> dict[str, np.ndarray]:
    shape, stats = (fit.nchains, len(fit)), {}
    for name, absent in _STATISTICS.items():
        found = [x for x in fit.stat_arrays(name) if x.shape == shape]
        if found and isinstance(absent, bool):
            stats[name] = np.any(found, axis=0)
        else:
            stats[name] = found[0].astype(type(absent)) if found else np.full(shape, absent)
    stats["divergences"] = np.cumsum(stats["diverging"] & (np.arange(len(fit)) >= warmup), axis=1)
    if len(fit):
        stats["model_logp"] = _joint_density(fit, stats["model_logp"])
    return stats


def _joint_density(fit: Trace, recorded: np.ndarray) -> np.ndarray:
    """That of each draw. After a repair, or among other steps, NUTS has recorded another."""
    assert fit.model is not None
    joint = fit.model.joint()
    last = [joint.logp_at(state) for state in _states(fit[-1:], joint)]
    if np.allclose(recorded[:, -1], last, rtol=1e-9):
        return recorded
    density = joint.density(gradient=False)
    return np.reshape([density.logp(state) for state in _states(fit, joint)], recorded.shape)


def _states(fit: Trace, joint: Joint) -> np.ndarray:
    """Chain after chain, with any warm-up."""
    return np.concatenate(states_of(fit.group("posterior"), joint))
